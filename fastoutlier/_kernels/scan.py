"""Nearest neighbours by flat scan, on points rounded to 16-bit integers.

Integer tiles do twice the work of float32 ones per instruction and round nothing, so a stored
length is off by no more than the two points moved when they were rounded. Points outside the
grid's range are pulled in, which shortens lengths only.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastoutlier._kernels.bits import lowest_bit
from fastoutlier._kernels.blocks import Precision
from fastoutlier._kernels.distance import CHEBYSHEV, MANHATTAN, add_to_norm, finish_norm, is_squared
from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.settle import Job, settle
from fastoutlier._kernels.shortlist import admission_bound, offer, place
from fastoutlier._kernels.simd import (
    INT32,
    Array,
    bit_mask,
    broadcast,
    less,
    lowering,
    maximum,
    shuffle,
)
from fastoutlier._kernels.tile import LANES, ROWS, make_tile

UNBOUNDED = 2**31 - 1
_STRIP = 128


class Grid(NamedTuple):
    """Rows on the integer grid, padded to whole blocks. Each int32 packs two columns."""

    rows: np.ndarray  # (rows, pairs)
    blocks: np.ndarray  # (rows / LANES, pairs, LANES)
    squares: np.ndarray  # squared norms, for the dot-product form; else zeros
    moved: np.ndarray  # the length by which rounding moved each row
    ids: np.ndarray


class Tally(NamedTuple):
    """The shortlist of each row of a grid, and the bound that admits to it."""

    lists: np.ndarray
    bounds: np.ndarray
    rank: int
    margin: float


def grid_radius(metric: int, columns: int) -> float:
    """The largest norm (Euclidean) or coordinate (others) at which no integer overflows."""
    if metric in (MANHATTAN, CHEBYSHEV):
        return min(2**14 - 1, 2**29 // columns)
    return 23_000 - columns**0.5


def _halves(builder: Any, packed: Any) -> Any:
    return builder.bitcast(packed, ir.VectorType(ir.IntType(16), 2 * LANES))


def _widen(builder: Any, halves: Any) -> Any:
    return builder.sext(halves, ir.VectorType(INT32, 2 * LANES))


def _add_pairs(builder: Any, total: Any, terms: Any) -> Any:
    even, odd = (shuffle(builder, terms, terms, range(s, 2 * LANES, 2)) for s in (0, 1))
    return builder.add(total, builder.add(even, odd))


def _gaps(builder: Any, query: Any, points: Any) -> Any:
    difference = builder.sub(_halves(builder, query), _halves(builder, points))
    return maximum(builder, difference, builder.neg(difference))


def _add_products(builder: Any, total: Any, query: Any, points: Any) -> Any:
    factors = (_widen(builder, _halves(builder, side)) for side in (query, points))
    return _add_pairs(builder, total, builder.mul(*factors))


def _add_gaps(builder: Any, total: Any, query: Any, points: Any) -> Any:
    return _add_pairs(builder, total, _widen(builder, _gaps(builder, query, points)))


def _keep_widest(builder: Any, total: Any, query: Any, points: Any) -> Any:
    widest = maximum(builder, _halves(builder, total), _gaps(builder, query, points))
    return builder.bitcast(widest, total.type)


def _squared_distance(builder: Any, products: Any, square: Any, squares: Any) -> Any:
    return builder.sub(builder.add(square, squares), builder.add(products, products))


def _wider_half(builder: Any, widest: Any, square: Any, squares: Any) -> Any:
    low = builder.and_(widest, broadcast(builder, INT32(0xFFFF), LANES))
    return maximum(builder, low, builder.lshr(widest, broadcast(builder, INT32(16), LANES)))


def _make_finish(finish: Any) -> Any:
    """Completes row `at` of a tile in place. Returns the lanes under either side's bound."""

    def body(
        builder: Any,
        values: Array,
        at: Any,
        square: Any,
        bound: Any,
        squares: Array,
        bounds: Array,
        first: Any,
    ) -> Any:
        square, bound = (
            broadcast(builder, builder.trunc(x, INT32), LANES) for x in (square, bound)
        )
        value = finish(builder, values.load([at, 0], LANES), square, squares.load([first], LANES))
        values.store([at, 0], value)
        bound = maximum(builder, bound, bounds.load([first], LANES))
        return bit_mask(builder, less(builder, value, bound))

    @intrinsic
    def finish_row(
        typing: Any,
        values: Any,
        at: Any,
        square: Any,
        bound: Any,
        squares: Any,
        bounds: Any,
        first: Any,
    ) -> Any:
        return types.int64(values, at, square, bound, squares, bounds, first), lowering(body)

    return finish_row


