"""Maximal and maximum cliques of an undirected graph.

Each clique is sought from one member, among its few neighbours in degeneracy order. Those become a
small matrix of bits, on which Bron-Kerbosch runs with Tomita's pivot. A search pauses after a fixed
amount of work and what remains is cut in two, so threads share even a single neighbourhood.
"""

import sys
from collections.abc import Iterator
from itertools import chain, compress, islice, repeat
from operator import length_hint
from typing import Any

import numpy as np
from scipy import sparse

from fastoutlier._clique_scheduler import search_in_rounds
from fastoutlier._kernels.cliques.bound import find_larger_clique
from fastoutlier._kernels.cliques.bron_kerbosch import find_maximal_cliques, group_by_size
from fastoutlier._kernels.cliques.degeneracy import OrderedGraph, removal_order, renumber
from fastoutlier._kernels.cliques.search import Search
from fastoutlier._memory import require_memory
from fastoutlier._parallel import Workers
from fastoutlier._validation import check_count

MAX_VERTICES = 2**31 - 2
_BATCH_VERTICES = 1 << 15
_CLIQUES_PER_PIECE = 64
_BYTES_PER_VERTEX = 96
_BYTES_PER_ENTRY = 32


class Cliques(chain[np.ndarray]):
    """An iterator over cliques. It is built on itertools, so that no Python runs for each one."""

    _rest: Iterator[np.ndarray]
    _allowance: Iterator[bool] | None
    _found_more = False

    @classmethod
    def first(cls, cliques: Iterator[np.ndarray], limit: int | None) -> "Cliques":
        allowance = None if limit is None else repeat(True, limit)
        first = cls(cliques if allowance is None else islice(compress(cliques, allowance), limit))
        first._rest, first._allowance = cliques, allowance
        return first

    @property
    def stopped_early(self) -> bool:
        """Whether `limit` has been reached with cliques left. Asking searches for one more."""
        if self._allowance is None or length_hint(self._allowance):
            return False
        self._found_more = self._found_more or next(self._rest, None) is not None
        return self._found_more


def maximal_cliques(
    graph: Any, min_size: int = 1, limit: int | None = None, *, n_jobs: int | None = -1
) -> Cliques:
    """Yield each maximal clique once, as an ascending array of vertices.

    Cliques are found as they are asked for, in bounded memory. Their order is the same in every
    run and on any number of threads.

    Parameters
    ----------
    graph : square matrix, SciPy sparse or dense
        Non-zero entries off the diagonal are edges, and each must appear in both directions.
    min_size : int
        Skip smaller cliques. An isolated vertex is a clique of one.
    limit : int or None
        Stop after this many cliques. The iterator's `stopped_early` then tells if any were left.
    n_jobs : int or None
        Threads to use; -1 is every core.
    """
    min_size = _checked_count("min_size", min_size, least=1)
    limit = None if limit is None else _checked_count("limit", limit, least=0)
    workers = Workers.from_n_jobs(n_jobs)
    ordered = _ordered_graph(graph)

    def advance(search: Search, scratch: np.ndarray, budget: int) -> list[np.ndarray]:
        out = np.empty(_BATCH_VERTICES + len(search.chosen), np.int32)
        _, n_written = find_maximal_cliques(ordered, search, scratch, min_size, budget, out)
        return _tables_by_size(out[:n_written])

    batches = chain.from_iterable(search_in_rounds(ordered, advance, workers))
    # A view costs a third of a copy, but keeps its table alive; hence views of small copies.
    pieces = (
        table[start : start + _CLIQUES_PER_PIECE].copy()
        for table in chain.from_iterable(batches)
        for start in range(0, len(table), _CLIQUES_PER_PIECE)
    )
    return Cliques.first(chain.from_iterable(pieces), limit)


def count_maximal_cliques(graph: Any, min_size: int = 1, *, n_jobs: int | None = -1) -> int:
    """The number of cliques that `maximal_cliques` would yield, found without building them."""
    min_size = _checked_count("min_size", min_size, least=1)
    workers = Workers.from_n_jobs(n_jobs)
    ordered = _ordered_graph(graph)
    no_output = np.empty(0, np.int32)

    def advance(search: Search, scratch: np.ndarray, budget: int) -> int:
        return find_maximal_cliques(ordered, search, scratch, min_size, budget, no_output)[0]

    return sum(map(sum, search_in_rounds(ordered, advance, workers)))


