"""Counts what each column of a table holds, in whole numbers that no order of the rows changes."""

import numpy as np

from fastoutlier._kernels.jit import kernel


@kernel
def tally_columns(cells: np.ndarray) -> np.ndarray:
    """Four lines for `cells` (n, c): of each column's finite values, how many are positive, how
    many negative and how many fractions, and the sum of the biased binary exponents of all but 0.
    """
    out, bits = np.zeros((4, cells.shape[1]), np.int64), cells.view(np.int64)
    positive, negative, fractions, exponents = out[0], out[1], out[2], out[3]
    for row in range(len(cells)):
        for at in range(cells.shape[1]):
            value = cells[row, at]
            above, below = np.int64((value > 0) & (value < np.inf)), np.int64(value < 0)
            positive[at] += above
            negative[at] += below
            fractions[at] += value > np.floor(value)
            exponents[at] += (bits[row, at] >> 52) & 0x7FF & -(above | below)
    return out
