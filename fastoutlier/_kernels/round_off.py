"""The one rule for values that are equal but for round-off."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from fastoutlier._kernels.jit import kernel

# Four units of the last place at 1. Relative to a value, that is four to eight of its own.
FLOAT64, FLOAT32 = 4 * 2.0**-52, 4 * 2.0**-23
_EXACT_WHOLE = 2.0**53


@register_jitable
def are_equal(a: Any, b: Any, slack: float) -> Any:
    """For numbers or arrays. Whole numbers in float64 may be integers, which have no round-off."""
    size = np.minimum(np.abs(a), np.abs(b))
    are_integers = (a == np.rint(a)) & (b == np.rint(b)) & (size < _EXACT_WHOLE) & (slack < FLOAT32)
    return (a == b) | ((np.abs(a - b) <= slack * size) > are_integers)


@kernel
def choose_anchors(cells: np.ndarray, slack: float) -> np.ndarray:
    """Of sorted cells, the commonest value of each run of several that all equal its first."""
    out, count, start = np.empty(len(cells) // 2), 0, 0
    while start < len(cells):
        stop, first, best, most = start + 1, start, start, 1
        while stop < len(cells) and cells[stop] - cells[start] <= slack * abs(cells[stop]):
            if not are_equal(cells[start], cells[stop], slack):
                break
            first = first if cells[stop] == cells[first] else stop
            stop += 1
            if stop - first > most:
                best, most = first, stop - first
        if cells[stop - 1] != cells[start]:
            out[count], count = cells[best], count + 1
        start = stop
    return out[:count].copy()
