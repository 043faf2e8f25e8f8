"""Metrics that scikit-learn measures for us, pair by pair."""

from typing import Any

import numpy as np

from fastoutlier._parallel import Workers
from fastoutlier._validation import as_kernel_array, check_rows
from fastoutlier.space.collapse import Collapsed
from fastoutlier.space.copies import as_keys
from fastoutlier.space.metric import Metric


class Pairwise(Metric):
    """Points lie in the order of their bytes. Equal rows are at 0, whatever the formula says."""

    takes = None
    is_boolean = False

    def prepare(self, X: np.ndarray, first_row: int = 0) -> np.ndarray:
        return as_kernel_array(X) + 0.0  # turns -0.0 into 0.0

    def collapse(self, X: np.ndarray, workers: Workers) -> Collapsed:
        if is_binary(points := X != 0 if self.is_boolean else X):
            points, keys = points.astype(np.uint8), as_keys(packed(points))  # in the same order
        else:
            keys = as_keys(points := self.prepare(X))
        _, firsts, point_of_row, weights = np.unique(keys, True, True, True)
        return Collapsed(points[firsts], weights, point_of_row.astype(np.int32), None)

    def distances(self, queries: np.ndarray, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
        table = self._measure(queries := as_kernel_array(queries), points)
        keys, own = as_keys(points), as_keys(queries)
        places = np.minimum(keys.searchsorted(own), len(keys) - 1)
        equal = np.flatnonzero(keys[places] == own)
        table[equal, places[equal]] = 0.0
        return table

    def _measure(self, queries: np.ndarray, points: np.ndarray) -> np.ndarray:
        from sklearn.metrics import pairwise_distances  # slow to import

        return pairwise_distances(queries, points, self.name, **self.params)

    def widest_round_off(self, points: np.ndarray, slack: float) -> float:
        return np.inf if slack else -np.inf


class Boolean(Pairwise):
    """Every value but 0 counts as true."""

    keeps_rows = has_unit = False
    is_boolean = True

    def prepare(self, X: np.ndarray, first_row: int = 0) -> np.ndarray:
        return as_kernel_array(X != 0)

    def _measure(self, queries: np.ndarray, points: np.ndarray) -> np.ndarray:
        return super()._measure(queries != 0, points != 0)

    def widest_round_off(self, points: np.ndarray, slack: float) -> float:
        return -np.inf


class WithGaps(Pairwise):
    input_tags = ("allow_nan",)

    def check(self, X: Any, min_rows: int) -> np.ndarray:
        return check_rows(X, min_rows, gaps=True)

    def prepare(self, X: np.ndarray, first_row: int = 0) -> np.ndarray:
        points = super().prepare(X)
        points[np.isnan(points)] = np.nan  # which has many spellings in bytes
        return points

    def could_prepare(self, points: np.ndarray) -> bool:
        return super().could_prepare(np.where(np.isnan(points), 0.0, points))


def is_binary(rows: np.ndarray) -> bool:
    if rows.dtype.kind in "bu":
        return bool(rows.max(initial=0) <= 1)
    return all(((part == 0) | (part == 1)).all() for part in (rows[:1], rows))


def packed(rows: np.ndarray) -> np.ndarray:
    """Binary rows as bytes, padded to whole 64-bit words."""
    bytes_ = np.packbits(rows if rows.dtype.kind in "bu" else rows != 0, axis=1)
    return np.ascontiguousarray(np.pad(bytes_, ((0, 0), (0, -bytes_.shape[1] % 8))))
