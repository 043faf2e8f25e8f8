"""Farthest points by flat scan of an integer grid, for data where boxes prune little.

The nearest search's tile serves: with rows and offsets negated, its values are minus half the
squared lengths. No row may have been pulled in, since that would shorten them.
"""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.bits import lowest_bit
from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.pcod.farthest import UNDECIDED
from fastoutlier._kernels.search.distance import distance
from fastoutlier._kernels.search.grid import UNBOUNDED, Grid
from fastoutlier._kernels.search.grid_tile import measure_strip
from fastoutlier._kernels.search.tile import LANES, ROWS


class FarthestScan(NamedTuple):
    metric: int
    queries: Grid
    points: Grid
    query_rows: np.ndarray
    point_rows: np.ndarray
    mutual: bool  # the two grids are one, so a pair can serve both of its ends
    doubt: float  # two lengths on the grid may swap places by this much
    # For each row of the queries' grid: the value to get under, and the exact distances left.
    bounds: np.ndarray
    patience: np.ndarray
    out: np.ndarray  # for each query


@helper
def _offer(job: FarthestScan, row: int, point: int, value: int) -> None:
    if value < job.bounds[row]:
        query = job.queries.ids[row]
        bar = max(np.sqrt(max(-2.0 * value, 0.0)) - job.doubt, 0.0)
        job.bounds[row] = min(job.bounds[row], 2 - int(bar * bar / 2))
        exact = distance(job.metric, job.query_rows, query, job.point_rows, job.points.ids[point])
        job.out[query] = max(job.out[query], exact)
        job.patience[row] -= 1
        if job.patience[row] < 0:
            job.out[query], job.bounds[row] = UNDECIDED, -UNBOUNDED


@kernel
def scan_farthest(job: FarthestScan, sources: tuple[int, int], targets: tuple[int, int]) -> None:
    """Offer a range of the points' blocks to a range of the queries' blocks, as `scan` does."""
    rows, strip = np.empty(LANES + ROWS, np.int64), np.empty((LANES + ROWS, LANES), np.int32)
    metric, own, grid, bounds = job.metric, job.queries, job.points, job.bounds
    theirs = bounds if job.mutual else np.full(len(grid.ids), -UNBOUNDED, np.int32)
    for a in range(*sources):
        for slot in range(len(rows)):
            rows[slot] = a * LANES + slot % LANES
        for b in range(max(a, targets[0]) if job.mutual else targets[0], targets[1]):
            hits = measure_strip(metric, own, bounds, rows, own.sizes[a], grid, theirs, b, strip)
            while hits:
                slot = lowest_bit(hits)
                hits &= hits - 1
                row = rows[slot]
                for lane in range(grid.sizes[b]):
                    value = strip[slot, lane] + own.offsets[row]
                    _offer(job, row, b * LANES + lane, value)
                    if job.mutual:
                        _offer(job, b * LANES + lane, row, value)
