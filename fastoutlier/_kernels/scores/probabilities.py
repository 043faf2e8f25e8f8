"""The steps of LoOP."""

import math

import numpy as np

from fastoutlier._kernels.jit import helper
from fastoutlier._kernels.scores.density import neighbors_mean
from fastoutlier._kernels.scores.view import SMALLEST_LENGTH, View
from fastoutlier._kernels.search.distance import TIE

_LARGEST_EXCESS = 1e140  # leaves room to add up its squares


@helper
def spread(view: View, p: int) -> float:
    """The root mean square of the distances to N(p)."""
    lists, rows, unit = view.near.lists, view.near.copies[p], view.near.k_distances[p]
    squares = 0.0
    for entry in range(lists.starts[p], lists.stops[p]):
        weight = view.weights[np.uint32(lists.points[np.uint64(entry)])]
        squares += weight * (lists.distances[np.uint64(entry)] / unit) ** 2
        rows += weight
    return max(unit * math.sqrt(squares / rows), SMALLEST_LENGTH)


@helper
def excess(view: View, p: int) -> float:
    """By what share p's spread passes the mean over N(p). A tie is no excess."""
    own = view.own_values[p]
    ratio = own / neighbors_mean(view, p, own, view.values)
    return min(ratio - 1, _LARGEST_EXCESS) if ratio > TIE else 0.0


@helper
def squared_excess(view: View, p: int) -> float:
    return view.factors[p] ** 2


@helper
def probability(view: View, p: int) -> float:
    if view.factors[p] == 0:
        return 0.0
    return math.erf(view.factors[p] / (view.constant * math.sqrt(2 * view.summary)))
