"""Moves a window over a stream: the oldest row leaves, the next enters, and it is scored."""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.scores.density import finflo_length, mean_reach
from fastoutlier._kernels.scores.formula import FINFLO, INFLO, LOF, Scoring, point_score
from fastoutlier._kernels.search.distance import TIE
from fastoutlier._kernels.search.lists import Lists, sort_entries
from fastoutlier._kernels.window.graph import (
    N_FREE,
    N_STALE,
    PAIRS,
    SLOTS_USED,
    Found,
    Graph,
    add_entry,
    affects,
    drop_entry,
    find_watchers,
    is_stale,
    mark_stale,
    refresh,
    relist,
    set_pairs,
)
from fastoutlier._kernels.window.sweep import LANES, sweep

# Positions in `Window.counts`.
ROWS_SEEN, ROWS_SCORED, N_WATCHERS, SWEPT_SLOT = range(4)
# Rows of `Window.swept` and `Window.rough`.
ENTERING, LEAVING = range(2)


class Window(NamedTuple):
    """The graph of the latest rows, and room to score them."""

    formula: int
    copy_distance: float
    counts: np.ndarray
    slot_of_row: np.ndarray  # a ring: row r is at r % size
    graph: Graph
    swept: np.ndarray  # (2, columns)
    rough: np.ndarray  # (2, slots)
    watchers: Found  # of the row that entered last
    nearest: Found
    reverse: Lists  # every list starts at 0, and only one is in use at a time
    lengths: np.ndarray


@helper
def _sweep(window: Window, X: np.ndarray, row: int, leaving: int) -> None:
    """Sweep `X[row]` and the point `leaving` together, as memory is what a sweep waits for."""
    graph, swept = window.graph, window.swept
    for column in range(X.shape[1]):
        swept[ENTERING, column] = X[row, column]
        swept[LEAVING, column] = graph.points[leaving, column]
    count = min(graph.counts[SLOTS_USED] + 1, len(graph.points))
    sweep(graph.metric, swept, graph.blocks, count, window.rough)


