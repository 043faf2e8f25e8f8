"""Why a row scores as it does: the columns that set it apart, and the rows it is nearest to."""

from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from scipy.sparse import issparse

from fastoutlier._display import Shown
from fastoutlier._kernels.scores.shares import deviation_shares
from fastoutlier._kernels.search.lists import Lists, shortened_stops
from fastoutlier._parallel import Workers
from fastoutlier.graph.crowds import find_crowds
from fastoutlier.index.search import nearest
from fastoutlier.space.training import TrainingSet

if TYPE_CHECKING:
    import pandas as pd

_ROWS_SHOWN, _COLUMNS_SHOWN, _NEIGHBORS_SHOWN = 10, 3, 5


class _Fields(NamedTuple):
    shares: "pd.DataFrame"
    neighbors: np.ndarray
    distances: np.ndarray


class Explanation(_Fields):
    """What `explain` returns, with one line for each row explained.

    It unpacks as `shares, neighbors, distances`, and prints as a table of the leading columns.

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

    def _shown(self) -> Shown:
        lines = []
        for row, shares in enumerate(self.shares.iloc[:_ROWS_SHOWN].to_numpy()):
            label = str(self.shares.index[row])
            nearest = ", ".join(map(str, self.neighbors[row, :_NEIGHBORS_SHOWN]))
            leading = np.argsort(-shares, kind="stable")[:_COLUMNS_SHOWN]
            for at in leading[: max(1, np.count_nonzero(shares >= 0.005))].tolist():
                usual = "" if self.expected is None else _spelled(self.expected.iat[row, at])
                column = str(self.shares.columns[at])
                lines.append((label, column, f"{shares[at]:.0%}", usual, nearest))
                label = nearest = ""
        note = f"The first {_ROWS_SHOWN} of {len(self.shares):,} rows are shown."
        header = "row", "column", "share", "expected", "neighbors"
        return Shown(header, lines, note if len(self.shares) > _ROWS_SHOWN else "")

    def __repr__(self) -> str:
        return self._shown().as_text()

    def _repr_html_(self) -> str:
        return self._shown().as_html()


def _spelled(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"vector of {value.size:,} numbers"
    return f"{value:.6g}" if isinstance(value, float | np.floating) else str(value)


def usual_values(cells: np.ndarray, neighbors: np.ndarray, is_category: np.ndarray) -> np.ndarray:
    """The lower median of each row's neighbours, or their commonest code, gaps aside."""
    if issparse(cells):
        return _sparse_medians(cells, neighbors)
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


def _sparse_medians(points: Any, neighbors: np.ndarray) -> np.ndarray:
    usual = np.zeros((len(neighbors), points.shape[1]))
    for line, own in zip(usual, neighbors, strict=True) if neighbors.size else ():
        columns = np.unique((rows := points[own]).indices)
        line[columns] = np.sort(rows[:, columns].toarray(), axis=0)[(len(own) - 1) // 2]
    return usual


def column_shares(training: TrainingSet, X: np.ndarray, k: int, workers: Workers) -> np.ndarray:
    """Each column's share of each row's distances to the rows of its k nearest other points."""

    def shares_of(queries: np.ndarray, workers: Workers) -> np.ndarray:
        lists, out = _other_points(training, queries, k, workers), np.empty(queries.shape)
        if training.metric.is_sparse:
            return _sparse_shares(training, queries, lists)
        if training.metric.added_columns:
            return _shares_along_columns(training, queries, lists.compact())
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


def _sparse_shares(training: TrainingSet, queries: Any, lists: Lists) -> np.ndarray:
    out, power = np.zeros(queries.shape), 1 if training.metric.name == "manhattan" else 2
    lengths = lists.distances[lists.stops - 1]
    # A list that starts past a copy of the row has that copy just before it.
    found = nearest(training, queries, 1)
    has_copy = found.distances[found.starts] == 0
    crowds = find_crowds(training, queries, lists._replace(starts=lists.starts - has_copy), lengths)
    lists = crowds.listed(lists) if crowds else lists
    for at, (start, stop) in enumerate(zip(lists.starts, lists.stops, strict=True)):
        row, members = queries[[at]], lists.points[start:stop]
        points, weights = training.stored[members], training.weights[members]
        out[at] = weights @ abs(points).power(power)
        out[at, row.indices] = (
            weights @ np.abs(points[:, row.indices].toarray() - row.data) ** power
        )
    return blend_shares(out)


def _shares_along_columns(training: TrainingSet, queries: np.ndarray, lists: Lists) -> np.ndarray:
    owners = np.repeat(np.arange(len(queries)), lists.stops - lists.starts)
    offsets = training.metric.along_columns(queries[owners], training.take(lists.points))
    parts = training.weights[lists.points] * offsets.T**2
    totals = [np.bincount(owners, part, len(queries)) for part in parts]
    return blend_shares(np.stack(totals, axis=1, dtype=np.float64))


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
