"""ABOD's weighted variance of angles."""

import math

import numpy as np

from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.scores.density import Neighborhoods
from fastoutlier._kernels.search.distance import EUCLIDEAN, distance

# In units set by a row's two nearest points. Below it, a variance is rounding error or zero.
_LEAST_VARIANCE = 1e-18


@helper
def _pair_variance(
    directions: np.ndarray, nearness: np.ndarray, rows: np.ndarray, size: int, cosines: np.ndarray
) -> float:
    """The variance of cos * w over all pairs of rows, each weighted by its w.

    `directions[:, i]` is a unit vector that `rows[i]` rows share. A pair's w is the product of
    its nearnesses.
    """
    total = mean = squares = 0.0
    for i in range(size):
        for j in range(i):
            cosines[j] = 0.0
        for column in range(len(directions)):
            own = directions[column, i]
            for j in range(i):
                cosines[j] += own * directions[column, j]
        cosines[i] = 1.0
        # This point's pairs are summed about their first, then merged, so that nothing cancels.
        partners = i + (rows[i] > 1)
        first = cosines[0] * nearness[i] * nearness[0]
        weights = shifts = shifts_squared = 0.0
        for j in range(partners):
            w = nearness[i] * nearness[j]
            weight = w * rows[i] * (rows[j] if j < i else (rows[i] - 1) / 2)
            shift = cosines[j] * w - first
            weights += weight
            shifts += weight * shift
            shifts_squared += weight * shift * shift
        if weights > 0:
            step = first + shifts / weights - mean
            squares += shifts_squared - shifts * (shifts / weights)
            squares += step * step * total * (weights / (total + weights))
            total += weights
            mean += step * (weights / total)
    return squares / total if total > 0 else 0.0


@kernel
def angle_lengths(
    subjects: Neighborhoods,
    queries: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each subject's variance to the power -1/4, times the share of N(p) that isn't its copies."""
    lists, widest = subjects.lists, 1
    for p in range(len(out)):
        widest = max(widest, lists.stops[p] - lists.starts[p])
    directions = np.empty((points.shape[1], widest))
    nearness, rows, cosines = np.empty(widest), np.empty(widest), np.empty(widest)
    for p in range(len(out)):
        size = lists.stops[p] - lists.starts[p]
        nearest = second = np.inf
        others = 0.0
        for i in range(size):
            o = lists.points[lists.starts[p] + i]
            length = distance(EUCLIDEAN, queries, p, points, o)
            for column in range(points.shape[1]):
                directions[column, i] = (points[o, column] - queries[p, column]) / length
            nearness[i], rows[i] = length, weights[o]
            others += weights[o]
            for _ in range(min(weights[o], 2)):
                nearest, second = min(nearest, length), min(second, max(nearest, length))
        if size == 0:
            out[p] = 0.0
            continue
        # In this unit no pair's w passes 1, whatever the data's own unit.
        unit = math.sqrt(nearest) * math.sqrt(second) if others > 1 else nearest
        for i in range(size):
            nearness[i] = unit / nearness[i]
        variance = max(_pair_variance(directions, nearness, rows, size, cosines), _LEAST_VARIANCE)
        out[p] = unit / math.sqrt(math.sqrt(variance)) * (others / (others + subjects.copies[p]))
