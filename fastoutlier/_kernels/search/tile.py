"""The SIMD tile: ROWS queries against a block of LANES points, summed in registers.

A block holds its points transposed, `(columns, LANES)`, so that each vector lane is one point.
A tile fills `out[at + r]` from `queries[rows[at + r]]` for r in `range(ROWS)`. So `rows` and `out`
need ROWS - 1 valid entries of padding.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fastoutlier._kernels.jit import cgutils, target_has
from fastoutlier._kernels.search.distance import add_absolute, keep_largest, per_metric
from fastoutlier._kernels.simd import (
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
)

LANES = 32
# As many rows as keep eight or more accumulators busy without spilling any.
ROWS = 4 if target_has("avx512bw") else 2 if target_has("avx2") or target_has("neon") else 1

Combine = Callable[[Any, Any, Any, Any], Any]


def _add_square(builder: Any, total: Any, query: Any, points: Any) -> Any:
    difference = builder.fsub(query, points)
    return call(builder, "fmuladd", difference, difference, total)


COMBINES = _add_square, add_absolute, keep_largest


def tile_totals(
    builder: Any,
    combine: Combine,
    queries: Array,
    rows: list[Any],
    blocks: Array,
    block: Any,
    start: Any = None,
) -> list[Any]:
    """One vector for each of `rows`: `combine(builder, total, query, points)` over the columns."""

    def step(column: Any, totals: list[Any]) -> list[Any]:
        points = blocks.load([block, column, 0], LANES)
        return [
            combine(builder, total, broadcast(builder, queries.load([row, column]), LANES), points)
            for row, total in zip(rows, totals, strict=True)
        ]

    zero = ir.Constant(ir.VectorType(blocks.element, LANES), None)
    return accumulate(builder, blocks.shape[1], [start or zero] * len(rows), step)


def fill_tiles(
    builder: Any, rows: Array, count: Any, totals_of: Callable[..., Any], out: Array
) -> None:
    """Store in `out` the `totals_of` the first `count` of `rows`, a tile at a time."""
    with cgutils.for_range_slice(builder, INT64(0), count, INT64(ROWS)) as (at, _):
        slots = [builder.add(at, INT64(r)) for r in range(ROWS)]
        totals = totals_of([rows.load([slot]) for slot in slots])
        for slot, total in zip(slots, totals, strict=True):
            out.store([slot, 0], total)


@lowered(types.int64)
def distance_tiles(
    builder: Any,
    metric: Any,
    queries: Array,
    rows: Array,
    count: Any,
    blocks: Array,
    block: Any,
    out: Array,
) -> Any:
    """Distances from the first `count` of `rows` to a block; squared, for Euclidean and cosine.

    Returns `count`.
    """

    def measure(combine: Combine) -> Any:
        totals_of = partial(tile_totals, builder, combine, queries, blocks=blocks, block=block)
        fill_tiles(builder, rows, count, totals_of, out)
        return count

    return per_metric(builder, metric, measure, COMBINES)


def _make_box_test(farthest: bool) -> Any:
    """`test(metric, lanes, bounds, boxes, node)` gives a mask of the queries in `lanes`.

    They are those nearer to the node's box than their bounds, or else those whose `farthest`
    corner of it lies beyond them. `lanes` has the shape (columns, LANES).
    """

    def body(builder: Any, metric: Any, lanes: Array, bounds: Array, boxes: Array, at: Any) -> Any:
        def spot(queries: Any, low: Any, high: Any) -> Any:
            if not farthest:
                return minimum(builder, maximum(builder, queries, low), high)
            gaps = builder.fsub(high, queries), builder.fsub(queries, low)
            return builder.select(less(builder, *gaps), low, high)

        def test(combine: Combine) -> Any:
            def step(column: Any, totals: list[Any]) -> list[Any]:
                queries = lanes.load([column, 0], LANES)
                ends = (broadcast(builder, boxes.load([at, s, column]), LANES) for s in (0, 1))
                return [combine(builder, totals[0], queries, spot(queries, *ends))]

            zero = ir.Constant(ir.VectorType(lanes.element, LANES), None)
            pair = *accumulate(builder, boxes.shape[2], [zero], step), bounds.load([0], LANES)
            return bit_mask(builder, less(builder, *(pair[::-1] if farthest else pair)))

        return per_metric(builder, metric, test, COMBINES)

    return lowered(types.int64)(body)


reaching_box, passing_box = _make_box_test(farthest=False), _make_box_test(farthest=True)


def _bound_like_values(values: Any, row: Any, bound: Any) -> Any:
    return types.int64(values, row, values.dtype)


@lowered(_bound_like_values)
def below(builder: Any, values: Array, row: Any, bound: Any) -> Any:
    """Mask of the lanes of `values[row]` under `bound`."""
    bound = builder.trunc(bound, values.element) if bound.type == INT64 else bound
    limit = broadcast(builder, bound, LANES)
    return bit_mask(builder, less(builder, values.load([row, 0], LANES), limit))


@lowered(_bound_like_values)
def any_below(builder: Any, values: Array, row: Any, bound: Any) -> Any:
    """1 if a lane of the floating-point `values[row]` is under `bound`, else 0."""
    return any_less(builder, values.load([row, 0], LANES), bound)


@lowered(types.int64)
def below_each(builder: Any, values: Array, row: Any, bounds: Array, block: Any) -> Any:
    """Mask of the lanes of `values[row]` under those of a block in the flat array `bounds`."""
    limits = bounds.load([builder.mul(block, INT64(LANES))], LANES)
    return bit_mask(builder, less(builder, values.load([row, 0], LANES), limits))


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    skip = -raw.__array_interface__["data"][0] % 64
    return raw[skip : skip + size].view(dtype).reshape(shape)
