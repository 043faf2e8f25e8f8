"""Byte codes of a grid's rows, whose distances bound those on the grid from below.

A row becomes a few coordinates by maps that stretch no distance: a projection onto orthonormal
axes, with the length of what is left as one more coordinate; a rotation; a clip to a box; and, for
each chunk of CHUNK coordinates, a pull into a ball. It is then scaled and rounded, which moves it
by a measured length. So two codes are no farther apart than their rows, scaled, plus both lengths.

The box keeps byte products from saturating. The ball keeps a chunk's dot product within int16, so
that sums may wrap round on the way and still end right. That halves the work of a 16-bit tile.
Processors that add four products at a time do so in 32 bits, and get the same sums.
"""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.auto.small_tiles import BATCH, dot_products
from fastoutlier._kernels.jit import kernel
from fastoutlier._kernels.search.byte_products import PRODUCTS
from fastoutlier._kernels.search.distance import squared_length
from fastoutlier._kernels.search.tile import LANES

CHUNK = 64
BOX, BALL = 63, 177  # rounding adds at most 4 to a chunk's length, and 181 squared is under 2**15
BIAS = 64  # makes a query's bytes unsigned
GROUP = PRODUCTS.group
SUM = np.dtype(f"i{GROUP}")


class Codes(NamedTuple):
    """Values are half squared distances, shifted right by `shift` so that they fit in int16."""

    rows: np.ndarray  # int32 (rows, groups): GROUP negated, biased bytes, repeated to make four
    blocks: np.ndarray  # SUM (blocks, groups, LANES): GROUP signed bytes
    starts: np.ndarray  # SUM (blocks, chunks, LANES): takes the bias out of a chunk's products
    offsets: np.ndarray  # SUM: half of each row's squared length, shifted
    moved: np.ndarray  # the length by which rounding moved each row
    shift: int


class Projection(NamedTuple):
    """The linear part of the way from a grid's rows to codes."""

    mean: np.ndarray
    axes: np.ndarray  # in blocks: one fewer than the coordinates; none keeps the columns
    rotation: np.ndarray  # in blocks
    scale: float


@kernel
def project(rows: np.ndarray, projection: Projection, count: int) -> np.ndarray:
    """`count` scaled coordinates for each of a grid's rows, given as int16."""
    mean, axes, rotation, scale = projection
    out = np.zeros((len(rows) + BATCH, count))
    batch, along = np.zeros((BATCH, len(mean))), np.zeros((BATCH, count))
    for first in range(0, len(rows), BATCH):
        size, target = min(BATCH, len(rows) - first), batch if len(axes) else out[first:]
        for i in range(size):
            for column in range(len(mean)):
                target[i, column] = (rows[first + i, column] - mean[column]) * scale
        if len(axes):
            dot_products(batch, size, axes, along)
            for i in range(size):
                left = squared_length(batch, i) - squared_length(along, i)
                along[i, count - 1] = np.sqrt(max(left, 0.0))
            dot_products(along, size, rotation, out[first:])
    return out[: len(rows)]


@kernel
def fill_codes(codes: Codes, coordinates: np.ndarray, first: int) -> None:
    """Round scaled coordinates to the codes of the rows from `first` on."""
    values, whole = np.empty((1, CHUNK)), np.empty(CHUNK, np.int64)
    for i in range(len(coordinates)):
        row, moved, square = first + i, 0.0, 0
        for chunk in range(codes.starts.shape[1]):
            for c in range(CHUNK):
                values[0, c] = min(max(coordinates[i, chunk * CHUNK + c], -BOX), BOX)
            shrink, total = min(1.0, BALL / np.sqrt(squared_length(values, 0))), 0
            for c in range(CHUNK):
                whole[c] = np.int64(np.rint(values[0, c] * shrink))
                values[0, c] = values[0, c] * shrink - whole[c]
                total, square = total + whole[c], square + whole[c] * whole[c]
            moved += squared_length(values, 0)
            for group in range(CHUNK // GROUP):
                biased, signed, at = 0, 0, chunk * (CHUNK // GROUP) + group
                for byte in range(4):
                    value = whole[group * GROUP + byte % GROUP]
                    biased |= (BIAS - value) << 8 * byte
                    signed |= (value & 0xFF) << 8 * byte
                codes.rows[row, at], codes.blocks[row // LANES, at, row % LANES] = biased, signed
            codes.starts[row // LANES, chunk, row % LANES] = -BIAS * total
        codes.offsets[row], codes.moved[row] = square >> (codes.shift + 1), np.sqrt(moved)
