"""A scan in two stages: byte codes rule most pairs out, and the grid measures the rest."""

import math
from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.bits import lowest_bit, unsigned
from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.search.code_tile import ROWS, row_product, surviving_pairs
from fastoutlier._kernels.search.codes import Codes
from fastoutlier._kernels.search.grid import UNBOUNDED, Grid
from fastoutlier._kernels.search.scan import Scan
from fastoutlier._kernels.search.shortlist import admission_bound, is_listed, offer
from fastoutlier._kernels.search.tile import LANES

NO_LIMIT = 2**15 - 1
_STRETCH = 6  # blocks of targets that stay in the cache together


class CodeScan(NamedTuple):
    scan: Scan
    queries: Codes
    points: Codes
    scale: float  # from the grid's lengths to the codes'
    error: float  # by which the codes of a pair may be too far apart
    limits: np.ndarray  # each query's bound, as a value of the codes
    no_limits: np.ndarray  # minus NO_LIMIT for each point
    n_met: np.ndarray  # for each block of queries, how many blocks of points a full scan has met
    places: np.ndarray  # by that number, the `place` in a list of the key that sets its bound
    follows_bounds: bool = True  # else the limits stand until `set_limits`


class Meeting(NamedTuple):
    """Room for up to LANES queries to meet a block."""

    rows: np.ndarray
    masks: np.ndarray
    pairs: np.ndarray
    offers: np.ndarray


@kernel
def new_meeting() -> Meeting:
    rows, masks = np.empty(LANES + ROWS, np.int64), np.empty(LANES + ROWS, np.int64)
    pairs, offers = np.empty((LANES**2, 2), np.uint32), np.empty((2 * LANES**2 + 1, 3), np.uint32)
    return Meeting(rows, masks, pairs, offers)


@helper
def _grid_value(queries: Grid, row: int, points: Grid, column: int) -> int:
    product = row_product(queries.rows, row, points.rows, column)
    return max(np.int64(queries.offsets[row]) + points.offsets[column] - product, 0)


@helper
def _limit(job: CodeScan, bound: int) -> int:
    length = job.scale * math.sqrt(2.0 * (bound + 1)) + job.error  # values are rounded down
    return min((int(length * length / 2) >> job.points.shift) + 1, NO_LIMIT)


@kernel
def set_limits(job: CodeScan) -> None:
    for row in range(job.queries.size):
        bound = job.scan.tally.bounds[row]
        job.limits[row] = _limit(job, bound) if bound < UNBOUNDED else NO_LIMIT


@helper
def _offer(job: CodeScan, row: int, value: int, point: int) -> None:
    tally, at = job.scan.tally, job.places[unsigned(job.n_met[row // LANES])]
    offer(tally.lists, row, value, point)
    bound = admission_bound(tally.lists, row, (at[0], at[1]), tally.margin)
    tally.bounds[row] = min(bound, tally.bounds[row])
    if job.follows_bounds:
        job.limits[row] = _limit(job, tally.bounds[row])


@helper
def meet(job: CodeScan, room: Meeting, count: int, block: int, lanes: int, both_ends: bool) -> None:
    """Offer the points in `lanes` of a block to the first `count` of `room.rows`, and perhaps back.

    A pair may meet more than once.
    """
    queries, points, (lists, bounds) = job.scan.queries, job.scan.points, job.scan.tally[:2]
    rows, masks, pairs, offers = room
    for spare in range(ROWS - 1):
        rows[unsigned(count + spare)] = rows[0]
    point_limits = job.limits if both_ends else job.no_limits
    hits = surviving_pairs(
        job.queries, job.limits, rows, count, job.points, point_limits, block, masks
    )
    hits, count = hits & ((1 << count) - 1), 0
    while hits:
        slot = lowest_bit(hits)
        hits &= hits - 1
        mask = masks[slot] & lanes
        while mask:
            pairs[count, 0], pairs[count, 1] = rows[slot], block * LANES + lowest_bit(mask)
            count = unsigned(count + 1)
            mask &= mask - 1
    # Offers are queued first, since which end wants a pair is a branch too hard to predict.
    n_offers = 0
    for i in range(count):
        row, column = unsigned(pairs[i, 0]), unsigned(pairs[i, 1])
        value = _grid_value(queries, row, points, column)
        offers[n_offers, 0], offers[n_offers, 1], offers[n_offers, 2] = row, column, value
        n_offers = unsigned(n_offers + (value < bounds[row]))
        if both_ends:
            offers[n_offers, 0], offers[n_offers, 1], offers[n_offers, 2] = column, row, value
            n_offers = unsigned(n_offers + (value < bounds[column]))
    for i in range(n_offers):
        row, point = offers[i, 0], points.ids[offers[i, 1]]
        if offers[i, 2] < bounds[row] and not is_listed(lists, row, point):
            _offer(job, row, offers[i, 2], point)


@kernel
def scan_codes(job: CodeScan, sources: tuple[int, int], targets: tuple[int, int]) -> None:
    """As `scan`."""
    room, queries, mutual = new_meeting(), job.scan.queries, job.scan.mutual
    for start in range(targets[0], targets[1], _STRETCH):
        for a in range(sources[0], sources[1]):
            for lane in range(LANES):
                room.rows[lane] = a * LANES + lane
            for b in range(max(start, a) if mutual else start, min(start + _STRETCH, targets[1])):
                both_ends = mutual and a != b
                job.n_met[a] += 1
                if both_ends:
                    job.n_met[b] += 1
                lanes = (1 << job.scan.points.sizes[b]) - 1
                meet(job, room, queries.sizes[a], b, lanes, both_ends)


@kernel
def reaching_pairs(
    job: CodeScan, limits: np.ndarray, first: int, last: int, out: np.ndarray
) -> int:
    """Write `(query, point)` for the queries of a range that are under a point's own bound.

    Returns how many pairs there are, which may be more than `out` holds.
    """
    (rows, masks, _, _), queries, points, count = (
        new_meeting(),
        job.scan.queries,
        job.scan.points,
        0,
    )
    for block in range(len(points.sizes)):
        for start in range(first, last, LANES):
            size = min(LANES, last - start)
            for slot in range(LANES + ROWS):
                rows[slot] = start + min(slot, size - 1)
            surviving_pairs(job.queries, job.limits, rows, size, job.points, limits, block, masks)
            for slot in range(size):
                row, mask = unsigned(rows[slot]), masks[slot] & ((1 << points.sizes[block]) - 1)
                while mask:
                    column = unsigned(block * LANES + lowest_bit(mask))
                    mask &= mask - 1
                    if _grid_value(queries, row, points, column) < job.scan.tally.bounds[column]:
                        if count < out.shape[1]:
                            out[0, count], out[1, count] = row, points.ids[column]
                        count += 1
    return count
