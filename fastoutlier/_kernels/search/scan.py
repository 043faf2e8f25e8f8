"""Nearest neighbours by flat scan: every query against every block of a grid."""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.bits import lowest_bit, popcount, unsigned
from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.search.blocks import Precision, error_length
from fastoutlier._kernels.search.grid import UNBOUNDED, Grid
from fastoutlier._kernels.search.grid_tile import add_offset, measure_strip, rows_reaching
from fastoutlier._kernels.search.settle import Job, settle
from fastoutlier._kernels.search.shortlist import admission_bound, offer, place
from fastoutlier._kernels.search.tile import LANES, ROWS, below, below_each


class Tally(NamedTuple):
    """The shortlist of each row of a grid, and the bound that admits to it; 0 for padding."""

    lists: np.ndarray
    bounds: np.ndarray
    rank: int
    margin: float


class Scan(NamedTuple):
    metric: int
    queries: Grid
    points: Grid
    tally: Tally
    no_bounds: np.ndarray  # a zero for each row of `points`
    mutual: bool  # the two grids are one, so a pair can serve both of its ends
    prunes: bool  # and boxes are worth testing


class _Scratch(NamedTuple):
    rows: np.ndarray
    strip: np.ndarray
    offers: np.ndarray
    kth: tuple[int, int]


@helper
def _offer_block(
    job: Scan, scratch: _Scratch, source: int, mask: int, block: int, both_ends: bool
) -> None:
    """Offer the points of `block` to the rows in `mask` of the queries' block `source`."""
    queries, points, tally, bounds = job.queries, job.points, job.tally, job.tally.bounds
    rows, strip, offers = scratch.rows, scratch.strip, scratch.offers
    point_bounds = bounds if both_ends else job.no_bounds
    count = popcount(mask)
    for slot in range(count):
        rows[slot] = source * LANES + lowest_bit(mask)
        mask &= mask - 1
    for spare in range(ROWS - 1):
        rows[unsigned(count + spare)] = rows[0]
    hits = measure_strip(
        job.metric, queries, bounds, rows, count, points, point_bounds, block, strip
    )
    real_lanes = (1 << points.sizes[block]) - 1
    # Offers are queued first, since which end wants a pair is a branch too hard to predict.
    count = 0
    while hits:
        slot = lowest_bit(hits)
        hits &= hits - 1
        row = unsigned(rows[slot])
        add_offset(strip, slot, queries.offsets[row])
        mask = below(strip, slot, bounds[row]) | below_each(strip, slot, point_bounds, block)
        mask &= real_lanes
        while mask:
            lane = lowest_bit(mask)
            mask &= mask - 1
            value, column = strip[slot, lane], unsigned(block * LANES + lane)
            offers[count, 0], offers[count, 1], offers[count, 2] = row, column, value
            count = unsigned(count + (value < bounds[row]))
            offers[count, 0], offers[count, 1], offers[count, 2] = column, row, value
            count = unsigned(count + (value < point_bounds[column]))
    for i in range(count):
        row = offers[i, 0]
        offer(tally.lists, row, offers[i, 2], points.ids[offers[i, 1]])
        bounds[row] = min(admission_bound(tally.lists, row, scratch.kth, tally.margin), UNBOUNDED)


@kernel
def scan(job: Scan, sources: tuple[int, int], targets: tuple[int, int]) -> None:
    """Offer a range of the points' blocks to a range of the queries' blocks.

    A mutual scan skips targets before their source, and serves them from the other end.
    """
    scratch = _Scratch(
        np.empty(LANES + ROWS, np.int64),
        np.empty((LANES + ROWS, LANES), np.int32),
        np.empty((2 * LANES * LANES + 1, 3), np.uint32),
        place(job.tally.lists, job.tally.rank),
    )
    metric, grid, bounds = job.metric, job.queries, job.tally.bounds
    # Going backwards, a source meets itself first, then targets that have met their neighbours.
    for a in range(sources[1] - 1, sources[0] - 1, -1):
        for b in range(max(a, targets[0]) if job.mutual else targets[0], targets[1]):
            forth, back, both_ends = (1 << grid.sizes[a]) - 1, 0, job.mutual and a != b
            if both_ends and job.prunes:
                from_a = rows_reaching(metric, grid, bounds, a, b)
                from_b = rows_reaching(metric, grid, bounds, b, a)
                if popcount(from_a) + popcount(from_b) < grid.sizes[a]:
                    forth, back, both_ends = from_a, from_b, False
            for source, mask, block in ((a, forth, b), (b, back, a)):
                if mask:
                    _offer_block(job, scratch, source, mask, block, both_ends)


@kernel
def settle_scan(
    job: Job, queries: Grid, tally: Tally, precision: Precision, first: int, last: int
) -> None:
    candidates = np.empty(job.capacity, np.int32), np.empty(job.capacity)
    for row in range(first, last):
        query = queries.ids[row]
        if query >= 0:
            error = error_length(precision, queries.moved[row])
            settle(job, query, tally.lists, row, tally.bounds[row], precision, error, candidates)
