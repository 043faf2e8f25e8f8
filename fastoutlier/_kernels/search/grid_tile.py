"""The integer tiles and box tests of a grid.

Euclidean values are half the squared length, |q|^2 / 2 + |p|^2 / 2 - q.p, rounded down. A tile
starts from the point's term and adds products with the negated query; the query's term is left out
until a row has a hit.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastoutlier._kernels.jit import cgutils, helper
from fastoutlier._kernels.search.distance import CHEBYSHEV, MANHATTAN
from fastoutlier._kernels.search.grid import Grid
from fastoutlier._kernels.search.tile import LANES, ROWS, Combine, tile_totals
from fastoutlier._kernels.simd import (
    INT32,
    INT64,
    Array,
    accumulate,
    any_less,
    bit_mask,
    broadcast,
    call,
    less,
    lowering,
    maximum,
    minimum,
    shuffle,
)

Finish = Callable[[Any, Any], Any]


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


def _add_squared_gaps(builder: Any, total: Any, query: Any, points: Any) -> Any:
    gaps = call(builder, "ssub.sat", _halves(builder, query), _halves(builder, points))
    return add_products(builder, total, gaps, gaps)


def _halved(builder: Any, total: Any) -> Any:
    return builder.lshr(total, broadcast(builder, INT32(1), LANES))


def _unchanged(builder: Any, total: Any) -> Any:
    return total


def _packed(body: Callable[..., Any]) -> Any:
    """An intrinsic that takes the arguments of `body` as one tuple, and returns a mask."""

    @intrinsic
    def run(typing: Any, arguments: Any) -> Any:
        return types.int64(arguments), lowering(lambda builder, unpacked: body(builder, *unpacked))

    return run


def _make_strip(combine: Combine, finish: Finish) -> Any:
    def body(
        builder: Any,
        queries: Any,
        bounds: Array,
        rows: Array,
        count: Any,
        points: Any,
        point_bounds: Array,
        block: Any,
        strip: Array,
    ) -> Any:
        first = builder.mul(block, INT64(LANES))
        with cgutils.for_range_slice(builder, INT64(0), count, INT64(ROWS)) as (at, _):
            slots = [builder.add(at, INT64(r)) for r in range(ROWS)]
            chosen = [rows.load([slot]) for slot in slots]
            start = points.offsets.load([first], LANES)
            totals = tile_totals(
                builder, combine, queries.rows, chosen, points.blocks, block, start
            )
            for slot, total in zip(slots, totals, strict=True):
                strip.store([slot, 0], finish(builder, total))

        # A loop of its own: inside the tiles', each test's long chain would hold up the next tile.
        lane_bounds = point_bounds.load([first], LANES)

        def test(slot: Any, hits: list[Any]) -> list[Any]:
            row = rows.load([slot])
            bound = maximum(builder, broadcast(builder, bounds.load([row]), LANES), lane_bounds)
            slack = builder.sub(strip.load([slot, 0], LANES), bound)
            hit = any_less(builder, slack, builder.neg(queries.offsets.load([row])))
            return [builder.or_(hits[0], builder.shl(hit, slot))]

        return accumulate(builder, count, [INT64(0)], test)[0]

    return _packed(body)


def _make_box_test(combine: Combine, finish: Finish) -> Any:
    def body(builder: Any, grid: Any, bounds: Array, block: Any, other: Any) -> Any:
        def step(pair: Any, totals: list[Any]) -> list[Any]:
            rows = grid.blocks.load([block, pair, 0], LANES)
            sides = (broadcast(builder, grid.boxes.load([other, s, pair]), LANES) for s in (0, 1))
            low, high = (_halves(builder, side) for side in sides)
            nearest = minimum(builder, maximum(builder, _halves(builder, rows), low), high)
            return [combine(builder, totals[0], rows, nearest)]

        zero = ir.Constant(ir.VectorType(INT32, LANES), None)
        (total,) = accumulate(builder, grid.blocks.shape[1], [zero], step)
        limits = bounds.load([builder.mul(block, INT64(LANES))], LANES)
        return bit_mask(builder, less(builder, finish(builder, total), limits))

    return _packed(body)


_squared_strip = _make_strip(add_products, _unchanged)
_absolute_strip = _make_strip(_add_gaps, _unchanged)
_largest_strip = _make_strip(_keep_widest, _wider_half)
_squared_box = _make_box_test(_add_squared_gaps, _halved)
_absolute_box = _make_box_test(_add_gaps, _unchanged)
_largest_box = _make_box_test(_keep_widest, _wider_half)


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
    rows: np.ndarray,
    count: int,
    points: Grid,
    point_bounds: np.ndarray,
    block: int,
    strip: np.ndarray,
) -> int:
    """Fill `strip` with the values of the first `count` of `rows`, less their own offsets.

    Returns the mask of those with a lane, perhaps of padding, under either end's bound.
    """
    arguments = queries, bounds, rows, count, points, point_bounds, block, strip
    if metric == MANHATTAN:
        return _absolute_strip(arguments)
    if metric == CHEBYSHEV:
        return _largest_strip(arguments)
    return _squared_strip(arguments)


@helper
def rows_reaching(metric: int, grid: Grid, bounds: np.ndarray, block: int, other: int) -> int:
    """Mask of the rows of `block` that are nearer to the box of `other` than their bounds."""
    if metric == MANHATTAN:
        return _absolute_box((grid, bounds, block, other))
    if metric == CHEBYSHEV:
        return _largest_box((grid, bounds, block, other))
    return _squared_box((grid, bounds, block, other))
