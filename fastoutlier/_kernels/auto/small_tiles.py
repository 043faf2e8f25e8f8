"""Tiles of a few rows against a small, fixed set of points.

The points are stored in blocks, `(blocks, columns, lanes)`, one to a vector lane. Columns are
summed in order, so a row gets the same bits whatever the rows beside it.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fastoutlier._kernels.jit import cgutils, helper, target_has
from fastoutlier._kernels.search.distance import add_absolute
from fastoutlier._kernels.simd import INT64, Array, accumulate, broadcast, call, lowered

_BLOCK_BYTES = 128 if target_has("avx512bw") else 64
# Rows come in batches, so that a block is fetched once for many of them.
BATCH = 16
_ROWS = 4 if target_has("avx2") or target_has("neon") else 2
# Lines of results are padded to a multiple of this, which the lanes of any block divide.
PADDING = 32


def pad_points(points: np.ndarray, filler: float = 0.0) -> np.ndarray:
    """`points`, with more rows up to a multiple of PADDING."""
    return np.pad(points, ((0, -len(points) % PADDING), (0, 0)), constant_values=filler)


def to_blocks(points: np.ndarray, filler: float = 0.0) -> np.ndarray:
    shape = -1, _BLOCK_BYTES // points.itemsize, points.shape[1]
    return pad_points(points, filler).reshape(shape).transpose(0, 2, 1).copy()


def _add_product(builder: Any, total: Any, a: Any, b: Any) -> Any:
    return call(builder, "fmuladd", a, b, total)


def _make_tiles(combine: Any, itemsize: int) -> Any:
    """`tiles(batch, count, blocks, out)` sets `out[i, j]` from `batch[i]` and point j.

    Only the first `count` of the BATCH rows are sure to be done.
    """
    lanes = _BLOCK_BYTES // itemsize

    def body(builder: Any, batch: Array, count: Any, blocks: Array, out: Array) -> None:
        zero = ir.Constant(ir.VectorType(out.element, lanes), None)
        with (
            cgutils.for_range(builder, blocks.shape[0]) as block,
            cgutils.for_range_slice(builder, INT64(0), count, INT64(_ROWS)) as (first, _),
        ):
            rows = [builder.add(first, INT64(r)) for r in range(_ROWS)]

            def step(column: Any, totals: list[Any]) -> list[Any]:
                points = blocks.load([block.index, column, 0], lanes)
                values = (broadcast(builder, batch.load([row, column]), lanes) for row in rows)
                return [combine(builder, *own, points) for own in zip(totals, values, strict=True)]

            totals = accumulate(builder, blocks.shape[1], [zero] * _ROWS, step)
            for row, total in zip(rows, totals, strict=True):
                out.store([row, builder.mul(block.index, INT64(lanes))], total)

    return lowered(types.void)(body)


dot_products = _make_tiles(_add_product, 8)
manhattan_distances = _make_tiles(add_absolute, 4)


@helper
def fill_batch(batch: np.ndarray, rows: np.ndarray, first: int) -> int:
    """Copy in as many of the rows from `first` on as fit, and return their number."""
    count = min(len(batch), len(rows) - first)
    for i in range(count):
        for column in range(rows.shape[1]):
            batch[i, column] = rows[first + i, column]
    return count
