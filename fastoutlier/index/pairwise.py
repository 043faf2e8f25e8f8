"""The index of any metric: every pair is measured, a chunk of queries at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.search.distance import TIE, all_distances
from fastoutlier._kernels.search.lists import Lists
from fastoutlier._parallel import Workers
from fastoutlier._validation import LARGEST_VALUE
from fastoutlier.index.entries import ALL, in_chunks, tidied
from fastoutlier.index.protocol import ENTRY_BYTES, Answer, Request, require_graph
from fastoutlier.space.training import TrainingSet

_CHUNK_PAIRS = 1 << 21
_FIRST_ROWS = 32


class PairwiseIndex(NamedTuple):
    training: TrainingSet

    def serves(self, queries: np.ndarray) -> bool:
        """Also a loaded model's first few rows, until they have cost about what an index does."""
        training, structures = self.training, self.training.structures
        if not training.metric.is_compiled:
            return True
        if structures.keys() - {"rows measured"}:
            return False
        structures["rows measured"] = structures.get("rows measured", 0) + len(queries)
        return structures["rows measured"] <= min(_FIRST_ROWS, training.n_points // 1000)

    def takes(self, answer: Answer) -> np.ndarray:
        return np.ones(len(answer.left), bool)

    def nearest(self, request: Request, workers: Workers) -> Answer:
        require_graph(request, 2 * ENTRY_BYTES * request.rank)

        def reaches_of(table: np.ndarray) -> np.ndarray:
            last = np.partition(table, request.rank - 1, axis=1)[:, request.rank - 1, None]
            if not (self.training.metric.is_compiled or (last <= LARGEST_VALUE).all()):
                raise ValueError(
                    f"The metric {self.training.metric.name!r} gives NaN or infinity for so many "
                    "pairs that a row has too few neighbours. Look for empty rows in X."
                )
            return last * TIE

        lists = self._lists(request, reaches_of, workers)
        return Answer(lists, len(lists.points))

    def within(self, queries: np.ndarray, reaches: np.ndarray, workers: Workers) -> Lists:
        return self._lists(Request(queries, ALL), lambda table: reaches, workers)

    def _lists(
        self, request: Request, reaches_of: Callable[[np.ndarray], np.ndarray], workers: Workers
    ) -> Lists:
        training, (queries, rank, own, _) = self.training, request
        metric = training.metric

        def lists_of(start: int, stop: int) -> Lists:
            table = self._table(queries[start:stop])
            if own:
                np.fill_diagonal(table[:, start:], 0.0)
            if (table < 0).any():
                raise ValueError(f"The metric {metric.name!r} gives a negative distance on X.")
            lines, columns = np.nonzero(table <= reaches_of(table))
            edges = lines.searchsorted(np.arange(stop - start + 1))
            raw = Lists(edges[:-1], edges[1:], columns.astype(np.int32), table[lines, columns])
            return tidied(raw, rank, start if own else -1)

        return in_chunks(lists_of, len(queries), max(8, _CHUNK_PAIRS // training.n_points), workers)

    def _table(self, queries: np.ndarray) -> np.ndarray:
        training, metric = self.training, self.training.metric
        if not metric.is_compiled:
            return metric.distances(queries, training.points, training.first_rows)
        return np.hstack([all_distances(metric.code, queries, b) for _, b in training.blocks()])
