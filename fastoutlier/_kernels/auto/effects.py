"""What a row's categories add to its numbers."""

import math

import numpy as np

from fastoutlier._kernels.jit import kernel

# Sums are whole numbers of this unit, so that the order of the rows changes no bit.
UNIT = 2.0**-24
_LARGEST = 6.0  # one wrong cell must not move its whole category


@kernel
def add_to_sums(values: np.ndarray, slots: np.ndarray, sums: np.ndarray) -> None:
    """Add each value that is no gap to `sums[slot]`: to its counts, totals and squares."""
    for i in range(len(values)):
        slot = slots[i]
        for c in range(values.shape[1]):
            known = not math.isnan(values[i, c])
            value = min(max(values[i, c], -_LARGEST), _LARGEST) if known else 0.0
            sums[slot, 0, c] += known
            sums[slot, 1, c] += int(value / UNIT)
            sums[slot, 2, c] += int(value * value / UNIT)


@kernel
def add_by_slot(table: np.ndarray, slots: np.ndarray, factor: float, out: np.ndarray) -> None:
    """`out += factor * table[slots]`."""
    for i in range(len(out)):
        slot = slots[i]
        for c in range(out.shape[1]):
            out[i, c] += factor * table[slot, c]
