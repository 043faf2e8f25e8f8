"""Time AutoDetector against Isolation Forest, and ABOD and FeatureBagging against PyOD's.

    python scripts/compare_detectors.py DATA

DATA/tabular/shuttle.npz holds ADBench's shuttle rows as `X`. Every time is of one run that fits
and scores all rows, on every core, with compilation left out.
"""

import argparse
import time
from pathlib import Path

import joblib
from pyod.models import abod, feature_bagging, lof
from sklearn.ensemble import IsolationForest
from workloads import mixture, tabular

from fastoutlier import ABOD, AutoDetector, FeatureBagging


def seconds(function, X):
    function(X[:2000])
    start = time.perf_counter()
    function(X)
    return time.perf_counter() - start


def isolation_forest(X):
    return IsolationForest(n_jobs=-1, random_state=0).fit(X).score_samples(X)


def threaded_isolation_forest(X):
    with joblib.parallel_config("threading", n_jobs=-1):  # without it, scoring takes one core
        return isolation_forest(X)


def compare_auto():
    print("| Rows x 20 | AutoDetector, s | Isolation Forest, s | with threaded scoring, s |")
    print("|---|---|---|---|")
    for rows in (10_000, 250_000, 500_000, 1_000_000, 2_000_000):
        X = mixture(rows, 20)
        ours = seconds(AutoDetector().fit, X)
        peers = [seconds(peer, X) for peer in (isolation_forest, threaded_isolation_forest)]
        cells = " | ".join(f"{theirs:.3g} ({theirs / ours:.1f}x)" for theirs in peers)
        print(f"| {rows:,} | {ours:.3g} | {cells} |", flush=True)


def compare_pyod(X):
    pairs = {f"ABOD, k = {k}": (ABOD(k), abod.ABOD(n_neighbors=k, n_jobs=-1)) for k in (5, 10)}
    pairs["FeatureBagging, 10 x LOF, k = 20"] = (
        FeatureBagging(),
        feature_bagging.FeatureBagging(lof.LOF(n_jobs=-1), n_jobs=-1, random_state=0),
    )
    print("\n| shuttle 49k x 9 | Ours, s | PyOD, s |\n|---|---|---|")
    for name, detectors in pairs.items():
        detectors[0].fit(X)  # the whole table may take kernels that its first rows don't
        ours, theirs = (seconds(detector.fit, X) for detector in detectors)
        print(f"| {name} | {ours:.3g} | {theirs:.3g} ({theirs / ours:.0f}x) |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    X = tabular(parser.parse_args().data, "shuttle")
    compare_auto()
    compare_pyod(X)


if __name__ == "__main__":
    main()
