"""Nearest neighbours by flat scan: every query against every block of a grid."""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.bits import lowest_bit, unsigned
from fastoutlier._kernels.blocks import Precision, error_length
from fastoutlier._kernels.grid import UNBOUNDED, Grid, add_offset, measure_strip
from fastoutlier._kernels.jit import kernel
from fastoutlier._kernels.settle import Job, settle
from fastoutlier._kernels.shortlist import admission_bound, offer, place
from fastoutlier._kernels.tile import LANES, below, below_each

_HEIGHT = 64


class Tally(NamedTuple):
    """The shortlist of each row of a grid, and the bound that admits to it."""

    lists: np.ndarray
    bounds: np.ndarray
    rank: int
    margin: float


@kernel
def scan(
    metric: int,
    queries: Grid,
    points: Grid,
    tally: Tally,
    point_bounds: np.ndarray,
    rows: tuple[int, int],
    columns: tuple[int, int],
) -> None:
    """Offer a range of points to a range of queries. Both ranges start on a block.

    When a grid is searched against itself, `point_bounds` is `tally.bounds`, and each pair serves
    both of its ends. Otherwise it is zeros, which nothing is under.
    """
    strip = np.empty((_HEIGHT, LANES), np.int32)
    lane_bounds = point_bounds.reshape(-1, LANES)
    offers = np.empty((2 * _HEIGHT * LANES, 3), np.uint32)
    bounds, kth = tally.bounds, place(tally.lists, tally.rank)
    for top in range(rows[0], rows[1], _HEIGHT):
        height = min(_HEIGHT, rows[1] - top)
        for first in range(columns[0], columns[1], LANES):
            hits = measure_strip(
                metric, queries, bounds, top, height, points, point_bounds, first // LANES, strip
            )
            real_lanes = (1 << min(LANES, columns[1] - first)) - 1
            # Offers are queued first, since which end wants a pair is a branch too hard to predict.
            count = 0
            while hits:
                slot = lowest_bit(hits)
                hits &= hits - 1
                row = unsigned(top + slot)
                add_offset(strip, slot, queries.offsets[row])
                mask = below(strip, slot, bounds[row])
                mask |= below_each(strip, slot, lane_bounds, first // LANES)
                mask &= real_lanes if slot < height else 0
                while mask:
                    lane = lowest_bit(mask)
                    mask &= mask - 1
                    value, column = strip[slot, lane], unsigned(first + lane)
                    offers[count, 0], offers[count, 1], offers[count, 2] = row, column, value
                    count = unsigned(count + (value < bounds[row]))
                    offers[count, 0], offers[count, 1], offers[count, 2] = column, row, value
                    count = unsigned(count + (value < point_bounds[column]))
            for i in range(count):
                row = offers[i, 0]
                offer(tally.lists, row, offers[i, 2], points.ids[offers[i, 1]])
                bounds[row] = min(admission_bound(tally.lists, row, kth, tally.margin), UNBOUNDED)


@kernel
def settle_scan(
    job: Job, queries: Grid, tally: Tally, precision: Precision, first: int, last: int
) -> None:
    for row in range(first, last):
        error = error_length(precision, queries.moved[row])
        settle(job, queries.ids[row], tally.lists, row, tally.bounds[row], precision, error)
