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
from fastoutlier._kernels.bits import unsigned
from fastoutlier._kernels.jit import helper, kernel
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
    size: int  # the rows that are no padding
    coordinates: int

    def decoded(self, rows: np.ndarray) -> np.ndarray:
        words = self.rows[rows, :, None] >> 8 * np.arange(GROUP)
        return BIAS - (words & 0xFF).reshape(len(rows), -1)

    def take(self, rows: np.ndarray) -> "Codes":
        taken = new_codes(len(rows), self.coordinates)
        for name in "rows", "offsets", "moved":
            getattr(self, name).take(rows, 0, getattr(taken, name)[: len(rows)], "clip")
        return taken


class Projection(NamedTuple):
    """The linear part of the way from a grid's rows to codes."""

    mean: np.ndarray
    axes: np.ndarray  # in blocks, already rotated; none keeps the columns
    rest: np.ndarray  # the direction that the length of what is left takes
    scale: float


def new_codes(size: int, coordinates: int) -> Codes:
    """Unfilled codes, padded to whole blocks, but with none laid out."""
    n, no_blocks = size + -size % LANES, np.empty((0, 0, LANES), SUM)
    rows, offsets = np.zeros((n, coordinates // GROUP), np.int32), np.zeros(n, SUM)
    shift = (2 * coordinates // CHUNK - 1).bit_length()
    return Codes(rows, no_blocks, no_blocks, offsets, np.zeros(n), shift, size, coordinates)


@kernel
def project(rows: np.ndarray, projection: Projection, count: int) -> np.ndarray:
    """`count` scaled coordinates for each of a grid's rows, given as int16."""
    mean, axes, rest, scale = projection
    out, batch = np.zeros((len(rows) + BATCH, count)), np.zeros((BATCH, len(mean)))
    for first in range(0, len(rows), BATCH):
        size, target = min(BATCH, len(rows) - first), batch if len(axes) else out[first:]
        for i in range(size):
            for column in range(len(mean)):
                target[i, column] = (rows[first + i, column] - mean[column]) * scale
        if len(axes):
            dot_products(batch, size, axes, out[first:])
            for i in range(size):
                left = np.sqrt(max(squared_length(batch, i) - squared_length(out, first + i), 0.0))
                for at in range(count):
                    out[first + i, at] += left * rest[at]
    return out[: len(rows)]


@kernel
def fill_codes(codes: Codes, coordinates: np.ndarray, first: int) -> None:
    """Round scaled coordinates to the codes of the rows from `first` on."""
    values, whole = np.empty((1, CHUNK)), np.empty(CHUNK, np.int32)
    for i in range(len(coordinates)):
        row, moved, square = first + i, 0.0, 0
        for chunk in range(codes.coordinates // CHUNK):
            given, out = (
                coordinates[i, chunk * CHUNK :],
                codes.rows[row, chunk * (CHUNK // GROUP) :],
            )
            for c in range(CHUNK):
                values[0, c] = min(max(given[c], -BOX), BOX)
            shrink = min(1.0, BALL / np.sqrt(squared_length(values, 0)))
            for c in range(CHUNK):
                whole[c] = np.int32(np.rint(values[0, c] * shrink))
                values[0, c] = values[0, c] * shrink - whole[c]
                square += whole[c] * whole[c]
            moved += squared_length(values, 0)
            for group in range(CHUNK // GROUP):
                biased = 0
                for byte in range(4):
                    biased |= (BIAS - whole[group * GROUP + byte % GROUP]) << 8 * byte
                out[group] = biased
        codes.offsets[row], codes.moved[row] = square >> (codes.shift + 1), np.sqrt(moved)


@helper
def code_at(codes: Codes, row: int, group: int, byte: int) -> int:
    return BIAS - ((codes.rows[row, group] >> 8 * byte) & 0xFF)


@kernel
def fill_blocks(codes: Codes, first: int, last: int) -> None:
    """Lay out a range of blocks from their rows."""
    for row in range(first * LANES, min(last * LANES, codes.size)):
        block, lane = unsigned(row // LANES), unsigned(row % LANES)
        for chunk in range(codes.starts.shape[1]):
            total = 0
            for group in range(chunk * (CHUNK // GROUP), (chunk + 1) * (CHUNK // GROUP)):
                signed = 0
                for byte in range(GROUP):
                    value = code_at(codes, row, unsigned(group), byte)
                    signed, total = signed | (value & 0xFF) << 8 * byte, total + value
                codes.blocks[block, unsigned(group), lane] = signed
            codes.starts[block, chunk, lane] = -BIAS * total
