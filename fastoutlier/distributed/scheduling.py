"""Submits the tasks of one distributed scoring.

Every task is a pure function of its inputs, so the scheduler can redo whatever a lost worker held.
The client waits twice, and for little: a sample to cut space by, and which partitions must talk.
"""

import math
from collections.abc import Callable, Sequence
from operator import attrgetter, getitem
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask import delayed
from distributed import Client, Future

from fastoutlier._kernels.scores.view import Score
from fastoutlier._kernels.search.cells import Cells
from fastoutlier._round_off import slack_of
from fastoutlier.detectors.graph_detector import usable_k
from fastoutlier.distributed import exchange, scoring, shuffle
from fastoutlier.distributed.cells import cut_space

_K_DISTANCES = attrgetter("subjects.k_distances")


class Traffic(NamedTuple):
    """How much the partitions had to ask each other."""

    partitions: int
    share_sent: float  # of rows that went to at least one other partition
    copies_per_row: float  # other partitions that a row went to, on average


class Submission:
    """Scores the rows of X, which is cut into blocks of whole rows, none of them empty."""

    def __init__(self, client: Client, detector: Any, score: Score, X: da.Array) -> None:
        self.client, self.detector, self.score, self.X = client, detector, score, X
        self.metric, self.k = detector._metric(), int(detector.n_neighbors)

    def _run(self, task: Callable[..., Any], *arguments: Any, **keywords: Any) -> Future:
        return self.client.submit(task, *arguments, pure=False, **keywords)

    def _parts(self, whole: Future, count: int) -> list[Future]:
        """The items of a result, so that each travels alone and is freed alone."""
        return self.client.map(getitem, [whole] * count, range(count), pure=False)

    def scores(self) -> tuple[list[Future], Traffic]:
        """The scores of each block."""
        cells, partitions, numbers, places = self._shuffle()
        shares, remote, k, traffic = self._search(cells, partitions)
        by_partition = self._score(partitions, shares, remote, k)
        del partitions, shares
        dealt = [
            self._parts(self._run(shuffle.deal_scores, scores, own_numbers), len(places))
            for scores, own_numbers in zip(by_partition, numbers, strict=True)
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
        slack = slack_of(self.X.dtype)
        sample = shuffle.distinct_points(np.concatenate(samples), self.metric, slack).points
        # With k + 1 points in every cell, a local search bounds every k-distance.
        cells = cut_space(
            sample, math.ceil(sum(counts) / max(sizes)), self.k + 1, self.metric, slack
        )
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
    ) -> tuple[list[Future], list[dict[int, Future]], int, Traffic]:
        """Each partition's share of the graph, its remote points by partition, and the k in use."""
        searches = [
            self._parts(self._run(exchange.search_locally, partition, cells, home, self.k), 3)
            for home, partition in enumerate(partitions)
        ]
        routes = self.client.gather([search[0] for search in searches])
        n_rows = len(self.X)
        n_points = sum(route.n_points for route in routes)
        k = usable_k(self.score, self.k, n_rows, n_points)
        shares, remote = [], []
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
            if 0 < k < min(self.k, n_points - 1):
                share = self._run(exchange.shorten, share, k)
            hosts = [cell for asked in route.rounds for cell in asked]
            groups = self._parts(self._run(attrgetter("remote"), share), len(hosts))
            shares.append(share)
            remote.append(dict(zip(hosts, groups, strict=True)))
        sent = np.sum([(route.rows_sent, route.copies_sent) for route in routes], axis=0) / n_rows
        return shares, remote, k, Traffic(len(partitions), *sent.tolist())

    def _with_remote(self, values: list[Future], remote: list[dict[int, Future]]) -> list[Future]:
        """Each partition's values, one for each point, followed by those of its remote points."""
        return [
            self._run(
                scoring.join_values,
                own,
                *(self._run(getitem, values[cell], which) for cell, which in theirs.items()),
            )
            for own, theirs in zip(values, remote, strict=True)
        ]

    def _score(
        self,
        partitions: list[Future],
        shares: list[Future],
        remote: list[dict[int, Future]],
        k: int,
    ) -> list[Future]:
        """The scores of each partition's points."""
        score, known = self.score, dict[str, list[Future]]()  # fields of each partition's view

        def each(task: Callable[..., Any], arguments: Sequence[Sequence[Any]]) -> list[Future]:
            return [
                self._run(task, self.detector, k, share, *own, **{f: known[f][at] for f in known})
                for at, (share, own) in enumerate(zip(shares, arguments, strict=True))
            ]

        def step(name: str) -> list[Future]:
            return each(scoring.run_named_step, [[name]] * len(shares))

        if score.geometric:
            points = [self._run(attrgetter("points"), partition) for partition in partitions]
            known["points"] = self._with_remote(points, remote)
        if score.value:
            own = [self._run(_K_DISTANCES, share) for share in shares]
            known["k_distances"] = self._with_remote(own, remote)
            known["values"] = self._with_remote(step("value"), remote)
        if score.factor:
            known["factors"] = step("factor")
        incoming: list[list[Future]] = [[] for _ in shares]
        for at, share in enumerate(shares if score.counts_reverse or score.wants_reverse else ()):
            edges = self._run(scoring.edges_to_remote, share, score.value and known["values"][at])
            for cell, part in zip(remote[at], self._parts(edges, len(remote[at])), strict=True):
                incoming[cell].append(part)
        if score.counts_reverse:
            pairs = zip(shares, incoming, strict=True)
            known["reverse_counts"] = [self._run(scoring.count_reverse, s, *e) for s, e in pairs]
        if score.term:
            totals = self.client.map(scoring.total_over_rows, shares, step("term"), pure=False)
            known["summary"] = [self._run(scoring.mean_of, len(self.X), *totals)] * len(shares)
        return each(scoring.final_scores, incoming)
