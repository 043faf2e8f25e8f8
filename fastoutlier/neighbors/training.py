"""The training rows as a model keeps them, and the neighbourhoods of new rows among them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from fastoutlier._kernels.search.expand import nearest_rows
from fastoutlier._kernels.search.lists import Lists, group_by
from fastoutlier._memory import TooLargeError, require_memory
from fastoutlier._parallel import SERIAL, Workers
from fastoutlier._validation import check_choice
from fastoutlier.neighbors.build import collapse
from fastoutlier.neighbors.exact import ExactIndex
from fastoutlier.neighbors.metrics import METRICS, equalize_copies, to_metric_space

MAX_ROWS = 2**31 - 1
# New rows are searched in batches of about this many list entries or coordinates.
_BATCH_ENTRIES = 1 << 23


class TrainingSet:
    """Distinct points with their weights (copies), and an index over them."""

    def __init__(
        self, index: ExactIndex, point_of_row: np.ndarray, weights: np.ndarray | None = None
    ) -> None:
        self.index, self.point_of_row = index, point_of_row
        self.weights = np.bincount(point_of_row) if weights is None else weights

    @classmethod
    def of(cls, X: np.ndarray, metric: str, workers: Workers) -> "TrainingSet":
        """Collapse checked rows. The result shares no memory with them."""
        check_choice("metric", metric, METRICS)
        if len(X) > MAX_ROWS:
            raise TooLargeError(f"X has {len(X):,} rows; the limit is {MAX_ROWS:,}.")
        require_memory(
            X.size * 20 + len(X) * 32,
            f"Indexing {len(X):,} rows of {X.shape[1]:,} columns",
            "Fit on a sample, and score the other rows with score_samples.",
        )
        X = to_metric_space(X, metric)
        if metric == "cosine":
            equalize_copies(X)
        points, weights, point_of_row, tree = collapse(X, workers)
        return cls(ExactIndex(points, metric, tree), point_of_row, weights)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.index, self.point_of_row)

    @property
    def points(self) -> np.ndarray:
        return self.index.points

    @property
    def metric(self) -> str:
        return self.index.metric

    @cached_property
    def rows_by_point(self) -> tuple[np.ndarray, np.ndarray]:
        """`(rows, starts)`: point o's rows are `rows[starts[o]:starts[o + 1]]`, in rising order."""
        return group_by(np.array(self.point_of_row), len(self.points))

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
        X: np.ndarray,
        rank: int,
        work: Callable[[np.ndarray, Workers], np.ndarray],
        workers: Workers,
    ) -> np.ndarray:
        """Join `work(queries, workers)` over batches of checked rows, in bounded memory."""
        quiet = workers._replace(progress=False)

        def run(start: int, stop: int) -> np.ndarray:
            try:
                return work(to_metric_space(X[start:stop], self.metric, start), quiet)
            except TooLargeError:
                # A row far enough away ties with every training row.
                if stop - start == 1:
                    raise
            middle = (start + stop) // 2
            return np.concatenate([run(start, middle), run(middle, stop)])

        size = max(1, _BATCH_ENTRIES // (rank + X.shape[1]))
        if len(X) <= size:
            return run(0, len(X))
        return np.concatenate(workers._replace(threads=1).over_ranges(run, len(X), size, "Scoring"))
