"""The training rows as a model keeps them."""

from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.sparse import issparse

from fastoutlier._kernels.ahead import compile_ahead
from fastoutlier._kernels.round_off import FLOAT64, are_equal
from fastoutlier._kernels.search.distance import COSINE
from fastoutlier._kernels.search.expand import nearest_rows
from fastoutlier._kernels.search.lists import Lists, group_by
from fastoutlier._kernels.search.tree import Tree
from fastoutlier._kernels.search.walk import rehearse_walk, walk
from fastoutlier._memory import TooLargeError, require_memory
from fastoutlier._parallel import SERIAL, Workers
from fastoutlier._round_off import RoundOff, slack_of, snap
from fastoutlier._validation import as_kernel_array
from fastoutlier.space.collapse import Collapsed, is_wide, tree_over
from fastoutlier.space.metric import Metric
from fastoutlier.space.narrowing import narrowest_type
from fastoutlier.space.sparse import Sparse
from fastoutlier.space.sparse_rows import SparseRows

# New rows are searched in batches of about this many list entries or coordinates.
_BATCH_ENTRIES = 1 << 23
# Ties may add this many entries to a batch's lists, unless it is down to a few rows.
_TIED_ENTRIES, _FEW_ROWS = 1 << 22, 32
_PARTS = 8
_BLOCK_VALUES = 1 << 16  # which stay in the cache

Built = TypeVar("Built")


class Cells(NamedTuple):
    """The cells of an approximate search, and how many of them a row meets."""

    of_point: np.ndarray
    n_probes: int


