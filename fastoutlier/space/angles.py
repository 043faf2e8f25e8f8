"""Metrics of direction: bring rows to length 1, and search them as Euclidean points."""

import numpy as np

from fastoutlier._kernels.search.copies import SAME_CHORD, SAME_COSINE, merge_near_copies, unit_rows
from fastoutlier._validation import as_kernel_array
from fastoutlier.space.metric import Metric


def equalize_units(points: np.ndarray) -> None:
    """Make the unit vectors that differ by rounding alone equal, in place."""
    direction = np.random.default_rng(0).standard_normal(points.shape[1])
    shadows = np.einsum("ij,j->i", points, direction / np.linalg.norm(direction))
    window = 2 * SAME_CHORD + points.shape[1] * np.finfo(float).eps
    merge_near_copies(points, np.argsort(shadows), shadows, window)


def are_units(points: np.ndarray) -> np.ndarray:
    return np.abs(np.einsum("ij,ij->i", points, points) - 1) < 1e-9


class Cosine(Metric):
    """1 minus the cosine, which is half the squared distance between unit rows.

    A zero row is at 1 from every row that is not zero.
    """

    keeps_rows = has_unit = False
    keeps_sources = True
    least_columns = 2  # one makes no angle
    copy_distance = SAME_COSINE

    def prepare(self, X: np.ndarray, first_row: int = 0) -> np.ndarray:
        units = np.empty_like(X := as_kernel_array(X))
        unit_rows(X, units)
        return units

    def restore(self, points: np.ndarray, X: np.ndarray) -> np.ndarray:
        return points * np.hypot.reduce(np.abs(X, dtype=np.float64), axis=1, keepdims=True)

    def equalize(self, points: np.ndarray) -> None:
        equalize_units(points)

    def widest_round_off(self, points: np.ndarray, slack: float) -> float:
        return 2 * slack**2

    def could_prepare(self, points: np.ndarray) -> bool:
        return not points[~are_units(points)].any()


class Correlation(Cosine):
    """The cosine distance of rows that are first centred on their own means."""

    least_columns = 3  # two are always correlated by 1 or -1

    def prepare(self, X: np.ndarray, first_row: int = 0) -> np.ndarray:
        X = as_kernel_array(X)
        offsets = X - X[:, :1]  # so that a large level costs no digits
        if not (varies := offsets.any(axis=1)).all():
            raise ValueError(
                f"Row {first_row + varies.argmin()} of X is constant, so it has no correlation. "
                "Drop it, or choose another metric."
            )
        return super().prepare(offsets - offsets.mean(axis=1, keepdims=True))

    def restore(self, points: np.ndarray, X: np.ndarray) -> np.ndarray:
        means = X.mean(axis=1, keepdims=True, dtype=np.float64)
        return means + super().restore(points, X - means)

    def widest_round_off(self, points: np.ndarray, slack: float) -> float:
        return np.inf  # centring may magnify it

    def check_sources(self, rows: np.ndarray) -> None:
        alike = np.flatnonzero(rows[:, 0] == rows[:, -1])
        for row in alike[(rows[alike] == rows[alike, :1]).all(axis=1)]:
            self.prepare(rows[row : row + 1], row)