def maximum_clique(graph: Any, *, n_jobs: int | None = -1) -> np.ndarray:
    """A largest clique, as an ascending array of vertices; the same one in every run.

    `graph` and `n_jobs` are as for `maximal_cliques`.
    """
    workers = Workers.from_n_jobs(n_jobs)
    ordered = _ordered_graph(graph)
    # The order starts with a clique, often a large one.
    touches_all_earlier = ordered.n_earlier == np.arange(len(ordered.labels))
    best = ordered.labels[np.logical_and.accumulate(touches_all_earlier)]

    def advance(search: Search, scratch: np.ndarray, budget: int) -> np.ndarray:
        out = np.empty_like(search.labels)
        return out[: find_larger_clique(ordered, search, scratch, len(best), budget, out)]

    for cliques in search_in_rounds(ordered, advance, workers):
        best = max(best, *cliques, key=len)
    return np.sort(best)


def _tables_by_size(records: np.ndarray) -> list[np.ndarray]:
    """The kernel's output as one table for each clique size, with a sorted clique in each row."""
    vertices, ends = group_by_size(records)
    tables = []
    for size in (np.flatnonzero(ends[1:] > ends[:-1]) + 1).tolist():
        tables.append(vertices[ends[size - 1] : ends[size]].reshape(-1, size))
        tables[-1].sort(axis=1)
    return tables


def _checked_count(name: str, value: Any, least: int) -> int:
    return min(check_count(name, value, least), sys.maxsize)


def _ordered_graph(graph: Any) -> OrderedGraph:
    edges = _edge_matrix(graph)
    reverse = edges.T.tocsr()
    if not (
        np.array_equal(edges.indptr, reverse.indptr)
        and np.array_equal(edges.indices, reverse.indices)
    ):
        row, column = (side[0] for side in (edges > reverse).nonzero())
        raise ValueError(
            f"graph must be symmetric, but entry ({row}, {column}) is an edge and "
            f"({column}, {row}) is not. Pass graph + graph.T to join both ways."
        )
    del reverse
    starts, neighbors = edges.indptr.astype(np.int64), edges.indices.astype(np.int32, copy=False)
    return OrderedGraph(*renumber(starts, neighbors, removal_order(starts, neighbors)[::-1].copy()))


def _edge_matrix(graph: Any) -> sparse.csr_array:
    """A new boolean matrix in canonical form, which stores the edges and nothing else."""
    matrix: Any = graph if sparse.issparse(graph) else np.asarray(graph)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            "graph must be a square adjacency matrix, SciPy sparse or dense; "
            f"got {type(graph).__name__} of shape {matrix.shape}."
        )
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"graph must hold real numbers or booleans, got dtype {matrix.dtype}.")
    n = matrix.shape[0]
    if n > MAX_VERTICES:
        raise ValueError(f"graph has {n:,} vertices; the limit is {MAX_VERTICES:,}.")
    n_entries = matrix.nnz if sparse.issparse(matrix) else np.count_nonzero(matrix)
    require_memory(
        _BYTES_PER_VERTEX * n + _BYTES_PER_ENTRY * n_entries,
        f"A graph of {n:,} vertices and {n_entries:,} entries",
        "Use a smaller or sparser graph.",
    )
    if matrix.dtype == np.float16:
        matrix = matrix.astype(np.float32)  # SciPy has no half precision
    edges = sparse.csr_array(matrix, copy=True)
    edges.check_format(full_check=True)
    edges.sum_duplicates()
    if np.isnan(edges.data).any():
        raise ValueError("graph contains NaN. Use 0 where there is no edge.")
    rows = np.repeat(np.arange(n, dtype=edges.indices.dtype), np.diff(edges.indptr))
    edges.data = (edges.data != 0) & (edges.indices != rows)
    edges.eliminate_zeros()
    return edges