@helper
def _leave(window: Window, p: int) -> None:
    """Remove one copy of point p."""
    graph, watchers = window.graph, window.watchers
    graph.weights[p] -= 1
    gone = graph.weights[p] == 0
    if gone:
        graph.limits[p] = -1.0
        graph.blocks[p // LANES, 0, p % LANES] = window.rough[ENTERING, p] = np.inf
        set_pairs(graph, p, 0)
        graph.free[graph.counts[N_FREE]] = p
        graph.counts[N_FREE] += 1
    for i in range(find_watchers(graph, graph.points, p, window.rough[LEAVING], watchers)):
        o = watchers.points[i]
        if gone:
            drop_entry(graph, o, p)
        if affects(graph, o, watchers.distances[i]):
            refresh(graph, o)


@helper
def _new_point(graph: Graph, X: np.ndarray, row: int) -> int:
    if graph.counts[N_FREE]:
        graph.counts[N_FREE] -= 1
        p = graph.free[graph.counts[N_FREE]]
    else:
        p = graph.counts[SLOTS_USED]
        graph.counts[SLOTS_USED] += 1
    for column in range(X.shape[1]):
        graph.points[p, column] = graph.blocks[p // LANES, column, p % LANES] = X[row, column]
    return p


@helper
def _enter(window: Window, X: np.ndarray, row: int) -> int:
    """Add `X[row]`, and return its slot."""
    graph, watchers = window.graph, window.watchers
    p, between, rough = -1, 0.0, window.rough[ENTERING]
    count = find_watchers(graph, X, row, rough, watchers)
    for i in range(count):
        if watchers.distances[i] <= window.copy_distance:
            p, between = watchers.points[i], watchers.distances[i]
    if between > 0:  # under cosine, a copy may differ by rounding
        _sweep(window, graph.points, p, p)
        count = find_watchers(graph, graph.points, p, rough, watchers)
    new = p < 0
    if new:
        p = _new_point(graph, X, row)
        rough[p] = 0.0
    graph.weights[p] += 1
    for i in range(count):
        o, between = watchers.points[i], watchers.distances[i]
        if new and not is_stale(graph, o):
            add_entry(graph, o, p, between)
        if affects(graph, o, between):
            refresh(graph, o)
    if new:
        mark_stale(graph, p)  # last, so that it is relisted first, while its sweep is at hand
    window.counts[N_WATCHERS], window.counts[SWEPT_SLOT] = count, p
    return p


@helper
def _relist_stale(window: Window) -> int:
    """Returns 0, or the entries that found no room."""
    graph = window.graph
    while graph.counts[N_STALE]:
        graph.counts[N_STALE] -= 1
        p = graph.stale[graph.counts[N_STALE]]
        if p != window.counts[SWEPT_SLOT]:
            _sweep(window, graph.points, p, p)
            window.counts[SWEPT_SLOT] = p
        lacking = relist(graph, p, window.rough[ENTERING], window.nearest)
        if lacking:
            graph.counts[N_STALE] += 1
            return lacking
    return 0


@helper
def _list_reverse(window: Window, p: int) -> int:
    """Pick R(p) from the watchers of p. Returns how many rows it holds."""
    graph, watchers, reverse = window.graph, window.watchers, window.reverse
    rows, size = graph.near.copies[p], 0
    for i in range(window.counts[N_WATCHERS]):
        o, between = watchers.points[i], watchers.distances[i]
        if o != p and between <= graph.near.k_distances[o] * TIE:
            reverse.points[size], reverse.distances[size] = o, between
            rows += graph.weights[o]
            size += 1
    # Sums then round alike in a resumed window, whose slots are dealt differently.
    sort_entries(reverse.points, reverse.distances, 0, size, (size // 4) | 1)
    reverse.stops[p] = size
    return rows


@helper
def _set_length(window: Window, o: int) -> None:
    near = window.graph.near
    if window.formula == LOF:
        window.lengths[o] = mean_reach(near, o, window.graph.weights, near.k_distances)
    elif window.formula == FINFLO:
        window.lengths[o] = finflo_length(near.k_distances[o])
    else:
        window.lengths[o] = near.k_distances[o]


@helper
def _score(window: Window, p: int) -> float:
    """The score of the row that entered last, at point p."""
    graph, reverse, lists = window.graph, window.reverse, window.graph.near.lists
    n_rows, few_reverse = min(window.counts[ROWS_SEEN], len(window.slot_of_row)), False
    if window.formula in (INFLO, FINFLO):
        few_reverse = _list_reverse(window, p) * n_rows < graph.counts[PAIRS]
        for entry in range(reverse.stops[p]):
            _set_length(window, reverse.points[entry])
    if window.formula in (LOF, INFLO, FINFLO):
        _set_length(window, p)
        for entry in range(lists.starts[p], lists.stops[p]):
            _set_length(window, lists.points[entry])
    scoring = Scoring(graph.near, reverse, graph.weights, window.lengths)
    return point_score(window.formula, scoring, p, max(min(graph.k, n_rows - 1), 1), few_reverse)


@kernel
def advance(window: Window, X: np.ndarray, scores: np.ndarray) -> tuple[int, int]:
    """Take in the rows of X and write their scores, until a list finds no room.

    Returns the rows done and the entries lacking. Given more room and the remaining rows, it
    carries on in the middle of the row where it stopped.
    """
    counts, size = window.counts, len(window.slot_of_row)
    for row in range(len(X)):
        place = counts[ROWS_SCORED] % size
        if counts[ROWS_SEEN] == counts[ROWS_SCORED]:
            _sweep(window, X, row, window.slot_of_row[place])
            if counts[ROWS_SEEN] >= size:
                _leave(window, window.slot_of_row[place])
            window.slot_of_row[place] = _enter(window, X, row)
            counts[ROWS_SEEN] += 1
        lacking = _relist_stale(window)
        if lacking:
            return row, lacking
        scores[row] = _score(window, window.slot_of_row[place])
        counts[ROWS_SCORED] += 1
    return len(X), 0
