"""The largest magnitude in an array, in one pass."""

import numpy as np

from fastoutlier._kernels.jit import kernel


@kernel
def largest_absolute(values: np.ndarray) -> float:
    """NaN if there is one: without their signs, floats order as their bits do, and NaN last."""
    largest = np.int64(0)
    for i in range(len(values)):
        largest = max(largest, np.float64(values[i]).view(np.int64) & (2**63 - 1))
    return np.int64(largest).view(np.float64)
