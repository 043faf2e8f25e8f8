"""LOCI's multi-granularity deviation factor, at every radius of a list in one pass.

A count only steps up as the radius grows, and seldom. So each step is noted at the first radius
that sees it, and running sums then give the mean and the deviation at all radii.
"""

import math

import numpy as np

from fastoutlier._kernels.bits import unsigned
from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.scores.view import Neighborhoods
from fastoutlier._kernels.search.distance import TIE
from fastoutlier._kernels.search.lists import Lists

FEWEST_ROWS = 20
_SLOTS_PER_RADIUS = 8
_ROWS, _OWN, _COUNTS, _SQUARES = range(4)


@helper
def _slot(length: float, widest: float, n_slots: int) -> int:
    return unsigned(int(length / widest * n_slots))


@helper
def _first_radius(reaches: np.ndarray, guesses: np.ndarray, slot: int, length: float) -> int:
    i = guesses[slot]
    while reaches[unsigned(i)] < length:
        i += 1
    return i


@helper
def _note(
    steps: np.ndarray, rough: np.ndarray, radius: int, rows: int, count: int, more: int
) -> None:
    """So many `rows` each have their `count` raised by `more`, from this radius on."""
    i, added = unsigned(radius), np.uint64(rows * more)
    steps[i, _COUNTS] += added
    steps[i, _SQUARES] += added * np.uint64(2 * count + more)
    rough[i] += float(rows * more) * (2 * count + more)


@helper
def _largest_factor(steps: np.ndarray, rough: np.ndarray, size: int) -> float:
    """Squares are summed modulo 2**64, which keeps a small variance of large counts exact."""
    rows = own = counts = squares = np.uint64(0)
    rough_squares = best = 0.0
    for i in range(size):
        rows += steps[i, _ROWS]
        own += steps[i, _OWN]
        counts += steps[i, _COUNTS]
        squares += steps[i, _SQUARES]
        rough_squares += rough[i]
        if rows < FEWEST_ROWS or counts <= rows * own:
            continue
        floor = counts // rows
        rest = counts - floor * rows
        scatter = rough_squares - float(counts) ** 2 / rows
        if scatter < 2.0**62:
            scatter = float(squares - floor * (counts + rest)) - float(rest) ** 2 / rows
        if scatter > 0:
            best = max(best, float(counts - rows * own) / math.sqrt(scatter * rows))
    return best


@kernel
def deviation_factors(
    near: Neighborhoods, known: Lists, weights: np.ndarray, out: np.ndarray
) -> None:
    """Score each subject of `near`. `known` has each training point's list, itself first."""
    lists, longest = near.lists, 0
    for p in range(len(out)):
        longest = max(longest, lists.stops[p] - lists.starts[p])
    reaches, rough = np.empty(longest), np.empty(longest)
    steps = np.empty((longest, 4), np.uint64)
    guesses = np.empty(_SLOTS_PER_RADIUS * longest + 1, np.int64)
    for p in range(len(out)):
        start, size = lists.starts[p], lists.stops[p] - lists.starts[p]
        out[p] = 0.0
        if size == 0 or lists.distances[start + size - 1] <= 0:
            continue
        widest = lists.distances[start + size - 1] * TIE
        n_slots, filled = _SLOTS_PER_RADIUS * size, 0
        for i in range(size):
            reaches[i], rough[i] = lists.distances[start + i] * TIE, 0.0
            for line in range(4):
                steps[i, line] = 0
            while filled <= np.int64(_slot(reaches[i], widest, n_slots)):
                guesses[filled] = i
                filled += 1
        own = copies = near.copies[p] + 1
        steps[0, _ROWS] = steps[0, _OWN] = copies
        _note(steps, rough, 0, copies, 0, copies)
        for entry in range(start, start + size):
            o, length = lists.points[entry], lists.distances[entry]
            rows, count = weights[o], 0
            joins = _first_radius(reaches, guesses, _slot(length, widest, n_slots), length)
            steps[joins, _ROWS] += np.uint64(rows)
            if 2 * length <= widest:
                i = _first_radius(reaches, guesses, _slot(2 * length, widest, n_slots), 2 * length)
                steps[i, _OWN] += np.uint64(rows)
                _note(steps, rough, i, copies, own, rows)
                own += rows
            other, stop = known.starts[o], known.stops[o]
            while other < stop and 2 * known.distances[unsigned(other)] <= reaches[joins]:
                count += weights[unsigned(known.points[unsigned(other)])]
                other += 1
            _note(steps, rough, joins, rows, 0, count)
            while other < stop and 2 * known.distances[unsigned(other)] <= widest:
                twice = 2 * known.distances[unsigned(other)]
                i = _first_radius(reaches, guesses, _slot(twice, widest, n_slots), twice)
                more = weights[unsigned(known.points[unsigned(other)])]
                _note(steps, rough, i, rows, count, more)
                count += more
                other += 1
        out[p] = _largest_factor(steps, rough, size)
