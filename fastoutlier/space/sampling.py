"""Samples of rows, and the middle and the scale that they show."""

import math

import numpy as np

from fastoutlier._validation import largest_magnitude

# Up to this many tied rows are sorted on all columns at once.
_FEW_ROWS = 256


def unit_scale(magnitude: float, exponent: int = 0) -> float:
    """The power of two that brings `magnitude` just under 2**exponent."""
    return math.ldexp(1.0, min(exponent - math.frexp(magnitude)[1], 1000))


def bulk_scale(points: np.ndarray, centre: np.ndarray | float, exponent: int) -> float:
    """`unit_scale` of the largest value, unless that would take a usual row's offset under 1.

    So a few huge values cannot make the squares of the others underflow. They pass 2**exponent.
    """
    extents = np.sort(np.abs(points[:: 1 + len(points) // 32] - centre).max(axis=1))
    usual = float(extents[len(extents) // 2])
    scale = unit_scale(largest_magnitude(points), exponent)
    return max(scale, unit_scale(usual)) if usual else scale


def spaced(total: int, count: int) -> np.ndarray:
    """Up to `count` sorted positions over `range(total)`, at uneven gaps that follow no period."""
    if count >= total:
        return np.arange(total)
    edges = np.arange(count + 1) * total // count
    return edges[:-1] + (np.arange(count) * 0.618034 % 1 * np.diff(edges)).astype(np.int64)


def sampled_centre(points: np.ndarray) -> np.ndarray:
    """A middle that outliers don't move."""
    sample = points[:: 1 + len(points) // 64]
    return np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)


def sample_by_value(X: np.ndarray, count: int, random: np.random.RandomState) -> np.ndarray:
    """Positions of up to `count` rows: one at random from each equal stretch of the sorted rows.

    So the sample depends on neither their order nor the columns' units.
    """
    count = min(count, len(X))
    edges = np.arange(count + 1) * len(X) // count
    ranks = random.randint(edges[:-1], edges[1:])
    # Column by column, sort only those runs of tied rows that hold a wanted rank.
    order, runs = np.arange(len(X)), [(0, len(X), 0)]
    while runs:
        start, stop, column = runs.pop()
        rows = order[start:stop]
        if len(rows) <= _FEW_ROWS:
            rows[:] = rows[np.lexsort(X[rows, column:].T[::-1])]
            continue
        values = X[rows, column]
        by_value = values.argsort()
        rows[:], values = rows[by_value], values[by_value]
        if column + 1 < X.shape[1]:
            wanted = np.unique(values[ranks[slice(*ranks.searchsorted([start, stop]))] - start])
            starts, stops = (
                start + values.searchsorted(wanted, side) for side in ("left", "right")
            )
            tied = stops - starts > 1
            runs += [(a, b, column + 1) for a, b in zip(starts[tied], stops[tied], strict=True)]
    return order[ranks]
