"""Points rounded to 16-bit integers, and the tiles that measure them.

Integer tiles do twice the work of float32 ones per instruction and round nothing, so a stored
length is off by no more than the two points moved when they were rounded. Points outside the
grid's range are pulled in, which shortens lengths only.

Euclidean values are half the squared length, |q|^2 / 2 + |p|^2 / 2 - q.p, rounded down. A tile
starts from the point's term and adds products with the negated query; the query's term is left out
until a row has a hit.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastoutlier._kernels.distance import CHEBYSHEV, MANHATTAN, add_to_norm, finish_norm, is_squared
from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.simd import (
    INT32,
    INT64,
    Array,
    accumulate,
    any_less,
    broadcast,
    lowering,
    maximum,
    shuffle,
)
from fastoutlier._kernels.tile import LANES, ROWS, Combine, tile_totals

# Above every value, yet low enough that a value less its offset and this does not overflow.
UNBOUNDED = 1_700_000_000


class Grid(NamedTuple):
    """Rows on the integer grid, padded to whole blocks. Each int32 packs two columns."""

    rows: np.ndarray  # (rows, pairs)
    blocks: np.ndarray  # (rows / LANES, pairs, LANES)
    offsets: np.ndarray  # half the squared norms, for the dot-product form; else zeros
    moved: np.ndarray  # the length by which rounding moved each row
    ids: np.ndarray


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
    """Round `X[grid.ids[first:last]]` to the grid."""
    boxed = not is_squared(metric)
    clip, sign = (radius, 1) if boxed else (1e100, -1)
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
            grid.rows[row, pair] = ((sign * high) << 16) | ((sign * low) & 0xFFFF)
            grid.blocks[row // LANES, pair, row % LANES] = (high << 16) | (low & 0xFFFF)
        grid.offsets[row] = 0 if boxed else square // 2
        grid.moved[row] = finish_norm(metric, moved)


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


def add_products(builder: Any, total: Any, query: Any, points: Any) -> Any:
    factors = (_widen(builder, _halves(builder, side)) for side in (query, points))
    return _add_pairs(builder, total, builder.mul(*factors))


def _add_gaps(builder: Any, total: Any, query: Any, points: Any) -> Any:
    return _add_pairs(builder, total, _widen(builder, _gaps(builder, query, points)))


def _keep_widest(builder: Any, total: Any, query: Any, points: Any) -> Any:
    widest = maximum(builder, _halves(builder, total), _gaps(builder, query, points))
    return builder.bitcast(widest, total.type)


def _wider_half(builder: Any, widest: Any) -> Any:
    low = builder.and_(widest, broadcast(builder, INT32(0xFFFF), LANES))
    return maximum(builder, low, builder.lshr(widest, broadcast(builder, INT32(16), LANES)))


def _make_strip(combine: Combine, finish: Callable[[Any, Any], Any] | None = None) -> Any:
    def body(
        builder: Any,
        queries: Any,
        bounds: Array,
        top: Any,
        tiles: Any,
        points: Any,
        point_bounds: Array,
        block: Any,
        strip: Array,
    ) -> Any:
        first = builder.mul(block, INT64(LANES))

        with cgutils.for_range(builder, tiles) as tile:
            slots = [
                builder.add(builder.mul(tile.index, INT64(ROWS)), INT64(r)) for r in range(ROWS)
            ]
            rows = [builder.add(top, slot) for slot in slots]
            start = points.offsets.load([first], LANES)
            totals = tile_totals(builder, combine, queries.rows, rows, points.blocks, block, start)
            for slot, total in zip(slots, totals, strict=True):
                strip.store([slot, 0], finish(builder, total) if finish else total)

        # A loop of its own: inside the tiles', each test's long chain would hold up the next tile.
        lane_bounds = point_bounds.load([first], LANES)

        def test(slot: Any, hits: list[Any]) -> list[Any]:
            row = builder.add(top, slot)
            bound = maximum(builder, broadcast(builder, bounds.load([row]), LANES), lane_bounds)
            slack = builder.sub(strip.load([slot, 0], LANES), bound)
            hit = any_less(builder, slack, builder.neg(queries.offsets.load([row])))
            return [builder.or_(hits[0], builder.shl(hit, slot))]

        return accumulate(builder, builder.mul(tiles, INT64(ROWS)), [INT64(0)], test)[0]

    @intrinsic
    def run_strip(typing: Any, arguments: Any) -> Any:
        return types.int64(arguments), lowering(lambda builder, unpacked: body(builder, *unpacked))

    return run_strip


_squared_strip = _make_strip(add_products)
_absolute_strip = _make_strip(_add_gaps)
_largest_strip = _make_strip(_keep_widest, _wider_half)


@intrinsic
def add_offset(typing: Any, strip: Any, slot: Any, offset: Any) -> Any:
    """Complete a row of a strip. Rounding both halves down can leave -1, which becomes 0."""

    def body(builder: Any, strip: Array, slot: Any, offset: Any) -> None:
        offsets = broadcast(builder, builder.trunc(offset, INT32), LANES)
        values = builder.add(strip.load([slot, 0], LANES), offsets)
        strip.store([slot, 0], maximum(builder, values, ir.Constant(values.type, None)))

    return types.void(strip, slot, offset), lowering(body)


@helper
def measure_strip(
    metric: int,
    queries: Grid,
    bounds: np.ndarray,
    top: int,
    height: int,
    points: Grid,
    point_bounds: np.ndarray,
    block: int,
    strip: np.ndarray,
) -> int:
    """Fill `strip` with the values of up to 64 rows from `top`, less their own offsets.

    Returns the mask of rows with a lane under either end's bound. Padding may be among them.
    """
    arguments = (
        queries,
        bounds,
        top,
        (height + ROWS - 1) // ROWS,
        points,
        point_bounds,
        block,
        strip,
    )
    if metric == MANHATTAN:
        return _absolute_strip(arguments)
    if metric == CHEBYSHEV:
        return _largest_strip(arguments)
    return _squared_strip(arguments)
