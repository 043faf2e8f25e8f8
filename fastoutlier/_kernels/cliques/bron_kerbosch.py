"""Bron-Kerbosch with Tomita's pivot, on bitsets and without recursion."""

from typing import Any

import numpy as np

from fastoutlier._kernels.bits import lowest_bit
from fastoutlier._kernels.cliques.bitsets import (
    ONE_BIT,
    Bitset,
    bitset_at,
    count_shared,
    discard,
    intersect,
    lowest_member,
    subtract,
)
from fastoutlier._kernels.cliques.degeneracy import OrderedGraph
from fastoutlier._kernels.cliques.search import (
    ALL_WORDS,
    DEPTH,
    END_ROOT,
    NEXT_ROOT,
    WORDS,
    WORK_PER_BRANCH,
    Search,
    frame_at,
    open_root,
)
from fastoutlier._kernels.jit import helper, kernel


@helper
def _pivot(
    search: Search,
    candidates: Bitset,
    n_candidates: int,
    common: Bitset,
    words: int,
    all_words: int,
) -> int:
    """The common neighbour that touches the most candidates."""
    best = 0  # the count above the vertex, so that one maximum tracks both without a jump
    for word in range(all_words):
        remaining = common[word]
        while remaining:
            vertex = 64 * word + lowest_bit(remaining)
            remaining &= remaining - ONE_BIT
            row = bitset_at(search.adjacent_candidates, vertex * words)
            best = max(best, count_shared(row, candidates, words) << 32 | vertex)
        if words > 2 and best >> 32 >= n_candidates - 1:
            break  # one branch is left; scanning on would make a large clique cost cubic time
    return best & 0xFFFFFFFF


@helper
def _record(search: Search, size: int, out: np.ndarray, n_written: int) -> int:
    """Append the size of the chosen clique, and then its vertices."""
    out[n_written] = size
    vertices = out[n_written + 1 :]
    for depth in range(size):
        vertices[depth] = search.labels[np.uint32(search.chosen[depth])]
    return n_written + 1 + size


@helper
def _explore(
    search: Search,
    words: int,
    all_words: int,
    min_size: int,
    budget: int,
    out: np.ndarray,
    n_written: int,
) -> tuple[int, int, int]:
    """Go on under the current root. Returns the cliques found, the budget left and `n_written`."""
    depth = search.cursor[DEPTH]
    chosen = search.chosen
    n_cliques = 0
    while depth >= 0 and budget > 0:
        branches, candidates, common = frame_at(search.stack, depth, words, all_words)
        vertex = lowest_member(branches, words)
        if vertex < 0:
            depth -= 1
            continue
        discard(branches, vertex)
        discard(candidates, vertex)
        chosen[np.uint64(depth)] = vertex
        size = depth + 1
        row = bitset_at(search.adjacent, vertex * all_words)
        next_branches, next_candidates, next_common = frame_at(search.stack, size, words, all_words)
        n_candidates = intersect(next_candidates, candidates, row, words)
        n_common = intersect(next_common, common, row, all_words)
        budget -= WORK_PER_BRANCH + all_words + n_common * words
        if size + n_candidates < min_size:
            continue
        if n_candidates > 1:
            pivot = _pivot(search, next_candidates, n_candidates, next_common, words, all_words)
            pivot_row = bitset_at(search.adjacent_candidates, pivot * words)
            subtract(next_branches, next_candidates, pivot_row, words)
            depth += 1
            continue
        if n_candidates == 1:
            chosen[np.uint64(size)] = last = lowest_member(next_candidates, words)
            size += 1
            row = bitset_at(search.adjacent, last * all_words)
            n_common = count_shared(next_common, row, all_words)
        n_cliques += n_common == 0
        if len(out) and n_common == 0:
            n_written = _record(search, size, out, n_written)
            if n_written + len(search.chosen) >= len(out):
                budget = 0
    search.cursor[DEPTH] = depth
    return n_cliques, budget, n_written


@kernel
def find_maximal_cliques(
    graph: OrderedGraph,
    search: Search,
    local: np.ndarray,
    min_size: int,
    budget: int,
    out: np.ndarray,
) -> tuple[int, int]:
    """Advance `search` until it ends, has done `budget` work or has filled `out`.

    `out` is empty, to count only, or longer than `search.chosen`. Returns how many maximal cliques
    were found, and how much of `out` they take.
    """
    cursor = search.cursor
    # Typed, as Numba would compile `_explore` again for each plain literal.
    integer: Any = np.int64
    total, n_written, one, two = integer(0), integer(0), integer(1), integer(2)
    while budget > 0:
        if cursor[DEPTH] >= 0:
            # Each call is inlined, so the usual widths get code without loops over words.
            words, all_words = cursor[WORDS], cursor[ALL_WORDS]
            if all_words == 1:
                step = _explore(search, one, one, min_size, budget, out, n_written)
            elif words == 1:
                step = _explore(search, one, all_words, min_size, budget, out, n_written)
            elif all_words == 2:
                step = _explore(search, two, two, min_size, budget, out, n_written)
            else:
                step = _explore(search, words, all_words, min_size, budget, out, n_written)
            n_cliques, budget, n_written = step
            total += n_cliques
        elif cursor[NEXT_ROOT] == cursor[END_ROOT]:
            break
        else:
            budget -= open_root(graph, search, local, min_size - 1, True)
    return total, n_written


@kernel
def group_by_size(records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The recorded cliques' vertices, smallest cliques first, and where those of each size end."""
    largest = place = 0
    while place < len(records):
        largest = max(largest, records[place])
        place += 1 + records[place]
    ends = np.zeros(largest + 2, np.int64)
    place = 0
    while place < len(records):
        ends[records[place] + 1] += records[place]
        place += 1 + records[place]
    for size in range(largest + 1):
        ends[size + 1] += ends[size]
    vertices = np.empty(ends[-1], np.int32)
    place = 0
    while place < len(records):
        size = records[place]
        source, target = records[place + 1 :], vertices[ends[size] :]
        for member in range(size):
            target[member] = source[member]
        ends[size] += size
        place += 1 + size
    return vertices, ends
