"""A neighbour graph that is repaired as points enter and leave.

Each point lists every other within its *horizon*, which lies some way past its k-distance. The
spare entries step in when a neighbour leaves, so a point seldom has to search the window again.
One that must is *stale* until `relist` has done so.
"""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.bits import lowest_bit
from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.scores.view import Neighborhoods
from fastoutlier._kernels.search.distance import COSINE, TIE, as_length, as_tile_value, distance
from fastoutlier._kernels.search.lists import Lists, end_of_ties, sort_entries
from fastoutlier._kernels.window.sweep import SWEEP_WIDTH, at_most, lower_minima

# Positions in `Graph.counts`. PAIRS is the sum over rows of the size of N(p), and so of R(p).
SLOTS_USED, N_FREE, N_STALE, ENTRIES_USED, PAIRS, K_IN_USE = range(6)


class Graph(NamedTuple):
    """Distinct points, each in a slot. A slot of weight 0 is free."""

    metric: int
    k: int
    depth: int  # how many entries a new list aims for
    counts: np.ndarray
    points: np.ndarray  # (slots, columns)
    blocks: np.ndarray  # the points as `sweep` reads them; a free slot is infinitely far
    weights: np.ndarray
    near: Neighborhoods  # N(p), which is the head of p's list
    list_stops: np.ndarray
    room_stops: np.ndarray  # how far each list may grow in place
    horizons: np.ndarray
    limits: np.ndarray  # the horizons as rough values; negative for a free slot
    pairs: np.ndarray  # each point's share of PAIRS
    free: np.ndarray  # a stack of slots
    stale: np.ndarray  # likewise
    minima: np.ndarray  # room for `_rough_bound`


class Hits(NamedTuple):
    """Room for the result of one search of the window."""

    points: np.ndarray
    distances: np.ndarray


@helper
def _loosened(rough: float) -> float:
    """A limit on rough values that covers their rounding, their underflow and ties."""
    return rough * (1 + 1e-8) + 1e-300


@helper
def set_horizon(graph: Graph, p: int, horizon: float) -> None:
    graph.horizons[p] = horizon
    graph.limits[p] = _loosened(as_tile_value(graph.metric, as_length(graph.metric, horizon)))


@helper
def find_watchers(graph: Graph, X: np.ndarray, row: int, rough: np.ndarray, hits: Hits) -> int:
    """Find the points with `X[row]` within their horizon, given its sweep. Returns how many."""
    count = kept = 0
    for at in range(0, graph.counts[SLOTS_USED], SWEEP_WIDTH):
        mask = at_most(rough, at, graph.limits)
        while mask:
            hits.points[count] = at + lowest_bit(mask)
            count += 1
            mask &= mask - 1
    for i in range(count):
        o = hits.points[i]
        between = distance(graph.metric, X, row, graph.points, o)
        hits.points[kept], hits.distances[kept] = o, between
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
    rank = min(graph.counts[K_IN_USE], stop - start)
    k_distance = lists.distances[start + rank - 1] if rank else 0.0
    if (k_distance * TIE if rank == graph.counts[K_IN_USE] else np.inf) > graph.horizons[p]:
        mark_stale(graph, p)
        return
    graph.near.k_distances[p], graph.near.copies[p] = k_distance, weight - 1
    lists.stops[p] = end_of_ties(lists.distances, start, stop, rank) if rank else start
    rows = weight - 1
    for entry in range(start, lists.stops[p]):
        rows += graph.weights[np.uint32(lists.points[np.uint64(entry)])]
    set_pairs(graph, p, weight * rows)


@helper
def affects(graph: Graph, o: int, between: float) -> bool:
    """Whether a change at this distance from o can change N(o)."""
    if is_stale(graph, o):
        return False
    return between <= graph.near.k_distances[o] * TIE or graph.horizons[o] == np.inf


