"""Our searches of real wide rows, beside pynndescent's graph.

    python scripts/compare_wide.py FOLDER [--only TEXT] [--skip exact]

FOLDER holds .npz files with an array X. Every side is compiled before it is timed. Recall is
taken on 2,000 rows, against an exact search.
"""

import argparse
from pathlib import Path

import numpy as np
from common import print_header, print_row, timed
from pynndescent import NNDescent

from fastoutlier import LOF, knn_graph, top_outliers

K = 20
SIDES = {
    "pynndescent": lambda X: NNDescent(X, n_neighbors=K + 1, random_state=0),
    "approximate": lambda X: knn_graph(X, K, search="approximate"),
    "top 100": lambda X: top_outliers(X, 100, n_neighbors=K),
    "exact": lambda X: LOF(K).fit(X),
}


def recalls(X, descent, graph):
    sample = np.random.default_rng(1).choice(len(X), 2000, replace=False)
    reaches = graph.kneighbors(X[sample], K + 1)[0][:, -1:] * (1 + 1e-9)
    for indices in descent.neighbor_graph[0][:, 1:], graph.kneighbors()[1]:
        gaps = X[indices[sample]] - X[sample, None].astype(float)
        yield f"{np.mean(np.linalg.norm(gaps, axis=2) <= reaches):.4f}"


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder", type=Path)
parser.add_argument("--only", default="", help="run the sets whose name holds this")
parser.add_argument("--skip", nargs="+", choices=["top 100", "exact"], default=[])
options = parser.parse_args()
sides = {name: run for name, run in SIDES.items() if name not in options.skip}

print_header("Set", *(f"{name}, s" for name in sides), "pynndescent's recall", "ours")
for path in sorted(options.folder.glob(f"*{options.only}*.npz")):
    X = np.load(path)["X"].astype(np.float32)
    for run in sides.values():
        run(X[:25_000])
    results, times = zip(
        *(timed(lambda run=run, X=X: run(X)) for run in sides.values()), strict=True
    )
    title = f"{path.stem}, {len(X):,} x {X.shape[1]}"
    print_row(title, *(f"{seconds:.3g}" for seconds in times), *recalls(X, *results[:2]))
    del results
