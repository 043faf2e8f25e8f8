"""The index of queries that bring their own neighbours, as the rows of a sparse matrix."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from fastoutlier._kernels.scores.reverse import listed_rows
from fastoutlier._kernels.search.lists import Lists, group_by
from fastoutlier._parallel import Workers
from fastoutlier.index.entries import ALL, in_chunks, kept_entries, tidied
from fastoutlier.index.protocol import Answer, Request
from fastoutlier.space.training import TrainingSet

_CHUNK_ROWS = 1 << 13


class ListedIndex(NamedTuple):
    """A list must reach `rank` rows. Where some are copies, it reaches fewer points."""

    training: TrainingSet

    def serves(self, queries: np.ndarray) -> bool:
        return issparse(queries) and not self.training.metric.has_coordinates

    def takes(self, answer: Answer) -> np.ndarray:
        return np.ones(len(answer.left), bool)

    def nearest(self, request: Request, workers: Workers) -> Answer:
        queries, rank, own, _ = request
        lists = _tidied(raw := self._entries(queries), rank, own, workers)
        rows = listed_rows(lists, self.training.weights)
        if rows.min() < rank:
            name = f"Row {self.training.first_rows[rows.argmin()]}" if own else "A row"
            raise ValueError(
                f"{name} lists only {rows.min() - own} neighbour(s), but {rank - own} are needed. "
                "Give longer lists, or lower n_neighbors."
            )
        if own and rank > 1 and (is_lonely := lists.stops - lists.starts == 1).any():
            lists = self._with_listers(lists, raw, is_lonely, rank)
        return Answer(lists, len(lists.points))

    def within(self, queries: np.ndarray, reaches: np.ndarray, workers: Workers) -> Lists:
        """Only the points that a query lists are known."""
        raw = self._entries(queries)
        raw = kept_entries(raw, raw.distances <= reaches[raw.points])
        return _tidied(raw, ALL, False, workers)

    def _entries(self, matrix: Any) -> Lists:
        edges, points = matrix.indptr.astype(np.int64), self.training.point_of_row[matrix.indices]
        return Lists(edges[:-1], edges[1:], points.astype(np.int32), matrix.data.astype(float))

    def _with_listers(self, lists: Lists, raw: Lists, is_lonely: np.ndarray, rank: int) -> Lists:
        """A point that lists only its own copies takes the points that list it."""
        entries = np.flatnonzero(is_lonely[raw.points] & (raw.distances > 0))
        order, edges = group_by(raw.points[entries], len(is_lonely))
        listers = raw.stops.searchsorted(entries := entries[order], "right").astype(np.int32)
        found = tidied(Lists(edges[:-1], edges[1:], listers, raw.distances[entries]), rank, 0)
        found = found.select(lonely := np.flatnonzero(is_lonely)).compact()
        if (sizes := found.stops - found.starts).min() == 1:
            raise ValueError(
                f"Row {self.training.first_rows[lonely[sizes.argmin()]]} lists only copies of "
                "itself, and no other row lists it. Search the distinct rows, or give longer lists."
            )
        return lists.replaced(lonely, found, len(lists.points))


def _tidied(raw: Lists, rank: int, own: bool, workers: Workers) -> Lists:
    def lists_of(start: int, stop: int) -> Lists:
        return tidied(raw.select(slice(start, stop)), rank, start if own else -1)

    return in_chunks(lists_of, len(raw.starts), _CHUNK_ROWS, workers)
