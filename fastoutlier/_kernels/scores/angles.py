"""ABOD's weighted variance of angles."""

import math

import numpy as np

from fastoutlier._kernels.jit import helper
from fastoutlier._kernels.scores.pairs import angle_moments
from fastoutlier._kernels.scores.view import MOST_EXTRA_TIES, View
from fastoutlier._kernels.search.distance import EUCLIDEAN, TIE, distance

# In units set by a row's two nearest points. Below it, a variance is rounding error or zero.
_LEAST_VARIANCE = 1e-18


@helper
def _pair_variance(
    directions: np.ndarray, nearness: np.ndarray, rows: np.ndarray, size: int
) -> float:
    """The variance of cos * w over all pairs of rows, each weighted by its w.

    `directions[:, i]` is a unit vector that `rows[i]` rows share. A pair's w is the product of
    its nearnesses.
    """
    total = mean = squares = 0.0
    for i in range(size):
        # This point's pairs are summed about their first, then merged, so that nothing cancels.
        cosine = 0.0
        for column in range(len(directions)):
            cosine += directions[column, i] * directions[column, 0]
        first = cosine * nearness[i] * nearness[0]
        weights, shifts, shifts_squared = angle_moments(directions, i, nearness, rows, first)
        if rows[i] > 1:  # its copies pair with each other
            w = nearness[i] * nearness[i]
            weight, shift = w * (rows[i] - 1) / 2, w - first
            weights += weight
            shifts += weight * shift
            shifts_squared += weight * shift * shift
        weights, shifts, shifts_squared = (
            weights * rows[i],
            shifts * rows[i],
            shifts_squared * rows[i],
        )
        if weights > 0:
            step = first + shifts / weights - mean
            squares += shifts_squared - shifts * (shifts / weights)
            squares += step * step * total * (weights / (total + weights))
            total += weights
            mean += step * (weights / total)
    return squares / total if total > 0 else 0.0


@helper
def _is_after(points: np.ndarray, a: int, b: int) -> bool:
    """Orders distinct points by their last column, then by the one before, and so on."""
    column = points.shape[1] - 1
    while column and points[a, column] == points[b, column]:
        column -= 1
    return points[a, column] > points[b, column]


@helper
def choose_points(view: View, p: int) -> int:
    """Put p's list in `view.lines[0]`, and return its size.

    Work grows with its square, so a crowd of ties is thinned: evenly, in order of value.
    """
    lists, line, most = view.near.lists, view.lines[0], view.k + MOST_EXTRA_TIES
    start, size = lists.starts[p], lists.stops[p] - lists.starts[p]
    for i in range(size):
        line[i] = lists.points[start + i]
    if size <= most:
        return size
    first = 0
    while lists.distances[start + first] < lists.distances[start + size - 1] / TIE**2:
        first += 1
    gap = size
    while gap > 1:  # Shell sort
        gap = (gap // 3) | 1
        for i in range(first + gap, size):
            while i - gap >= first and _is_after(view.points, int(line[i - gap]), int(line[i])):
                line[i - gap], line[i] = line[i], line[i - gap]
                i -= gap
    tied, kept = size - first, most - first
    for i in range(kept):
        low, high = i * tied // kept, (i + 1) * tied // kept
        line[first + i] = line[first + low + int(i * 0.618034 % 1 * (high - low))]
    return most


@helper
def angle_length(view: View, p: int) -> float:
    """The variance to the power -1/4, times the share of N(p) that isn't p's copies."""
    points, queries, size = view.points, view.queries, choose_points(view, p)
    if size == 0:
        return 0.0
    table = view.table
    directions, nearness, rows = table[2:], table[0], table[1]
    nearest = second = np.inf
    others = 0.0
    for i in range(size):
        o = int(view.lines[0, i])
        length = distance(EUCLIDEAN, queries, p, points, o)
        for column in range(points.shape[1]):
            directions[column, i] = (points[o, column] - queries[p, column]) / length
        nearness[i], rows[i] = length, view.weights[o]
        others += view.weights[o]
        for _ in range(min(view.weights[o], 2)):
            nearest, second = min(nearest, length), min(second, max(nearest, length))
    # In this unit no pair's w passes 1, whatever the data's own unit.
    unit = math.sqrt(nearest) * math.sqrt(second) if others > 1 else nearest
    for i in range(size):
        nearness[i] = unit / nearness[i]
    variance = max(_pair_variance(directions, nearness, rows, size), _LEAST_VARIANCE)
    return unit / math.sqrt(math.sqrt(variance)) * (others / (others + view.near.copies[p]))
