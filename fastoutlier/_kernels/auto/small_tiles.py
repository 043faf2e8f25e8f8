"""Float64 tiles of a few rows against a small, fixed set of points.

The points are stored in blocks, `(blocks, columns, BLOCK_POINTS)`, one to a vector lane.
Columns are summed in order, so a row gets the same bits whatever the rows beside it.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fastoutlier._kernels.jit import helper, target_has
from fastoutlier._kernels.simd import INT64, Array, accumulate, broadcast, call, lowered, maximum

BLOCK_POINTS = 16 if target_has("avx512bw") else 8
# Rows come in batches, so that a block is fetched once for many of them.
BATCH = 16
_ROWS = 4 if target_has("avx2") or target_has("neon") else 2
# Lines of results are padded to a multiple of this, which every BLOCK_POINTS divides.
PADDING = 16


def pad_points(points: np.ndarray) -> np.ndarray:
    """`points`, with rows of zeros up to a multiple of PADDING."""
    return np.pad(points, ((0, -len(points) % PADDING), (0, 0)))


def to_blocks(points: np.ndarray) -> np.ndarray:
    return pad_points(points).reshape(-1, BLOCK_POINTS, points.shape[1]).transpose(0, 2, 1).copy()


def manhattan_blocks(points: np.ndarray) -> np.ndarray:
    """Blocks with one more column, each point's total. Padding is infinitely far from any row."""
    totals = np.full(len(pad_points(points)), np.inf)
    totals[: len(points)] = points.cumsum(axis=1)[:, -1]
    return to_blocks(np.column_stack([pad_points(points), totals]))


def _make_tile(manhattan: bool) -> Any:
    """A tile of dot products, or of Manhattan distances as the sum of 2 max(a, b) - a - b.

    That form keeps the adders and the multipliers busy at once, and is exactly 0 for a copy.
    """

    def body(builder: Any, rows: Array, first: Any, blocks: Array, block: Any, out: Array) -> None:
        chosen = [builder.add(first, INT64(r)) for r in range(_ROWS)]
        columns = builder.sub(blocks.shape[1], INT64(int(manhattan)))
        kind = ir.VectorType(out.element, BLOCK_POINTS)
        # The maxima are multiplied by 4 and halved later, as LLVM turns doubling into addition.
        zero, half, four = (ir.Constant(kind, [value] * BLOCK_POINTS) for value in (0.0, 0.5, 4.0))

        def pairs(column: Any) -> list[tuple[Any, Any]]:
            points = blocks.load([block, column, 0], BLOCK_POINTS)
            return [
                (broadcast(builder, rows.load([r, column]), BLOCK_POINTS), points) for r in chosen
            ]

        def step(column: Any, totals: list[Any]) -> list[Any]:
            factors = [(maximum(builder, *p), four) if manhattan else p for p in pairs(column)]
            return [call(builder, "fmuladd", *f, t) for f, t in zip(factors, totals, strict=True)]

        totals = accumulate(builder, columns, [zero] * _ROWS, step)
        if manhattan:
            totals = [
                call(builder, "fabs", builder.fsub(builder.fmul(total, half), builder.fadd(*pair)))
                for total, pair in zip(totals, pairs(columns), strict=True)
            ]
        for row, total in zip(chosen, totals, strict=True):
            out.store([row, builder.mul(block, INT64(BLOCK_POINTS))], total)

    return lowered(types.void)(body)


_product_tile, _manhattan_tile = _make_tile(manhattan=False), _make_tile(manhattan=True)


@helper
def dot_products(batch: np.ndarray, count: int, blocks: np.ndarray, out: np.ndarray) -> None:
    """`out[i, j]` is `batch[i]` times point j, for the first `count` of BATCH rows."""
    for block in range(len(blocks)):
        for first in range(0, count, _ROWS):
            _product_tile(batch, first, blocks, block, out)


@helper
def manhattan_distances(
    rows: np.ndarray, batch: np.ndarray, blocks: np.ndarray, out: np.ndarray
) -> None:
    """`out[i, j]` is the distance from `rows[i]` to point j of `manhattan_blocks`.

    `batch` is working space for BATCH rows and their totals.
    """
    for i in range(len(rows)):
        total = 0.0
        for column in range(rows.shape[1]):
            batch[i, column] = rows[i, column]
            total += rows[i, column]
        batch[i, -1] = total
    for block in range(len(blocks)):
        for first in range(0, len(rows), _ROWS):
            _manhattan_tile(batch, first, blocks, block, out)
