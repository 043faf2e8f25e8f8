"""Float64 tiles of a few rows against a small, fixed set of points.

The points are stored in blocks, `(blocks, columns, LANES)`, so that each vector lane is one point.
Columns are summed in order, so a row gets the same bits whatever the rows beside it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastoutlier._kernels.jit import helper
from fastoutlier._kernels.simd import (
    INT64,
    Array,
    accumulate,
    broadcast,
    call,
    lowering,
    maximum,
    target_has,
)

LANES = 16 if target_has("avx512bw") else 8
# Rows come in batches, so that a block is fetched once for many of them.
BATCH = 16
_ROWS = 4 if target_has("avx2") or target_has("neon") else 2
# Lines of results are padded to a multiple of this, which every LANES divides.
PADDING = 16


def pad_points(points: np.ndarray) -> np.ndarray:
    """`points`, with rows of zeros up to a multiple of PADDING."""
    return np.pad(points, ((0, -len(points) % PADDING), (0, 0)))


def to_blocks(points: np.ndarray) -> np.ndarray:
    return pad_points(points).reshape(-1, LANES, points.shape[1]).transpose(0, 2, 1).copy()


def _make_tile(combine: Callable[..., Any]) -> Any:
    def body(builder: Any, rows: Array, first: Any, blocks: Array, block: Any, out: Array) -> None:
        chosen = [builder.add(first, INT64(r)) for r in range(_ROWS)]

        def step(column: Any, totals: list[Any]) -> list[Any]:
            points = blocks.load([block, column, 0], LANES)
            values = (broadcast(builder, rows.load([row, column]), LANES) for row in chosen)
            return [combine(builder, *pair, points) for pair in zip(totals, values, strict=True)]

        zero = ir.Constant(ir.VectorType(out.element, LANES), None)
        totals = accumulate(builder, blocks.shape[1], [zero] * _ROWS, step)
        for row, total in zip(chosen, totals, strict=True):
            out.store([row, builder.mul(block, INT64(LANES))], total)

    @intrinsic
    def tile(typing: Any, rows: Any, first: Any, blocks: Any, block: Any, out: Any) -> Any:
        return types.void(rows, first, blocks, block, out), lowering(body)

    return tile


_product_tile = _make_tile(lambda builder, total, a, b: call(builder, "fmuladd", a, b, total))
_maxima_tile = _make_tile(lambda builder, total, a, b: builder.fadd(total, maximum(builder, a, b)))


@helper
def dot_products(batch: np.ndarray, count: int, blocks: np.ndarray, out: np.ndarray) -> None:
    """`out[i, j]` is `batch[i]` times point j, for the first `count` of BATCH rows."""
    for block in range(len(blocks)):
        for first in range(0, count, _ROWS):
            _product_tile(batch, first, blocks, block, out)


@helper
def sums_of_maxima(batch: np.ndarray, count: int, blocks: np.ndarray, out: np.ndarray) -> None:
    """`out[i, j]` sums, over the columns, the larger of `batch[i]` and point j."""
    for block in range(len(blocks)):
        for first in range(0, count, _ROWS):
            _maxima_tile(batch, first, blocks, block, out)
