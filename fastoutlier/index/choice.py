"""Chooses the indexes of a search, and their order."""

from collections.abc import Callable, Iterator

import numpy as np

from fastoutlier._parallel import Workers
from fastoutlier.index.bits import BitIndex
from fastoutlier.index.coded_reach import CodedReach
from fastoutlier.index.coded_scan import CodeSearch
from fastoutlier.index.inverted import InvertedIndex
from fastoutlier.index.listed import ListedIndex
from fastoutlier.index.pairwise import PairwiseIndex
from fastoutlier.index.plan import SearchPlan, make_plan
from fastoutlier.index.products import ProductIndex
from fastoutlier.index.protocol import Index, RadiusSearch, Request, Shortlists, SpecialIndex
from fastoutlier.index.radius import RadiusIndex
from fastoutlier.index.scan import FlatSearch, ScanIndex
from fastoutlier.index.tree import TreeIndex
from fastoutlier.space.training import TrainingSet

# A shortlist's cost grows with the square of its length, so longer lists come from radii.
LONGEST_SHORTLIST = 512
# The first of these that serves a search is all that it needs.
_SPECIAL: tuple[Callable[[TrainingSet], SpecialIndex], ...] = (
    ListedIndex,
    InvertedIndex,
    BitIndex,
    PairwiseIndex,
)


def indexes_for(training: TrainingSet, request: Request, workers: Workers) -> Iterator[Index]:
    """Each is handed what those before it left, and the last leaves nothing."""
    yield from _special(training, request.queries)
    if (rank := request.rank) <= LONGEST_SHORTLIST:
        rank = max(rank, min(2, training.n_points))  # at rank 1, probes would find only themselves
        plan = training.built(("plan", rank), lambda: make_plan(training, rank, workers))
        if plan.frame and (request.own or plan.scans_new_rows):
            scan = training.built("scan", lambda: _flat_search(training, plan, workers))
            yield ScanIndex(training, scan, plan.shortlists, plan.margin)
            longer = Shortlists(4 * plan.shortlists.capacity)
            yield ScanIndex(training, scan, longer, 1.25 * plan.margin)
            if plan.coding:
                yield ProductIndex(training, request.own)
        yield TreeIndex(training, plan.shortlists, np.float32)
        yield RadiusIndex(training, np.float32)
        yield TreeIndex(training, plan.shortlists, np.float64)
    yield RadiusIndex(training, np.float64)
    yield RadiusIndex(training, np.float64)  # for those whose radius was a guess, and too short


def radius_index_for(training: TrainingSet, queries: np.ndarray) -> RadiusSearch:
    if isinstance(scan := training.structures.get("scan"), CodeSearch):
        return CodedReach(training, scan)
    return next(_special(training, queries), None) or RadiusIndex(training, np.float32)


def _special(training: TrainingSet, queries: np.ndarray) -> Iterator[SpecialIndex]:
    return (index for kind in _SPECIAL if (index := kind(training)).serves(queries))


def _flat_search(training: TrainingSet, plan: SearchPlan, workers: Workers) -> FlatSearch:
    assert plan.frame
    if plan.coding:
        return CodeSearch(training.compact, plan.frame, plan.coding, workers)
    return FlatSearch(training.compact, training.tree(workers), plan.frame, plan.prunes, workers)
