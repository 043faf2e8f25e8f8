"""The index of boolean rows under the Hamming and Jaccard metrics: a scan of packed bits."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.search.bit_scan import (
    MARGIN,
    BitJob,
    Bits,
    scan_bits,
    settle_bits,
    wanted_bits,
)
from fastoutlier._kernels.search.lists import Lists, empty_lists
from fastoutlier._kernels.search.shortlist import WIDTH
from fastoutlier._kernels.search.tile import LANES
from fastoutlier._parallel import Workers
from fastoutlier.index.entries import ALL, in_chunks, kept_entries, tidied
from fastoutlier.index.protocol import ENTRY_BYTES, Answer, Request, require_graph
from fastoutlier.index.scan import scan_pairs, scan_queries
from fastoutlier.space.pairwise import is_binary, packed
from fastoutlier.space.training import TrainingSet

_TASK_WORDS = 10**8
_MOST_BITS = 2**23  # which float32 counts exactly


class BitIndex(NamedTuple):
    training: TrainingSet

    def serves(self, queries: np.ndarray) -> bool:
        training = self.training
        if training.metric.name not in ("hamming", "jaccard") or training.width > _MOST_BITS:
            return False
        return training.built("is binary", lambda: is_binary(training.stored)) and is_binary(
            queries
        )

    def takes(self, answer: Answer) -> np.ndarray:
        return np.ones(len(answer.left), bool)

    def nearest(self, request: Request, workers: Workers) -> Answer:
        (queries, rank, own, _), points = request, self._points()
        n, depth = len(queries), (2 * rank + 16) // WIDTH  # for ties, which are many
        require_graph(request, depth * WIDTH * (8 + ENTRY_BYTES))
        rows = points if own else _as_bits(queries)
        rows = rows._replace(bounds=np.full(len(rows.counts), np.inf, np.float32))
        job = self._job(rows, rows if own else points)
        shortlists = np.full((len(rows.counts), depth, WIDTH), np.inf)
        blocks, work = (
            (len(rows.blocks), len(points.blocks)),
            16 * LANES**2 * (rows.rows.shape[1] + 2),
        )
        run = partial(scan_bits, job, shortlists, rank, own)
        (scan_pairs if own else scan_queries)(blocks, run, work, workers)
        lists = empty_lists(np.full(n, depth * WIDTH))
        workers.over_ranges(lambda a, b: settle_bits(job, shortlists, rank, (a, b), lists), n, 2048)
        if len(crowded := np.flatnonzero(lists.stops == lists.starts)):
            again = rows._replace(
                **{name: getattr(rows, name)[crowded] for name in ("rows", "counts", "bounds")}
            )
            more = self._wanted(self._job(again, points), len(crowded), rank, workers)
            lists = lists.replaced(crowded, more, len(lists.points))
        return Answer(lists, len(lists.points))

    def within(self, queries: np.ndarray, reaches: np.ndarray, workers: Workers) -> Lists:
        bounds = np.zeros(len((points := self._points()).bounds), np.float32)
        bounds[: len(reaches)] = reaches * MARGIN + 1e-30
        job = self._job(_as_bits(queries), points._replace(bounds=bounds))
        lists = self._wanted(job, len(queries), ALL, workers)
        return kept_entries(lists, lists.distances <= reaches[lists.points])

    def _points(self) -> Bits:
        return self.training.built(Bits, lambda: _as_bits(self.training.stored))

    def _job(self, queries: Bits, points: Bits) -> BitJob:
        return BitJob(
            queries, points, self.training.width * (self.training.metric.name == "hamming")
        )

    def _wanted(self, job: BitJob, n: int, rank: int, workers: Workers) -> Lists:
        def lists_of(start: int, stop: int) -> Lists:
            raw = empty_lists(np.full(stop - start, 8 * rank + 64))
            if (count := wanted_bits(job, start, stop, raw)) > len(raw.points):
                raw = raw._replace(points=np.empty(count, np.int32), distances=np.empty(count))
                wanted_bits(job, start, stop, raw)
            return tidied(raw, rank)

        return in_chunks(lists_of, n, min(1 + _TASK_WORDS // job.points.rows.size, 1024), workers)


def _as_bits(rows: np.ndarray) -> Bits:
    words = np.pad(packed(rows).view(np.int64), ((0, -len(rows) % LANES), (0, 0)))
    counts = np.bitwise_count(words.view(np.uint64)).sum(axis=1, dtype=np.float32)
    counts[len(rows) :] = np.nan
    blocks = words.reshape(-1, LANES, words.shape[1]).transpose(0, 2, 1).copy()
    return Bits(words, blocks, counts, np.zeros(len(words), np.float32))
