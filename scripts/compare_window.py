"""The cost of one row in a SlidingWindow, against refitting and against river.

    python scripts/compare_window.py [--size 10000] [--columns 10] [--rows 1000000]

Rows are Gaussian, k is 20, and each window is full before it is timed. The refit uses every core;
SlidingWindow and river use one.
"""

import argparse

import numpy as np
import psutil
from common import best_time, workloads
from river import anomaly, neighbors, utils

from fastoutlier import FINFLO, INFLO, KNN, LOF, SlidingWindow

K = 20


def median_seconds(work, items):
    return float(np.median([best_time(work, item) for item in items]))


def feed(window, batches):
    for batch in batches:
        window.update(batch)


def river_seconds(X, size):
    # River takes its compiled path only when handed this very function.
    engine = neighbors.LazySearch(window_size=size, dist_func=utils.math._euclidean_distance)
    model = anomaly.LocalOutlierFactor(n_neighbors=K, engine=engine)
    rows = [dict(enumerate(row)) for row in X[: size + 11].tolist()]
    for row in rows[:size]:
        model.learn_one(row)
    return median_seconds(lambda row: (model.score_one(row), model.learn_one(row)), rows[size:])


def report_time(size, columns):
    X = workloads.gaussian(2 * size + 20_000, columns)
    river = river_seconds(X, size)
    print(f"river's LocalOutlierFactor: {river * 1e3:,.0f} ms a row\n")
    print(
        "| Detector | In batches, µs a row | One row a call, µs | Refit, ms "
        "| Refit over batched | Refit over single | river over single |\n" + "|---" * 7 + "|"
    )
    for detector in (LOF(K), INFLO(K), FINFLO(K), KNN(K)):
        window = SlidingWindow(detector, size)
        window.update(X[:-20_000])
        batched = best_time(feed, window, np.split(X[-20_000:-10_000], 10)) / 10_000
        single = best_time(feed, window, X[-10_000:, None]) / 10_000
        refit = median_seconds(detector.fit, (X[i : i + size] for i in range(21)))
        over_river = f"{river / single:,.0f}x" if isinstance(detector, LOF) else "-"
        print(
            f"| {type(detector).__name__} | {batched * 1e6:.0f} | {single * 1e6:.0f} "
            f"| {refit * 1e3:.1f} | {refit / batched:,.0f}x | {refit / single:,.0f}x "
            f"| {over_river} |",
            flush=True,
        )


def report_memory(size, columns, rows):
    window, rng = SlidingWindow(FINFLO(K), size), np.random.default_rng(0)
    print("\n| Rows seen | Resident memory, MB |\n|---|---|")
    for _ in range(10):
        for _ in range(rows // 10_000):
            window.update(rng.standard_normal((1000, columns)))
        print(f"| {window.n_seen_:,} | {psutil.Process().memory_info().rss / 1e6:.1f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=10_000)
    parser.add_argument("--columns", type=int, default=10)
    parser.add_argument("--rows", type=int, default=1_000_000, help="for memory; 0 skips it")
    options = parser.parse_args()
    report_time(options.size, options.columns)
    if options.rows:
        report_memory(options.size, options.columns, options.rows)
