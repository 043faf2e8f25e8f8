"""Finds the rows that are copies of one point."""

import math

import numpy as np

from fastoutlier._kernels.bits import unsigned
from fastoutlier._kernels.jit import kernel
from fastoutlier._kernels.search.distance import COSINE, distance
from fastoutlier._kernels.search.magnitude import largest_absolute

# Unit rows this close differ by rounding alone: a chord of 16 float64 epsilons.
SAME_CHORD = 2.0**-48
SAME_COSINE = 0.5 * SAME_CHORD**2

_TOGETHER = 8
_MIX = np.uint64(0x9E3779B97F4A7C15)


@kernel
def distinct_rows(X: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct points among `X[rows]`, and which of them each row is."""
    columns = X.shape[1]
    points = np.empty((len(rows), columns))
    # Gathered first, so that the cache misses overlap.
    for i in range(len(rows)):
        for column in range(columns):
            points[i, column] = X[rows[i], column] + 0.0  # turns -0.0 into 0.0
    bits = 2
    while 1 << bits < 4 * len(rows):
        bits += 1
    table = np.empty(1 << bits, np.int32)
    for slot in range(len(table)):
        table[slot] = -1
    point_of_row = np.empty(len(rows), np.int32)
    found = 0
    for i in range(len(rows)):
        digest = np.uint64(0)
        for column in range(columns):
            digest = (digest ^ np.float64(points[i, column]).view(np.uint64)) * _MIX
            digest ^= digest >> np.uint64(32)
        slot = int(np.int64((digest * _MIX) >> np.uint64(64 - bits)))
        while table[slot] >= 0:
            column = 0
            while column < columns and points[table[slot], column] == points[i, column]:
                column += 1
            if column == columns:
                break
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot] = found
            if found < i:
                for column in range(columns):
                    points[found, column] = points[i, column]
            found += 1
        point_of_row[i] = table[slot]
    return points[:found], point_of_row


@kernel
def place_bucket(
    X: np.ndarray,
    rows: np.ndarray,
    local_point_of_row: np.ndarray,
    order: np.ndarray,
    first: int,
    points: np.ndarray,
    weights: np.ndarray,
    point_of_row: np.ndarray,
) -> None:
    """Number a bucket's points from `first` in the given `order`, and write the last three."""
    numbers, row_of = np.empty(len(order), np.int64), np.empty(len(order), np.int64)
    for i in range(len(order)):
        numbers[order[i]] = first + i
    for i in range(len(rows)):
        point = numbers[local_point_of_row[i]]
        point_of_row[rows[i]] = point
        weights[point] += 1
        row_of[unsigned(point - first)] = rows[i]
    # Gathered last, so that the cache misses overlap.
    for i in range(len(order)):
        for column in range(points.shape[1]):
            points[unsigned(first + i), column] = X[unsigned(row_of[i]), column] + 0.0


@kernel
def unit_rows(X: np.ndarray, out: np.ndarray) -> None:
    """Scale each row to length 1, unless it is all zeros."""
    squares, lost = np.empty(_TOGETHER), np.empty(_TOGETHER)
    for first in range(0, len(X), _TOGETHER):
        count = min(_TOGETHER, len(X) - first)
        for i in range(count):
            row = unsigned(first + i)
            largest = largest_absolute(X[row])
            if largest == 0:
                largest = 1.0
            for column in range(X.shape[1]):
                out[row, column] = X[row, column] / largest
            squares[i] = lost[i] = 0.0
        # A compensated sum keeps a row's multiples within SAME_CHORD however wide it is.
        # Each step waits for the last, so several rows go side by side.
        for column in range(X.shape[1]):
            for i in range(count):
                value = out[unsigned(first + i), column]
                term = value * value - lost[i]
                total = squares[i] + term
                lost[i] = (total - squares[i]) - term
                squares[i] = total
        for i in range(count):
            scale = 1 / math.sqrt(squares[i]) if squares[i] else 0.0
            for column in range(X.shape[1]):
                out[unsigned(first + i), column] *= scale


@kernel
def merge_near_copies(
    units: np.ndarray, order: np.ndarray, shadows: np.ndarray, window: float
) -> None:
    """Overwrite each unit row with an earlier one that differs by rounding alone.

    `order` sorts the rows by `shadows`, a projection in which such rows lie within `window`.
    """
    kept = np.empty(len(order), np.int64)
    n_kept = 0
    for row in order:
        i = n_kept - 1
        match = -1
        while match < 0 and i >= 0 and shadows[row] - shadows[kept[i]] <= window:
            if distance(COSINE, units, row, units, kept[i]) <= SAME_COSINE:
                match = kept[i]
            i -= 1
        if match < 0:
            kept[n_kept] = row
            n_kept += 1
        else:
            for column in range(units.shape[1]):
                units[row, column] = units[match, column]
