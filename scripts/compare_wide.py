"""An exact LOF on real wide rows, beside pynndescent's graph and scikit-learn-intelex's LOF.

    python scripts/compare_wide.py FOLDER [--rows 25000 ...] [--skip intelex approximate]

FOLDER holds .npz files with an array X. Every side is compiled before it is timed.
"""

import argparse
from pathlib import Path

import numpy as np
from common import print_header, print_row, timed
from pynndescent import NNDescent

from fastoutlier import LOF


def intelex(X):
    from sklearnex.neighbors import LocalOutlierFactor

    LocalOutlierFactor(20, n_jobs=-1).fit(X)


SIDES = {
    "exact": lambda X: LOF(20).fit(X),
    "pynndescent": lambda X: NNDescent(X, n_neighbors=21, random_state=0).neighbor_graph,
    "approximate": lambda X: LOF(20, search="approximate").fit(X),
    "intelex": intelex,
}

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder", type=Path)
parser.add_argument("--rows", type=int, nargs="+", default=[None], help="sizes of random samples")
parser.add_argument("--skip", nargs="+", choices=SIDES, default=[])
options = parser.parse_args()
sides = {name: fit for name, fit in SIDES.items() if name not in options.skip}

print_header("Set", *(f"{name}, s" for name in sides))
for path in sorted(options.folder.glob("*.npz")):
    everything = np.random.default_rng(0).permutation(np.load(path)["X"].astype(np.float32))
    for fit in sides.values():
        fit(everything[:25_000])
    for rows in options.rows:
        X = everything[:rows]
        times = [timed(lambda fit=fit, X=X: fit(X))[1] for fit in sides.values()]
        print_row(f"{path.stem}, {len(X):,} x {X.shape[1]}", *(f"{t:.3g}" for t in times))