class TrainingSet:
    """Distinct points with their weights (copies), and whatever has been built to search them."""

    def __init__(
        self,
        metric: Metric,
        points: np.ndarray,
        point_of_row: np.ndarray | None = None,
        round_off: RoundOff | None = None,
        slack: float = FLOAT64,
        prepared: bool = True,
    ) -> None:
        """The points may be of any type that holds them exactly.

        `round_off` is what was taken out of the rows, or None if they are kept exactly.
        `slack` is the round-off of the type that they came in.
        Unless `prepared`, they are `sources`: one row for each point, which it is prepared from.
        """
        self.metric, self.round_off, self.slack = metric, round_off, slack
        self.sources = None if prepared else points
        if prepared:
            self.stored = points
        self.n_points, self.width = points.shape
        self.point_of_row = np.arange(len(points)) if point_of_row is None else point_of_row
        self.cells: Cells | None = None
        self.structures: dict[Hashable, Any] = {}

    @classmethod
    def of(cls, X: np.ndarray, metric: Metric, workers: Workers) -> "TrainingSet":
        """Collapse checked rows into memory of their own."""
        if issparse(X) and metric.has_coordinates:
            metric = Sparse.like(metric)
        require_memory(
            X.size
            * (10 if is_wide(*X.shape) and X.dtype.itemsize <= 4 else 20)
            * metric.has_coordinates
            + len(X) * 32,
            f"Indexing {len(X):,} rows of {X.shape[1]:,} columns",
            "Fit on a sample, and score the other rows with score_samples.",
        )
        if workers.threads > 1 and metric.is_compiled and not is_wide(*X.shape):
            compile_ahead(walk, rehearse_walk)  # which takes as long as all kernels before it
        metric = metric if metric.learned else metric.learn(X)
        training = cls.of_collapsed(metric, metric.collapse(X, workers), slack_of(X.dtype))
        if metric.keeps_sources and (kind := narrowest_type(X)).itemsize < 8:
            training.sources = X[training._source_rows(X)].astype(kind, order="C", copy=False)
        return training

    def _source_rows(self, X: np.ndarray) -> np.ndarray:
        """For each point, a row that gives its very bits. Its other copies may round otherwise."""
        chosen, size = self.first_rows.copy(), 1 + _BLOCK_VALUES // self.width
        copies = np.flatnonzero(self.weights[self.point_of_row] > 1)
        for start in range(0, len(copies), size):
            points = self.point_of_row[rows := copies[start : start + size]]
            is_exact = (self.metric.prepare(X[rows]) == self.stored[points]).all(axis=1)
            chosen[points[is_exact]] = rows[is_exact]
        return chosen

    @classmethod
    def of_collapsed(cls, metric: Metric, collapsed: Collapsed, slack: float) -> "TrainingSet":
        training = cls(metric, collapsed.points, collapsed.point_of_row, None, slack)
        training.weights, training.structures["tree"] = collapsed.weights, collapsed.tree
        return training

    def to_keep(self) -> "TrainingSet":
        """Without the distances of a precomputed fit, which new rows have no use for."""
        if self.metric.has_coordinates:
            return self
        return TrainingSet(self.metric, SparseRows(self.stored.shape), self.point_of_row)

    def __reduce__(self) -> tuple[Any, ...]:
        prepared = self.sources is None
        rest = self.point_of_row, self.round_off, self.slack, prepared
        arguments = self.metric, self.stored if prepared else self.sources, *rest
        weights = {"weights": self.weights} if self.n_counted > len(self.point_of_row) else {}
        return type(self), arguments, {"cells": self.cells, **weights}

    @cached_property
    def stored(self) -> np.ndarray:
        """The points, in any type that holds them exactly."""
        points = np.empty((self.n_points, self.width))
        for span, block in self.blocks():
            points[span] = block
        return points

    @cached_property
    def points(self) -> np.ndarray:
        """In float64. That may double their memory, so what wide rows need does without it."""
        return as_kernel_array(self.stored) if isinstance(self.stored, np.ndarray) else self.stored

    @cached_property
    def compact(self) -> np.ndarray:
        """The points in float32 if that holds them and they are wide, or else in float64."""
        if not self.metric.is_compiled:
            return self.stored
        if is_wide(*self.stored.shape) and np.can_cast(self.stored.dtype, np.float32):
            return as_kernel_array(self.stored, np.float32)
        return self.points

    def take(self, which: Any) -> np.ndarray:
        """Some of `points`."""
        if self.sources is not None and "stored" not in vars(self):
            return self.metric.prepare(self.sources[which])
        points = self.stored[which]
        return as_kernel_array(points) if isinstance(points, np.ndarray) else points

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """The points a few at a time, in either float type, for a pass that keeps no copy."""
        stored = vars(self).get("stored")
        if stored is not None and stored.dtype in (np.float32, np.float64):
            yield slice(None), as_kernel_array(stored, stored.dtype.type)
            return
        size = 1 + _BLOCK_VALUES // self.width
        for start in range(0, self.n_points, size):
            yield (span := slice(start, start + size)), self.take(span)

    def built(self, name: Hashable, build: Callable[[], Built]) -> Built:
        """A structure over the points. It is built on first use, and never pickled or saved."""
        if (structure := self.structures.get(name)) is None:
            structure = self.structures[name] = build()
        return structure

    def tree(self, workers: Workers) -> Tree:
        return self.built("tree", lambda: tree_over(self.points, workers._replace(progress=False)))

    @cached_property
    def weights(self) -> np.ndarray:
        return np.bincount(self.point_of_row, minlength=self.n_points)

    @property
    def n_counted(self) -> int:
        """The rows, each as many times as a fit's weights count it."""
        return int(self.weights.sum())

    @cached_property
    def rows_by_point(self) -> tuple[np.ndarray, np.ndarray]:
        """`(rows, starts)`: point o's rows are `rows[starts[o]:starts[o + 1]]`, in rising order."""
        return group_by(np.array(self.point_of_row), self.n_points)

    @cached_property
    def first_rows(self) -> np.ndarray:
        rows, starts = self.rows_by_point
        return rows[starts[:-1]]

    @property
    def n_features(self) -> int:
        """The columns of a row, which a point may outnumber."""
        return self.width - self.metric.added_columns

    @cached_property
    def has_zero_row(self) -> bool:
        """Whether a dense point under cosine is at the origin, which searches take as too near."""
        rows = self.stored if self.sources is None else self.sources
        if self.metric.code != COSINE or not isinstance(rows, np.ndarray):
            return False
        return not rows[rows[:, 0] == 0].any(axis=1).all()

    @cached_property
    def box(self) -> tuple[np.ndarray, np.ndarray]:
        """Each column's least and greatest value."""
        ends = np.array([_column_ranges(block) for _, block in self.blocks()])
        return ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)

    @cached_property
    def widest_round_off(self) -> float:
        extremes = np.stack(self.box) if "box" in vars(self) else self.stored  # spares a pass
        return self.metric.widest_round_off(extremes, self.slack)

    def are_copies(self, queries: np.ndarray, lists: Lists) -> np.ndarray:
        """Whether each new row equals the first point of its list, up to round-off."""
        distances = lists.distances[lists.starts]
        copies = distances <= self.metric.copy_distance
        if (unsure := ~copies & (distances <= self.widest_round_off)).any():
            points = self.take(lists.points[lists.starts[unsure]])
            copies[unsure] = are_equal(queries[unsure], points, self.slack).all(axis=1)
        return copies

    def nearest_rows(
        self, lists: Lists, count: int, workers: Workers = SERIAL
    ) -> tuple[np.ndarray, np.ndarray]:
        """`(distances, rows)` of the `count` nearest rows in each list, ties by row number."""
        n, by_point = len(lists.starts), self.rows_by_point
        distances, rows = np.empty((n, count)), np.empty((n, count), np.int64)
        workers.over_ranges(
            lambda a, b: nearest_rows(
                lists.select(slice(a, b)), *by_point, rows[a:b], distances[a:b]
            ),
            n,
            1 << 14,
        )
        return distances, rows

    def in_batches(
        self,
        X: Any,
        rank: int,
        work: Callable[[np.ndarray, Workers], np.ndarray],
        workers: Workers,
    ) -> np.ndarray:
        """Join `work(queries, workers)` over batches of checked rows, in bounded memory."""
        quiet = workers._replace(progress=False)

        def run(start: int, stop: int) -> np.ndarray:
            n = stop - start
            most = _TIED_ENTRIES + 4 * rank * n if n > _FEW_ROWS else np.inf
            try:
                rows = snap(
                    X[start:stop].toarray() if is_spread else X[start:stop], self.round_off or ()
                )
                return work(self.metric.prepare(rows, start), quiet._replace(most_entries=most))
            except TooLargeError:
                # A far row may tie with most of the training rows.
                if n == 1:
                    raise
            step = -(-n // _PARTS)
            return np.concatenate([run(a, min(a + step, stop)) for a in range(start, stop, step)])

        is_spread = issparse(X) and self.metric.has_coordinates and not self.metric.is_sparse
        size = max(
            1, _BATCH_ENTRIES // (rank + (self.width if is_spread else X.size // max(len(X), 1)))
        )
        if len(X) <= size:
            return run(0, len(X))
        return np.concatenate(workers._replace(threads=1).over_ranges(run, len(X), size, "Scoring"))


def _column_ranges(points: np.ndarray) -> np.ndarray:
    """Each column's least and greatest. NumPy is slow on short rows, so they are joined."""
    width = points.shape[1]
    together = min(1 + 2048 // width, len(points))
    whole = len(points) - len(points) % together
    joined = points[:whole].reshape(-1, together * width)
    ends = np.array([joined.min(axis=0), joined.max(axis=0)]).reshape(-1, width)
    ends = np.concatenate([ends, points[whole:]], dtype=np.float64)
    return np.array([ends.min(axis=0), ends.max(axis=0)])
