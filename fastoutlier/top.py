"""The few highest KNN scores, exactly, without an exact search of every row."""

from typing import Any

import numpy as np

from fastoutlier._kernels.scores.view import Neighborhoods, Score, View
from fastoutlier._kernels.search.lists import Lists
from fastoutlier._parallel import Workers
from fastoutlier._validation import check_count, check_training_size
from fastoutlier.detectors.graph_detector import usable_k
from fastoutlier.detectors.knn import KNN
from fastoutlier.detectors.steps import run_step
from fastoutlier.graph.building import detector_graph
from fastoutlier.graph.neighbor_graph import NeighborGraph
from fastoutlier.graph.searching import BOUNDS
from fastoutlier.index.search import nearest, nearest_to_own
from fastoutlier.space.metrics import DEFAULT_METRIC

_LEAST_BATCH = 256
# Past this share of the points, it is faster to search them all, with each pair met once.
_MOST_VERIFIED = 0.25


def top_outliers(
    X: Any,
    n: int = 100,
    *,
    n_neighbors: int = 20,
    method: str = "kth",
    metric: Any = DEFAULT_METRIC,
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    n_jobs: int | None = -1,
    progress: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """`(scores, rows)` of the n rows that `KNN` scores highest: highest first, ties by row.

    The result is exact. On many wide rows it takes a fraction of a fit's time. The keywords are
    those of `KNN`.
    """
    n, workers = check_count("n", n), Workers.from_n_jobs(n_jobs, progress)
    detector = KNN(method=method, metric=metric, p=p, metric_params=metric_params)
    score, measure = detector._declare(method), detector._metric()
    check_training_size(X)
    graph = detector_graph(measure.check(X, 2), n_neighbors, measure, BOUNDS, workers)
    point_of_row = graph.training.point_of_row
    k = usable_k(score, graph.n_neighbors, len(point_of_row), graph.training.n_points)
    scores = _exact_at_the_top(graph, score, k, n, workers)[point_of_row]
    rows = np.argsort(-scores, kind="stable")[:n]
    return scores[rows], rows


def _exact_at_the_top(
    graph: NeighborGraph, score: Score, k: int, n: int, workers: Workers
) -> np.ndarray:
    """Each point's score, or a bound on it that lies under the n-th highest score."""
    training, rank, everyone = graph.training, graph.k + 1, slice(None)

    def scored(others: Lists, points: np.ndarray | slice) -> np.ndarray:
        near = Neighborhoods(others, np.empty(0), training.weights[points] - 1)
        view = View(training.metric.code, k, score.constant, near, training.weights)
        return run_step(score, score.final, view, workers)

    def without_self(lists: Lists) -> Lists:
        return lists._replace(starts=lists.starts + 1)

    scores = scored(graph.neighborhoods.lists, everyone)
    if graph.estimated_recall is None:
        return scores
    order, done, size = np.argsort(-scores), 0, max(2 * n, _LEAST_BATCH)
    while done + size <= _MOST_VERIFIED * len(order):
        points = order[done : (done := done + size)]
        lists = nearest(training, training.take(points), rank, workers._replace(progress=False))
        scores[points] = scored(without_self(lists), points)
        nth = np.sort(scores[order[:done]])[-n]  # copies could only raise it
        if not (pending := int(np.sum(scores[order[done:]] >= nth))):
            return scores
        size = min(pending, done)
    return scored(without_self(nearest_to_own(training, rank, workers)), everyone)
