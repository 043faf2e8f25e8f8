"""Distances that the user brings: each row holds its distances to the training rows."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastoutlier._parallel import Workers
from fastoutlier._validation import check_rows
from fastoutlier.space.collapse import Collapsed
from fastoutlier.space.metric import Metric
from fastoutlier.space.sparse_rows import SparseRows, check_sparse

# A distance may lie under 0 by this share of the largest, as 1 minus a float32 cosine does.
_ROUNDING = 1e-4


class Precomputed(Metric):
    """A sparse row lists only the nearest. The matrix is dropped once the graph is built."""

    keeps_rows = stands_for_rows = has_coordinates = has_unit = False
    input_tags = ("pairwise", "sparse", "positive_only")

    def check(self, X: Any, min_rows: int) -> np.ndarray:
        rows: Any = check_sparse(X, min_rows) if issparse(X) else check_rows(X, min_rows)
        values = rows.data if issparse(rows) else rows  # a sparse minimum would sum repeats
        if (least := values.min(initial=0)) < -_ROUNDING * values.max(initial=0):
            at = int(values.argmin())
            row = (
                rows.indptr.searchsorted(at, "right") - 1 if issparse(rows) else at // rows.shape[1]
            )
            raise ValueError(
                f"Negative values in data are no distances, but row {row} has {least}."
            )
        if least < 0 and issparse(rows):
            np.maximum(values, 0, out=values)
        return np.maximum(rows, 0) if least < 0 and not issparse(rows) else rows

    def prepare(self, X: np.ndarray, first_row: int = 0) -> np.ndarray:
        return X

    def distances(self, queries: np.ndarray, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return queries.take(rows, axis=1).astype(np.float64, copy=False)

    def collapse(self, X: Any, workers: Workers) -> Collapsed:
        """Copies show only once the lists are known."""
        if len(X) != X.shape[1]:
            raise ValueError(f"Precomputed distances must be a square matrix; got {X.shape}.")
        largest = _largest_stored(X) if issparse(X) else X.max(axis=1)
        if np.mean((X.diagonal() == largest) & (largest > 0)) > 0.5:
            raise ValueError(
                "Most rows are farthest from themselves, so these are similarities. "
                "Pass distances, such as 1 minus a cosine."
            )
        return Collapsed(X, np.ones(len(X), np.int64), np.arange(len(X), dtype=np.int32), None)

    def widest_round_off(self, points: np.ndarray, slack: float) -> float:
        return -np.inf

    def could_prepare(self, points: np.ndarray) -> bool:
        return issparse(points)


def _largest_stored(rows: SparseRows) -> np.ndarray:
    return np.maximum.reduceat(np.append(rows.data, 0), rows.indptr[:-1])
