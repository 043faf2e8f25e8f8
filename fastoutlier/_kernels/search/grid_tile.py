"""The integer tiles and box tests of a grid.

Euclidean values are half the squared length, |q|^2 / 2 + |p|^2 / 2 - q.p, rounded down. A tile
starts from the point's term and adds products with the negated query; the query's term is left out
until a row has a hit.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from fastoutlier._kernels.search.distance import per_metric
from fastoutlier._kernels.search.tile import LANES, Combine, fill_tiles, tile_totals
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
    lowered,
    maximum,
    minimum,
    shuffle,
)

Finish = Callable[[Any, Any], Any]


def _halves(builder: Any, packed: Any) -> Any:
    if packed.type.element != INT32:
        return packed
    return builder.bitcast(packed, ir.VectorType(ir.IntType(16), 2 * packed.type.count))


def _widen(builder: Any, halves: Any) -> Any:
    return builder.sext(halves, ir.VectorType(INT32, halves.type.count))


def _add_pairs(builder: Any, total: Any, terms: Any) -> Any:
    even, odd = (shuffle(builder, terms, terms, range(s, terms.type.count, 2)) for s in (0, 1))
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


# How each metric combines a pair of columns, and finishes its totals.
_STRIP_STEPS = (add_products, _unchanged), (_add_gaps, _unchanged), (_keep_widest, _wider_half)
_BOX_STEPS = (_add_squared_gaps, _halved), *_STRIP_STEPS[1:]


@lowered(types.int64)
def measure_strip(
    builder: Any,
    metric: Any,
    queries: Any,
    bounds: Array,
    rows: Array,
    count: Any,
    points: Any,
    point_bounds: Array,
    block: Any,
    strip: Array,
) -> Any:
    """Fill `strip` with the values of the first `count` of `rows`, less their own offsets.

    Returns the mask of those with a lane, perhaps of padding, under either end's bound.
    """
    first = builder.mul(block, INT64(LANES))

    def measure(steps: tuple[Combine, Finish]) -> Any:
        combine, finish = steps

        def totals_of(chosen: list[Any]) -> list[Any]:
            start = points.offsets.load([first], LANES)
            totals = tile_totals(
                builder, combine, queries.rows, chosen, points.blocks, block, start
            )
            return [finish(builder, total) for total in totals]

        fill_tiles(builder, rows, count, totals_of, strip)
        # A loop of its own: inside the tiles', each test's long chain would hold up the next tile.
        lane_bounds = point_bounds.load([first], LANES)

        def test(slot: Any, hits: list[Any]) -> list[Any]:
            row = rows.load([slot])
            bound = maximum(builder, broadcast(builder, bounds.load([row]), LANES), lane_bounds)
            slack = builder.sub(strip.load([slot, 0], LANES), bound)
            hit = any_less(builder, slack, builder.neg(queries.offsets.load([row])))
            return [builder.or_(hits[0], builder.shl(hit, slot))]

        return accumulate(builder, count, [INT64(0)], test)[0]

    return per_metric(builder, metric, measure, _STRIP_STEPS)


@lowered(types.int64)
def rows_reaching(
    builder: Any, metric: Any, grid: Any, bounds: Array, block: Any, other: Any
) -> Any:
    """Mask of the rows of `block` that are nearer to the box of `other` than their bounds."""

    def test(steps: tuple[Combine, Finish]) -> Any:
        combine, finish = steps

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

    return per_metric(builder, metric, test, _BOX_STEPS)


@lowered(types.void)
def add_offset(builder: Any, strip: Array, slot: Any, offset: Any) -> None:
    """Complete a row of a strip. Rounding both halves down can leave -1, which becomes 0."""
    offsets = broadcast(builder, builder.trunc(offset, INT32), LANES)
    values = builder.add(strip.load([slot, 0], LANES), offsets)
    strip.store([slot, 0], maximum(builder, values, ir.Constant(values.type, None)))
