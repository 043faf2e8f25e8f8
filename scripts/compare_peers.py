"""Times a whole LOF fit beside the peers' LOF or bare search, and checks the k-distances.

    python scripts/compare_peers.py DATA_FOLDER [--set main|other] [--only TEXT] [--json FILE]

Needs the `peers` extra. Every contestant runs in a process of its own, so that no library's idle
threads slow another, and its time is the best of the runs that fit in a few seconds.
"""

import argparse
import json
import multiprocessing
import statistics
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from common import best_time, workloads

OURS, REFERENCE = "fastoutlier", "scikit-learn"


def ours(X, k, metric):
    from fastoutlier import LOF

    return lambda: LOF(k, metric=metric).fit(X)


def estimator(package, dtype, X, k, metric):
    detector = import_module(f"{package}.neighbors").LocalOutlierFactor
    X = X.astype(dtype)
    return lambda: detector(k, metric=metric, n_jobs=-1).fit(X)


def unit_rows(X):
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def pykdtree(X, k, metric):
    from pykdtree.kdtree import KDTree

    if metric == "manhattan" or X.shape[1] > 127:  # beyond what it supports
        return None
    X = unit_rows(X) if metric == "cosine" else X
    return lambda: KDTree(X).query(X, k + 1)


def faiss(X, k, metric):
    import faiss

    X = (unit_rows(X) if metric == "cosine" else X).astype(np.float32)
    kind = faiss.METRIC_L1 if metric == "manhattan" else faiss.METRIC_L2
    return lambda: faiss.knn(X, X, k + 1, metric=kind)


CONTESTANTS = {
    OURS: ours,
    REFERENCE: partial(estimator, "sklearn", np.float64),
    "scikit-learn f32": partial(estimator, "sklearn", np.float32),
    "intelex": partial(estimator, "sklearnex", np.float64),
    "intelex f32": partial(estimator, "sklearnex", np.float32),
    "pykdtree": pykdtree,
    "faiss": faiss,
}


def send_best_time(name, X, k, metric, budget, pipe):
    """Send whether the contestant can run the workload, then its seconds."""
    try:
        warm_up, run = (CONTESTANTS[name](rows, k, metric) for rows in (X[:3000], X))
    except ImportError:
        run = None
    if run is None:
        pipe.send(False)
        return
    warm_up()
    pipe.send(True)
    pipe.send(best_time(run, repeats=200, budget=budget))


def time_apart(name, X, k, metric, budget, limit):
    """Seconds in a new process; infinity if it runs `limit` seconds past its warm-up."""
    # Not a pool: joblib gives a daemon process one core, which would slow scikit-learn.
    context = multiprocessing.get_context("spawn")
    results, pipe = context.Pipe(duplex=False)
    process = context.Process(target=send_best_time, args=(name, X, k, metric, budget, pipe))
    process.start()
    pipe.close()
    try:
        if not results.recv():
            return None
        return results.recv() if results.poll(limit) else float("inf")
    finally:
        process.kill()
        process.join()


def check_k_distances(X, k, metric):
    """Compare a sample of our k-distances with SciPy's, over the distinct rows."""
    from scipy.spatial.distance import cdist

    from fastoutlier import knn_graph

    sample = np.random.default_rng(0).choice(len(X), 100, replace=False)
    distances = cdist(X[sample], np.unique(X, axis=0), metric.replace("manhattan", "cityblock"))
    found = knn_graph(X, k, metric=metric).k_distances[sample]
    np.testing.assert_allclose(found, np.partition(distances, k)[:, k], rtol=1e-9, atol=1e-14)


def cell(seconds):
    return "-" if seconds is None else "stopped" if seconds == float("inf") else f"{seconds:.3g}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds tabular/")
    parser.add_argument("--set", choices=["main", "other"], default="main")
    parser.add_argument("--only", default="", help="run the workloads whose name holds this")
    parser.add_argument("--peers", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS)[1:])
    parser.add_argument("--budget", type=float, default=1.5, help="seconds to repeat each for")
    parser.add_argument("--json", type=Path, help="also write the times here")
    options = parser.parse_args()
    chosen = (
        workloads.main_workloads(options.data)
        if options.set == "main"
        else workloads.other_workloads()
    )

    print("| Workload |", " | ".join([OURS, *options.peers]), "| vs fastest |")
    print("|---" * (len(options.peers) + 3) + "|")
    results, gains = {}, []
    for title, (make, k, metric) in chosen.items():
        if options.only not in title:
            continue
        X = make()
        check_k_distances(X, k, metric)
        times = results[title] = {OURS: time_apart(OURS, X, k, metric, options.budget, None)}
        fastest = float("inf")
        # Quick peers go first: one that is far behind them is stopped, the reference aside.
        for name in sorted(
            options.peers, key=lambda name: (name != "intelex f32", name != "pykdtree")
        ):
            unlimited = name == REFERENCE or fastest == float("inf")
            limit = None if unlimited else 1.2 * fastest + 2 * options.budget
            times[name] = time_apart(name, X, k, metric, options.budget, limit)
            fastest = min(fastest, times[name] or fastest)
        gains.append(fastest / times[OURS])
        cells = " | ".join(cell(times[name]) for name in [OURS, *options.peers])
        print(f"| {title} | {cells} | {gains[-1]:.1f}x |", flush=True)

    print(f"\nGeometric mean: {statistics.geometric_mean(gains):.1f}x the fastest peer")
    if REFERENCE in options.peers:
        gain = statistics.geometric_mean(t[REFERENCE] / t[OURS] for t in results.values())
        print(f"Geometric mean: {gain:.1f}x {REFERENCE}")
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
