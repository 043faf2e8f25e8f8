"""The metrics, and the space in which each is measured."""

import numpy as np

from fastoutlier._kernels.search.copies import SAME_CHORD, SAME_COSINE, merge_near_copies, unit_rows
from fastoutlier._kernels.search.distance import CHEBYSHEV, COSINE, EUCLIDEAN, MANHATTAN
from fastoutlier._validation import as_kernel_array

METRICS = {"euclidean": EUCLIDEAN, "manhattan": MANHATTAN, "chebyshev": CHEBYSHEV, "cosine": COSINE}


def to_metric_space(X: np.ndarray, metric: str, first_row: int = 0) -> np.ndarray:
    """Checked rows as the kernels measure them: float64, and of unit length under cosine."""
    X = as_kernel_array(X)
    if metric != "cosine":
        return X
    units = np.empty_like(X)
    if (zero_row := unit_rows(X, units)) >= 0:
        raise ValueError(
            f"Row {first_row + zero_row} of X is all zeros, so it has no cosine distance. "
            "Drop it, or choose another metric."
        )
    return units


def copy_distance(metric: str) -> float:
    """The distance up to which two rows are copies."""
    return SAME_COSINE if metric == "cosine" else 0.0


def equalize_copies(units: np.ndarray) -> None:
    """Make unit rows that differ by rounding alone equal, in place."""
    direction = np.random.default_rng(0).standard_normal(units.shape[1])
    shadows = np.einsum("ij,j->i", units, direction / np.linalg.norm(direction))
    window = 2 * SAME_CHORD + units.shape[1] * np.finfo(float).eps
    merge_near_copies(units, np.argsort(shadows), shadows, window)
