"""The index of sparse rows: for each column, the points that use it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastoutlier._kernels.search.distance import MANHATTAN
from fastoutlier._kernels.search.lists import Lists
from fastoutlier._kernels.search.tile import LANES
from fastoutlier._kernels.sparse.inverted import (
    LEVELS,
    STRIDE,
    Inverted,
    Queries,
    Scratch,
    sparse_nearest,
    sparse_reaching,
)
from fastoutlier._kernels.sparse.rows import as_value
from fastoutlier._parallel import Workers
from fastoutlier.index.entries import ALL, in_chunks, joined, tidied
from fastoutlier.index.protocol import ENTRY_BYTES, Answer, Request, require_graph
from fastoutlier.space.sampling import unit_scale
from fastoutlier.space.training import TrainingSet

_CHUNK_ROWS = 1024


class InvertedIndex(NamedTuple):
    """Its lists leave out the crowd of further ties that share no column; see `graph/crowds.py`."""

    training: TrainingSet

    def serves(self, queries: np.ndarray) -> bool:
        return self.training.metric.is_sparse

    def takes(self, answer: Answer) -> np.ndarray:
        return np.ones(len(answer.left), bool)

    def nearest(self, request: Request, workers: Workers) -> Answer:
        require_graph(request, 2 * ENTRY_BYTES * request.rank)
        lists = self._lists(sparse_nearest, request, (request.rank,), workers)
        return Answer(lists, len(lists.points))

    def within(self, queries: np.ndarray, reaches: np.ndarray, workers: Workers) -> Lists:
        rows = self.built()[0].rows
        if (latest := self.training.structures.get("by room", (None,)))[0] is not reaches:
            order = np.argsort(rows.norms - as_value(rows.metric, reaches) * (1 + 1e-9))
            latest = self.training.structures["by room"] = reaches, order
        return tidied(self._lists(sparse_reaching, Request(queries, 1), latest, workers), ALL)

    def built(self) -> tuple[Inverted, np.ndarray]:
        """The index, and the column of each term."""
        return self.training.built(Inverted, lambda: _invert(self.training))

    def _lists(
        self, search: Callable[..., int], request: Request, settings: tuple, workers: Workers
    ) -> Lists:
        (index, columns), metric = self.built(), self.training.metric
        queries, n = Queries(index.rows, index.terms), self.training.n_points
        if not request.own:
            rows = metric.rows_of(request.queries)  # type: ignore[attr-defined]
            terms = columns.searchsorted(rows.columns).astype(np.int32)
            terms[np.append(columns, -1)[terms] != rows.columns] = len(columns)
            queries = Queries(rows, terms)

        def lists_of(start: int, stop: int) -> Lists:
            sums, spread = np.full(len(index.halves), -0.0, np.float32), np.zeros(len(columns) + 1)
            numbers = np.empty(n + 1, np.int32), np.empty(STRIDE + 1, np.int64)
            losses = np.empty((3 + n // LANES, LANES), np.float32)
            room, parts = Scratch(sums, spread, *numbers, losses, np.empty(LEVELS + 1)), []
            while start < stop:
                size = n + 2 * request.rank * (stop - start)
                edges = np.empty((2, stop - start), np.int64)
                out = Lists(edges[0], edges[1], np.empty(size, np.int32), np.empty(size))
                done = search(index, queries, (start, stop), *settings, room, out) - start
                parts.append(out.select(slice(done)).compact())
                start += done
            return joined(parts)

        return in_chunks(lists_of, len(request.queries), _CHUNK_ROWS, workers)


def _invert(training: TrainingSet) -> tuple[Inverted, np.ndarray]:
    metric: Any = training.metric
    rows, n = metric.rows_of(training.points), training.n_points
    rows = rows._replace(norms=np.maximum.accumulate(rows.norms))
    if training.width > len(rows.columns):  # as for hashed features, most of which are unused
        columns, terms = np.unique(rows.columns, return_inverse=True)
    else:
        columns, terms = np.arange(training.width), rows.columns
    terms, power = terms.astype(np.int32, copy=False), 1 if rows.metric == MANHATTAN else 2
    scale = unit_scale(float(rows.norms[-1] or 1) ** (1 / power))
    values = (rows.values * scale).astype(np.float32)
    by_term = csr_array((values, terms, rows.starts), shape=(n, len(columns) + 1)).tocsc()
    counts = np.maximum(np.diff(by_term.indptr), 1e-9)
    levels = np.minimum(2 * np.log2(n / counts), LEVELS).astype(np.int8)
    rests = np.zeros((LEVELS + 1, n + -n % STRIDE), np.float32)
    doubt = (np.diff(rows.starts).max() + 16) * float(np.finfo(np.float32).eps)
    total = np.zeros(n)
    for level in range(LEVELS):
        common = by_term[:, np.flatnonzero(levels == level)]
        total += np.bincount(common.indices, np.abs(common.data, dtype=float) ** power, n)
        rests[level + 1, :n] = total ** (1 / power)
    halves = np.full(rests.shape[1], np.inf, np.float32)
    halves[:n] = rows.norms * scale**power * (1 - doubt) / 2
    postings = by_term.indptr.astype(np.int64), np.asarray(by_term.indices, np.int32), by_term.data
    return Inverted(rows, terms, *postings, levels, rests, halves, scale, doubt), columns
