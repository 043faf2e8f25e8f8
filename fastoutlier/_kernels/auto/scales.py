"""Puts cells on the common scale of AutoDetector, and finds how far out each lies."""

import math
from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.jit import kernel

KNOTS = 128
# The weight of a cell's normal score. The rest goes to its deviation.
RANK_WEIGHT = 0.37
# A deviation keeps its size up to about here, and grows as its logarithm beyond.
KNEE = 1.6
# Another value in a constant column has no size, so it counts as this far out.
UNSEEN_DEVIATION, UNSEEN_LEAD = 8.0, 1.25
_FARTHEST = 1e60


class Scales(NamedTuple):
    """What is usual in each column. One that isn't scored has an infinite deviation."""

    knots: np.ndarray  # (columns, KNOTS): rising values, then infinity
    normal_scores: np.ndarray  # of each knot; the last of them is repeated
    medians: np.ndarray
    deviations: np.ndarray  # 0 for a constant column
    lows: np.ndarray  # the usual range
    highs: np.ndarray


@kernel
def scale_cells(cells: np.ndarray, scales: Scales) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's scaled value, NaN for a gap, and its lead over the usual range, in ranges."""
    values, leads = np.zeros(cells.shape), np.zeros(cells.shape)
    knots, scores = scales.knots, scales.normal_scores
    for c in range(cells.shape[1]):
        deviation, low, high = scales.deviations[c], scales.lows[c], scales.highs[c]
        for i in range(len(cells) if deviation < np.inf else 0):
            cell = cells[i, c]
            offset, lead = cell - scales.medians[c], max(cell - high, low - cell, 0.0)
            if math.isnan(cell):
                values[i, c] = cell
                continue
            if deviation > 0:
                size = min(abs(offset) / deviation, _FARTHEST) / KNEE
                leads[i, c] = min(lead / (high - low), _FARTHEST)
            else:
                size, leads[i, c] = (lead > 0) * UNSEEN_DEVIATION / KNEE, (lead > 0) * UNSEEN_LEAD
            at, step = np.uint64(0), np.uint64(KNOTS // 2)
            while step:
                at += step * np.uint64(knots[c, at + step] <= cell)
                step >>= np.uint64(1)
            after = at + np.uint64(1)
            share = max(cell - knots[c, at], 0.0) / (knots[c, after] - knots[c, at])
            rank = scores[c, at] + share * (scores[c, after] - scores[c, at])
            soft = math.copysign(KNEE * math.log(size + math.sqrt(size * size + 1)), offset)
            values[i, c] = RANK_WEIGHT * rank + (1 - RANK_WEIGHT) * soft
    return values, leads
