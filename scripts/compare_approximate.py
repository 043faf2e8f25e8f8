"""Approximate FINFLO against the exact one and against bare pynndescent.

    python scripts/compare_approximate.py [--rows 300000 ...] [--intrinsic 12] [--clusters 50]

Prints one Markdown row for each size. Every side is compiled before it is timed.
"""

import argparse

import numpy as np
from common import best_time, timed, workloads
from pynndescent import NNDescent

from fastoutlier import FINFLO, knn_graph

K = 20


def top_found(scores, exact_scores):
    count = len(scores) // 100
    return np.isin(np.argsort(exact_scores)[-count:], np.argsort(scores)[-count:]).mean()


def compare(X, with_recall):
    bare_time = best_time(lambda: NNDescent(X, n_neighbors=K + 1, random_state=0).neighbor_graph)
    approximate, approximate_time = timed(lambda: FINFLO(K, search="approximate").fit(X))
    graph, graph_time = timed(lambda: knn_graph(X, K))
    exact, score_time = timed(lambda: FINFLO(K).fit(graph))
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
    compare(workloads.embeddings(5000, *shape), False)
    print(
        "| Rows | pynndescent, s | Approximate, s | Exact, s | Over pynndescent "
        "| Estimated recall | Recall | Exact top 1% found |\n" + "|---" * 8 + "|"
    )
    for rows in options.rows:
        print(compare(workloads.embeddings(rows, *shape), options.recall), flush=True)


if __name__ == "__main__":
    main()
