"""Chooses between the tree and the scan by probing the data."""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.search.distance import TIE, as_length, from_length, is_squared
from fastoutlier._kernels.search.settle import Job, NeighborTable
from fastoutlier._kernels.search.shortlist import WIDTH
from fastoutlier._kernels.search.tile import LANES
from fastoutlier._kernels.search.within import RadiusJob
from fastoutlier._parallel import SERIAL, Workers
from fastoutlier.index.coding import Coding, coding_for
from fastoutlier.index.protocol import TOO_MANY_TIES, Shortlists
from fastoutlier.index.scan import Frame
from fastoutlier.index.tree import tree_search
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


def make_plan(training: TrainingSet, rank: int, workers: Workers) -> SearchPlan:
    """Walk the tree for a few points, to see how well it prunes and how many ties there are."""
    points, metric, strategy = training.points, training.metric.code, STRATEGY
    (n, columns), least = points.shape, _capacity(rank)
    must_scan = strategy in ("scan", "pruned scan", "coded scan")
    if n * n * columns < _WORTH_PROBING and not must_scan:
        return SearchPlan(Shortlists(least))
    search = tree_search(training, workers := workers._replace(progress=False))
    sample = points[search.tree.order[spaced(n, _PROBES)]]
    shape = len(sample), least
    found = NeighborTable(
        np.empty(len(sample), np.int64), np.empty(shape, np.int32), np.empty(shape)
    )
    groups = search.groups(sample, None, SERIAL, size=LANES // 4)
    leaves = search.nearest(Job(sample, points, rank, least, found), groups, workers) / len(sample)
    radii, ranked = found.distances[:, rank - 1], found.distances[:, :rank]
    has_ties = rank < 8 or bool((ranked[:, 1:] <= ranked[:, :-1] * TIE).any())

    def capacity_for(radii: np.ndarray) -> int:
        job = RadiusJob(sample, radii * TIE, points, search.no_reach, 0)
        crowds = search.within(job, groups, workers, TOO_MANY_TIES)
        return _capacity(min(max(int(_high(crowds.stops - crowds.starts)), rank), 4 * rank + 64))

    # Nanoseconds per query, as fitted to timings. Only the ratios matter.
    walking = 2.0 * leaves * (columns + 6)
    cycles, per_cycle, listing = (columns + 14) / LANES, 0.45 * n, 70 * least  # cycles per pair
    # With box tests, a pair of blocks is measured only for the rows that reach across.
    share_left = min(1.0, 0.17 + 1.3 * leaves / len(search.tree.axes))
    if must_scan or (strategy is None and walking > share_left * cycles * per_cycle / 2 + listing):
        frame = Frame.around(points, metric)
        lengths = as_length(metric, radii)
        widened = lengths + frame.typical_error()
        with np.errstate(divide="ignore", over="ignore"):
            blur = min(_high(widened / lengths), 2.0)
        if blur <= _MOST_BLUR or must_scan:
            coding = None
            if strategy in (None, "coded scan"):
                to_beat = np.inf if strategy else share_left * cycles
                coding = coding_for(points, frame, sample, lengths, rank, to_beat)
            return SearchPlan(
                Shortlists(capacity_for(from_length(metric, widened)), has_ties),
                frame,
                margin=(2 * blur - 1) ** (2 if is_squared(metric) else 1),
                prunes=share_left < 1 or strategy == "pruned scan",
                scans_new_rows=must_scan
                or walking > (coding.cycles if coding else cycles) * per_cycle + listing,
                coding=coding,
            )
    capacity = capacity_for(radii) if np.mean(found.sizes < 0) > 0.1 else least
    return SearchPlan(Shortlists(capacity, has_ties))
