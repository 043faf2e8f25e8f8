"""Exact KL divergences between smoothed histograms, and the k smallest of them."""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.jit import helper, kernel


class Distributions(NamedTuple):
    """Smoothed histograms, (rows, bins), and their logarithms."""

    shares: np.ndarray
    logs: np.ndarray


class Nearest(NamedTuple):
    """Per query, a max-heap of k (divergence, index) pairs. Empty places are infinite."""

    divergences: np.ndarray
    indices: np.ndarray


@kernel
def smooth_rows(
    histograms: np.ndarray, smoothing: float, out: Distributions, first: int, last: int
) -> int:
    """Normalise and smooth a range of finite rows. Returns the first invalid row, or `last`."""
    n_bins = histograms.shape[1]
    for row in range(first, last):
        smallest, largest = np.inf, 0.0
        for b in range(n_bins):
            smallest, largest = min(smallest, histograms[row, b]), max(largest, histograms[row, b])
        if smallest < 0 or largest == 0:
            return row
        total = 0.0
        for b in range(n_bins):
            out.shares[row, b] = histograms[row, b] / largest  # so that the sum cannot overflow
            total += out.shares[row, b]
        for b in range(n_bins):
            out.shares[row, b] = (out.shares[row, b] / total + smoothing) / (1 + smoothing * n_bins)
        for b in range(n_bins):
            out.logs[row, b] = np.log(out.shares[row, b])
    return last


@helper
def _term(
    queries: Distributions, query: int, library: Distributions, row: int, bin_: int, symmetric: bool
) -> float:
    at, to, b = np.uint64(query), np.uint64(row), np.uint64(bin_)  # no check for negative indices
    weight = queries.shares[at, b]
    if symmetric:
        weight = 0.5 * (weight - library.shares[to, b])
    return weight * (queries.logs[at, b] - library.logs[to, b])


@helper
def divergence(
    queries: Distributions, query: int, library: Distributions, row: int, symmetric: bool
) -> float:
    """KL(query || row), or the mean of both directions. Exactly zero for equal rows."""
    n_bins = queries.shares.shape[1]
    even = odd = 0.0  # two sums halve the chain of dependent additions
    for pair in range(n_bins // 2):
        even += _term(queries, query, library, row, 2 * pair, symmetric)
        odd += _term(queries, query, library, row, 2 * pair + 1, symmetric)
    if n_bins % 2:
        even += _term(queries, query, library, row, n_bins - 1, symmetric)
    return max(even + odd, 0.0)


@helper
def _is_farther(value: float, index: int, other_value: float, other_index: int) -> bool:
    return (value > other_value) | ((value == other_value) & (index > other_index))


@helper
def _replace_farthest(nearest: Nearest, query: int, size: int, value: float, index: int) -> None:
    values, indices = nearest.divergences[query], nearest.indices[query]
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size:
            child += _is_farther(
                values[child + 1], indices[child + 1], values[child], indices[child]
            )
        if not _is_farther(values[child], indices[child], value, index):
            break
        values[place], indices[place] = values[child], indices[child]
        place = child
    values[place], indices[place] = value, index


@helper
def keep_if_nearer(nearest: Nearest, query: int, value: float, index: int) -> None:
    """Offer a library row to a query's heap. Of equal divergences, the lower index wins."""
    if _is_farther(nearest.divergences[query, 0], nearest.indices[query, 0], value, index):
        _replace_farthest(nearest, query, nearest.indices.shape[1], value, index)


@kernel
def sort_heaps(nearest: Nearest, first: int, last: int) -> None:
    """Turn a range of heaps into lists, nearest first."""
    values, indices = nearest
    for query in range(first, last):
        for size in range(indices.shape[1] - 1, 0, -1):
            value, index = values[query, size], indices[query, size]
            values[query, size], indices[query, size] = values[query, 0], indices[query, 0]
            _replace_farthest(nearest, query, size, value, index)


@kernel
def score_and_admit(
    queries: Distributions,
    nearest: Nearest,
    library: Distributions,
    n_searched: int,
    size: int,
    threshold: float,
    symmetric: bool,
) -> int:
    """Complete each heap in turn; append its query to the library unless above `threshold`.

    The heaps cover the first `n_searched` of the library's `size` rows. Returns the new size.
    """
    for query in range(len(queries.shares)):
        for row in range(n_searched, size):
            keep_if_nearer(nearest, query, divergence(queries, query, library, row, symmetric), row)
        if nearest.divergences[query, 0] <= threshold:
            for b in range(queries.shares.shape[1]):
                library.shares[size, b] = queries.shares[query, b]
                library.logs[size, b] = queries.logs[query, b]
            size += 1
    return size
