"""The Euclidean, Manhattan and cosine metrics on sparse rows, which are never made dense."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from fastoutlier._kernels.round_off import FLOAT64
from fastoutlier._kernels.search.distance import COSINE, EUCLIDEAN, MANHATTAN, UNCOMPILED
from fastoutlier._kernels.sparse.rows import Rows, hash_sparse, sparse_distances
from fastoutlier._parallel import Workers
from fastoutlier._round_off import slack_of
from fastoutlier.space.collapse import Collapsed
from fastoutlier.space.copies import first_equal
from fastoutlier.space.metric import Metric
from fastoutlier.space.sparse_rows import SparseRows

_NORMS = {"euclidean": EUCLIDEAN, "manhattan": MANHATTAN, "cosine": COSINE}
# Within these, float64 holds the squares of any two rows' values side by side.
_SMALLEST, _LARGEST = 1e-100, 1e100
_COARSE_BITS = 36


class Sparse(Metric):
    """Points lie in order of norm, and an empty one first. Equal rows are at distance 0."""

    keeps_rows = stands_for_rows = False
    is_sparse = True

    @classmethod
    def like(cls, metric: Metric) -> Self:
        if metric.name not in _NORMS:
            raise ValueError(f"The metric {metric.name!r} takes no sparse rows.")
        return cls(metric.name, UNCOMPILED, learned=metric.learned)

    @property
    def norm(self) -> int:
        return _NORMS[self.name]

    def learn(self, X: np.ndarray) -> Self:
        slack = max(slack_of(X.dtype), FLOAT64 * (4 if self.norm == COSINE else 1))
        return replace(self, learned={"slack": np.array([slack])})

    def prepare(self, X: Any, first_row: int = 0) -> Any:
        rows = SparseRows(X if issparse(X) else X.astype(float), dtype=np.float64, copy=True)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        sizes, lengths = _over_rows(np.maximum, np.abs(rows.data), rows), np.diff(rows.indptr)
        if self.norm == COSINE:
            rows.data /= np.repeat(sizes, lengths)
            rows.data /= np.repeat(np.sqrt(_over_rows(np.add, rows.data**2, rows)), lengths)
            rows.eliminate_zeros()
        elif (is_wild := (lengths > 0) & ((sizes < _SMALLEST) | (sizes > _LARGEST))).any():
            raise ValueError(
                f"Row {first_row + is_wild.argmax()} of X has a largest value of "
                f"{sizes[is_wild.argmax()]:g}, but that of a sparse row must be from {_SMALLEST:g} "
                f"to {_LARGEST:g}. Rescale X."
            )
        return rows

    def restore(self, points: np.ndarray, X: Any) -> np.ndarray:
        if self.norm != COSINE:
            return points
        return points * np.hypot.reduce(np.abs(X, dtype=np.float64), axis=1, keepdims=True)

    def rows_of(self, matrix: Any) -> Rows:
        """Prepared rows as the kernels read them."""
        sizes = np.abs(matrix.data) if self.norm == MANHATTAN else matrix.data**2
        norms = np.ones(len(matrix)) if self.norm == COSINE else _over_rows(np.add, sizes, matrix)
        arrays = matrix.indptr.astype(np.int64), np.asarray(matrix.indices, np.int32), matrix.data
        return Rows(self.norm, float(self.learned["slack"][0]), *arrays, norms)

    def distances(self, queries: Any, points: Any, rows: np.ndarray) -> np.ndarray:
        first, second = np.indices(shape := (len(queries), len(points))).reshape(2, -1)
        a, b = self.rows_of(queries), self.rows_of(points)
        return sparse_distances(a, first, b, second).reshape(shape)

    def collapse(self, X: Any, workers: Workers) -> Collapsed:
        rows = self.rows_of(matrix := self.prepare(X))
        firsts = np.arange(len(matrix))
        for dropped_bits in 0, _COARSE_BITS:  # equal rows, and then those that round-off parts
            own = np.flatnonzero(firsts == np.arange(len(matrix)))
            alike = own[first_equal(hash_sparse(rows, dropped_bits)[own])]
            own, alike = own[alike != own], alike[alike != own]
            are_copies = sparse_distances(rows, own, rows, alike) == 0
            firsts[own[are_copies]] = alike[are_copies]
            firsts = firsts[firsts]
        kept = np.unique(firsts)
        kept = kept[np.lexsort((np.diff(rows.starts)[kept] > 0, rows.norms[kept]))]
        numbers = np.empty(len(matrix), np.int32)
        numbers[kept] = np.arange(len(kept))
        return Collapsed(matrix[kept], np.bincount(numbers[firsts]), numbers[firsts], None)

    def widest_round_off(self, points: np.ndarray, slack: float) -> float:
        return -np.inf

    def could_prepare(self, points: Any) -> bool:
        slack = self.learned.get("slack", np.empty(0))
        if not (slack.shape == (1,) and 0 <= slack[0] < 1e-3 and points.has_canonical_format):
            return False
        again, norms = self.prepare(points), self.rows_of(points).norms
        is_prepared = again.nnz == points.nnz and np.allclose(again.data, points.data, 1e-9, 0)
        is_ordered = (np.diff(norms) >= -1e-12 * norms[1:]).all() and np.diff(points.indptr)[
            1:
        ].all()
        return bool(is_prepared and is_ordered)


def _over_rows(function: np.ufunc, values: np.ndarray, rows: Any) -> np.ndarray:
    """A reduction of each row's values, and 0 for an empty row."""
    out, is_filled = np.zeros(len(rows)), np.diff(rows.indptr) > 0
    out[is_filled] = function.reduceat(values, rows.indptr[:-1][is_filled])
    return out
