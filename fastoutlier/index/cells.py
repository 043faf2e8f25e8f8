"""The approximate index of wide rows: a row meets only the rows of its nearest cells."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.search.code_scan import CodeScan
from fastoutlier._kernels.search.distance import EUCLIDEAN, TIE, all_distances
from fastoutlier._kernels.search.lists import Lists, group_by
from fastoutlier._kernels.search.scan import Scan
from fastoutlier._kernels.search.settle import CROWDED
from fastoutlier._kernels.search.shortlist import ID_BITS
from fastoutlier._parallel import Workers
from fastoutlier.index.choice import LONGEST_SHORTLIST
from fastoutlier.index.clustering import nearest_cells
from fastoutlier.index.coded_scan import CodeSearch
from fastoutlier.index.entries import in_chunks, tidied
from fastoutlier.index.plan import SearchPlan, coded_plan
from fastoutlier.index.protocol import Answer, Request, by_shortlists
from fastoutlier.index.search import nearest
from fastoutlier.space.metric import Metric
from fastoutlier.space.training import Cells, TrainingSet

# How many cells a row has met after each round.
_ROUNDS = (1, 3, 7, 13, 21, 32, 46, 70, 128)
# The rounds end once the share of neighbours missed is under this times the cube of that number.
# So easy rows are searched nearly perfectly, and hard ones at a bounded cost.
_MISSES = 1.6e-7
# For bounds alone, these shares of the rows go on to meet so many cells.
_DEEPER = (0.1, 16), (0.01, 128)
_LEAST_COLUMNS = 32
_FEW_QUERIES = 32


class Audit(NamedTuple):
    """Some points, and their true lists."""

    points: np.ndarray
    lists: Lists


def plan_cells(training: TrainingSet, rank: int, workers: Workers) -> SearchPlan | None:
    """None where cells don't serve: other norms, narrow rows, long lists or too coarse a grid.

    Exact searches at this rank then follow the same plan, and so use the same cells.
    """
    if training.width < _LEAST_COLUMNS or rank > LONGEST_SHORTLIST:
        return None
    plan = training.built(("cells", rank), lambda: [coded_plan(training, rank, workers)])[0]
    if plan and plan.coding:
        plan = plan._replace(coding=plan.coding._replace(shuffles=False))
        training.structures["plan", rank] = plan
    return plan


def cell_search(
    training: TrainingSet, plan: SearchPlan, workers: Workers, n_probes: int = _ROUNDS[-1]
) -> CodeSearch:
    assert plan.frame and plan.coding
    given = training.cells and training.cells.of_point
    arguments = training.compact, plan.frame, plan.coding, workers, n_probes, given
    training.structures["scan"] = training.built("cells", lambda: CodeSearch(*arguments))
    return training.structures["cells"]


def nearest_in_cells(
    training: TrainingSet, plan: SearchPlan, rank: int, audit: Audit | None, workers: Workers
) -> tuple[Answer, Cells]:
    """The points' own lists, with as much effort as the audit calls for.

    Without one, the effort goes to the points whose neighbours seem farthest.
    """
    ends, met = _ROUNDS if audit else _ROUNDS[:2], [0.0]
    search = cell_search(training, plan, workers, ends[-1])

    def scan(work: Scan, workers: Workers) -> None:
        for met[0] in search.rounds(job := search.start(work, workers), ends, workers):
            if audit and _share_missed(search, work, audit) <= _MISSES * met[0] ** 3:
                break
        if not audit:
            _deepen(search, job, workers)

    run = partial(search.nearest, margin=plan.margin, workers=workers, mutual=True, scan=scan)
    request = Request(training.compact, rank, own=True)
    answer = by_shortlists(request, training.compact, plan.shortlists, run)
    if not (audit and plan.shortlists.has_ties):  # then a crowded list is as good as any other
        (starts, stops, *_), crowded = answer.lists, answer.reasons == CROWDED
        stops[answer.left[crowded]] = starts[answer.left[crowded]] + rank
        answer = Answer(answer.lists, answer.used, *(values[~crowded] for values in answer[2:]))
    assert search.cells
    sizes, of_point = np.diff(search.cells.starts), np.empty(training.n_points, np.int32)
    sizes = sizes[sizes > 0]
    of_point[search.grid.ids[: len(of_point)]] = np.repeat(np.arange(len(sizes)), sizes)
    return answer, Cells(of_point, min(int(2 * met[0]), len(sizes)))


def _deepen(search: CodeSearch, job: CodeScan, workers: Workers) -> None:
    assert search.cells
    bounds = job.scan.tally.bounds[: job.queries.size]
    for share, count in _DEEPER:
        rows = np.sort(np.argsort(bounds, kind="stable")[-1 - int(share * len(bounds)) :])
        probes = nearest_cells(job.queries.take(rows), search.cells.centres, count, workers)
        search.visit(job, probes[:, _ROUNDS[1] :], workers, rows)


def _share_missed(search: CodeSearch, work: Scan, audit: Audit) -> float:
    lists, _, rank, _ = work.tally
    listed = lists[search.places[audit.points]].view(np.int64) & ID_BITS
    true = audit.lists.compact()
    owners = np.repeat(np.arange(len(listed)), true.stops - true.starts)
    is_found = (listed[owners] == true.points[:, None, None]).any(axis=(1, 2))
    return float(np.mean(rank - np.minimum(np.bincount(owners, is_found), rank)) / (rank - 1))


class CellIndex(NamedTuple):
    """New rows meet the cells whose means are nearest. That alone defines their lists."""

    training: TrainingSet
    cells: Cells

    def nearest(self, request: Request, workers: Workers) -> Answer:
        training, (queries, rank, *_) = self.training, request
        n_probes = self.cells.n_probes
        near = nearest(self._means(), queries, n_probes, workers)
        probes = near.points[near.starts[:, None] + np.arange(n_probes)]
        is_worth_a_scan = len(queries) > _FEW_QUERIES or "cells" in training.structures
        if not (plan := is_worth_a_scan and plan_cells(training, rank, workers)):
            return self._measure(queries, probes, rank, workers)
        search = cell_search(training, plan, workers)
        assert search.cells
        probes_here = np.flatnonzero(np.diff(search.cells.starts))[probes]

        def scan(work: Scan, workers: Workers) -> None:
            job = search.start(work, workers)
            for part in np.hsplit(probes_here, _ROUNDS[:3]):
                search.visit(job, part, workers)

        run = partial(search.nearest, margin=plan.margin, workers=workers, mutual=False, scan=scan)
        answer = by_shortlists(request, training.compact, plan.shortlists, run)
        if not len(left := answer.left):
            return answer
        more = self._measure(queries[left], probes[left], rank, workers)
        return answer.completed(np.ones(len(left), bool), more)

    def _members(self) -> tuple[np.ndarray, np.ndarray]:
        of_point = self.cells.of_point
        return self.training.built("members", lambda: group_by(of_point, of_point.max() + 1))

    def _means(self) -> TrainingSet:
        def build() -> TrainingSet:
            (order, starts), points = self._members(), self.training.compact
            means = [points[order[a:b]].mean(axis=0, dtype=float) for a, b in pairwise(starts)]
            return TrainingSet(Metric("euclidean", EUCLIDEAN), np.array(means))

        return self.training.built("means", build)

    def _measure(
        self, queries: np.ndarray, probes: np.ndarray, rank: int, workers: Workers
    ) -> Answer:
        """Without a filter. A query whose cells hold too few points meets them all."""
        training, (order, starts) = self.training, self._members()

        def lists_of(query: int, stop: int) -> Lists:
            members = np.concatenate([order[starts[c] : starts[c + 1]] for c in probes[query]])
            members = (members if len(members) >= rank else order).astype(np.int32)
            points = training.compact[members]
            distances = all_distances(training.metric.code, queries[query:stop], points)[0]
            near = distances <= np.partition(distances, rank - 1)[rank - 1] * TIE
            edges = np.array([0, near.sum()])
            return tidied(Lists(edges[:1], edges[1:], members[near], distances[near]), rank)

        lists = in_chunks(lists_of, len(queries), 1, workers)
        return Answer(lists, len(lists.points))
