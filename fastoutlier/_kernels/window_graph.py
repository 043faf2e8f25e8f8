"""A neighbour graph that is repaired as points enter and leave.

Each point lists every other within its *horizon*, which lies some way past its k-distance. The
spare entries step in when a neighbour leaves, so a point seldom has to search the window again.
One that must is *stale* until `relist` has done so.
"""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.density import Neighborhoods
from fastoutlier._kernels.distance import (
    CHEBYSHEV,
    MANHATTAN,
    TIE,
    as_length,
    as_tile_value,
    distance,
)
from fastoutlier._kernels.jit import helper
from fastoutlier._kernels.lists import end_of_ties, sort_entries

# Positions in `Graph.counts`. PAIRS is the sum over rows of the size of N(p), and so of R(p).
SLOTS_USED, N_FREE, N_STALE, ENTRIES_USED, PAIRS = range(5)

_STRIP = 1024


class Graph(NamedTuple):
    """Distinct points, each in a slot. A slot of weight 0 is free."""

    metric: int
    k: int
    depth: int  # how many entries a new list aims for
    counts: np.ndarray
    points: np.ndarray  # (slots, columns)
    transposed: np.ndarray  # (columns, slots)
    weights: np.ndarray
    near: Neighborhoods  # N(p), which is the head of p's list
    list_stops: np.ndarray
    room_stops: np.ndarray  # how far each list may grow in place
    horizons: np.ndarray
    limits: np.ndarray  # the horizons as rough values; negative for a free slot
    pairs: np.ndarray  # each point's share of PAIRS
    free: np.ndarray  # a stack of slots
    stale: np.ndarray  # likewise


class Scratch(NamedTuple):
    """Room for one search of the window."""

    rough: np.ndarray  # one value a slot, from `sweep`
    found: np.ndarray
    found_distances: np.ndarray
    nearest: np.ndarray  # a max-heap of `depth` distances, and one entry of padding


@helper
def sweep(graph: Graph, X: np.ndarray, row: int, rough: np.ndarray) -> None:
    """Rough values from `X[row]` to every slot: distances, squared for Euclidean and cosine."""
    used = graph.counts[SLOTS_USED]
    for start in range(0, used, _STRIP):
        totals = rough[start : min(start + _STRIP, used)]
        for i in range(len(totals)):
            totals[i] = 0.0
        for column in range(X.shape[1]):
            value, values = X[row, column], graph.transposed[column, start:]
            if graph.metric == MANHATTAN:
                for i in range(len(totals)):
                    totals[i] += abs(values[i] - value)
            elif graph.metric == CHEBYSHEV:
                for i in range(len(totals)):
                    totals[i] = max(totals[i], abs(values[i] - value))
            else:
                for i in range(len(totals)):
                    totals[i] += (values[i] - value) * (values[i] - value)


@helper
def _rough_limit(metric: int, radius: float) -> float:
    """No point within `radius` has a greater rough value, through rounding or underflow."""
    return as_tile_value(metric, as_length(metric, radius)) * (1 + 1e-8) + 1e-300


@helper
def set_horizon(graph: Graph, p: int, horizon: float) -> None:
    graph.horizons[p], graph.limits[p] = horizon, _rough_limit(graph.metric, horizon)


@helper
def find_watchers(graph: Graph, X: np.ndarray, row: int, scratch: Scratch) -> int:
    """Find the points that have `X[row]` within their horizon. Returns how many."""
    sweep(graph, X, row, scratch.rough)
    rough, limits, count = scratch.rough, graph.limits, 0
    for o in range(graph.counts[SLOTS_USED]):
        if rough[o] <= limits[o]:
            scratch.found[count] = o
            count += 1
    kept = 0
    for i in range(count):
        o = scratch.found[i]
        between = distance(graph.metric, X, row, graph.points, o)
        scratch.found[kept], scratch.found_distances[kept] = o, between
        kept += between <= graph.horizons[o]
    return kept


@helper
def set_pairs(graph: Graph, p: int, pairs: int) -> None:
    graph.counts[PAIRS] += pairs - graph.pairs[p]
    graph.pairs[p] = pairs


@helper
def mark_stale(graph: Graph, p: int) -> None:
    """Queue p for `relist`. Until then it watches everything, and its list is left alone."""
    graph.stale[graph.counts[N_STALE]] = p
    graph.counts[N_STALE] += 1
    graph.near.k_distances[p] = np.inf
    set_horizon(graph, p, np.inf)


@helper
def is_stale(graph: Graph, p: int) -> bool:
    return graph.near.k_distances[p] == np.inf


