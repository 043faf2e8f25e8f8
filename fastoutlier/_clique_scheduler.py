"""Shares one clique search among threads, in short rounds.

A search that outlasts its round is cut in two. Where it pauses and is cut depends on counted work
alone, so results come in the same order on any number of threads.
"""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from fastoutlier._kernels.cliques.degeneracy import OrderedGraph
from fastoutlier._kernels.cliques.search import ALL_WORDS, DEPTH, END_ROOT, NEXT_ROOT, WORDS, Search
from fastoutlier._memory import require_memory
from fastoutlier._parallel import Workers

Result = TypeVar("Result")

MAX_SEARCHES = 64
# A unit of work takes about a nanosecond. Short first rounds spread a search over the threads
# early; the longest keep Ctrl-C prompt.
FIRST_BUDGET = 1 << 19
LAST_BUDGET = 1 << 24
GROWTH = 4


def search_in_rounds(
    graph: OrderedGraph,
    advance: Callable[[Search, np.ndarray, int], Result],
    workers: Workers,
) -> Iterator[list[Result]]:
    """Yield each round's results of `advance(search, scratch, budget)`, until all is searched."""
    n_vertices = len(graph.labels)
    spare_scratch: list[np.ndarray] = []
    budget = FIRST_BUDGET

    def work(search: Search) -> Result:
        try:
            scratch = spare_scratch.pop()
        except IndexError:
            scratch = np.full(n_vertices, -1, np.int32)
        result = advance(search, scratch, budget)
        spare_scratch.append(scratch)
        return result

    searches = [_whole_search(graph)] if n_vertices else []
    while searches:
        yield workers.map(work, searches)
        searches = [search for search in searches if _has_roots(search) or _is_open(search)]
        wanted = min(GROWTH * len(searches), MAX_SEARCHES)
        for search in searches:  # the loop also reaches the halves that it appends
            if len(searches) < wanted and (half := _cut(search)):
                searches.append(half)
        budget = min(GROWTH * budget, LAST_BUDGET)


def _has_roots(search: Search) -> bool:
    return search.cursor[NEXT_ROOT] < search.cursor[END_ROOT]


def _is_open(search: Search) -> bool:
    return search.cursor[DEPTH] >= 0


def _whole_search(graph: OrderedGraph) -> Search:
    """A search of every root, with room for the largest neighbourhood."""
    n_members = np.diff(graph.starts) + 1
    n_choices = graph.n_earlier.astype(np.int64) + 1
    words, all_words = (n_choices + 63) >> 6, (n_members + 63) >> 6
    needs = n_members * words, n_choices * all_words, (n_choices + 1) * (2 * words + all_words)
    most_words = sum(min(MAX_SEARCHES * need.max(), need.sum()) for need in needs)
    require_memory(8 * most_words, "The clique search", "Use a sparser graph.")
    adjacent_candidates, adjacent, stack = (np.empty(need.max(), np.uint64) for need in needs)
    return Search(
        cursor=np.array([0, len(graph.labels), -1, 0, 0], np.int64),
        labels=np.empty(n_choices.max(), np.int32),
        adjacent_candidates=adjacent_candidates,
        adjacent=adjacent,
        chosen=np.empty(n_choices.max(), np.int32),
        stack=stack,
    )


def _cut(search: Search) -> Search | None:
    """Take about half the work out of `search`, and return it as a new one."""
    n_roots = search.cursor[END_ROOT] - search.cursor[NEXT_ROOT]
    if n_roots + _is_open(search) > 1:
        half = Search(*map(np.empty_like, search))
        middle = search.cursor[NEXT_ROOT] + n_roots // 2
        half.cursor[:] = middle, search.cursor[END_ROOT], -1, 0, 0
        search.cursor[END_ROOT] = middle
        return half
    return _cut_branches(search) if _is_open(search) else None


def _cut_branches(search: Search) -> Search | None:
    """Take half the branches of the shallowest frame that has any."""
    depth, words, all_words = search.cursor[[DEPTH, WORDS, ALL_WORDS]].tolist()
    frames = search.stack[: (depth + 1) * (2 * words + all_words)].reshape(depth + 1, -1)
    unfinished = np.flatnonzero(frames[:, :words].any(axis=1))
    if not len(unfinished):
        return None
    is_deepest, depth = unfinished[0] == depth, unfinished[0]
    branches = np.unpackbits(frames[depth, :words].view(np.uint8), bitorder="little")
    vertices = np.flatnonzero(branches)
    if is_deepest and len(vertices) == 1:
        return None
    branches[vertices[len(vertices) // 2 :]] = 0
    kept = np.packbits(branches, bitorder="little").view(np.uint64)

    # Neither has a further root, so the two can share the matrix.
    half = search._replace(
        cursor=search.cursor.copy(), chosen=search.chosen.copy(), stack=np.empty_like(search.stack)
    )
    half.cursor[DEPTH] = depth
    half_frames = half.stack[: frames.size].reshape(frames.shape)
    half_frames[:] = frames
    half_frames[depth, : 2 * words] &= ~np.tile(kept, 2)
    frames[depth, :words] = kept
    return half
