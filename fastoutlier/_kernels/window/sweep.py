"""Rough values from two rows to all of a window's points, in one pass over them.

A rough value is a float64 distance, squared for Euclidean and cosine, with no care for overflow.
Points are stored in blocks of shape (columns, SWEEP_WIDTH), so that each vector lane is one point.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastoutlier._kernels.jit import helper
from fastoutlier._kernels.search.distance import CHEBYSHEV, MANHATTAN, add_absolute, keep_largest
from fastoutlier._kernels.simd import Array, accumulate, bit_mask, broadcast, call, lowering

SWEEP_WIDTH = 16


def _add_square(builder: Any, total: Any, value: Any, points: Any) -> Any:
    return call(builder, "fmuladd", *[builder.fsub(value, points)] * 2, total)


def _make_pair_tile(combine: Callable[..., Any]) -> Any:
    def body(builder: Any, rows: Array, blocks: Array, block: Any, at: Any, out: Array) -> None:
        def step(column: Any, totals: list[Any]) -> list[Any]:
            points = blocks.load([block, column, 0], SWEEP_WIDTH)
            values = (broadcast(builder, rows.load([row, column]), SWEEP_WIDTH) for row in range(2))
            return [combine(builder, *pair, points) for pair in zip(totals, values, strict=True)]

        zero = ir.Constant(ir.VectorType(out.element, SWEEP_WIDTH), None)
        for row, total in enumerate(accumulate(builder, blocks.shape[1], [zero] * 2, step)):
            out.store([row, at], total)

    @intrinsic
    def pair_tile(typing: Any, rows: Any, blocks: Any, block: Any, at: Any, out: Any) -> Any:
        return types.void(rows, blocks, block, at, out), lowering(body)

    return pair_tile


_squared, _absolute, _largest = map(_make_pair_tile, (_add_square, add_absolute, keep_largest))


@helper
def sweep(metric: int, rows: np.ndarray, blocks: np.ndarray, count: int, out: np.ndarray) -> None:
    """Fill `out[0]` from `rows[0]` and `out[1]` from `rows[1]`, for at least `count` points."""
    for at in range(0, count, SWEEP_WIDTH):
        if metric == MANHATTAN:
            _absolute(rows, blocks, at // SWEEP_WIDTH, at, out)
        elif metric == CHEBYSHEV:
            _largest(rows, blocks, at // SWEEP_WIDTH, at, out)
        else:
            _squared(rows, blocks, at // SWEEP_WIDTH, at, out)


@intrinsic
def at_most(typing: Any, values: Any, at: Any, limits: Any) -> Any:
    """Mask of one block of `values` from `at` on that don't pass `limits`: one, or one each."""

    def body(builder: Any, values: Array, at: Any, limits: Any) -> Any:
        each = isinstance(limits, Array)
        limits = limits.load([at], SWEEP_WIDTH) if each else broadcast(builder, limits, SWEEP_WIDTH)
        return bit_mask(builder, builder.fcmp_ordered("<=", values.load([at], SWEEP_WIDTH), limits))

    return types.int64(values, at, limits), lowering(body)
