"""Moves a window over a stream: the oldest row leaves, the next enters, and it is scored."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.round_off import are_equal
from fastoutlier._kernels.scores.view import Step, View, fitting_k, fitting_row_k
from fastoutlier._kernels.search.distance import TIE, as_length, as_tile_value, distance
from fastoutlier._kernels.search.lists import Lists, sort_entries
from fastoutlier._kernels.window.graph import (
    K_IN_USE,
    N_FREE,
    N_STALE,
    PAIRS,
    SLOTS_USED,
    Graph,
    Hits,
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
from fastoutlier._kernels.window.sweep import SWEEP_WIDTH, sweep

# Positions in `Window.counts`.
ROWS_SEEN, ROWS_SCORED, N_WATCHERS, SWEPT_SLOT, SWEPT_AHEAD = range(5)
# Rows of `Window.swept` and `Window.rough`. Until rows leave, the second is the next to enter.
ENTERING, LEAVING = range(2)


class Window(NamedTuple):
    """The graph of the latest rows, and room to score them."""

    constant: float  # the score's
    n_neighbors: int  # as asked, up to the window's size
    counts_rows: bool
    lists_reverse: bool  # whether the score reads R(p) or its size
    copy_distance: float
    slack: float
    counts: np.ndarray
    slot_of_row: np.ndarray  # a ring: row r is at r % size
    graph: Graph
    swept: np.ndarray  # (2, columns)
    rough: np.ndarray  # (2, slots)
    watchers: Hits  # of the row that entered last
    nearest: Hits
    reverse: Lists  # every list starts at 0, and only one is in use at a time
    values: np.ndarray  # this and the rest are as in `View`
    factors: np.ndarray
    reverse_counts: np.ndarray
    lines: np.ndarray
    table: np.ndarray


@helper
def _sweep(window: Window, X: np.ndarray, row: int, others: np.ndarray, other: int) -> None:
    """Sweep `X[row]` and `others[other]` together, as memory is what a sweep waits for."""
    graph, swept = window.graph, window.swept
    for column in range(X.shape[1]):
        swept[ENTERING, column], swept[LEAVING, column] = X[row, column], others[other, column]
    count = min(graph.counts[SLOTS_USED] + 2, len(graph.points))  # both may take a new slot
    sweep(graph.metric, swept, graph.blocks, count, window.rough)
    window.counts[SWEPT_AHEAD] = False


@helper
def _catch_up(window: Window, X: np.ndarray, row: int, latest: int) -> None:
    """Take up the sweep that `X[row]` got before the point `latest` entered."""
    graph, ahead, rough = window.graph, window.rough[LEAVING], window.rough[ENTERING]
    for slot in range(min(graph.counts[SLOTS_USED] + SWEEP_WIDTH, len(rough))):
        rough[slot] = ahead[slot]
    between = distance(graph.metric, X, row, graph.points, latest)
    rough[latest] = as_tile_value(graph.metric, as_length(graph.metric, between))
    window.counts[SWEPT_AHEAD] = False


@helper
def _leave(window: Window, p: int) -> None:
    """Remove one copy of point p."""
    graph, watchers = window.graph, window.watchers
    graph.weights[p] -= 1
    gone = graph.weights[p] == 0
    if gone:
        graph.limits[p] = -1.0
        graph.blocks[p // SWEEP_WIDTH, 0, p % SWEEP_WIDTH] = window.rough[ENTERING, p] = np.inf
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
        graph.points[p, column] = graph.blocks[p // SWEEP_WIDTH, column, p % SWEEP_WIDTH] = X[
            row, column
        ]
    return p


@helper
def _is_copy(window: Window, X: np.ndarray, row: int, o: int, between: float) -> bool:
    if between <= window.copy_distance:
        return True
    column, points = 0, window.graph.points
    while column < X.shape[1] and are_equal(X[row, column], points[o, column], window.slack):
        column += 1
    return column == X.shape[1]


@helper
def _enter(window: Window, X: np.ndarray, row: int) -> int:
    """Add `X[row]`, and return its slot."""
    graph, watchers = window.graph, window.watchers
    p, between, rough = -1, 0.0, window.rough[ENTERING]
    count = find_watchers(graph, X, row, rough, watchers)
    for i in range(count):
        o, apart = watchers.points[i], watchers.distances[i]
        if (p < 0 or apart < between) and _is_copy(window, X, row, o, apart):
            p, between = o, apart
    if between > 0:  # a copy may differ by round-off
        _sweep(window, graph.points, p, graph.points, p)
        count = find_watchers(graph, graph.points, p, rough, watchers)
    new = p < 0
    if new:
        p = _new_point(graph, X, row)
        rough[p] = 0.0
    graph.weights[p] += 1
    # While no row leaves, lists would only grow, and each row would be put in more of them.
    most = graph.depth if window.counts[ROWS_SEEN] < len(graph.points) else len(graph.points)
    for i in range(count):
        o, between = watchers.points[i], watchers.distances[i]
        if new and not is_stale(graph, o):
            add_entry(graph, o, p, between, most)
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
            _sweep(window, graph.points, p, graph.points, p)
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
def _update_k(window: Window) -> None:
    """While the window holds few distinct points, each one more or less may change all lists."""
    graph, counts = window.graph, window.graph.counts
    n_points = counts[SLOTS_USED] - counts[N_FREE]
    k = graph.k if window.counts_rows else max(fitting_k(graph.k, n_points), 1)
    if k != counts[K_IN_USE]:
        counts[K_IN_USE] = k
        for p in range(counts[SLOTS_USED]):
            if graph.weights[p] and not is_stale(graph, p):
                refresh(graph, p)


@helper
def _take_in(window: Window, X: np.ndarray, row: int, place: int) -> int:
    """Put `X[row]` in a place of the ring, if not yet done. Returns the entries lacking."""
    counts = window.counts
    if counts[ROWS_SEEN] == counts[ROWS_SCORED]:
        leaving, full = window.slot_of_row[place], counts[ROWS_SEEN] >= len(window.slot_of_row)
        if counts[SWEPT_AHEAD] and not full:
            _catch_up(window, X, row, window.slot_of_row[place - 1])
        else:
            following = min(row + 1, len(X) - 1)
            _sweep(
                window, X, row, window.graph.points if full else X, leaving if full else following
            )
            counts[SWEPT_AHEAD] = following > row and not full
        if full:
            _leave(window, leaving)
        window.slot_of_row[place] = _enter(window, X, row)
        counts[ROWS_SEEN] += 1
        _update_k(window)
    return _relist_stale(window)


@helper
def _view(window: Window, p: int) -> View:
    """The window from the row that entered last, at p. Its summary is the mean reverse count."""
    graph, n_rows = window.graph, min(window.counts[ROWS_SEEN], len(window.slot_of_row))
    if window.lists_reverse:
        window.reverse_counts[p] = _list_reverse(window, p)
    k = graph.counts[K_IN_USE]
    if window.counts_rows:
        k = max(fitting_row_k(window.n_neighbors, n_rows), 1)
    return View(
        metric=graph.metric,
        k=k,
        constant=window.constant,
        near=graph.near,
        weights=graph.weights,
        points=graph.points,
        k_distances=graph.near.k_distances,
        values=window.values,
        queries=graph.points,
        own_values=window.values,
        factors=window.factors,
        reverse_counts=window.reverse_counts,
        reverse=window.reverse,
        summary=graph.counts[PAIRS] / n_rows,
        lines=window.lines,
        table=window.table,
    )


@cache
def advancing(value: Step | None, factor: Step | None, final: Step) -> Callable[..., tuple]:
    """The kernel that moves a window, under the score that has these steps."""

    @helper
    def score(window: Window, p: int) -> float:
        view = _view(window, p)
        if value is not None:
            view.values[p] = value(view, p)
            for lists in (view.near.lists, view.reverse):
                for entry in range(lists.starts[p], lists.stops[p]):
                    view.values[lists.points[entry]] = value(view, lists.points[entry])
        if factor is not None:
            view.factors[p] = factor(view, p)
        return final(view, p)

    @kernel
    def advance(window: Window, X: np.ndarray, scores: np.ndarray) -> tuple[int, int]:
        """Take in the rows of X and write their scores, until a list finds no room.

        Returns the rows done and the entries lacking. Given more room and the remaining rows, it
        carries on in the middle of the row where it stopped.
        """
        for row in range(len(X)):
            place = window.counts[ROWS_SCORED] % len(window.slot_of_row)
            lacking = _take_in(window, X, row, place)
            if lacking:
                return row, lacking
            scores[row] = score(window, window.slot_of_row[place])
            window.counts[ROWS_SCORED] += 1
        return len(X), 0

    return advance
