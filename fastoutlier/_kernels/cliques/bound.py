"""Branch and bound for large cliques: a set that takes k colours holds none of more than k."""

import numpy as np

from fastoutlier._kernels.bits import lowest_bit
from fastoutlier._kernels.cliques.bitsets import (
    NO_BITS,
    ONE_BIT,
    Bitset,
    bitset_at,
    discard,
    highest_member,
    intersect,
)
from fastoutlier._kernels.cliques.degeneracy import OrderedGraph
from fastoutlier._kernels.cliques.search import (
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
def _leave_uncolored(
    uncolored: Bitset,
    candidates: Bitset,
    free: Bitset,
    adjacent: np.ndarray,
    words: int,
    n_colors: int,
) -> None:
    """Colour the candidates greedily. A clique of over `n_colors` needs one of those left."""
    for word in range(words):
        uncolored[word] = candidates[word]
    for _ in range(n_colors):
        any_left = NO_BITS
        for word in range(words):
            free[word] = uncolored[word]
            any_left |= uncolored[word]
        if not any_left:
            return
        for word in range(words):
            remaining, colored = free[word], NO_BITS
            while remaining:
                row = bitset_at(adjacent, (64 * word + lowest_bit(remaining)) * words)
                others = remaining & (remaining - ONE_BIT)
                colored |= remaining ^ others
                remaining = others & ~row[word]
                for later in range(word + 1, words):
                    free[later] &= ~row[later]
            uncolored[word] &= ~colored


@helper
def next_larger_clique(
    adjacent: np.ndarray,
    stack: np.ndarray,
    chosen: np.ndarray,
    words: int,
    depth: int,
    size_to_beat: int,
    budget: int,
) -> tuple[int, int, int]:
    """Search on from `depth` for a clique of more than `size_to_beat`, and leave it in `chosen`.

    Returns its size (0 for none), the depth to go on from (-1 at the end) and the budget left.
    """
    while depth >= 0 and budget > 0:
        branches, candidates, _ = frame_at(stack, depth, words, words)
        vertex = highest_member(branches, words)
        if vertex < 0:
            depth -= 1
            continue
        discard(branches, vertex)
        discard(candidates, vertex)
        chosen[depth] = vertex
        size = depth + 1
        next_branches, next_candidates, scratch = frame_at(stack, size, words, words)
        row = bitset_at(adjacent, vertex * words)
        n_candidates = intersect(next_candidates, candidates, row, words)
        budget -= WORK_PER_BRANCH + (1 + 2 * n_candidates) * words
        if size + n_candidates <= size_to_beat:
            continue
        if n_candidates == 0:
            return size, depth, budget
        n_colors = size_to_beat - size
        _leave_uncolored(next_branches, next_candidates, scratch, adjacent, words, n_colors)
        depth += 1
    return 0, depth, budget


@kernel
def find_larger_clique(
    graph: OrderedGraph,
    search: Search,
    local: np.ndarray,
    size_to_beat: int,
    budget: int,
    out: np.ndarray,
) -> int:
    """Advance `search` until it ends or has done `budget` work.

    Writes to `out` the largest clique met that beats `size_to_beat`, and returns its size, or 0.
    """
    cursor, adjacent, stack, chosen = search.cursor, search.adjacent, search.stack, search.chosen
    largest = 0
    while budget > 0:
        if cursor[DEPTH] >= 0:
            size, cursor[DEPTH], budget = next_larger_clique(
                adjacent, stack, chosen, cursor[WORDS], cursor[DEPTH], size_to_beat, budget
            )
            if size:
                largest = size_to_beat = size
                for depth in range(size):
                    out[depth] = search.labels[chosen[depth]]
        elif cursor[NEXT_ROOT] == cursor[END_ROOT]:
            break
        else:
            budget -= open_root(graph, search, local, size_to_beat, False)
    return largest
