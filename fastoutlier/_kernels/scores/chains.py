"""The steps of COF."""

import numpy as np

from fastoutlier._kernels.bits import unsigned
from fastoutlier._kernels.jit import helper
from fastoutlier._kernels.scores.density import neighbors_mean
from fastoutlier._kernels.scores.view import LARGEST_RATIO, SMALLEST_LENGTH, View
from fastoutlier._kernels.search.distance import TIE, UNCOMPILED, distance


@helper
def chain_length(view: View, p: int) -> float:
    """The weighted mean of the first k links of a tree that grows from p over its list.

    Points that tie for the shortest link join together, so their order plays no part.
    """
    lists, points, links, members = view.near.lists, view.points, view.lines[0], view.lines[1]
    start, outside = lists.starts[p], lists.stops[p] - lists.starts[p]
    k = left = min(max(view.k, 1), outside)
    for i in range(outside):
        links[i], members[i] = lists.distances[start + i], lists.points[start + i]
    total, shortest = 0.0, links[0] if left else 0.0
    while left:
        before, reach = outside, shortest * TIE
        for i in range(before - 1, -1, -1):
            if links[unsigned(i)] <= reach:  # it moves behind those still outside
                outside -= 1
                links[i], members[i], members[outside] = (
                    links[outside],
                    members[outside],
                    members[i],
                )
        for _ in range(min(before - outside, left)):
            total += shortest * (2 * left / (k * (k + 1)))
            left -= 1
        for i in range(outside, before if left else 0):
            o, shortest = unsigned(int(members[i])), np.inf
            for j in range(outside):
                other = unsigned(int(members[j]))
                if view.metric == UNCOMPILED:  # the points are then a table of their distances
                    between = points[o, other]
                else:
                    between = distance(view.metric, points, o, points, other)
                links[j] = min(links[j], between)
                shortest = min(shortest, links[j])
    return max(total, SMALLEST_LENGTH)


@helper
def cof(view: View, p: int) -> float:
    own = view.own_values[p]
    return min(own / neighbors_mean(view, p, own, view.values), LARGEST_RATIO)
