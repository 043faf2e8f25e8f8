"""Rough values from two rows to all of a window's points, in one pass over them.

A rough value is a float64 distance, squared for Euclidean and cosine, with no care for overflow.
Points are stored in blocks of shape (columns, SWEEP_WIDTH), so that each vector lane is one point.
"""

from typing import Any

from llvmlite import ir
from numba import types

from fastoutlier._kernels.jit import cgutils
from fastoutlier._kernels.search.distance import per_metric
from fastoutlier._kernels.search.tile import COMBINES, Combine
from fastoutlier._kernels.simd import INT64, Array, accumulate, bit_mask, broadcast, call, lowered

SWEEP_WIDTH = 16


@lowered(types.int64)
def sweep(builder: Any, metric: Any, rows: Array, blocks: Array, count: Any, out: Array) -> Any:
    """Fill `out[0]` from `rows[0]` and `out[1]` from `rows[1]`, for at least `count` points."""
    zero, width = ir.Constant(ir.VectorType(out.element, SWEEP_WIDTH), None), INT64(SWEEP_WIDTH)

    def measure(combine: Combine) -> Any:
        with cgutils.for_range_slice(builder, INT64(0), count, width) as (at, block):

            def step(column: Any, totals: list[Any]) -> list[Any]:
                points = blocks.load([block, column, 0], SWEEP_WIDTH)
                pair = (broadcast(builder, rows.load([row, column]), SWEEP_WIDTH) for row in (0, 1))
                return [combine(builder, *own, points) for own in zip(totals, pair, strict=True)]

            for row, total in enumerate(accumulate(builder, blocks.shape[1], [zero] * 2, step)):
                out.store([row, at], total)
        return count

    return per_metric(builder, metric, measure, COMBINES)


@lowered(types.void)
def lower_minima(builder: Any, values: Array, at: Any, minima: Array, group: Any) -> None:
    """Lower one block of `minima` to one of `values`. A loop would make slow, masked stores."""
    blocks = values.load([at], SWEEP_WIDTH), minima.load([group], SWEEP_WIDTH)
    minima.store([group], call(builder, "minnum", *blocks, flags=("nnan", "nsz")))


@lowered(types.int64)
def at_most(builder: Any, values: Array, at: Any, limits: Any) -> Any:
    """Mask of one block of `values` from `at` on that don't pass `limits`: one, or one each."""
    each = isinstance(limits, Array)
    limits = limits.load([at], SWEEP_WIDTH) if each else broadcast(builder, limits, SWEEP_WIDTH)
    return bit_mask(builder, builder.fcmp_ordered("<=", values.load([at], SWEEP_WIDTH), limits))
