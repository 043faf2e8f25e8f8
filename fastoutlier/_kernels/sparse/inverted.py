"""Searches an inverted index: overlaps are added up in float32, and rule most points out.

A query may skip its commonest terms. What those could add is bounded by its own norm on them, and
by each point's. Points lie in order of norm, so the first are the nearest of those that share no
term with a query. Of those, a list holds only `rank`, however many more tie with them.
"""

import math
from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.bits import lowest_bit, unsigned
from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.search.distance import MANHATTAN, TIE
from fastoutlier._kernels.search.lists import Lists, end_of_ties, sort_entries
from fastoutlier._kernels.search.shortlist import WIDTH, admission_bound, key_id, offer, place
from fastoutlier._kernels.search.tile import LANES, below
from fastoutlier._kernels.sparse.rows import Rows, as_value, overlap, spread_distance

LEVELS = 16
STRIDE = 2 * LANES
# Skipped terms hold at most this share of a query's length, and give this share of what it needs.
_SKIPPED_SHARE, _SKIPPED_OVERLAP = 0.33, 0.6
_UNTOUCHED = -(2**31)  # the bits of -0.0, which no sum has
_UNDERFLOW = 1e-30


class Inverted(NamedTuple):
    """A term is a column that some point uses. Float32 values and norms are scaled."""

    rows: Rows
    terms: np.ndarray  # of each entry of `rows`
    starts: np.ndarray  # of each term's points and values
    points: np.ndarray
    values: np.ndarray
    levels: np.ndarray  # of each term: 0 for the commonest, and LEVELS if it is never skipped
    rests: np.ndarray  # (LEVELS + 1, points): the length on the terms of the levels before this one
    halves: np.ndarray  # half of each norm, less what rounding may add; infinite for padding
    scale: float
    doubt: float  # float32's error, as a share of both norms


class Queries(NamedTuple):
    rows: Rows
    terms: np.ndarray  # one past the last term, for a column that no point uses


class Scratch(NamedTuple):
    sums: np.ndarray  # of each point's overlap; -0.0 between queries
    spread: np.ndarray  # the query's value for each term; 0 between queries
    touched: np.ndarray
    hits: np.ndarray
    losses: np.ndarray  # in lines of LANES: each touched point's half norm less its overlap
    sizes: np.ndarray  # by level: the query's norm


@helper
def _norm_scale(index: Inverted) -> float:
    return index.scale if index.rows.metric == MANHATTAN else index.scale**2


@helper
def _spread(index: Inverted, queries: Queries, q: int, room: Scratch, factor: float) -> int:
    """Set or clear the query's values, and its norm by level. Returns how many postings it has."""
    rows, postings = queries.rows, 0
    for level in range(LEVELS + 1):
        room.sizes[level] = 0.0
    for entry in range(rows.starts[q], rows.starts[q + 1]):
        term, value = queries.terms[entry], rows.values[entry]
        room.spread[term] = value * factor
        room.sizes[index.levels[term]] += overlap(rows.metric, value, value)
        postings += index.starts[term + 1] - index.starts[term]
    return postings


