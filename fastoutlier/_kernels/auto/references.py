"""AutoDetector's two passes over the rows: into its space, then against its reference rows."""

import math

import numpy as np

from fastoutlier._kernels.auto.order_statistics import (
    count_up_to,
    largest_up_to,
    mean_where_up_to,
    smallest,
    smallest_from,
)
from fastoutlier._kernels.auto.small_tiles import (
    BATCH,
    BLOCK_POINTS,
    dot_products,
    manhattan_distances,
)
from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.search.distance import TIE

# Values within this share of each other differ by rounding alone.
ROUNDING = 2.0**-50
# Scaled values keep their size up to about here, and grow as their logarithm beyond.
KNEE = 2.0


@helper
def soften(value: float, center: float, scale: float, surprise: float) -> float:
    """KNEE * asinh(z / KNEE) of the scaled deviation z, which `surprise` sets where scale is 0."""
    deviation = abs(value - center)
    if scale > 0:
        size = min(deviation / scale, 1e150) / KNEE
    else:
        size = surprise / KNEE if deviation > ROUNDING * abs(center) else 0.0
    return math.copysign(KNEE * math.log(size + math.sqrt(size * size + 1)), value - center)


@kernel
def embed(
    X: np.ndarray,
    centers: np.ndarray,
    scales: np.ndarray,
    surprise: float,
    onto_axes: np.ndarray,
    from_axes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` with `z + z @ A @ B` for each softened row z. A and B are in blocks."""
    columns = X.shape[1]
    batch = np.zeros((BATCH, columns))
    along_axes = np.zeros((BATCH, len(onto_axes) * BLOCK_POINTS))
    changes = np.zeros((BATCH, len(from_axes) * BLOCK_POINTS))
    for first in range(0, len(X), BATCH):
        count = min(BATCH, len(X) - first)
        for i in range(count):
            for c in range(columns):
                batch[i, c] = soften(X[first + i, c], centers[c], scales[c], surprise)
        dot_products(batch, count, onto_axes, along_axes)
        dot_products(along_axes, count, from_axes, changes)
        for i in range(count):
            for c in range(columns):
                out[first + i, c] = batch[i, c] + changes[i, c]


@kernel
def reference_distances(
    rows: np.ndarray, blocks: np.ndarray, count: int, spacings: np.ndarray, near: int, wide: int
) -> np.ndarray:
    """Three means for each row, over the `count` references in `blocks` other than itself.

    Line 0 is the Manhattan distance to the `wide` nearest, and line 1 to the `near` nearest.
    Line 2 is the spacing of those within the `near`-th distance; `spacings` is one padded line.
    """
    out = np.empty((3, len(rows)))
    batch, lines = np.zeros((BATCH, blocks.shape[1])), np.empty((BATCH, len(blocks) * BLOCK_POINTS))
    for first in range(0, len(rows), BATCH):
        manhattan_distances(rows[first : first + BATCH], batch, blocks, lines)
        for i in range(min(BATCH, len(rows) - first)):
            low, high = smallest_from(lines, i, 0.0), largest_up_to(lines, i, 1e300)
            itself = int(low == 0)
            reach, total = smallest(lines, i, wide + itself, low, high, count)
            out[0, first + i] = total / wide
            within = count_up_to(lines, i, reach)
            reach, total = smallest(lines, i, near + itself, low, reach, within)
            out[1, first + i] = total / near
            out[2, first + i] = mean_where_up_to(lines, i, reach * TIE, spacings)
    return out
