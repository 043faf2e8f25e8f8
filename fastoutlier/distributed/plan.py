"""Submits the tasks of one distributed scoring.

Every task is a pure function of its inputs, so the scheduler can redo whatever a lost worker held.
The client waits twice, and for little: a sample to cut space by, and which partitions must talk.
"""

import math
from collections.abc import Callable
from operator import attrgetter, getitem
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask import delayed
from distributed import Client, Future

from fastoutlier._kernels.scores.formula import FINFLO, KNN_KTH, KNN_MEAN, LOF
from fastoutlier._kernels.search.cells import Cells
from fastoutlier.distributed import exchange, shuffle
from fastoutlier.distributed.cells import cut_space
from fastoutlier.neighbors.graph import warn_if_shrunk

_K_DISTANCES = attrgetter("subjects.k_distances")


class Traffic(NamedTuple):
    """How much the partitions had to ask each other."""

    partitions: int
    share_sent: float  # of rows that went to at least one other partition
    copies_per_row: float  # other partitions that a row went to, on average


class Plan:
    """Scores the rows of X, which is cut into blocks of whole rows, none of them empty."""

    def __init__(self, client: Client, formula: int, metric: str, k: int, X: da.Array) -> None:
        self.client, self.formula, self.metric, self.k, self.X = client, formula, metric, k, X

    def _run(self, task: Callable[..., Any], *arguments: Any) -> Future:
        return self.client.submit(task, *arguments, pure=False)

    def _parts(self, whole: Future, count: int) -> list[Future]:
        """The items of a result, so that each travels alone and is freed alone."""
        return self.client.map(getitem, [whole] * count, range(count), pure=False)

    def scores(self) -> tuple[list[Future], Traffic]:
        """The scores of each block."""
        cells, partitions, numbers, places = self._shuffle()
        shares, guests, traffic = self._search(cells, partitions)
        del partitions
        dealt = [
            self._parts(self._run(shuffle.deal_scores, scores, own_numbers), len(places))
            for scores, own_numbers in zip(self._score(shares, guests), numbers, strict=True)
        ]
        blocks = [
            self._run(shuffle.join_scores, *parts) for parts in zip(places, *dealt, strict=True)
        ]
        return blocks, traffic

    def _shuffle(self) -> tuple[Cells, list[Future], list[Future], list[Future]]:
        """The cells, their partitions, and the two sets of numbers that lead back to the rows."""
        sizes = self.X.chunks[0]
        firsts = np.cumsum([0, *sizes[:-1]]).tolist()
        blocks = self.client.compute(
            [
                delayed(shuffle.read_block)(rows, first, self.metric)
                for rows, first in zip(self.X.to_delayed().ravel(), firsts, strict=True)
            ]
        )
        sampled = [self._run(shuffle.sample_block, block, max(sizes), self.k) for block in blocks]
        samples, counts = zip(*self.client.gather(sampled), strict=True)
        sample = shuffle.distinct_points(np.concatenate(samples), self.metric)[0].points
        # With k + 1 points in every cell, a local search bounds every k-distance.
        cells = cut_space(sample, math.ceil(sum(counts) / max(sizes)), self.k + 1, self.metric)
        dealt = [
            self._parts(self._run(shuffle.deal_block, block, cells), len(cells.boxes) + 1)
            for block in blocks
        ]
        *pieces, places = zip(*dealt, strict=True)
        joined = [
            self._parts(self._run(shuffle.join_pieces, self.metric, *own), 2) for own in pieces
        ]
        partitions, numbers = map(list, zip(*joined, strict=True))
        return cells, partitions, numbers, list(places)

    def _search(
        self, cells: Cells, partitions: list[Future]
    ) -> tuple[list[Future], list[dict[int, Future]], Traffic]:
        """Each partition's share of the graph, and its guests by the partition they are from."""
        searches = [
            self._parts(self._run(exchange.search_locally, partition, cells, home, self.k), 3)
            for home, partition in enumerate(partitions)
        ]
        routes = self.client.gather([search[0] for search in searches])
        n_rows, k = len(self.X), min(self.k, sum(route.n_points for route in routes) - 1)
        if self.formula in (KNN_KTH, KNN_MEAN):
            warn_if_shrunk(self.k, min(self.k, n_rows - 1), "rows")
        else:
            warn_if_shrunk(self.k, k, "distinct points")
        shares, guests = [], []
        for partition, route, (_, share, askers) in zip(partitions, routes, searches, strict=True):
            for asked in route.rounds:
                k_distances = self._run(_K_DISTANCES, share)
                questions = [
                    self._run(exchange.ask, partition, k_distances, askers, cell) for cell in asked
                ]
                answers = [
                    self._run(exchange.answer, partitions[cell], question, self.k)
                    for cell, question in zip(asked, questions, strict=True)
                ]
                share = self._run(exchange.merge_answers, share, self.k, *answers)
            hosts = [cell for asked in route.rounds for cell in asked]
            groups = self._parts(self._run(attrgetter("guests"), share), len(hosts))
            shares.append(share)
            guests.append(dict(zip(hosts, groups, strict=True)))
        sent = np.sum([(route.rows_sent, route.copies_sent) for route in routes], axis=0) / n_rows
        return shares, guests, Traffic(len(partitions), *sent.tolist())

    def _with_guests(self, values: list[Future], guests: list[dict[int, Future]]) -> list[Future]:
        """Each partition's values, one for each point, followed by those of its guests."""
        return [
            self._run(
                exchange.join_values,
                own,
                *(self._run(getitem, values[cell], which) for cell, which in theirs.items()),
            )
            for own, theirs in zip(values, guests, strict=True)
        ]

    def _score(self, shares: list[Future], guests: list[dict[int, Future]]) -> list[Future]:
        """The scores of each partition's points."""
        formula, n_rows = self.formula, len(self.X)
        if formula in (KNN_KTH, KNN_MEAN):
            k = min(self.k, n_rows - 1)
            return [
                self._run(exchange.score_without_reverse, formula, share, k, np.empty(0))
                for share in shares
            ]
        own = [self._run(_K_DISTANCES, share) for share in shares]
        known = list(zip(shares, self._with_guests(own, guests), strict=True))
        if formula == LOF:
            reaches = self._with_guests(
                [self._run(exchange.reaches_of, *pair) for pair in known], guests
            )
            return [
                self._run(exchange.score_without_reverse, formula, share, 0, lengths)
                for share, lengths in zip(shares, reaches, strict=True)
            ]
        admirers: list[list[Future]] = [[] for _ in shares]
        for share, theirs in zip(shares, guests, strict=True):
            groups = self._parts(self._run(exchange.admirers_of_guests, share), len(theirs))
            for cell, group in zip(theirs, groups, strict=True):
                admirers[cell].append(group)
        mean_reverse: float | Future = 0.0
        if formula == FINFLO:
            totals = [self._run(exchange.count_pairs, share) for share in shares]
            mean_reverse = self._run(exchange.mean_of, n_rows, *totals)
        return [
            self._run(exchange.score_with_reverse, formula, *pair, mean_reverse, *groups)
            for pair, groups in zip(known, admirers, strict=True)
        ]
