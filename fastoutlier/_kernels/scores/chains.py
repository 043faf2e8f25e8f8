"""The steps of COF."""

import numpy as np

from fastoutlier._kernels.bits import unsigned
from fastoutlier._kernels.jit import helper
from fastoutlier._kernels.scores.density import neighbors_mean
from fastoutlier._kernels.scores.view import LARGEST_RATIO, SMALLEST_LENGTH, View
from fastoutlier._kernels.search.distance import TIE, distance

_JOINED, _JOINING = np.inf, -1.0


@helper
def chain_length(view: View, p: int) -> float:
    """The weighted mean of the first k links of a tree that grows from p over its list.

    Points that tie for the shortest link join together, so their order plays no part.
    """
    lists, points, links = view.near.lists, view.points, view.line
    start, size = lists.starts[p], lists.stops[p] - lists.starts[p]
    k = left = min(max(view.k, 1), size)
    for i in range(size):
        links[i] = lists.distances[start + i]
    total = 0.0
    while left:
        shortest = _JOINED
        for i in range(size):
            shortest = min(shortest, links[i])
        for i in range(size):
            if links[i] <= shortest * TIE and left:
                links[i] = _JOINING
                total += shortest * (2 * left / (k * (k + 1)))
                left -= 1
        for i in range(size if left else 0):
            if links[i] == _JOINING:
                links[i], o = _JOINED, unsigned(lists.points[start + i])
                for j in range(size):
                    if _JOINING < links[j] < _JOINED:
                        other = unsigned(lists.points[start + j])
                        links[j] = min(links[j], distance(view.metric, points, o, points, other))
    return max(total, SMALLEST_LENGTH)


@helper
def cof(view: View, p: int) -> float:
    own = view.own_values[p]
    return min(own / neighbors_mean(view, p, own, view.values), LARGEST_RATIO)
