"""Exact distances between sparse rows.

A distance follows from a *value*: both rows' norms, less twice their overlap. Under Manhattan a
norm is the sum of magnitudes, and under the others of squares. Under cosine every norm is 1.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from fastoutlier._kernels.bits import unsigned
from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.round_off import are_equal
from fastoutlier._kernels.search.distance import COSINE, EUCLIDEAN, MANHATTAN

_MIX = np.uint64(0x9E3779B97F4A7C15)


class Rows(NamedTuple):
    """A CSR matrix with sorted columns and no stored zero, and how it is measured."""

    metric: int
    slack: float  # rows whose values all agree within this are at distance 0
    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    norms: np.ndarray


@register_jitable
def as_value(metric: int, distance: Any) -> Any:
    return distance * (distance if metric == EUCLIDEAN else 2.0 if metric == COSINE else 1.0)


@helper
def as_distance(metric: int, value: float) -> float:
    return math.sqrt(value) if metric == EUCLIDEAN else value / 2 if metric == COSINE else value


@helper
def overlap(metric: int, a: Any, b: Any) -> Any:
    if metric == MANHATTAN:
        return max(min(a, b), min(-a, -b), a - a)
    return a * b + (a - a)  # the sum is never -0.0


@helper
def merged_distance(a: Rows, i: int, b: Rows, j: int) -> float:
    """From the gaps themselves, so that near rows lose no digits."""
    s, t, total, same = a.starts[i], b.starts[j], 0.0, True
    if a.metric == COSINE and (s == a.starts[i + 1]) != (t == b.starts[j + 1]):
        return 1.0
    while s < a.starts[i + 1] or t < b.starts[j + 1]:
        first = a.columns[s] if s < a.starts[i + 1] else 2**31
        second = b.columns[t] if t < b.starts[j + 1] else 2**31
        x, y = a.values[s] if first <= second else 0.0, b.values[t] if second <= first else 0.0
        total += abs(x - y) if a.metric == MANHATTAN else (x - y) ** 2
        same = same and are_equal(x, y, a.slack)
        s, t = s + (first <= second), t + (second <= first)
    return 0.0 if same else max(as_distance(a.metric, total), 5e-324)


@helper
def spread_distance(
    a: Rows, i: int, spread: np.ndarray, b: Rows, j: int, terms: np.ndarray
) -> float:
    """The distance, given `a[i]` spread over the terms, and the term of each of b's entries."""
    total, norms = 0.0, a.norms[i] + b.norms[j]
    for entry in range(b.starts[j], b.starts[j + 1]):
        at = unsigned(entry)
        total += overlap(a.metric, spread[np.uint32(terms[at])], b.values[at])
    is_empty = a.starts[i] == a.starts[i + 1]
    if norms - 2 * total <= norms / 64 or is_empty:
        return merged_distance(a, i, b, j)
    return as_distance(a.metric, norms - 2 * total)


@kernel
def sparse_distances(a: Rows, first: np.ndarray, b: Rows, second: np.ndarray) -> np.ndarray:
    out = np.empty(len(first))
    for i in range(len(out)):
        out[i] = merged_distance(a, first[i], b, second[i])
    return out


@kernel
def hash_sparse(rows: Rows, dropped_bits: int) -> np.ndarray:
    """A hash of each row's columns, and of its values rounded to fewer bits."""
    out, bits = np.empty(len(rows.norms), np.uint64), rows.values.view(np.int64)
    for row in range(len(out)):
        digest = np.uint64(0)
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            value = (bits[entry] + ((1 << dropped_bits) >> 1)) >> dropped_bits
            digest = (digest ^ np.uint64(rows.columns[entry]) ^ np.uint64(1 << 40)) * _MIX
            digest = (digest ^ (digest >> np.uint64(32)) ^ np.uint64(value)) * _MIX
            digest ^= digest >> np.uint64(32)
        out[row] = digest
    return out
