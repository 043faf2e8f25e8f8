"""The k smallest of a line of distances, found by counting in vectors rather than by sorting.

A line is `lines[i]`, padded with infinity to a multiple of PADDING.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastoutlier._kernels.auto.small_tiles import PADDING
from fastoutlier._kernels.jit import helper
from fastoutlier._kernels.simd import (
    INT32,
    INT64,
    Array,
    accumulate,
    broadcast,
    lowering,
    maximum,
    minimum,
    shuffle,
)

_Builder = ir.IRBuilder


def _make_reduction(test: str, merge: Callable[..., Any], neutral: float) -> Any:
    """`reduce(lines, i, bound, values, j)` merges `values[j]` where `lines[i] <test> bound`.

    An integer `neutral` counts those places instead.
    """
    counts = isinstance(neutral, int)

    def body(builder: Any, lines: Array, i: Any, bound: Any, values: Array, j: Any) -> Any:
        kind = ir.VectorType(INT64 if counts else lines.element, PADDING)
        nothing, bounds = ir.Constant(kind, [neutral] * PADDING), broadcast(builder, bound, PADDING)

        def step(index: Any, totals: list[Any]) -> list[Any]:
            start = builder.mul(index, INT64(PADDING))
            passed = builder.fcmp_ordered(test, lines.load([i, start], PADDING), bounds)
            value = ir.Constant(kind, [1] * PADDING) if counts else values.load([j, start], PADDING)
            return [merge(builder, totals[0], builder.select(passed, value, nothing))]

        (total,) = accumulate(
            builder, builder.udiv(lines.shape[1], INT64(PADDING)), [nothing], step
        )
        while (half := total.type.count // 2) > 0:
            halves = (shuffle(builder, total, total, range(s, s + half)) for s in (0, half))
            total = merge(builder, *halves)
        return builder.extract_element(total, INT32(0))

    @intrinsic
    def reduce(typing: Any, lines: Any, i: Any, bound: Any, values: Any, j: Any) -> Any:
        result = types.int64 if counts else types.float64
        return result(lines, i, types.float64, values, j), lowering(body)

    return reduce


_count_up_to = _make_reduction("<=", _Builder.add, 0)
_sum_up_to = _make_reduction("<=", _Builder.fadd, 0.0)
_largest_up_to = _make_reduction("<=", maximum, 0.0)
_smallest_from = _make_reduction(">=", minimum, np.inf)


@helper
def count_up_to(lines: np.ndarray, i: int, bound: float) -> int:
    return _count_up_to(lines, i, bound, lines, i)


@helper
def largest_up_to(lines: np.ndarray, i: int, bound: float) -> float:
    return _largest_up_to(lines, i, bound, lines, i)


@helper
def smallest_from(lines: np.ndarray, i: int, bound: float) -> float:
    return _smallest_from(lines, i, bound, lines, i)


@helper
def mean_where_up_to(lines: np.ndarray, i: int, bound: float, values: np.ndarray) -> float:
    """The mean of `values[0]` over the places where the line is at most `bound`."""
    return _sum_up_to(lines, i, bound, values, 0) / count_up_to(lines, i, bound)


@helper
def smallest(
    lines: np.ndarray, i: int, k: int, low: float, high: float, up_to_high: int
) -> tuple[float, float]:
    """The k-th smallest distance of a line, and the sum of the k smallest.

    None is below `low`, and `up_to_high` of them, at least k, are at most `high`.
    """
    below_low, count, guess = 0, up_to_high, high
    while count != k and low < high:
        # Aiming a little towards the middle keeps one end from staying put for ever.
        aim = (k - below_low) / (up_to_high - below_low)
        guess = low + (high - low) * (0.125 + 0.75 * aim)
        if guess >= high:
            guess = low
        count = count_up_to(lines, i, guess)
        in_a_gap = not below_low < count < up_to_high
        if count < k:
            low, below_low = np.nextafter(guess, high), count
        else:
            high, up_to_high = guess, count
        if in_a_gap:
            low, high = smallest_from(lines, i, low), largest_up_to(lines, i, high)
    kth = largest_up_to(lines, i, high)
    return kth, _sum_up_to(lines, i, kth, lines, i) - (up_to_high - k) * kth
