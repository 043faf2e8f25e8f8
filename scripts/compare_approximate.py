"""Approximate FINFLO against the exact one and against bare pynndescent.

    python scripts/compare_approximate.py [--rows 300000 ...] [--intrinsic 12] [--clusters 50]

Prints one Markdown row for each size. Every side is compiled before it is timed.
"""

import argparse
import time

import numpy as np
from pynndescent import NNDescent

from fastoutlier import FINFLO, knn_graph

K = 20


def embeddings(rows, columns, intrinsic, clusters, seed=0):
    """Overlapping clusters, each near a flat of its own, and 0.5% of rows pushed off their flat."""
    rng = np.random.default_rng(seed)
    X = 0.1 * rng.standard_normal((rows, columns), np.float32)
    cluster = rng.integers(clusters, size=rows)
    for c in range(clusters):
        members = np.flatnonzero(cluster == c)
        basis = rng.standard_normal((intrinsic, columns)) * rng.uniform(0.7, 1.4) / intrinsic**0.5
        X[members] += rng.standard_normal((len(members), intrinsic)) @ basis
        X[members] += rng.standard_normal(columns)
    pushed = np.flatnonzero(rng.random(rows) < 0.005)
    X[pushed] += rng.uniform(0.2, 1, (len(pushed), 1)) * rng.standard_normal((len(pushed), columns))
    return X


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def top_found(scores, exact_scores):
    count = len(scores) // 100
    return np.isin(np.argsort(exact_scores)[-count:], np.argsort(scores)[-count:]).mean()


def compare(X, with_recall):
    bare_time, _ = timed(lambda: NNDescent(X, n_neighbors=K + 1, random_state=0).neighbor_graph)
    approximate_time, approximate = timed(lambda: FINFLO(K, search="approximate").fit(X))
    graph_time, graph = timed(lambda: knn_graph(X, K))
    score_time, exact = timed(lambda: FINFLO(K).fit(graph))
    recall = "-"
    if with_recall:
        found = knn_graph(X, K, search="approximate").kneighbors()[0]
        recall = f"{(found <= graph.k_distances[:, None]).mean():.4f}"
    return (
        f"| {len(X):,} | {bare_time:.2f} | {approximate_time:.2f} | {graph_time + score_time:.2f} "
        f"| {approximate_time / bare_time:.2f} | {approximate.estimated_recall_:.4f} | {recall} "
        f"| {top_found(approximate.outlier_scores_, exact.outlier_scores_):.2%} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[300_000])
    parser.add_argument("--columns", type=int, default=128)
    parser.add_argument("--intrinsic", type=int, default=12)
    parser.add_argument("--clusters", type=int, default=50)
    parser.add_argument("--recall", action="store_true", help="also count recall over every row")
    options = parser.parse_args()
    shape = options.columns, options.intrinsic, options.clusters
    compare(embeddings(5000, *shape), False)
    print(
        "| Rows | pynndescent, s | Approximate, s | Exact, s | Over pynndescent "
        "| Estimated recall | Recall | Exact top 1% found |\n" + "|---" * 8 + "|"
    )
    for rows in options.rows:
        print(compare(embeddings(rows, *shape), options.recall), flush=True)


if __name__ == "__main__":
    main()
