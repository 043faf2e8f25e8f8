"""New rows so far away that every training point ties for their k-th place.

Listing those points for each row would take rows x points of time and memory. A box around the
points proves the tie instead, and one distance then stands for the whole list.
"""

import numpy as np

from fastoutlier._kernels.scores.view import Neighborhoods
from fastoutlier._kernels.search.distance import TIE, paired_distances
from fastoutlier._kernels.search.lists import Lists
from fastoutlier.space.training import TrainingSet

# Fewer points than this are cheap to list.
_LEAST_POINTS = 512
# Rounding to this many bits moves a distance by a quarter of the tie tolerance at most.
_BITS = 32


def remote_rows(training: TrainingSet, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The queries that provably tie with all points, and their distances, rounded to be shared."""
    if training.n_points < _LEAST_POINTS or not training.metric.is_compiled:
        return np.empty(0, np.int64), np.empty(0)
    low, high = training.box
    if not len(cells := np.flatnonzero((queries < low) | (queries > high))):
        return cells, np.empty(0)
    outside, code = np.unique(cells // queries.shape[1]), training.metric.code
    rows, each = queries[outside], np.arange(len(outside))
    nearest = paired_distances(code, rows, each, np.clip(rows, low, high), each)
    corners = np.where(rows - low > high - rows, low, high)
    farthest = paired_distances(code, rows, each, corners, each)
    tied = (farthest <= nearest * TIE) & (nearest > 0)  # a cosine distance may underflow
    fractions, exponents = np.frexp((nearest[tied] + farthest[tied]) / 2)
    return outside[tied], np.ldexp(np.rint(np.ldexp(fractions, _BITS)), exponents - _BITS)


def equidistant(points: np.ndarray, distances: np.ndarray) -> Neighborhoods:
    """For each distance, a new row's neighbourhood of all these points at that distance."""
    n, size = len(distances), len(points)
    starts = np.arange(n) * size
    lists = Lists(
        starts, starts + size, np.tile(points.astype(np.int32), n), distances.repeat(size)
    )
    return Neighborhoods(lists, distances, np.zeros(n, np.int64))
