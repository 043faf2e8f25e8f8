"""A flat scan in two stages: byte codes rule most pairs out, and the grid measures the rest."""

import math
from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.bits import lowest_bit, unsigned
from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.search.code_tile import row_product, surviving_pairs
from fastoutlier._kernels.search.codes import Codes
from fastoutlier._kernels.search.scan import Scan
from fastoutlier._kernels.search.shortlist import admission_bound, offer, place
from fastoutlier._kernels.search.tile import LANES

NO_LIMIT = 2**15 - 1
# Blocks of targets that stay in the cache together, and that a new row meets first on either side.
_STRETCH, _NEARBY = 6, 24


class CodeScan(NamedTuple):
    scan: Scan
    queries: Codes
    points: Codes
    scale: float  # from the grid's lengths to the codes'
    error: float  # by which the codes of a pair may be too far apart
    limits: np.ndarray  # each query's bound, as a value of the codes
    no_limits: np.ndarray  # minus NO_LIMIT for each point
    homes: np.ndarray  # for each block of new rows, a block of points near them
    n_met: np.ndarray  # for each block of queries, how many blocks of points it has met
    ranks: np.ndarray  # by that number, the rank in a list that sets its bound


@helper
def _offer(job: CodeScan, row: int, value: int, point: int) -> None:
    tally, rank = job.scan.tally, job.ranks[job.n_met[row // LANES]]
    offer(tally.lists, row, value, point)
    bound = admission_bound(tally.lists, row, place(tally.lists, rank), tally.margin)
    tally.bounds[row] = min(bound, tally.bounds[row])
    # A grid's value is at most 1 under the half square.
    length = job.scale * math.sqrt(2.0 * (tally.bounds[row] + 1)) + job.error
    job.limits[row] = min(int(length * length / 2) // (1 << job.points.shift) + 1, NO_LIMIT)


@helper
def _offer_block(job: CodeScan, masks: np.ndarray, pairs: np.ndarray, a: int, b: int) -> None:
    """Offer the points of block b to the queries of block a, and in a mutual scan back again."""
    queries, points, bounds = job.scan.queries, job.scan.points, job.scan.tally.bounds
    both_ends = job.scan.mutual and a != b
    point_limits = job.limits if both_ends else job.no_limits
    job.n_met[a] += 1
    if both_ends:
        job.n_met[b] += 1
    size, count = queries.sizes[a], 0
    hits = surviving_pairs(job.queries, job.limits, a, size, job.points, point_limits, b, masks)
    hits, real_lanes = hits & ((1 << size) - 1), (1 << points.sizes[b]) - 1
    while hits:
        slot = lowest_bit(hits)
        hits &= hits - 1
        mask = masks[slot] & real_lanes
        while mask:
            pairs[count, 0], pairs[count, 1] = a * LANES + slot, b * LANES + lowest_bit(mask)
            count = unsigned(count + 1)
            mask &= mask - 1
    for i in range(count):
        row, column = unsigned(pairs[i, 0]), unsigned(pairs[i, 1])
        product = row_product(queries.rows, row, points.rows, column)
        value = max(np.int64(queries.offsets[row]) + points.offsets[column] - product, 0)
        if value < bounds[row]:
            _offer(job, row, value, points.ids[column])
        if both_ends and value < bounds[column]:
            _offer(job, column, value, points.ids[row])


@kernel
def scan_codes(job: CodeScan, sources: tuple[int, int], targets: tuple[int, int]) -> None:
    """As `scan`. Near blocks go first, since tight bounds early spare the most work."""
    masks, pairs = np.empty(LANES, np.int64), np.empty((LANES * LANES, 2), np.int64)
    mutual = job.scan.mutual
    for gap in range(
        _NEARBY if not mutual else targets[1] - sources[0] if sources == targets else 0
    ):
        for a in range(sources[0], sources[1]):
            home = a if mutual else job.homes[a]
            for b in (home + gap, -1 if mutual else home - 1 - gap):
                if targets[0] <= b < targets[1]:
                    _offer_block(job, masks, pairs, a, b)
    if mutual and sources == targets:
        return
    for start in range(targets[0], targets[1], _STRETCH):
        for a in range(sources[0], sources[1]):
            for b in range(start, min(start + _STRETCH, targets[1])):
                if mutual or not -_NEARBY <= b - job.homes[a] < _NEARBY:
                    _offer_block(job, masks, pairs, a, b)
