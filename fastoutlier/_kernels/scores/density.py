"""The density scores, over neighbour lists.

A density is kept as its inverse, a length, and scores are means of ratios of lengths. So no
intermediate overflows whatever the data's unit. The subjects being scored may be training points
or new rows; the points in their lists are always training points.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.search.distance import TIE
from fastoutlier._kernels.search.lists import Lists

# Stands for a ratio past float64's range, as against training rows that are all equal.
LARGEST_RATIO = 1e300


class Neighborhoods(NamedTuple):
    """N(p) for each subject p: its own `copies`, and every copy of each point in its list."""

    lists: Lists
    k_distances: np.ndarray
    copies: np.ndarray

    def select(self, which: np.ndarray | slice) -> "Neighborhoods":
        return Neighborhoods(self.lists.select(which), self.k_distances[which], self.copies[which])


@helper
def mean_reach(
    subjects: Neighborhoods, p: int, weights: np.ndarray, k_distances: np.ndarray
) -> float:
    """1 / lrd(p): the mean over N(p) of max(kdist(o), d(p, o))."""
    lists, rows = subjects.lists, subjects.copies[p]
    total = rows * subjects.k_distances[p]
    for entry in range(lists.starts[p], lists.stops[p]):
        o = np.uint32(lists.points[np.uint64(entry)])
        total += weights[o] * max(k_distances[o], lists.distances[np.uint64(entry)])
        rows += weights[o]
    return total / rows


@helper
def centroid_factor(
    subjects: Neighborhoods, p: int, weights: np.ndarray, k_distances: np.ndarray
) -> float:
    """lcf(p): the mean over N(p) of kdist(o) / kdist(p)."""
    lists, rows, own = subjects.lists, subjects.copies[p], subjects.k_distances[p]
    total = rows * own
    for entry in range(lists.starts[p], lists.stops[p]):
        o = np.uint32(lists.points[np.uint64(entry)])
        total += weights[o] * k_distances[o]
        rows += weights[o]
    return min(total / rows / own, LARGEST_RATIO) if own > 0 else 1.0


@helper
def density_ratio(
    subjects: Neighborhoods,
    reverse: Lists,
    p: int,
    length: float,
    weights: np.ndarray,
    lengths: np.ndarray,
) -> float:
    """The mean of den(o) / den(p) over N(p) and the reverse list of p, if there are such lists.

    den(p) is 1 / `length`, and den(o) is 1 / `lengths[o]`.
    """
    lists, rows = subjects.lists, subjects.copies[p]
    total = float(rows)
    for entry in range(lists.starts[p], lists.stops[p]):
        o = np.uint32(lists.points[np.uint64(entry)])
        total += weights[o] * (length / lengths[o])
        rows += weights[o]
    if len(reverse.starts):
        for entry in range(reverse.starts[p], reverse.stops[p]):
            if reverse.distances[entry] > subjects.k_distances[p] * TIE:  # else it is in N(p)
                o = np.uint32(reverse.points[entry])
                total += weights[o] * (length / lengths[o])
                rows += weights[o]
    return min(total / rows, LARGEST_RATIO)


@helper
def finflo_length(k_distance: float) -> float:
    """1 / den, for FINFLO's den = 1 / kdist + exp(-kdist)."""
    return k_distance / (1 + k_distance * math.exp(-k_distance))


@register_jitable
def is_pruned(factor: Any) -> Any:
    """FINFLO's test, on one centroid factor in a kernel or on an array of them outside."""
    return factor * TIE >= 1


@helper
def row_distance(subjects: Neighborhoods, p: int, weights: np.ndarray, k: int, mean: bool) -> float:
    """The distance to the k-th nearest other row, copies counted, or the mean of the k nearest."""
    lists, missing = subjects.lists, k - subjects.copies[p]
    total = last = 0.0
    entry = lists.starts[p]
    while missing > 0 and entry < lists.stops[p]:
        taken, last = min(missing, weights[lists.points[entry]]), lists.distances[entry]
        total += taken * last
        missing -= taken
        entry += 1
    return total / k if mean else last


@kernel
def mean_reaches(
    subjects: Neighborhoods, weights: np.ndarray, k_distances: np.ndarray, out: np.ndarray
) -> None:
    for p in range(len(out)):
        out[p] = mean_reach(subjects, p, weights, k_distances)


@kernel
def centroid_factors(
    subjects: Neighborhoods, weights: np.ndarray, k_distances: np.ndarray, out: np.ndarray
) -> None:
    for p in range(len(out)):
        out[p] = centroid_factor(subjects, p, weights, k_distances)


@kernel
def density_ratios(
    subjects: Neighborhoods,
    reverse: Lists,
    own_lengths: np.ndarray,
    weights: np.ndarray,
    lengths: np.ndarray,
    out: np.ndarray,
) -> None:
    for p in range(len(out)):
        out[p] = density_ratio(subjects, reverse, p, own_lengths[p], weights, lengths)


@kernel
def finflo_lengths(k_distances: np.ndarray) -> np.ndarray:
    out = np.empty(len(k_distances))
    for p in range(len(out)):
        out[p] = finflo_length(k_distances[p])
    return out


@kernel
def row_distances(
    subjects: Neighborhoods, weights: np.ndarray, k: int, mean: bool, out: np.ndarray
) -> None:
    for p in range(len(out)):
        out[p] = row_distance(subjects, p, weights, k, mean)
