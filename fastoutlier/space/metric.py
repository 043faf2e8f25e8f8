"""The record of a metric: all that the rest of the package knows of a distance."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fastoutlier._parallel import Workers
from fastoutlier._validation import LARGEST_VALUE, as_kernel_array, largest_magnitude
from fastoutlier.space.collapse import Collapsed, collapse


@dataclass(frozen=True, eq=False)
class Metric:
    """As it stands, a norm of the difference of two rows. A subclass changes the coordinates.

    `code` tells the kernels how to measure prepared rows, and which bounds hold for them.
    """

    name: str
    code: int

    keeps_rows: ClassVar[bool] = True  # whether a point is its row, unchanged
    has_unit: ClassVar[bool] = True  # whether columns may be centred and scaled beforehand
    least_columns: ClassVar[int] = 1
    copy_distance: ClassVar[float] = 0.0  # up to which two points are copies

    def prepare(self, X: np.ndarray, first_row: int = 0) -> np.ndarray:
        """Checked rows as the points that are measured. An error counts from `first_row`."""
        return as_kernel_array(X)

    def restore(self, points: np.ndarray, X: np.ndarray) -> np.ndarray:
        """Points as rows again. What `prepare` drops is taken from the rows of X."""
        return points

    def collapse(self, X: np.ndarray, workers: Workers) -> Collapsed:
        """The distinct points of checked rows."""
        if not self.keeps_rows:
            self.equalize(X := self.prepare(X))
        return collapse(X, workers)

    def equalize(self, points: np.ndarray) -> None:
        """Make the points that `prepare` has parted by rounding alone equal, in place."""

    def widest_round_off(self, points: np.ndarray, slack: float) -> float:
        """No row is farther than this from a point that it equals up to round-off."""
        return slack * largest_magnitude(points) * points.shape[1]

    def could_prepare(self, points: np.ndarray) -> bool:
        """Whether points from a file are such as `prepare` makes."""
        return largest_magnitude(points) <= LARGEST_VALUE
