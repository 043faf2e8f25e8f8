"""The state of a clique search that can be paused, and the bit matrix that it works on.

A clique is found from its last vertex, the *root*. The root's earlier neighbours are the
*candidates*. Its later neighbours are *witnesses*: they cannot join the clique, but can show that
it is not maximal. Locally the candidates are numbered first, then the root, then the witnesses.
"""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.bits import lowest_bit
from fastoutlier._kernels.cliques.bitsets import (
    ONE_BIT,
    Bitset,
    add,
    bitset_at,
    clear,
    discard,
    fill,
    words_for,
)
from fastoutlier._kernels.cliques.degeneracy import OrderedGraph
from fastoutlier._kernels.jit import helper

NEXT_ROOT, END_ROOT, DEPTH, WORDS, ALL_WORDS = range(5)
# Work is counted in operations on words, plus this much for the jumps around them.
WORK_PER_BRANCH = 16


class Search(NamedTuple):
    """A range of roots, and the place reached under the current one (none while DEPTH is -1).

    A set of candidates has WORDS words, and a set that may hold witnesses has ALL_WORDS.
    """

    cursor: np.ndarray  # indexed by the constants above
    labels: np.ndarray  # the caller's number for each candidate and the root
    adjacent_candidates: np.ndarray  # a set for every local vertex
    adjacent: np.ndarray  # a set for each candidate and the root, witnesses included
    chosen: np.ndarray  # the clique so far, in local numbers
    stack: np.ndarray  # a frame for each depth


@helper
def frame_at(
    stack: np.ndarray, depth: int, words: int, all_words: int
) -> tuple[Bitset, Bitset, Bitset]:
    """The branches still to take, the candidates left, and all the clique's common neighbours."""
    start = depth * (2 * words + all_words)
    return (
        bitset_at(stack, start),
        bitset_at(stack, start + words),
        bitset_at(stack, start + 2 * words),
    )


@helper
def _adjacent_candidates(
    graph: OrderedGraph, vertex: int, root: int, local: np.ndarray, hits: np.ndarray
) -> tuple[int, int]:
    """Put in `hits` the candidates before `vertex` that it touches: (how many, edges read)."""
    n_hits = n_read = 0
    start = graph.starts[vertex]
    for neighbor in graph.neighbors[start : start + graph.n_earlier[vertex]]:
        if neighbor >= root:
            break
        hits[np.uint64(n_hits)] = number = local[np.uint32(neighbor)]
        n_hits += number >= 0
        n_read += 1
    return n_hits, n_read


@helper
def open_root(
    graph: OrderedGraph, search: Search, local: np.ndarray, fewest: int, with_witnesses: bool
) -> int:
    """Move to the next root and build its matrix and first frame. Returns the work done.

    DEPTH stays -1 if the root has under `fewest` candidates, or if a witness touches them all, as
    no clique here is then maximal.
    `local` is scratch space with -1 for every vertex, and is left that way.
    """
    cursor, hits = search.cursor, search.chosen
    root = cursor[NEXT_ROOT]
    cursor[NEXT_ROOT] += 1
    first, n_candidates = graph.starts[root], graph.n_earlier[root]
    if n_candidates < fewest:
        return 0
    last = graph.starts[root + 1] if with_witnesses else first + n_candidates
    members = graph.neighbors[first:]
    for number in range(n_candidates):
        local[members[number]] = number
        search.labels[number] = graph.labels[members[number]]
    search.labels[n_candidates] = graph.labels[root]

    words = words_for(n_candidates + 1)
    n_members = n_candidates + 1
    work = WORK_PER_BRANCH + n_candidates
    covered = False
    for edge in range(first + n_candidates, last):
        n_hits, n_read = _adjacent_candidates(graph, graph.neighbors[edge], root, local, hits)
        work += WORK_PER_BRANCH + n_read
        covered = n_hits == n_candidates
        if covered:
            break
        if n_hits:  # every clique here takes a candidate, so other witnesses show nothing
            row = bitset_at(search.adjacent_candidates, n_members * words)
            clear(row, words)
            for hit in range(n_hits):
                add(row, hits[hit])
            n_members += 1

    if not covered:
        clear(bitset_at(search.adjacent_candidates, 0), (n_candidates + 1) * words)
        for number in range(n_candidates):
            n_hits, n_read = _adjacent_candidates(graph, members[number], root, local, hits)
            work += WORK_PER_BRANCH + n_read + 2 * n_hits
            for hit in range(n_hits):
                add(bitset_at(search.adjacent_candidates, number * words), hits[hit])
                add(bitset_at(search.adjacent_candidates, hits[hit] * words), number)
        _start_search(search, n_candidates, n_members)
    for number in range(n_candidates):
        local[members[number]] = -1
    return work


@helper
def _start_search(search: Search, n_candidates: int, n_members: int) -> None:
    """Derive `adjacent` from `adjacent_candidates`, and make the root the only first branch."""
    words, all_words = words_for(n_candidates + 1), words_for(n_members)
    clear(bitset_at(search.adjacent, 0), n_candidates * all_words)
    for number in range(n_members):
        row = bitset_at(search.adjacent_candidates, number * words)
        for word in range(words):
            remaining = row[word]
            if number < n_candidates:
                search.adjacent[number * all_words + word] = remaining
                continue
            while remaining:
                candidate = 64 * word + lowest_bit(remaining)
                add(bitset_at(search.adjacent, candidate * all_words), number)
                remaining &= remaining - ONE_BIT
    root_row = bitset_at(search.adjacent, n_candidates * all_words)
    fill(root_row, all_words, n_members)
    discard(root_row, n_candidates)

    branches, candidates, common = frame_at(search.stack, 0, words, all_words)
    clear(branches, words)
    add(branches, n_candidates)
    fill(candidates, words, n_candidates + 1)
    fill(common, all_words, n_members)
    search.cursor[DEPTH], search.cursor[WORDS], search.cursor[ALL_WORDS] = 0, words, all_words
