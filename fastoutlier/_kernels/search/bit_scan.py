"""Hamming and Jaccard distances between packed rows, by vector popcount."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from fastoutlier._kernels.bits import lowest_bit, popcount, unsigned
from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.search.distance import TIE
from fastoutlier._kernels.search.lists import Lists, end_of_ties, sort_entries
from fastoutlier._kernels.search.shortlist import admission_bound, key_id, key_value, offer, place
from fastoutlier._kernels.search.tile import LANES, tile_totals
from fastoutlier._kernels.simd import (
    INT32,
    INT64,
    Array,
    bit_mask,
    broadcast,
    call,
    less,
    lowered,
    maximum,
)

MARGIN = 1 + 1e-5  # covers float32, and the bits that a shortlist drops
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_STRETCH = 8  # blocks that stay in the cache together


class Bits(NamedTuple):
    """Rows of int64 words, padded to whole blocks."""

    rows: np.ndarray
    blocks: np.ndarray  # (blocks, words, LANES)
    counts: np.ndarray  # float32: the bits set in each row; NaN for padding
    bounds: np.ndarray  # float32: each row wants the distances under this


class BitJob(NamedTuple):
    """A distance is the bits that differ, over `width`, or if that is 0 over the bits in either."""

    queries: Bits
    points: Bits
    width: int


def _add_shared(builder: Any, total: Any, query: Any, points: Any) -> Any:
    return builder.add(total, call(builder, "ctpop", builder.and_(query, points)))


@lowered(types.int64)
def _wanted(builder: Any, job: Any, row: Any, block: Any, out: Array) -> Any:
    """Mask of a block's points under the row's bound or their own. `out` gets the distances."""
    queries, points, first = job.queries, job.points, builder.mul(block, INT64(LANES))
    (shared,) = tile_totals(builder, _add_shared, queries.rows, [row], points.blocks, block)
    shared = builder.sitofp(builder.trunc(shared, ir.VectorType(INT32, LANES)), _FLOATS)
    own = broadcast(builder, queries.counts.load([row]), LANES)
    either = builder.fsub(builder.fadd(own, points.counts.load([first], LANES)), shared)
    width = broadcast(builder, builder.sitofp(job.width, _FLOATS.element), LANES)
    ones = ir.Constant(_FLOATS, [1.0] * LANES)
    whole = builder.select(less(builder, width, ones), maximum(builder, either, ones), width)
    out.store([0], distances := builder.fdiv(builder.fsub(either, shared), whole))
    bounds = (
        broadcast(builder, queries.bounds.load([row]), LANES),
        points.bounds.load([first], LANES),
    )
    return bit_mask(builder, less(builder, distances, maximum(builder, *bounds)))


@helper
def _distance(job: BitJob, row: int, point: int) -> float:
    differing = either = 0
    for word in range(job.points.rows.shape[1]):
        a, b = job.queries.rows[row, word], job.points.rows[point, word]
        differing, either = differing + popcount(a ^ b), either + popcount(a | b)
    return differing / max(job.width or either, 1)


@kernel
def scan_bits(
    job: BitJob,
    lists: np.ndarray,
    rank: int,
    mutual: bool,
    sources: tuple[int, int],
    targets: tuple[int, int],
) -> None:
    """As `scan`. A mutual job's two sides are one, and else the points' bounds are 0."""
    distances, bounds, kth = np.empty(LANES, np.float32), job.queries.bounds, place(lists, rank)
    for start in range(targets[0], targets[1], _STRETCH):
        for row in range(sources[0] * LANES, sources[1] * LANES):
            home = row // LANES if mutual else -1
            for block in range(max(start, home), min(start + _STRETCH, targets[1])):
                mask = _wanted(job, row, block, distances)
                while mask:
                    lane = lowest_bit(mask)
                    mask &= mask - 1
                    a, b = row, unsigned(block * LANES + lane)
                    for _ in range(1 + (mutual and block != home)):
                        if distances[lane] < bounds[a]:
                            offer(lists, a, distances[lane], b)
                            bounds[a] = admission_bound(lists, a, kth, MARGIN) + 1e-30
                        a, b = b, a


@kernel
def settle_bits(
    job: BitJob, lists: np.ndarray, rank: int, span: tuple[int, int], out: Lists
) -> None:
    """Measure shortlists exactly. One that ties overflow gets an empty list, and a bound."""
    for row in range(span[0], span[1]):
        start = stop = out.starts[row]
        for lane in range(lists.shape[2]):
            for key in lists[row, :, lane]:
                if key < np.inf:
                    out.points[stop], out.distances[stop] = (
                        key_id(key),
                        _distance(job, row, int(key_id(key))),
                    )
                    stop += 1
        sort_entries(out.points, out.distances, start, stop, 1)
        reach = out.distances[start + rank - 1] * MARGIN + 1e-30
        is_whole = (
            key_value(lists[row, -1, -1]) * (2 - MARGIN) > out.distances[start + rank - 1] * TIE
        )
        out.stops[row] = end_of_ties(out.distances, start, stop, rank) if is_whole else start
        job.queries.bounds[row] = reach


@kernel
def wanted_bits(job: BitJob, first: int, last: int, out: Lists) -> int:
    """List the points under either bound. Returns the entries, which may be more than fit."""
    distances, end = np.empty(LANES, np.float32), 0
    for row in range(first, last):
        out.starts[row - first] = end
        for block in range(len(job.points.blocks)):
            mask = _wanted(job, row, block, distances)
            while mask:
                point = block * LANES + lowest_bit(mask)
                mask &= mask - 1
                if end < len(out.points):
                    out.points[end], out.distances[end] = point, _distance(job, row, point)
                end += 1
        out.stops[row - first] = end
    return end