@helper
def refresh(graph: Graph, p: int) -> None:
    """Derive N(p) and the k-distance from p's list, or find that it no longer holds them."""
    lists, weight = graph.near.lists, graph.weights[p]
    start, stop = lists.starts[p], graph.list_stops[p]
    rank = min(graph.k, stop - start)
    k_distance = lists.distances[start + rank - 1] if rank else 0.0
    if (k_distance * TIE if rank == graph.k else np.inf) > graph.horizons[p]:
        mark_stale(graph, p)
        return
    graph.near.k_distances[p], graph.near.copies[p] = k_distance, weight - 1
    lists.stops[p] = end_of_ties(lists.distances, start, stop, rank) if rank else start
    rows = weight - 1
    for entry in range(start, lists.stops[p]):
        rows += graph.weights[lists.points[entry]]
    set_pairs(graph, p, weight * rows)


@helper
def affects(graph: Graph, o: int, between: float) -> bool:
    """Whether a change at this distance from o can change N(o)."""
    if is_stale(graph, o):
        return False
    return between <= graph.near.k_distances[o] * TIE or graph.horizons[o] == np.inf


@helper
def add_entry(graph: Graph, o: int, p: int, between: float) -> None:
    """Put p in o's list. A full list gives up its farthest entries, if N(o) can spare them."""
    lists = graph.near.lists
    start, stop = lists.starts[o], graph.list_stops[o]
    if stop == graph.room_stops[o]:
        farthest = max(lists.distances[stop - 1], between)
        if farthest <= graph.near.k_distances[o] * TIE:
            mark_stale(graph, o)
            return
        set_horizon(graph, o, np.nextafter(farthest, 0.0))
        while lists.distances[stop - 1] == farthest:
            stop -= 1
        if between == farthest:
            graph.list_stops[o] = stop
            return
    graph.list_stops[o] = stop + 1
    while stop > start and lists.distances[stop - 1] > between:
        lists.points[stop], lists.distances[stop] = (
            lists.points[stop - 1],
            lists.distances[stop - 1],
        )
        stop -= 1
    lists.points[stop], lists.distances[stop] = p, between


@helper
def drop_entry(graph: Graph, o: int, p: int) -> None:
    """Take p out of o's list, which must hold it."""
    lists = graph.near.lists
    graph.list_stops[o] -= 1
    entry = graph.list_stops[o]
    point, between = lists.points[entry], lists.distances[entry]
    while point != p and entry > lists.starts[o]:
        entry -= 1
        point, lists.points[entry] = lists.points[entry], point
        between, lists.distances[entry] = lists.distances[entry], between


@helper
def _gather_nearest(graph: Graph, p: int, scratch: Scratch) -> tuple[int, float]:
    """Find, unsorted, p's `depth` nearest points with their ties, and some farther ones.

    Returns how many were found, and the distance of the `depth`-th nearest.
    """
    heap, depth = scratch.nearest, graph.depth
    for i in range(depth + 1):
        heap[i] = np.inf if i < depth else -1.0
    limit, count = np.inf, 0
    for o in range(graph.counts[SLOTS_USED]):
        if scratch.rough[o] <= limit and o != p and graph.weights[o]:
            between = distance(graph.metric, graph.points, p, graph.points, o)
            scratch.found[count], scratch.found_distances[count] = o, between
            count += 1
            if between < heap[0]:
                hole, child = 0, 1
                while child < depth:
                    child += heap[child + 1] > heap[child]
                    if heap[child] <= between:
                        break
                    heap[hole], hole, child = heap[child], child, 2 * child + 1
                heap[hole] = between
                limit = _rough_limit(graph.metric, heap[0] * TIE)
    return count, heap[0]


@helper
def relist(graph: Graph, p: int, scratch: Scratch) -> int:
    """List p's neighbours anew, from a sweep of p. Returns 0, or the entries that found no room."""
    count, deepest = _gather_nearest(graph, p, scratch)
    found, distances = scratch.found, scratch.found_distances
    size = 0
    for i in range(count):
        found[size], distances[size] = found[i], distances[i]
        size += distances[i] <= deepest * TIE
    sort_entries(found, distances, 0, size, (size // 4) | 1)
    horizon = deepest
    if deepest < np.inf:
        # Stopping short of the deepest keeps out its ties, which may be very many.
        horizon = max(np.nextafter(deepest, 0.0), distances[graph.k - 1] * TIE)
        while distances[size - 1] > horizon:
            size -= 1
    lists = graph.near.lists
    if size > graph.room_stops[p] - lists.starts[p]:
        start, room = graph.counts[ENTRIES_USED], size + size // 2
        if start + room > len(lists.points):
            return room
        lists.starts[p], graph.room_stops[p] = start, start + room
        graph.counts[ENTRIES_USED] += room
    start = lists.starts[p]
    for i in range(size):
        lists.points[start + i], lists.distances[start + i] = found[i], distances[i]
    graph.list_stops[p] = start + size
    set_horizon(graph, p, horizon)
    refresh(graph, p)
    return 0
