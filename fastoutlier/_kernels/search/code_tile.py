"""The byte tile that rules pairs out, and the 16-bit product that measures those left."""

from typing import Any

from llvmlite import ir
from numba import types

from fastoutlier._kernels.jit import cgutils, target_has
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
    pieces,
    shuffle,
)

_INT16, _BYTE = ir.IntType(16), ir.IntType(8)
ROW_PAIRS = 16
_UNROLLED = 2
_ROWS = 8 if target_has("avx512bw") else 4 if target_has("avx2") else 2
# Elsewhere the tile gives the same results, but is not known to be faster than the 16-bit one.
HAS_BYTE_PRODUCTS = target_has("avx2")


def _pair_products(builder: Any, unsigned: Any, signed: Any) -> Any:
    """The sum of each two neighbouring byte products, in 16 bits."""
    a, b = (builder.bitcast(side, ir.VectorType(_BYTE, 2 * LANES)) for side in (unsigned, signed))
    if not HAS_BYTE_PRODUCTS:
        kind = ir.VectorType(_INT16, 2 * LANES)
        products = builder.mul(builder.zext(a, kind), builder.sext(b, kind))
        return builder.add(
            *(shuffle(builder, products, products, range(s, 2 * LANES, 2)) for s in (0, 1))
        )
    name, size = (
        ("avx512.pmaddubs.w.512", 64) if target_has("avx512vl") else ("avx2.pmadd.ub.sw", 32)
    )
    kind = ir.FunctionType(ir.VectorType(_INT16, size // 2), [ir.VectorType(_BYTE, size)] * 2)
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.{name}")
    parts = [
        builder.call(function, pair)
        for pair in zip(pieces(builder, a, size), pieces(builder, b, size), strict=True)
    ]
    return shuffle(builder, parts[0], parts[-1], range(LANES))


@lowered(types.int64)
def surviving_pairs(
    builder: Any,
    queries: Any,
    limits: Array,
    source: Any,
    count: Any,
    points: Any,
    point_limits: Array,
    block: Any,
    masks: Array,
) -> Any:
    """For the first `count` rows of `source`, mask the points of `block` under either's limit.

    Returns the mask of the rows that have any, and perhaps of a few past `count`.
    """
    first, lane_start = (builder.mul(at, INT64(LANES)) for at in (source, block))
    shift = broadcast(builder, builder.trunc(points.shift, _INT16), LANES)

    def tile(step: Any, hits: list[Any]) -> list[Any]:
        slots = [builder.add(builder.mul(step, INT64(_ROWS)), INT64(r)) for r in range(_ROWS)]
        rows = [builder.add(first, slot) for slot in slots]

        def add_chunk(chunk: Any, totals: list[Any]) -> list[Any]:
            def add_pair(pair: Any, sums: list[Any]) -> list[Any]:
                for unrolled in range(_UNROLLED):
                    at = builder.add(builder.mul(pair, INT64(_UNROLLED)), INT64(unrolled))
                    at = builder.add(builder.mul(chunk, INT64(CHUNK // 2)), at)
                    lanes = points.blocks.load([block, at, 0], LANES)
                    pairs = (
                        broadcast(builder, queries.rows.load([r, at]), LANES // 2) for r in rows
                    )
                    products = (_pair_products(builder, own, lanes) for own in pairs)
                    sums = [builder.add(*terms) for terms in zip(sums, products, strict=True)]
                return sums

            start = points.starts.load([block, chunk, 0], LANES)
            sums = accumulate(builder, INT64(CHUNK // 2 // _UNROLLED), [start] * _ROWS, add_pair)
            # Shifting rounds down, so the value stays a lower bound.
            return [
                builder.add(t, builder.ashr(s, shift)) for t, s in zip(totals, sums, strict=True)
            ]

        offsets = points.offsets.load([lane_start], LANES)
        totals = accumulate(builder, points.starts.shape[1], [offsets] * _ROWS, add_chunk)
        lane_limits, found = point_limits.load([lane_start], LANES), hits[0]
        for slot, row, total in zip(slots, rows, totals, strict=True):
            values = builder.add(total, broadcast(builder, queries.offsets.load([row]), LANES))
            limit = maximum(builder, broadcast(builder, limits.load([row]), LANES), lane_limits)
            masks.store([slot], mask := bit_mask(builder, less(builder, values, limit)))
            any_left = builder.zext(builder.icmp_signed("!=", mask, INT64(0)), INT64)
            found = builder.or_(found, builder.shl(any_left, slot))
        return [found]

    steps = builder.udiv(builder.add(count, INT64(_ROWS - 1)), INT64(_ROWS))
    return accumulate(builder, steps, [INT64(0)], tile)[0]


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
