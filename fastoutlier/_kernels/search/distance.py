"""Exact float64 distances: the only values that reach a graph or a score."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import register_jitable

from fastoutlier._kernels.jit import cgutils, helper, kernel
from fastoutlier._kernels.simd import (
    INT32,
    INT64,
    Array,
    accumulate,
    call,
    fold_lanes,
    lowered,
    maximum,
)

# Cosine works on unit rows, where it is half the squared Euclidean distance.
# A zero row stays at the origin, so tiles put it nearer than its distance of 1.
# Haversine works on unit rows too, and is the arc over their chord.
EUCLIDEAN, MANHATTAN, CHEBYSHEV, COSINE, HAVERSINE = range(5)
UNCOMPILED = -1  # Python measures it, so `distance` must not be asked

# Distances within this factor of each other are ties.
TIE = 1 + 1e-9

_WIDTH, _TOGETHER = 4, 4


def _add_square(builder: Any, total: Any, a: Any, b: Any) -> Any:
    difference = builder.fsub(a, b)
    return builder.fadd(total, builder.fmul(difference, difference))


def _add_product(builder: Any, total: Any, a: Any, b: Any) -> Any:
    return builder.fadd(total, builder.fmul(a, b))


def add_absolute(builder: Any, total: Any, a: Any, b: Any) -> Any:
    return builder.fadd(total, call(builder, "fabs", builder.fsub(a, b)))


def keep_largest(builder: Any, total: Any, a: Any, b: Any) -> Any:
    return maximum(builder, total, call(builder, "fabs", builder.fsub(a, b)))


def per_metric(builder: Any, metric: Any, build: Callable[[Any], Any], steps: Sequence[Any]) -> Any:
    """Branch to the code of `build(step)`, and return its int64.

    `steps` are for squares (see `is_squared`), for Manhattan and for Chebyshev.
    """
    result = cgutils.alloca_once(builder, INT64)
    *cases, after = (builder.append_basic_block() for _ in range(4))
    switch = builder.switch(metric, cases[0])
    switch.add_case(INT64(MANHATTAN), cases[1])
    switch.add_case(INT64(CHEBYSHEV), cases[2])
    for case, step in zip(cases, steps, strict=True):
        builder.position_at_end(case)
        builder.store(build(step), result)
        builder.branch(after)
    builder.position_at_end(after)
    return builder.load(result)


def _doubles(builder: Any, rows: Array, row: Any, column: Any, width: int) -> Any:
    values, kind = rows.load([row, column], width), ir.VectorType(ir.DoubleType(), width)
    return values if values.type == kind else builder.fpext(values, kind)


def _fold(
    builder: Any,
    combine: Callable[..., Any],
    merge: Callable[..., Any],
    a: Array,
    i: Any,
    b: Array,
    others: Sequence[Any],
) -> list[Any]:
    """Folds rows in a fixed order, so that every caller and processor gets the same bits."""

    def fold(first: Any, steps: Any, totals: list[Any]) -> list[Any]:
        width = totals[0].type.count

        def step(index: Any, totals: list[Any]) -> list[Any]:
            column = builder.add(first, builder.mul(index, INT64(width)))
            own, terms = _doubles(builder, a, i, column, width), zip(totals, others, strict=True)
            return [
                combine(builder, t, own, _doubles(builder, b, j, column, width)) for t, j in terms
            ]

        return accumulate(builder, steps, totals, step)

    columns = a.shape[1]
    rest = builder.urem(columns, INT64(_WIDTH))
    zero = ir.Constant(ir.VectorType(ir.DoubleType(), _WIDTH), None)
    totals = fold(INT64(0), builder.udiv(columns, INT64(_WIDTH)), [zero] * len(others))
    totals = [fold_lanes(builder, merge, total) for total in totals]
    totals = fold(builder.sub(columns, rest), rest, totals)
    return [builder.extract_element(total, INT32(0)) for total in totals]


def _make_fold(combine: Callable[..., Any], merge: Callable[..., Any]) -> Any:
    def body(builder: Any, a: Array, i: Any, b: Array, j: Any) -> Any:
        return _fold(builder, combine, merge, a, i, b, [j])[0]

    return lowered(types.float64)(body)


@lowered(types.void)
def _sums_of_squares(
    builder: Any, a: Array, i: Any, b: Array, rows: Array, first: Any, out: Array
) -> None:
    slots = [builder.add(first, INT64(at)) for at in range(_TOGETHER)]
    others = [builder.zext(rows.load([slot]), INT64) for slot in slots]
    totals = _fold(builder, _add_square, ir.IRBuilder.fadd, a, i, b, others)
    for slot, total in zip(slots, totals, strict=True):
        out.store([slot], total)


_sum_of_squares = _make_fold(_add_square, ir.IRBuilder.fadd)
_sum_of_products = _make_fold(_add_product, ir.IRBuilder.fadd)
_sum_of_absolutes = _make_fold(add_absolute, ir.IRBuilder.fadd)
_largest_absolute = _make_fold(keep_largest, maximum)


@helper
def squared_length(rows: np.ndarray, i: int) -> float:
    return _sum_of_products(rows, i, rows, i)


@helper
def distance(metric: int, a: np.ndarray, i: int, b: np.ndarray, j: int) -> float:
    """The distance between rows `a[i]` and `b[j]`, C-contiguous and of either float type."""
    if metric == MANHATTAN:
        return _sum_of_absolutes(a, i, b, j)
    if metric == CHEBYSHEV:
        return _largest_absolute(a, i, b, j)
    return _from_squares(metric, _sum_of_squares(a, i, b, j), a, i, b, j)


@helper
def fill_distances(
    metric: int, a: np.ndarray, i: int, b: np.ndarray, rows: np.ndarray, count: int, out: np.ndarray
) -> None:
    """`distance` to the first `count` of `rows`. Wide ones are best read several at once."""
    together = count - count % _TOGETHER if is_squared(metric) else 0
    for first in range(0, together, _TOGETHER):
        _sums_of_squares(a, i, b, rows, first, out)
    for at in range(together):
        out[at] = _from_squares(metric, out[at], a, i, b, rows[at])
    for at in range(together, count):
        out[at] = distance(metric, a, i, b, rows[at])


@helper
def _is_zero(rows: np.ndarray, i: int) -> bool:
    column = 0
    while column < rows.shape[1] and rows[i, column] == 0:
        column += 1
    return column == rows.shape[1]


@helper
def _from_squares(
    metric: int, squares: float, a: np.ndarray, i: int, b: np.ndarray, j: int
) -> float:
    if metric == COSINE:
        if abs(squares - 1) < 1e-6 and (_is_zero(a, i) or _is_zero(b, j)):
            return 1.0
        return 0.5 * squares
    if metric == HAVERSINE:
        return from_length(metric, math.sqrt(squares))
    if 1e-280 < squares < 1e280:
        return math.sqrt(squares)
    # The squares left float64's range. A power of two brings them back, and rounds nothing.
    scale = 2.0**600 if squares < 1 else 2.0**-600
    squares = 0.0
    for column in range(a.shape[1]):
        difference = (np.float64(a[i, column]) - b[j, column]) * scale
        squares += difference * difference
    return math.sqrt(squares) / scale


@register_jitable
def is_squared(metric: int) -> bool:
    """Whether tiles sum squares, and so report the square of a length."""
    return (metric == EUCLIDEAN) | (metric == COSINE) | (metric == HAVERSINE)


@register_jitable
def as_length(metric: int, exact: Any) -> Any:
    """Distances as lengths between the points: for cosine and haversine, the chord."""
    if metric == HAVERSINE:  # it keeps rising past the antipode, as bounds may lie there
        return 2 * np.sin(np.minimum(exact, np.pi) / 2) + np.maximum(exact - np.pi, 0.0)
    return np.sqrt(2 * exact) if metric == COSINE else exact


@register_jitable
def from_length(metric: int, length: Any) -> Any:
    if metric == HAVERSINE:
        return 2 * np.arcsin(np.minimum(length, 2.0) / 2) + np.maximum(length - 2, 0.0)
    return length**2 / 2 if metric == COSINE else length


@helper
def as_tile_value(metric: int, length: float) -> float:
    """A length as the tiles report it."""
    return length * length if is_squared(metric) else length


@helper
def add_to_norm(metric: int, total: float, coordinate: float) -> float:
    """One step of a norm, which `finish_norm` completes."""
    if metric == CHEBYSHEV:
        return max(total, abs(coordinate))
    return total + as_tile_value(metric, abs(coordinate))


@helper
def finish_norm(metric: int, total: float) -> float:
    return math.sqrt(total) if is_squared(metric) else total


@kernel
def paired_distances(
    metric: int, a: np.ndarray, rows_a: np.ndarray, b: np.ndarray, rows_b: np.ndarray
) -> np.ndarray:
    """The distance from each `a[rows_a[i]]` to `b[rows_b[i]]`."""
    out = np.empty(len(rows_a))
    for i in range(len(rows_a)):
        out[i] = distance(metric, a, rows_a[i], b, rows_b[i])
    return out


@kernel
def all_distances(metric: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """From each row of a to each of b. A few rows of b at a time stay in the cache."""
    out, rows = np.empty((len(a), len(b))), np.empty(4 * _TOGETHER, np.int32)
    for first in range(0, len(b), len(rows)):
        count = min(len(rows), len(b) - first)
        for at in range(count):
            rows[at] = first + at
        for i in range(len(a)):
            fill_distances(metric, a, i, b, rows, count, out[i, first:])
    return out
