"""The nearest training rows of given rows, as scikit-learn counts them: each copy is one."""

from typing import Any

import numpy as np

from fastoutlier._memory import require_memory
from fastoutlier._parallel import Workers
from fastoutlier._validation import check_columns, check_count
from fastoutlier.index.search import nearest, nearest_to_own
from fastoutlier.space.training import TrainingSet


def check_queries(X: Any, training: TrainingSet, names: np.ndarray | None, kind: str) -> np.ndarray:
    """X as checked rows with the training rows' columns."""
    rows = training.metric.check(X, 0)
    check_columns(X, rows, names, training.n_features, kind)
    return rows


def require_neighbor_memory(n: int, k: int) -> None:
    require_memory(
        34 * n * (k + 1), f"{k:,} neighbours for each of {n:,} rows", "Lower n_neighbors."
    )


def nearest_to_new(
    training: TrainingSet, X: np.ndarray, k: int, workers: Workers
) -> tuple[np.ndarray, np.ndarray]:
    """`(distances, indices)` of the k training rows nearest to each checked row."""
    k, rank = _count_and_rank(training, len(X), k)

    if not len(X):
        return np.empty((0, k)), np.empty((0, k), np.int64)

    def nearest_of(queries: np.ndarray, workers: Workers) -> np.ndarray:
        lists = nearest(training, queries, rank, workers)
        # Rounding may leave a copy a little way from its point.
        first = lists.starts[lists.distances[lists.starts] <= training.metric.copy_distance]
        lists.distances[first] = 0
        return np.stack(training.nearest_rows(lists, k, workers), axis=1)

    found = training.in_batches(X, k, nearest_of, workers)
    return found[:, 0].copy(), found[:, 1].astype(np.int64)


def nearest_to_own_rows(
    training: TrainingSet, k: int, workers: Workers
) -> tuple[np.ndarray, np.ndarray]:
    """`nearest_to_new` of the training rows themselves, but faster."""
    k, rank = _count_and_rank(training, len(training.point_of_row), k)
    lists = nearest_to_own(training, rank, workers)
    return training.nearest_rows(lists.select(training.point_of_row), k, workers)


def _count_and_rank(training: TrainingSet, n_queries: int, k: int) -> tuple[int, int]:
    """The checked k, and how many distinct points are sure to hold that many rows."""
    k, n = check_count("n_neighbors", k), len(training.point_of_row)
    if k > n:
        raise ValueError(
            f"{k:,} neighbours need as many training rows, but n_samples = {n}. Lower n_neighbors."
        )
    require_neighbor_memory(n_queries, k)
    return k, min(k, training.n_points)