@helper
def add_entry(graph: Graph, o: int, p: int, between: float, most: int) -> None:
    """Put p in o's list. One that is full, or holds `most`, gives up its farthest if N(o) can."""
    lists = graph.near.lists
    start, stop = lists.starts[o], graph.list_stops[o]
    full = stop == graph.room_stops[o]
    farthest = max(lists.distances[stop - 1], between) if full or stop - start >= most else 0.0
    if farthest <= graph.near.k_distances[o] * TIE:
        if full:
            mark_stale(graph, o)
            return
    else:
        set_horizon(graph, o, np.nextafter(farthest, 0.0))
        while lists.distances[stop - 1] == farthest:
            stop -= 1
        if between == farthest:
            graph.list_stops[o] = stop
            return
    graph.list_stops[o] = stop + 1
    points, distances, at, one = lists.points, lists.distances, np.uint64(stop), np.uint64(1)
    while at > np.uint64(start) and distances[at - one] > between:
        points[at], distances[at] = points[at - one], distances[at - one]
        at -= one
    points[at], distances[at] = p, between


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
def _rough_bound(rough: np.ndarray, count: int, rank: int, minima: np.ndarray) -> float:
    """A value that at least `rank` of the first `count` don't pass, and not many more.

    It is the `rank`-th least of the minima of interleaved groups, which takes no branch to find.
    """
    for group in range(len(minima)):
        minima[group] = np.inf
    for start in range(0, count, len(minima)):
        for group in range(0, min(len(minima), count - start), SWEEP_WIDTH):
            lower_minima(rough, start + group, minima, group)
    too_low, bound = -1.0, np.inf
    for value in minima:
        if (too_low < value) & (value < bound):
            no_greater = 0
            for group in range(len(minima)):
                no_greater += minima[group] <= value
            too_low, bound = (too_low, value) if no_greater >= rank else (value, bound)
    return bound


@helper
def _find_nearest(graph: Graph, p: int, rough: np.ndarray, hits: Hits) -> int:
    """Find, in order, at least p's `depth` nearest points and their ties. Returns how many."""
    used, count = graph.counts[SLOTS_USED], 0
    rank = graph.depth + 1 + (graph.metric == COSINE)  # a zero row seems nearer than it is
    limit = _loosened(_rough_bound(rough, used, rank, graph.minima))
    for at in range(0, used, SWEEP_WIDTH):
        mask = at_most(rough, at, limit)
        while mask:
            o = at + lowest_bit(mask)
            if o != p and o < used and graph.weights[o]:
                hits.points[count] = o
                count += 1
            mask &= mask - 1
    for i in range(count):
        hits.distances[i] = distance(graph.metric, graph.points, p, graph.points, hits.points[i])
    sort_entries(hits.points, hits.distances, 0, count, (count // 4) | 1)
    return count


@helper
def relist(graph: Graph, p: int, rough: np.ndarray, hits: Hits) -> int:
    """List p's neighbours anew, given its sweep. Returns 0, or the entries that found no room."""
    return _set_list(graph, p, hits, _find_nearest(graph, p, rough, hits))


@kernel
def adopt_lists(graph: Graph, found: Lists, first: int) -> tuple[int, int]:
    """Take a search's lists, from the point `first` on, until one finds no room.

    Returns that point and the entries lacking.
    """
    for p in range(first, len(found.starts)):
        start = found.starts[p]
        hits = Hits(found.points[start:], found.distances[start:])
        lacking = _set_list(graph, p, hits, found.stops[p] - start)
        if lacking:
            return p, lacking
    return len(found.starts), 0


@helper
def _set_list(graph: Graph, p: int, hits: Hits, size: int) -> int:
    """`hits` are p's `depth` nearest points, or all. Returns the entries that found no room."""
    horizon, distances = np.inf, hits.distances
    if size >= graph.depth:
        # Stopping short of the deepest entry keeps out its ties, which may be very many.
        horizon = max(np.nextafter(distances[graph.depth - 1], 0.0), distances[graph.k - 1] * TIE)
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
        lists.points[start + i], lists.distances[start + i] = hits.points[i], distances[i]
    graph.list_stops[p] = start + size
    set_horizon(graph, p, horizon)
    refresh(graph, p)
    return 0
