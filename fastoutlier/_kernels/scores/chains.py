"""The steps of COF."""

import numpy as np

from fastoutlier._kernels.bits import unsigned
from fastoutlier._kernels.jit import helper
from fastoutlier._kernels.scores.density import neighbors_mean
from fastoutlier._kernels.scores.pairs import shorten_links
from fastoutlier._kernels.scores.view import LARGEST_RATIO, MOST_EXTRA_TIES, SMALLEST_LENGTH, View
from fastoutlier._kernels.search.distance import (
    COSINE,
    EUCLIDEAN,
    HAVERSINE,
    TIE,
    UNCOMPILED,
    as_length,
    as_tile_value,
    distance,
    finish_norm,
    from_length,
)


@helper
def _fits_table(view: View, start: int, size: int) -> bool:
    """Whether `view.table` has room for a list, and float64 for the squares that matter."""
    if view.metric == UNCOMPILED or not 0 < size <= view.k + MOST_EXTRA_TIES:
        return False
    distances = view.near.lists.distances
    limit = 1.0 if view.metric == COSINE else 1e120  # the table would misplace a zero row
    return distances[start] > 1e-120 and distances[start + size - 1] < limit


@helper
def _shorten_one_by_one(view: View, own: int, count: int, links: np.ndarray) -> float:
    """Like `shorten_links`, for any list, and in exact distances."""
    points, members = view.points, view.lines[1]
    o, shortest = unsigned(int(members[own])), np.inf
    for j in range(count):
        other = unsigned(int(members[j]))
        if view.metric == UNCOMPILED:  # the points are then a table of their distances
            between = points[o, other]
        else:
            between = distance(view.metric, points, o, points, other)
        links[j] = min(links[j], between)
        shortest = min(shortest, links[j])
    return shortest


@helper
def chain_length(view: View, p: int) -> float:
    """The weighted mean of the first k links of a tree that grows from p over its list.

    Points that tie for the shortest link join together, so their order plays no part.
    """
    lists, metric = view.near.lists, view.metric
    start, outside = lists.starts[p], lists.stops[p] - lists.starts[p]
    tabled = _fits_table(view, start, outside)
    # A member is a place in these: its coordinates, or else its number.
    links, members = (view.table[0], view.table[2:]) if tabled else (view.lines[0], view.lines[1:])
    for i in range(outside):
        link, o = lists.distances[start + i], unsigned(lists.points[start + i])
        links[i] = as_tile_value(metric, as_length(metric, link)) if tabled else link
        for line in range(len(members)):
            members[line, i] = view.points[o, line] if tabled else o
    k = left = min(max(view.k, 1), outside)
    total, shortest = 0.0, links[0] if left else 0.0
    tie = TIE * TIE if tabled and metric in (EUCLIDEAN, HAVERSINE) else TIE
    while left:
        before, reach = outside, shortest * tie
        for i in range(before - 1, -1, -1):
            if links[unsigned(i)] <= reach:  # it moves behind those still outside
                outside -= 1
                links[i] = links[outside]
                a, b = unsigned(i), unsigned(outside)
                for line in range(len(members)):
                    members[line, a], members[line, b] = members[line, b], members[line, a]
        link = from_length(metric, finish_norm(metric, shortest)) if tabled else shortest
        for _ in range(min(before - outside, left)):
            total += link * (2 * left / (k * (k + 1)))
            left -= 1
        for i in range(outside, before if left else 0):
            if tabled:
                shortest = shorten_links(metric, members, i, outside, links)
            else:
                shortest = _shorten_one_by_one(view, i, outside, links)
    return max(total, SMALLEST_LENGTH)


@helper
def cof(view: View, p: int) -> float:
    own = view.own_values[p]
    return min(own / neighbors_mean(view, p, own, view.values), LARGEST_RATIO)
