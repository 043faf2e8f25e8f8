"""The SIMD tile: ROWS queries against a block of LANES points, summed in registers.

A block holds its points transposed, `(columns, LANES)`, so that each vector lane is one point.
Every tile is called as `tile(queries, rows, at, blocks, block, out)`, and fills `out[at + r]`
from `queries[rows[at + r]]` for r in `range(ROWS)`. So `rows` and `out` need ROWS - 1 valid
entries of padding.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastoutlier._kernels.jit import helper, target_has
from fastoutlier._kernels.search.distance import CHEBYSHEV, MANHATTAN, add_absolute, keep_largest
from fastoutlier._kernels.simd import (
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
)

LANES = 32
# As many rows as keep eight or more accumulators busy without spilling any.
ROWS = 4 if target_has("avx512bw") else 2 if target_has("avx2") or target_has("neon") else 1

Combine = Callable[[Any, Any, Any, Any], Any]


def _add_square(builder: Any, total: Any, query: Any, points: Any) -> Any:
    difference = builder.fsub(query, points)
    return call(builder, "fmuladd", difference, difference, total)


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


def _make_tile(combine: Combine) -> Any:
    def body(
        builder: Any, queries: Array, rows: Array, at: Any, blocks: Array, block: Any, out: Array
    ) -> None:
        slots = [builder.add(at, INT64(r)) for r in range(ROWS)]
        chosen = [rows.load([slot]) for slot in slots]
        totals = tile_totals(builder, combine, queries, chosen, blocks, block)
        for slot, total in zip(slots, totals, strict=True):
            out.store([slot, 0], total)

    @intrinsic
    def tile(
        typing: Any, queries: Any, rows: Any, at: Any, blocks: Any, block: Any, out: Any
    ) -> Any:
        return types.void(queries, rows, at, blocks, block, out), lowering(body)

    return tile


def _make_box_test(combine: Combine) -> Any:
    def body(builder: Any, lanes: Array, bounds: Array, boxes: Array, node: Any) -> Any:
        def step(column: Any, totals: list[Any]) -> list[Any]:
            queries = lanes.load([column, 0], LANES)
            low, high = (broadcast(builder, boxes.load([node, s, column]), LANES) for s in (0, 1))
            nearest = minimum(builder, maximum(builder, queries, low), high)
            return [combine(builder, totals[0], queries, nearest)]

        zero = ir.Constant(ir.VectorType(lanes.element, LANES), None)
        (total,) = accumulate(builder, boxes.shape[2], [zero], step)
        return bit_mask(builder, less(builder, total, bounds.load([0], LANES)))

    @intrinsic
    def box_test(typing: Any, lanes: Any, bounds: Any, boxes: Any, node: Any) -> Any:
        return types.int64(lanes, bounds, boxes, node), lowering(body)

    return box_test


_squared_tile, _squared_box = _make_tile(_add_square), _make_box_test(_add_square)
_absolute_tile, _absolute_box = _make_tile(add_absolute), _make_box_test(add_absolute)
_largest_tile, _largest_box = _make_tile(keep_largest), _make_box_test(keep_largest)


@helper
def distance_tiles(
    metric: int,
    queries: np.ndarray,
    rows: np.ndarray,
    count: int,
    blocks: np.ndarray,
    block: int,
    out: np.ndarray,
) -> None:
    """Distances from the first `count` of `rows` to a block; squared, for Euclidean and cosine."""
    for at in range(0, count, ROWS):
        if metric == MANHATTAN:
            _absolute_tile(queries, rows, at, blocks, block, out)
        elif metric == CHEBYSHEV:
            _largest_tile(queries, rows, at, blocks, block, out)
        else:
            _squared_tile(queries, rows, at, blocks, block, out)


@helper
def reaching_box(
    metric: int, lanes: np.ndarray, bounds: np.ndarray, boxes: np.ndarray, node: int
) -> int:
    """Mask of the queries in `lanes` (columns, LANES) nearer to a node's box than their bounds."""
    if metric == MANHATTAN:
        return _absolute_box(lanes, bounds, boxes, node)
    if metric == CHEBYSHEV:
        return _largest_box(lanes, bounds, boxes, node)
    return _squared_box(lanes, bounds, boxes, node)


@intrinsic
def below(typing: Any, values: Any, row: Any, bound: Any) -> Any:
    """Mask of the lanes of `values[row]` under `bound`."""

    def body(builder: Any, values: Array, row: Any, bound: Any) -> Any:
        bound = builder.trunc(bound, values.element) if bound.type == INT64 else bound
        limit = broadcast(builder, bound, LANES)
        return bit_mask(builder, less(builder, values.load([row, 0], LANES), limit))

    return types.int64(values, row, values.dtype), lowering(body)


@intrinsic
def any_below(typing: Any, values: Any, row: Any, bound: Any) -> Any:
    """1 if a lane of the floating-point `values[row]` is under `bound`, else 0."""

    def body(builder: Any, values: Array, row: Any, bound: Any) -> Any:
        return any_less(builder, values.load([row, 0], LANES), bound)

    return types.int64(values, row, values.dtype), lowering(body)


@intrinsic
def below_each(typing: Any, values: Any, row: Any, bounds: Any, block: Any) -> Any:
    """Mask of the lanes of `values[row]` under those of a block in the flat array `bounds`."""

    def body(builder: Any, values: Array, row: Any, bounds: Array, block: Any) -> Any:
        limits = bounds.load([builder.mul(block, INT64(LANES))], LANES)
        return bit_mask(builder, less(builder, values.load([row, 0], LANES), limits))

    return types.int64(values, row, bounds, block), lowering(body)


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    skip = -raw.__array_interface__["data"][0] % 64
    return raw[skip : skip + size].view(dtype).reshape(shape)
