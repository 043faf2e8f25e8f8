"""Points rounded to 16-bit integers.

Integer tiles do twice the work of float32 ones per instruction and round nothing, so a stored
length is off by no more than the two points moved when they were rounded. Points outside the
grid's range are pulled in, which shortens lengths only.
"""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.jit import kernel
from fastoutlier._kernels.search.distance import add_to_norm, finish_norm, is_squared
from fastoutlier._kernels.search.tile import LANES

# Above every value, yet low enough that a value less its offset and this does not overflow.
UNBOUNDED = 1_700_000_000


class Grid(NamedTuple):
    """Rows on the integer grid, in blocks that may end in padding. Each int32 packs two columns."""

    rows: np.ndarray  # (rows, pairs)
    blocks: np.ndarray  # (blocks, pairs, LANES); none, and no boxes, where codes stand in
    sizes: np.ndarray  # the real rows of each block
    boxes: np.ndarray  # (blocks, 2, pairs)
    offsets: np.ndarray  # half the squared norms, for the dot-product form; else zeros
    moved: np.ndarray  # the length by which rounding moved each row
    ids: np.ndarray  # -1 for padding


def grid_radius(metric: int, columns: int) -> float:
    """The largest norm (Euclidean) or coordinate (others) at which no integer overflows."""
    if not is_squared(metric):
        return min(2**14 - 1, 2**29 // columns)
    return 29_000 - columns**0.5


@kernel
def fill_grid(
    grid: Grid,
    X: np.ndarray,
    metric: int,
    centre: np.ndarray,
    scale: float,
    radius: float,
    first: int,
    last: int,
) -> None:
    """Round the rows of a range of blocks to the grid."""
    boxed = not is_squared(metric)
    clip, sign = (radius, 1) if boxed else (1e100, -1)
    scaled = np.zeros(2 * grid.rows.shape[1])
    for row in range(first * LANES, last * LANES):
        if grid.ids[row] < 0:
            continue
        squares = 0.0
        for column in range(X.shape[1]):
            value = (X[grid.ids[row], column] - centre[column]) * scale
            scaled[column] = min(max(value, -clip), clip)
            squares += scaled[column] * scaled[column]
        shrink = 1.0 if boxed else min(1.0, radius / np.sqrt(squares))
        moved, square = 0.0, np.int64(0)
        for pair in range(grid.rows.shape[1]):
            a, b = scaled[2 * pair] * shrink, scaled[2 * pair + 1] * shrink
            low, high = np.int64(np.rint(a)), np.int64(np.rint(b))
            moved = add_to_norm(metric, add_to_norm(metric, moved, a - low), b - high)
            square += low * low + high * high
            grid.rows[row, pair] = ((sign * high) << 16) | ((sign * low) & 0xFFFF)
            if len(grid.blocks):
                grid.blocks[row // LANES, pair, row % LANES] = (high << 16) | (low & 0xFFFF)
        grid.offsets[row] = 0 if boxed else square // 2
        grid.moved[row] = finish_norm(metric, moved)


@kernel
def fill_boxes(halves: np.ndarray, sizes: np.ndarray, boxes: np.ndarray) -> None:
    """Write each block's box. `halves` and `boxes` are int16 views of a grid's arrays."""
    for block in range(len(sizes)):
        for column in range(boxes.shape[2]):
            low, high = 2**15 - 1, -(2**15)
            for lane in range(sizes[block]):
                value = halves[block, column // 2, 2 * lane + column % 2]
                low, high = min(low, value), max(high, value)
            boxes[block, 0, column], boxes[block, 1, column] = low, high