_product_tile, _finish_products = make_tile(_add_products), _make_finish(_squared_distance)
_gap_tile, _finish_gaps = make_tile(_add_gaps), _make_finish(lambda builder, total, *_: total)
_widest_tile, _finish_widest = make_tile(_keep_widest), _make_finish(_wider_half)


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
    """Round `X[grid.ids[first:last]]` to the grid."""
    boxed = not is_squared(metric)
    clip = radius if boxed else 1e100
    scaled = np.empty(2 * grid.rows.shape[1])
    scaled[-1] = 0.0
    for row in range(first, last):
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
            grid.rows[row, pair] = (high << 16) | (low & 0xFFFF)
            grid.blocks[row // LANES, pair, row % LANES] = grid.rows[row, pair]
        grid.squares[row] = 0 if boxed else square
        grid.moved[row] = finish_norm(metric, moved)


@helper
def _admit(tally: Tally, kth: tuple[int, int], row: int, value: int, point: int) -> None:
    offer(tally.lists, row, value, point)
    tally.bounds[row] = min(admission_bound(tally.lists, row, kth, tally.margin), UNBOUNDED)


@kernel
def scan(
    metric: int,
    queries: Grid,
    points: Grid,
    tally: Tally,
    point_bounds: np.ndarray,
    rows: tuple[int, int],
    columns: tuple[int, int],
) -> None:
    """Offer a range of points to a range of queries. Both ranges start on a block.

    When a grid is searched against itself, `point_bounds` is `tally.bounds`, and each pair serves
    both of its ends. Otherwise it is zeros, which nothing is under.
    """
    values = np.empty((_STRIP, LANES), np.int32)
    strip = np.empty(_STRIP, np.int64)
    hit, masks = np.empty(_STRIP + 1, np.int64), np.empty(_STRIP + 1, np.int64)
    bounds, squares, kth = tally.bounds, points.squares, place(tally.lists, tally.rank)
    for top in range(rows[0], rows[1], _STRIP):
        height = min(_STRIP, rows[1] - top)
        for at in range(_STRIP):
            strip[at] = top + at
        for first in range(columns[0], columns[1], LANES):
            block, hits = first // LANES, 0
            for at in range(0, height, ROWS):
                if metric == MANHATTAN:
                    _gap_tile(queries.rows, strip, at, points.blocks, block, values)
                elif metric == CHEBYSHEV:
                    _widest_tile(queries.rows, strip, at, points.blocks, block, values)
                else:
                    _product_tile(queries.rows, strip, at, points.blocks, block, values)
                for i in range(at, at + ROWS):
                    square, bound = queries.squares[top + i], bounds[top + i]
                    if metric == MANHATTAN:
                        mask = _finish_gaps(values, i, square, bound, squares, point_bounds, first)
                    elif metric == CHEBYSHEV:
                        mask = _finish_widest(
                            values, i, square, bound, squares, point_bounds, first
                        )
                    else:
                        mask = _finish_products(
                            values, i, square, bound, squares, point_bounds, first
                        )
                    hit[hits], masks[hits] = i, mask
                    hits += mask != 0
            real = (1 << min(LANES, columns[1] - first)) - 1
            for h in range(hits):
                row = top + hit[h]
                mask = masks[h] & real if row < rows[1] else 0
                while mask:
                    lane = lowest_bit(mask)
                    mask &= mask - 1
                    value, column = values[hit[h], lane], first + lane
                    if value < bounds[row]:
                        _admit(tally, kth, row, value, points.ids[column])
                    if value < point_bounds[column]:
                        _admit(tally, kth, column, value, points.ids[row])


@kernel
def settle_scan(
    job: Job, queries: Grid, tally: Tally, precision: Precision, first: int, last: int
) -> None:
    for row in range(first, last):
        error = precision.absolute + queries.moved[row]
        settle(job, queries.ids[row], tally.lists, row, tally.bounds[row], precision, error)
