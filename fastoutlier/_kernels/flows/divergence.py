"""Exact KL divergences between smoothed histograms, and the k smallest of them."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from fastoutlier._kernels.flows.divergence_logs import fill_logs
from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.simd import INT32, INT64, accumulate, fold_lanes, lowered

_WIDTH = 8


class Distributions(NamedTuple):
    """Smoothed histograms, (rows, bins), and their logarithms."""

    shares: np.ndarray
    logs: np.ndarray


class Nearest(NamedTuple):
    """Per query, a max-heap of k (divergence, index) pairs.

    It fills from the back. Until it is full, its top holds a bound on what may enter.
    """

    divergences: np.ndarray
    indices: np.ndarray
    n_empty: np.ndarray


@kernel
def smooth_rows(
    histograms: np.ndarray, smoothing: float, out: Distributions, first: int, last: int
) -> int:
    """Normalise and smooth a range of rows. Returns the first invalid row, or `last`."""
    n_bins = histograms.shape[1]
    for row in range(first, last):
        counts, shares = histograms[row], out.shares[row]
        largest, valid = 0.0, True
        for b in range(n_bins):
            largest = counts[b] if counts[b] > largest else largest
            valid &= counts[b] >= 0
        if not (valid and 0 < largest < np.inf):
            return row
        total = 0.0
        for b in range(n_bins):
            shares[b] = counts[b] / largest  # so that the sum cannot overflow
            total += shares[b]
        for b in range(n_bins):
            shares[b] = (shares[b] / total + smoothing) / (1 + smoothing * n_bins)
    fill_logs(out.shares[first:last].ravel(), out.logs[first:last].ravel())
    return last


def _sum_terms(
    symmetric: bool, builder: Any, queries: Any, query: Any, library: Any, row: Any
) -> Any:
    """The sum of log q - log r times q, or times q - r, in an order that no processor changes."""

    def fold(first: Any, steps: Any, total: Any) -> Any:
        width = total.type.count

        def step(index: Any, totals: list[Any]) -> list[Any]:
            at = builder.add(first, builder.mul(index, INT64(width)))
            q, log_q = (array.load([query, at], width) for array in queries)
            r, log_r = (array.load([row, at], width) for array in library)
            weight = builder.fsub(q, r) if symmetric else q
            return [builder.fadd(totals[0], builder.fmul(weight, builder.fsub(log_q, log_r)))]

        return accumulate(builder, steps, [total], step)[0]

    n_bins = queries.shares.shape[1]
    rest = builder.urem(n_bins, INT64(_WIDTH))
    zero = ir.Constant(ir.VectorType(ir.DoubleType(), _WIDTH), None)
    total = fold(INT64(0), builder.udiv(n_bins, INT64(_WIDTH)), zero)
    total = fold(builder.sub(n_bins, rest), rest, fold_lanes(builder, ir.IRBuilder.fadd, total))
    return builder.extract_element(total, INT32(0))


def _make_sum(symmetric: bool) -> Any:
    def body(builder: Any, queries: Any, query: Any, library: Any, row: Any) -> Any:
        return _sum_terms(symmetric, builder, queries, query, library, row)

    return lowered(types.float64)(body)


_one_way, _both_ways = _make_sum(symmetric=False), _make_sum(symmetric=True)


@helper
def divergence(
    queries: Distributions, query: int, library: Distributions, row: int, symmetric: bool
) -> float:
    """KL(query || row), or the mean of both directions. Exactly zero for equal rows."""
    if symmetric:
        return max(0.5 * _both_ways(queries, query, library, row), 0.0)
    return max(_one_way(queries, query, library, row), 0.0)


@helper
def _sink(nearest: Nearest, query: int, place: int, size: int, value: float, index: int) -> None:
    """Put a pair in the place of another, and let it sink through a heap of `size`."""
    values, indices = nearest.divergences[query], nearest.indices[query]
    while 2 * place + 1 < size:
        left, right = np.uint64(2 * place + 1), np.uint64(min(2 * place + 2, size - 1))
        child = left + np.uint64(values[right] > values[left])
        if values[right] == values[left]:  # rare, which keeps the indices off the usual path
            child = right if indices[right] > indices[left] else left
        if values[child] <= value and (values[child] < value or indices[child] <= index):
            break
        values[np.uint64(place)], indices[np.uint64(place)] = values[child], indices[child]
        place = int(np.int64(child))
    values[place], indices[place] = value, index


@helper
def keep_if_nearer(nearest: Nearest, query: int, value: float, index: int) -> None:
    """Offer a library row to a query's heap. Of equal divergences, the lower index wins."""
    top, n_empty = nearest.divergences[query, 0], nearest.n_empty[query]
    if value < top or (value == top and (n_empty > 0 or index < nearest.indices[query, 0])):
        nearest.n_empty[query] = place = max(n_empty - 1, 0)
        _sink(nearest, query, place, nearest.indices.shape[1], value, index)


@kernel
def sort_heaps(nearest: Nearest, first: int, last: int) -> None:
    """Turn a range of heaps into lists, nearest first."""
    values, indices, _ = nearest
    for query in range(first, last):
        for size in range(indices.shape[1] - 1, 0, -1):
            value, index = values[query, size], indices[query, size]
            values[query, size], indices[query, size] = values[query, 0], indices[query, 0]
            _sink(nearest, query, 0, size, value, index)


@kernel
def offer_rows(
    queries: Distributions,
    query: int,
    nearest: Nearest,
    library: Distributions,
    rows: tuple[int, int],
    symmetric: bool,
) -> None:
    """Offer a range of the library to one query's heap, without a filter."""
    for row in range(rows[0], rows[1]):
        keep_if_nearer(nearest, query, divergence(queries, query, library, row, symmetric), row)


@kernel
def score_and_admit(
    queries: Distributions,
    nearest: Nearest,
    library: Distributions,
    size: int,
    threshold: float,
    symmetric: bool,
) -> int:
    """Complete each heap in turn; append its query to the library unless above `threshold`.

    The heaps cover the library's first `size` rows. Returns the new size.
    """
    n_searched = size
    for query in range(len(queries.shares)):
        offer_rows(queries, query, nearest, library, (n_searched, size), symmetric)
        if nearest.divergences[query, 0] <= threshold:
            for b in range(queries.shares.shape[1]):
                library.shares[size, b] = queries.shares[query, b]
                library.logs[size, b] = queries.logs[query, b]
            size += 1
    return size
