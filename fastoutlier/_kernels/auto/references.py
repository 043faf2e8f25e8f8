"""Measures rows against AutoDetector's reference rows."""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.auto.order_statistics import (
    count_up_to,
    largest_up_to,
    mean_where_up_to,
    smallest,
    smallest_from,
)
from fastoutlier._kernels.auto.small_tiles import BATCH, fill_batch, manhattan_distances
from fastoutlier._kernels.jit import kernel

_TIE = 1 + 1e-5  # in float32


class References(NamedTuple):
    """Reference rows in float32. The last two arrays are one padded line each."""

    blocks: np.ndarray  # padded with points infinitely far away
    near: int
    wide: int  # at least `near`, and less than the number of central references
    spacings: np.ndarray
    barred: np.ndarray  # 0 for a central reference, else infinity


@kernel
def reference_distances(rows: np.ndarray, references: References) -> np.ndarray:
    """Three means for each row, over the references other than itself.

    Line 0 is the Manhattan distance to the `wide` nearest central ones, and line 1 to the `near`
    nearest of all. Line 2 is the spacing of those within the `near`-th distance.
    """
    blocks, near, wide, spacings, barred = references
    out, batch = np.empty((3, len(rows))), np.zeros((BATCH, rows.shape[1]), np.float32)
    lines = np.empty((BATCH, spacings.shape[1]), np.float32)
    central, n_central = np.empty_like(barred), count_up_to(barred, 0, 0.0)
    for first in range(0, len(rows), BATCH):
        count = fill_batch(batch, rows, first)
        manhattan_distances(batch, count, blocks, lines)
        for i in range(count):
            for j in range(lines.shape[1]):
                central[0, j] = lines[i, j] + barred[0, j]
            low, high = smallest_from(central, 0, 0.0), largest_up_to(central, 0, 1e38)
            reach, total = smallest(central, 0, wide + (low == 0), low, high, n_central)
            out[0, first + i] = total / wide
            low, within = smallest_from(lines, i, 0.0), count_up_to(lines, i, reach)
            reach, total = smallest(lines, i, near + (low == 0), low, reach, within)
            out[1, first + i] = total / near
            out[2, first + i] = mean_where_up_to(lines, i, reach * _TIE, spacings)
    return out
