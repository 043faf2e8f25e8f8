"""The steps of LOF, INFLO and FINFLO.

A density is kept as its inverse, a length, and scores are means of ratios of lengths. So no
intermediate overflows whatever the data's unit.
"""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from fastoutlier._kernels.jit import helper
from fastoutlier._kernels.scores.view import LARGEST_RATIO, View
from fastoutlier._kernels.search.distance import TIE


@helper
def neighbors_mean(view: View, p: int, own: float, values: np.ndarray) -> float:
    """The mean over N(p) of the points' `values`, where p's copies have `own`."""
    lists, rows = view.near.lists, view.near.copies[p]
    total = rows * own
    for entry in range(lists.starts[p], lists.stops[p]):
        o = np.uint32(lists.points[np.uint64(entry)])
        total += view.weights[o] * values[o]
        rows += view.weights[o]
    return total / rows if rows else own


@helper
def _density_ratio(view: View, p: int, with_reverse: bool) -> float:
    """The mean of den(o) / den(p) over N(p), and perhaps R(p). A density is 1 over a value."""
    lists, reverse, rows = view.near.lists, view.reverse, view.near.copies[p]
    total, length = float(rows), view.own_values[p]
    for entry in range(lists.starts[p], lists.stops[p]):
        o = np.uint32(lists.points[np.uint64(entry)])
        total += view.weights[o] * (length / view.values[o])
        rows += view.weights[o]
    if with_reverse:
        for entry in range(reverse.starts[p], reverse.stops[p]):
            if reverse.distances[entry] > view.near.k_distances[p] * TIE:  # else it is in N(p)
                o = np.uint32(reverse.points[entry])
                total += view.weights[o] * (length / view.values[o])
                rows += view.weights[o]
    return min(total / rows, LARGEST_RATIO) if rows else 1.0


@helper
def mean_reach(view: View, p: int) -> float:
    """1 / lrd(p): the mean over N(p) of max(kdist(o), d(p, o))."""
    lists, rows = view.near.lists, view.near.copies[p]
    total = rows * view.near.k_distances[p]
    for entry in range(lists.starts[p], lists.stops[p]):
        o = np.uint32(lists.points[np.uint64(entry)])
        total += view.weights[o] * max(view.k_distances[o], lists.distances[np.uint64(entry)])
        rows += view.weights[o]
    return total / rows


@helper
def lof(view: View, p: int) -> float:
    return _density_ratio(view, p, False)


@helper
def k_distance(view: View, p: int) -> float:
    return view.near.k_distances[p]


@helper
def inflo(view: View, p: int) -> float:
    return _density_ratio(view, p, True)


@helper
def finflo_length(view: View, p: int) -> float:
    """1 / den, for FINFLO's den = 1 / kdist + exp(-kdist)."""
    length = view.near.k_distances[p]
    return length / (1 + length * math.exp(-length))


@helper
def centroid_factor(view: View, p: int) -> float:
    """lcf(p): the mean over N(p) of kdist(o) / kdist(p)."""
    own = view.near.k_distances[p]
    if own == 0:  # all rows are equal
        return 1.0
    return min(neighbors_mean(view, p, own, view.k_distances) / own, LARGEST_RATIO)


@register_jitable
def is_pruned(factor: Any) -> Any:
    """FINFLO's test, on one centroid factor in a kernel or on an array of them outside."""
    return factor * TIE >= 1


@helper
def has_few_reverse(view: View, p: int) -> bool:
    return (view.reverse_counts[p] < view.summary) & (not is_pruned(view.factors[p]))


@helper
def finflo(view: View, p: int) -> float:
    if is_pruned(view.factors[p]):
        return 1 / view.factors[p]
    return _density_ratio(view, p, has_few_reverse(view, p))
