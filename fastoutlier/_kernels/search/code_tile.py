"""The byte tile that rules pairs out, and the 16-bit product that measures those left."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from fastoutlier._kernels.search.byte_products import PRODUCTS
from fastoutlier._kernels.search.codes import CHUNK
from fastoutlier._kernels.search.grid_tile import add_products
from fastoutlier._kernels.search.tile import LANES
from fastoutlier._kernels.simd import (
    INT32,
    INT64,
    Array,
    accumulate,
    bit_mask,
    broadcast,
    fold_lanes,
    less,
    lowered,
    maximum,
)

ROW_PAIRS = 16
_UNROLLED = 2
ROWS, _STEPS = PRODUCTS.rows, CHUNK // PRODUCTS.group


def _over_tiles(
    builder: Any,
    queries: Any,
    chosen: Array,
    count: Any,
    points: Any,
    block: Any,
    use: Callable[[Any, Any, Any], Any],
) -> Any:
    """The union of `use(slot, row, values)` over the first `count` of `chosen`, and perhaps more.

    `chosen` must hold ROWS - 1 more valid rows.
    """
    shift = broadcast(builder, builder.trunc(points.shift, points.starts.element), LANES)
    words = LANES * PRODUCTS.group // 4

    def tile(step: Any, results: list[Any]) -> list[Any]:
        slots = [builder.add(builder.mul(step, INT64(ROWS)), INT64(r)) for r in range(ROWS)]
        rows = [chosen.load([slot]) for slot in slots]

        def add_chunk(chunk: Any, totals: list[Any]) -> list[Any]:
            def add_groups(step: Any, sums: list[Any]) -> list[Any]:
                for unrolled in range(_UNROLLED):
                    at = builder.add(builder.mul(step, INT64(_UNROLLED)), INT64(unrolled))
                    at = builder.add(builder.mul(chunk, INT64(_STEPS)), at)
                    lanes = points.blocks.load([block, at, 0], LANES)
                    groups = (broadcast(builder, queries.rows.load([r, at]), words) for r in rows)
                    terms = zip(sums, groups, strict=True)
                    sums = [PRODUCTS.add(builder, total, own, lanes) for total, own in terms]
                return sums

            start = points.starts.load([block, chunk, 0], LANES)
            sums = accumulate(builder, INT64(_STEPS // _UNROLLED), [start] * ROWS, add_groups)
            # Shifting rounds down, so the value stays a lower bound.
            return [
                builder.add(t, builder.ashr(s, shift)) for t, s in zip(totals, sums, strict=True)
            ]

        offsets = points.offsets.load([builder.mul(block, INT64(LANES))], LANES)
        totals = accumulate(builder, points.starts.shape[1], [offsets] * ROWS, add_chunk)
        result = results[0]
        for slot, row, total in zip(slots, rows, totals, strict=True):
            values = builder.add(total, broadcast(builder, queries.offsets.load([row]), LANES))
            result = builder.or_(result, use(slot, row, values))
        return [result]

    steps = builder.udiv(builder.add(count, INT64(ROWS - 1)), INT64(ROWS))
    return accumulate(builder, steps, [INT64(0)], tile)[0]


@lowered(types.int64)
def surviving_pairs(
    builder: Any,
    queries: Any,
    limits: Array,
    rows: Array,
    count: Any,
    points: Any,
    point_limits: Array,
    block: Any,
    masks: Array,
) -> Any:
    """For the first `count` of `rows`, mask the points of `block` under either's limit.

    Returns the mask of the rows that have any, and perhaps of a few past `count`.
    """

    def mask_of(slot: Any, row: Any, values: Any) -> Any:
        lane_limits = point_limits.load([builder.mul(block, INT64(LANES))], LANES)
        limit = maximum(builder, broadcast(builder, limits.load([row]), LANES), lane_limits)
        masks.store([slot], mask := bit_mask(builder, less(builder, values, limit)))
        return builder.shl(builder.zext(builder.icmp_signed("!=", mask, INT64(0)), INT64), slot)

    return _over_tiles(builder, queries, rows, count, points, block, mask_of)


@lowered(types.int64)
def code_values(
    builder: Any, queries: Any, rows: Array, count: Any, points: Any, block: Any, out: Array
) -> Any:
    """Write the values from the first `count` of `rows` to a block, into that block's columns."""

    def store(slot: Any, row: Any, values: Any) -> Any:
        out.store([slot, builder.mul(block, INT64(LANES))], values)
        return INT64(0)

    return _over_tiles(builder, queries, rows, count, points, block, store)


@lowered(types.int64)
def row_product(builder: Any, a: Array, i: Any, b: Array, j: Any) -> Any:
    """The dot product of two rows of grids. Their pairs of columns must fill whole vectors."""

    def step(index: Any, totals: list[Any]) -> list[Any]:
        at = builder.mul(index, INT64(ROW_PAIRS))
        return [
            add_products(builder, totals[0], a.load([i, at], ROW_PAIRS), b.load([j, at], ROW_PAIRS))
        ]

    zero = ir.Constant(ir.VectorType(INT32, ROW_PAIRS), None)
    (total,) = accumulate(builder, builder.udiv(a.shape[1], INT64(ROW_PAIRS)), [zero], step)
    return builder.sext(
        builder.extract_element(fold_lanes(builder, ir.IRBuilder.add, total), INT32(0)), INT64
    )
