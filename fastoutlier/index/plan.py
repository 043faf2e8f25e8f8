"""Chooses between the tree and the scan by probing the data."""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.search.byte_products import PRODUCTS
from fastoutlier._kernels.search.distance import TIE, as_length, from_length, is_squared
from fastoutlier._kernels.search.settle import Job, NeighborTable
from fastoutlier._kernels.search.shortlist import WIDTH
from fastoutlier._kernels.search.tile import LANES
from fastoutlier._kernels.search.within import RadiusJob
from fastoutlier._parallel import SERIAL, Workers
from fastoutlier.index.coding import Coding, coding_for
from fastoutlier.index.products import ProductIndex
from fastoutlier.index.protocol import TOO_MANY_TIES, Request, Shortlists
from fastoutlier.index.scan import Frame
from fastoutlier.index.tree import tree_search
from fastoutlier.space.collapse import is_wide
from fastoutlier.space.sampling import spaced
from fastoutlier.space.training import TrainingSet

# "tree", "scan", "pruned scan" or "coded scan" overrides the probe, to test and time each.
STRATEGY: str | None = None
_PROBES = 32
# Below this many multiplications for all pairs, probing would cost more than it can save.
_WORTH_PROBING = 2 * 10**7
# A grid that can stretch the k-distance by more than this leaves too many lists unsettled.
_MOST_BLUR = 1.02


class SearchPlan(NamedTuple):
    """The length of a shortlist, and the scan's settings if it beats the tree."""

    shortlists: Shortlists
    frame: Frame | None = None
    margin: float = 1.0
    prunes: bool = False
    # The scan halves its work when points are searched against themselves, but not for new rows.
    scans_new_rows: bool = False
    coding: Coding | None = None  # where byte codes should filter the scan


def _capacity(crowd: int) -> int:
    """Room for `crowd` candidates, and for enough more to prove that none is missing."""
    return WIDTH * -(-(crowd + 2) // WIDTH)


def _high(values: np.ndarray) -> float:
    """The largest value but for a few, which are left to the finer searches."""
    return float(np.sort(values)[-1 - len(values) // 12])


def _has_ties(ranked: np.ndarray) -> bool:
    return ranked.shape[1] < 8 or bool((ranked[:, 1:] <= ranked[:, :-1] * TIE).any())


def _longest(rank: int) -> int:
    return 4 * rank + 64


def _room_for(crowds: np.ndarray, rank: int) -> int:
    return _capacity(min(max(int(_high(crowds)), rank), _longest(rank)))


def _blur(frame: Frame, radii: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The radii as the grid may stretch them, the usual factor, and the margin that covers it."""
    widened = (lengths := as_length(frame.metric, radii)) + frame.typical_error()
    with np.errstate(divide="ignore", over="ignore"):
        blur = min(_high(widened / lengths), 2.0)
    margin = (2 * blur - 1) ** (2 if is_squared(frame.metric) else 1)
    return from_length(frame.metric, widened), blur, margin


def coded_plan(training: TrainingSet, rank: int, workers: Workers) -> SearchPlan | None:
    """The scan by byte codes, unless the metric or the grid's rounding rules it out."""
    points, metric = training.compact, training.metric.code
    if not is_squared(metric):
        return None
    sample, longest = (
        training.take(spaced(len(points), _PROBES // 2)),
        min(_longest(rank), len(points)),
    )
    quiet = workers._replace(progress=False)
    lists = ProductIndex(training, own=False).nearest(Request(sample, longest), quiet).lists
    table = lists.distances[lists.starts[:, None] + np.arange(longest)]
    frame, radii = Frame.around(points, metric), table[:, rank - 1]
    widened, blur, margin = _blur(frame, radii)
    if blur > _MOST_BLUR and STRATEGY != "coded scan":
        return None
    capacity = _room_for((table <= widened[:, None] * TIE).sum(axis=1), rank)
    coding = coding_for(points, frame, sample, as_length(metric, radii), rank)
    shortlists = Shortlists(capacity, _has_ties(table[:, :rank]))
    return SearchPlan(shortlists, frame, margin, scans_new_rows=True, coding=coding)


def make_plan(training: TrainingSet, rank: int, workers: Workers) -> SearchPlan:
    """Wide rows get codes where those pay. For others, a few points walk the tree."""
    n, columns, metric, least = (
        training.n_points,
        training.width,
        training.metric.code,
        _capacity(rank),
    )
    cycles = (columns + 14) / LANES  # that the plain scan takes for a pair
    # Without an instruction for them, byte products are not known to be faster than 16-bit ones.
    may_code = STRATEGY is None and PRODUCTS.instruction and is_wide(n, columns)
    plan = (may_code or STRATEGY == "coded scan") and coded_plan(training, rank, workers)
    if plan and plan.coding and (STRATEGY or plan.coding.cycles < 0.9 * cycles):
        return plan
    must_scan = STRATEGY not in (None, "tree")
    if n * n * columns < _WORTH_PROBING and not must_scan:
        return SearchPlan(Shortlists(least))
    search = tree_search(training, workers := workers._replace(progress=False))
    sample = (points := search.points)[search.tree.order[spaced(n, _PROBES)]]
    shape = len(sample), least
    found = NeighborTable(
        np.empty(len(sample), np.int64), np.empty(shape, np.int32), np.empty(shape)
    )
    groups = search.groups(sample, None, SERIAL, size=LANES // 4)
    leaves = search.nearest(Job(sample, points, rank, least, found), groups, workers) / len(sample)
    radii, has_ties = found.distances[:, rank - 1], _has_ties(found.distances[:, :rank])

    def capacity_for(radii: np.ndarray) -> int:
        job = RadiusJob(sample, radii * TIE, points, search.no_reach, 0)
        crowds = search.within(job, groups, workers, TOO_MANY_TIES)
        return _room_for(crowds.stops - crowds.starts, rank)

    # Nanoseconds per query, as fitted to timings. Only the ratios matter.
    walking, scanning, listing = 2.0 * leaves * (columns + 6), 0.45 * n * cycles, 70 * least
    # With box tests, a pair of blocks is measured only for the rows that reach across.
    share_left = min(1.0, 0.17 + 1.3 * leaves / len(search.tree.axes))
    if must_scan or (STRATEGY is None and walking > share_left * scanning / 2 + listing):
        widened, blur, margin = _blur(frame := Frame.around(points, metric), radii)
        if blur <= _MOST_BLUR or must_scan:
            prunes = share_left < 1 or STRATEGY == "pruned scan"
            scans_new_rows = must_scan or walking > scanning + listing
            shortlists = Shortlists(capacity_for(widened), has_ties)
            return SearchPlan(shortlists, frame, margin, prunes, scans_new_rows)
    capacity = capacity_for(radii) if np.mean(found.sizes < 0) > 0.1 else least
    return SearchPlan(Shortlists(capacity, has_ties))
