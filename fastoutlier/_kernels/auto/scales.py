"""Puts cells on the common scale of AutoDetector, and finds how far out each lies."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastoutlier._kernels.jit import helper, kernel

KNOTS = 128
# The weight of a cell's normal score. The rest goes to its deviation.
RANK_WEIGHT = 0.37
# A deviation keeps its size up to about here, and grows as its logarithm beyond.
KNEE = 1.6
# Another value in a constant column has no size, so it counts as this far out.
UNSEEN_VALUE, UNSEEN_LEAD = 3.0, 1.5
_FARTHEST = 1e60


class Scales(NamedTuple):
    """What is usual in each column. One that isn't scored has an infinite deviation."""

    knots: np.ndarray  # (columns, KNOTS): rising values, then infinity
    normal_scores: np.ndarray  # of each knot; the last of them is repeated
    values: np.ndarray  # likewise. Within the usual range, that spares a logarithm a cell.
    medians: np.ndarray
    deviations: np.ndarray  # 0 for a constant column
    lows: np.ndarray  # the usual range
    highs: np.ndarray


@helper
def _softened(offset: float, deviation: float) -> float:
    size = min(abs(offset) / deviation, _FARTHEST) / KNEE
    return math.copysign(KNEE * math.log(size + math.sqrt(size * size + 1)), offset)


@helper
def _between(knots: np.ndarray, heights: np.ndarray, c: int, at: Any, cell: float) -> float:
    after = at + np.uint64(1)
    share = max(cell - knots[c, at], 0.0) / (knots[c, after] - knots[c, at])
    return heights[c, at] + share * (heights[c, after] - heights[c, at])


@kernel
def scale_cells(cells: np.ndarray, scales: Scales) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's scaled value, NaN for a gap, and its lead over the usual range, in ranges."""
    values, leads = np.empty(cells.shape), np.empty(cells.shape)
    knots, places = scales.knots, np.empty(cells.shape[1], np.uint64)
    for i in range(len(cells)):
        # A row's searches run side by side, as each step has to wait for the last.
        for c in range(len(places)):
            places[c] = 0
        step = np.uint64(KNOTS // 2)
        while step:
            for c in range(len(places)):
                places[c] += step * np.uint64(knots[c, places[c] + step] <= cells[i, c])
            step >>= np.uint64(1)
        for c in range(len(places)):
            cell, low, high, deviation = (
                cells[i, c],
                scales.lows[c],
                scales.highs[c],
                scales.deviations[c],
            )
            lead, offset = max(cell - high, low - cell), cell - scales.medians[c]
            if deviation == np.inf:
                values[i, c] = leads[i, c] = 0.0
            elif math.isnan(cell):
                values[i, c], leads[i, c] = cell, 0.0
            elif lead <= 0:
                values[i, c], leads[i, c] = _between(knots, scales.values, c, places[c], cell), 0.0
            elif deviation == 0:
                values[i, c], leads[i, c] = math.copysign(UNSEEN_VALUE, offset), UNSEEN_LEAD
            else:
                rank = _between(knots, scales.normal_scores, c, places[c], cell)
                values[i, c] = RANK_WEIGHT * rank + (1 - RANK_WEIGHT) * _softened(offset, deviation)
                leads[i, c] = min(lead / (high - low), _FARTHEST)
    return values, leads
