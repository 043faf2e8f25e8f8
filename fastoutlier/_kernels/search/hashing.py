"""Hashes of whole rows."""

import numpy as np

from fastoutlier._kernels.jit import kernel


@kernel
def hash_rows(words: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """Each row's 32-bit words, times the 64-bit `factors`, summed."""
    for row in range(len(words)):
        total = np.uint64(0)
        for column in range(len(factors)):
            total += np.uint64(words[row, column]) * factors[column]
        out[row] = total