@helper
def _add_up(
    index: Inverted, queries: Queries, q: int, room: Scratch, levels: tuple[int, int], notes: bool
) -> int:
    """Add the overlaps on the terms of these levels. Returns how many points it `notes`."""
    rows, sums, marks, count = queries.rows, room.sums, room.sums.view(np.int32), 0
    for entry in range(rows.starts[q], rows.starts[q + 1]):
        term = queries.terms[entry]
        if levels[0] <= index.levels[term] < levels[1]:
            value = np.float32(min(max(rows.values[entry] * index.scale, -1e30), 1e30))
            for at in range(index.starts[term], index.starts[term + 1]):
                point = np.uint32(index.points[unsigned(at)])
                if notes:
                    room.touched[count] = point
                    count = unsigned(count + (marks[point] == _UNTOUCHED))
                sums[point] += overlap(rows.metric, value, index.values[unsigned(at)])
    for at in range(count):
        point = np.uint32(room.touched[at])
        room.losses[at // LANES, at % LANES] = index.halves[point] - sums[point]
    for at in range(count, count + STRIDE):
        room.losses[at // LANES, at % LANES] = np.inf
    return count


@helper
def _passing(
    index: Inverted, room: Scratch, start: int, n_touched: int, rest: tuple, cut: float
) -> int:
    """Put in `room.hits` those of STRIDE points whose overlap may pass their half norm by `cut`.

    They are the touched ones from `start` on, or with none noted, all.
    """
    sums, halves, count, least = room.sums, index.halves, 0, np.float32(cut)
    if n_touched >= 0:
        mask = below(room.losses, start // STRIDE * 2, -least)
        mask |= below(room.losses, start // STRIDE * 2 + 1, -least) << LANES
        while mask:
            room.hits[count] = room.touched[unsigned(start + lowest_bit(mask))]
            mask, count = mask & (mask - 1), count + 1
        return count
    rests, own, found = index.rests[rest[0], start:], np.float32(rest[1]), np.int32(0)
    sums, halves = sums[start:], halves[start:]
    if index.rows.metric == MANHATTAN:
        for i in range(STRIDE):
            found = np.int32(found | (sums[i] + min(own, rests[i]) - halves[i] > least))
    else:
        for i in range(STRIDE):
            found = np.int32(found | (sums[i] + own * rests[i] - halves[i] > least))
    for i in range(STRIDE if found else 0):
        room.hits[count] = start + i
        most = sums[i] + overlap(index.rows.metric, own, rests[i])
        count = unsigned(count + (most - halves[i] > least))
    return count


@helper
def _clear(index: Inverted, queries: Queries, q: int, room: Scratch, n_touched: int) -> None:
    _spread(index, queries, q, room, 0.0)
    for at in range(n_touched):
        room.sums[np.uint32(room.touched[at])] = -0.0
    for point in range(len(room.sums) if n_touched < 0 else 0):
        room.sums[point] = -0.0


@helper
def _cut_for(index: Inverted, norm: float, value: float) -> float:
    """Under the overlap, less the half norm, of every point within this value."""
    cut = (norm * (1 - index.doubt) - value * (1 + index.doubt)) * _norm_scale(index) / 2
    return min(max(cut - _UNDERFLOW, -3e38), 1e20)


@helper
def _radius(
    index: Inverted,
    queries: Queries,
    q: int,
    room: Scratch,
    n_touched: int,
    rank: int,
    best: np.ndarray,
) -> float:
    """The distance of the farthest of `rank` points that seem nearest."""
    n, kth = len(index.rows.norms), place(best, rank)
    top = min(queries.rows.norms[q] * _norm_scale(index), 1e30)  # keeps the keys positive
    best.fill(np.inf)
    for point in range(rank):
        offer(best, 0, max(top - np.float64(room.sums[point] - index.halves[point]), 0.0), point)
    for start in range(0, n if n_touched < 0 else n_touched, STRIDE):
        cut = top - admission_bound(best, 0, kth, 1 - 1e-5)
        for at in range(_passing(index, room, start, n_touched, (0, 0.0), cut)):
            point = room.hits[at]
            if point >= rank:
                key = top - np.float64(room.sums[point] - index.halves[point])
                offer(best, 0, max(key, 0.0), point)
    radius, kept = 0.0, 0
    for lane in range(WIDTH):
        for level in range(best.shape[1]):
            if kept < rank:
                seed, kept = int(key_id(best[0, level, lane])), kept + 1
                found = spread_distance(queries.rows, q, room.spread, index.rows, seed, index.terms)
                radius = max(radius, found)
    return radius


@kernel
def sparse_nearest(
    index: Inverted, queries: Queries, span: tuple[int, int], rank: int, room: Scratch, out: Lists
) -> int:
    """Write the lists of a range of queries until the next may not fit. Returns where it stops."""
    rows, norms, marks = queries.rows, index.rows.norms, room.sums.view(np.int32)
    best, n, end = np.empty((1, rank // WIDTH + 1, WIDTH)), len(norms), 0
    for q in range(span[0], span[1]):
        if end + n > len(out.points):
            return q
        is_short, level, skipped = _spread(index, queries, q, room, 1.0) < n // 16, 0, 0.0
        most = rows.norms[q] * _SKIPPED_SHARE ** (2 - (rows.metric == MANHATTAN) * 0.5)
        while not is_short and level < LEVELS and skipped + room.sizes[level] <= most:
            level, skipped = level + 1, skipped + room.sizes[level]
        n_touched = _add_up(index, queries, q, room, (level, LEVELS + 1), is_short)
        n_touched = n_touched if is_short else -1
        radius = _radius(index, queries, q, room, n_touched, rank, best) * TIE
        value = as_value(rows.metric, radius)
        # Unless the skipped terms could give only a part of the overlap that a usual point needs,
        # too many points pass. Where many need none, it must be known which have none.
        needed = max(rows.norms[q] + norms[n // 2] - value, 0.0) / 2 * _SKIPPED_OVERLAP
        most = needed if rows.metric == MANHATTAN else needed**2 / norms[n // 2]
        most *= norms[min(4 * rank, n - 1)] > value - rows.norms[q]
        before = level
        while level and not skipped < most:
            level -= 1
            skipped = skipped - room.sizes[level]
        if level < before:
            _add_up(index, queries, q, room, (level, before), False)
        skipped = room.sizes[:level].sum()
        length = (skipped if rows.metric == MANHATTAN else math.sqrt(skipped)) * index.scale
        rest, cut, start = (level, min(length, 1e30)), _cut_for(index, rows.norms[q], value), end
        for first in range(0, n if n_touched < 0 else n_touched, STRIDE):
            for at in range(_passing(index, room, first, n_touched, rest, cut)):
                out.points[end] = room.hits[at]
                end += marks[room.hits[at]] != _UNTOUCHED or (skipped > 0 and room.hits[at] > 0)
        point, wanted = 0, rank if skipped == 0 else 1
        while wanted and point < n and (point == 0 or norms[point] <= value * TIE - rows.norms[q]):
            out.points[end], is_apart = point, marks[point] == _UNTOUCHED
            end, wanted, point = end + is_apart, (wanted - is_apart) * (skipped == 0), point + 1
        kept = start
        for at in range(start, end):
            out.points[kept] = point = out.points[at]
            out.distances[kept] = spread_distance(
                rows, q, room.spread, index.rows, point, index.terms
            )
            kept += out.distances[kept] <= radius
        sort_entries(out.points, out.distances, start, kept, ((kept - start) // 4) | 1)
        end = end_of_ties(out.distances, start, kept, min(rank, kept - start))
        out.starts[q - span[0]], out.stops[q - span[0]] = start, end
        _clear(index, queries, q, room, n_touched)
    return span[1]


@kernel
def sparse_reaching(
    index: Inverted,
    queries: Queries,
    span: tuple[int, int],
    reaches: np.ndarray,
    by_room: np.ndarray,
    room: Scratch,
    out: Lists,
) -> int:
    """Likewise, the points that have a query within their reach, in no order.

    `by_room` has first the points that reach the queries of the largest norm with no overlap.
    """
    rows, norms, marks, end = queries.rows, index.rows.norms, room.sums.view(np.int32), 0
    for q in range(span[0], span[1]):
        if end + len(norms) > len(out.points):
            return q
        _spread(index, queries, q, room, 1.0)
        n_touched, start = _add_up(index, queries, q, room, (0, LEVELS + 1), True), end
        for at in range(n_touched):
            out.points[end] = point = room.touched[at]
            cut = _cut_for(index, rows.norms[q], as_value(rows.metric, reaches[point]))
            end += room.sums[point] - index.halves[point] > cut
        for point in by_room:
            if as_value(rows.metric, reaches[point]) * TIE - norms[point] < rows.norms[q]:
                break
            out.points[end] = point
            end += marks[point] == _UNTOUCHED
        kept = start
        for at in range(start, end):
            out.points[kept] = point = out.points[at]
            out.distances[kept] = spread_distance(
                rows, q, room.spread, index.rows, point, index.terms
            )
            kept += out.distances[kept] <= reaches[point]
        out.starts[q - span[0]], out.stops[q - span[0]] = start, kept
        end = kept
        _clear(index, queries, q, room, n_touched)
    return span[1]
