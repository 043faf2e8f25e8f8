"""The k smallest of a line of distances, found by counting in vectors rather than by sorting.

A line is `lines[i]`, in float32, padded with infinity to a multiple of PADDING.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fastoutlier._kernels.auto.small_tiles import PADDING
from fastoutlier._kernels.jit import helper
from fastoutlier._kernels.simd import (
    INT32,
    INT64,
    Array,
    accumulate,
    broadcast,
    fold_lanes,
    lowered,
    maximum,
    minimum,
)


def _make_reduction(
    test: str, merge: Callable[..., Any], neutral: float, of_values: bool = False
) -> Any:
    """`reduce(lines, i, bound)` merges the line's entries that pass `entry <test> bound`.

    An integer `neutral` counts them instead. With `of_values`, a last argument holds one line
    whose entries are merged in their stead.
    """
    counts = isinstance(neutral, int)
    result = types.int32 if counts else types.float32

    def body(builder: Any, lines: Array, i: Any, bound: Any, values: Array | None) -> Any:
        kind = ir.VectorType(INT32 if counts else lines.element, PADDING)
        nothing, bounds = ir.Constant(kind, [neutral] * PADDING), broadcast(builder, bound, PADDING)

        def step(index: Any, totals: list[Any]) -> list[Any]:
            start = builder.mul(index, INT64(PADDING))
            entries = lines.load([i, start], PADDING)
            value = values.load([0, start], PADDING) if values else entries
            value = ir.Constant(kind, [1] * PADDING) if counts else value
            passed = builder.fcmp_ordered(test, entries, bounds)
            return [merge(builder, totals[0], builder.select(passed, value, nothing))]

        steps = builder.udiv(lines.shape[1], INT64(PADDING))
        (total,) = accumulate(builder, steps, [nothing], step)
        return builder.extract_element(fold_lanes(builder, merge, total), INT32(0))

    typed = lowered(lambda lines, i, bound, *rest: result(lines, i, types.float32, *rest))
    return typed(body if of_values else lambda b, lines, i, bound: body(b, lines, i, bound, None))


count_up_to = _make_reduction("<=", ir.IRBuilder.add, 0)
largest_up_to = _make_reduction("<=", maximum, 0.0)
smallest_from = _make_reduction(">=", minimum, np.inf)
_sum_up_to = _make_reduction("<=", ir.IRBuilder.fadd, 0.0)
_sum_where_up_to = _make_reduction("<=", ir.IRBuilder.fadd, 0.0, of_values=True)


@helper
def mean_where_up_to(lines: np.ndarray, i: int, bound: float, values: np.ndarray) -> float:
    """The mean of `values[0]` over the places where the line is at most `bound`."""
    return _sum_where_up_to(lines, i, bound, values) / count_up_to(lines, i, bound)


@helper
def _root(count: float) -> float:
    return np.sqrt(np.float32(count))


@helper
def smallest(
    lines: np.ndarray, i: int, k: int, low: Any, high: Any, up_to_high: int
) -> tuple[float, float]:
    """The k-th smallest distance of a line, and the sum of the k smallest.

    None is below `low`, and `up_to_high` of them, at least k, are at most `high`.
    """
    below_low, count, guess = 0, up_to_high, high
    while count != k and low < high:
        # Counts grow as a power of the distance. Aiming a little towards the middle keeps one end
        # from staying put for ever.
        start = _root(below_low + 0.5)
        aim = (_root(k + 0.5) - start) / (_root(up_to_high + 0.5) - start)
        guess = np.float32(low + (high - low) * (0.06 + 0.8 * aim))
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
    return kth, _sum_up_to(lines, i, kth) - (up_to_high - k) * kth
