"""Why a row scores as it does: the columns that set it apart, and the rows it is nearest to."""

from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from fastoutlier._kernels.scores.shares import deviation_shares
from fastoutlier._kernels.search.lists import Lists, shortened_stops
from fastoutlier._parallel import Workers
from fastoutlier.index.search import nearest
from fastoutlier.space.training import TrainingSet

if TYPE_CHECKING:
    import pandas as pd


class _Fields(NamedTuple):
    shares: "pd.DataFrame"
    neighbors: np.ndarray
    distances: np.ndarray


class Explanation(_Fields):
    """What `explain` returns, with one line for each row explained.

    It unpacks as `shares, neighbors, distances`.

    Attributes
    ----------
    shares : a frame of each column's share of the row's deviation from its neighbours. A line
        sums to 1, or is zero if no training row differs from the row.
    neighbors : the positions of the nearest training rows that differ from it, nearest first.
    distances : its distances to them.
    expected : a frame of what similar rows hold, in the columns' own units and labels.
    """

    expected: "pd.DataFrame"

    def __new__(
        cls,
        shares: "pd.DataFrame",
        neighbors: np.ndarray,
        distances: np.ndarray,
        expected: Any = None,
    ) -> Self:
        explanation = super().__new__(cls, shares, neighbors, distances)
        explanation.expected = expected
        return explanation


def usual_values(cells: np.ndarray, neighbors: np.ndarray, is_category: np.ndarray) -> np.ndarray:
    """The lower median of each row's neighbours, or their commonest code, gaps aside."""
    usual, lines = np.full((len(neighbors), cells.shape[1]), np.nan), np.arange(len(neighbors))
    for column in range(cells.shape[1]) if neighbors.size else ():
        values = np.sort(cells[neighbors, column].astype(float), axis=1)  # gaps come last
        if is_category[column]:
            places, is_new = np.arange(values.shape[1]), np.diff(values, prepend=np.nan) != 0
            chosen = (places - np.maximum.accumulate(places * is_new, axis=1)).argmax(axis=1)
        else:
            chosen = ((~np.isnan(values)).sum(axis=1) - 1) // 2
        usual[:, column] = values[lines, chosen]
    return usual


def column_shares(training: TrainingSet, X: np.ndarray, k: int, workers: Workers) -> np.ndarray:
    """Each column's share of each row's distances to the rows of its k nearest other points."""

    def shares_of(queries: np.ndarray, workers: Workers) -> np.ndarray:
        lists, out = _other_points(training, queries, k, workers), np.empty(queries.shape)
        metric, points, weights = training.metric.code, training.points, training.weights
        workers.over_ranges(
            lambda a, b: deviation_shares(
                metric, queries[a:b], lists.select(slice(a, b)), points, weights, out[a:b]
            ),
            len(out),
            1 << 12,
        )
        return out

    return training.in_batches(X, k, shares_of, workers)


def nearest_other_rows(
    training: TrainingSet, X: np.ndarray, count: int, workers: Workers
) -> tuple[np.ndarray, np.ndarray]:
    """`(rows, distances)` of each row's nearest training rows, as many as every row can have."""
    count = min(count, len(training.point_of_row) - int(np.diff(training.rows_by_point[1]).max()))
    if count == 0:
        return np.empty((len(X), 0), np.int64), np.empty((len(X), 0))

    def nearest_of(queries: np.ndarray, workers: Workers) -> np.ndarray:
        lists = _other_points(training, queries, count, workers)
        return np.stack(training.nearest_rows(lists, count, workers), axis=1)

    found = training.in_batches(X, count, nearest_of, workers)
    return found[:, 1].astype(np.int64), found[:, 0].copy()


def blend_shares(shares: np.ndarray) -> np.ndarray:
    """Weighted sums of shares, brought back to lines that sum to 1."""
    totals = shares.sum(axis=1, keepdims=True)
    return np.divide(shares, totals, out=np.zeros_like(shares), where=totals > 0)


def _other_points(training: TrainingSet, queries: np.ndarray, k: int, workers: Workers) -> Lists:
    """Each query's k nearest points, with ties, apart from one that it is a copy of."""
    points = training.n_points
    lists = nearest(training, queries, min(k + 1, points), workers)
    is_copy = training.are_copies(queries, lists)
    stops = np.where(is_copy, lists.stops, shortened_stops(lists, min(k, points)))
    return lists._replace(starts=lists.starts + is_copy, stops=stops)
