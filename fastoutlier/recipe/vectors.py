"""Judges a vector as one thing: by its neighbours, its length and its widest dimension."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.auto.vectors import centre_vectors
from fastoutlier._parallel import SERIAL, Workers
from fastoutlier.index.search import nearest
from fastoutlier.space.metrics import METRICS
from fastoutlier.space.training import TrainingSet

_NEIGHBORS = 5
_MOST_REFERENCES, _FEWEST_REFERENCES, _REFERENCE_VALUES = 4096, 512, 1 << 21
_SUMMARY_ROWS, _MEASURED_ROWS = 255, 1024
# Vectors of unit length differ in it by rounding alone.
_LEAST_SHARES = np.array([0.01, 0.05, 0.01])
LEAST_RANGE = 1e-12  # in scales


class Vector(NamedTuple):
    centre: np.ndarray
    scale: float
    widths: np.ndarray  # of each dimension, in scales; a dead one has the usual width
    references: np.ndarray  # distinct, centred and scaled, in float32
    usual: np.ndarray  # the median of each of the three measures
    ranges: np.ndarray  # from there to a high value


def learn_vector(sample: np.ndarray, random: np.random.RandomState, workers: Workers) -> Vector:
    """`sample` is in an order that doesn't depend on the table's."""
    known = np.flatnonzero(np.isfinite(sample).any(axis=1))
    order = known[random.permutation(len(known))] if len(known) else np.zeros(1, int)
    lines = np.sort(sample[order[:_SUMMARY_ROWS]].T.copy())  # stray words and gaps come last
    ranks = np.maximum(np.isfinite(lines).sum(axis=1, keepdims=True) - 1, 0) * [1, 5, 9] // 10
    low, centre, high = np.nan_to_num(np.take_along_axis(lines, ranks, 1).T.copy(), posinf=0)
    scale = float(np.median(high - low) or (high - low).max() or np.abs(centre).max() or 1)
    widths = np.maximum((high - low) / scale, 1)
    count = np.clip(_REFERENCE_VALUES // len(centre), _FEWEST_REFERENCES, _MOST_REFERENCES)
    points = centre_vectors(sample[order[:count]], centre, scale, widths)[0].astype(np.float32)
    vector = Vector(centre, scale, widths, distinct_rows(points), np.zeros(3), np.ones(3))
    measures = VectorJudge(vector).measures(sample[order[-_MEASURED_ROWS:]], workers)
    usual = np.median(measures, axis=1)
    upper, top = np.quantile(_deviations(measures, usual), [0.75, 0.99], axis=1)
    # The 99th percentile, unless many rows are outliers.
    ranges = np.maximum(np.minimum(top, 5 * upper), _LEAST_SHARES * usual)
    return vector._replace(usual=usual, ranges=np.where(ranges > LEAST_RANGE, ranges, 1.0))


def distinct_rows(points: np.ndarray) -> np.ndarray:
    return points[np.unique((points + 0).view(f"V{points[0].nbytes}"), return_index=True)[1]]


def _deviations(measures: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """A length may be too short as well, as when an embedding failed and left zeros."""
    deviations = measures - usual[:, None]
    deviations[1] = np.abs(deviations[1])
    return deviations


class VectorJudge:
    def __init__(self, vector: Vector) -> None:
        self.vector = vector

    @cached_property
    def _references(self) -> TrainingSet:
        return TrainingSet(METRICS["euclidean"], self.vector.references.astype(np.float64))

    def centred(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return centre_vectors(np.ascontiguousarray(cells), *self.vector[:3])

    def _nearest(self, points: np.ndarray, workers: Workers) -> tuple[np.ndarray, np.ndarray]:
        """The distances and positions of the nearest references, apart from the row itself."""
        rank = min(_NEIGHBORS + 1, len(self.vector.references))
        lists = nearest(self._references, points, rank, workers)
        is_copy = (lists.distances[lists.starts] == 0) & (rank > 1)
        places = (lists.starts + is_copy)[:, None] + np.arange(max(rank - 1, 1))
        return lists.distances[places], lists.points[places]

    def measures(self, cells: np.ndarray, workers: Workers = SERIAL) -> np.ndarray:
        """Each row's mean distance to its neighbours, its length, and its widest dimension."""
        points, sizes = self.centred(cells)
        return np.vstack([self._nearest(points, workers)[0].mean(axis=1), sizes])

    def strangeness(self, cells: np.ndarray) -> np.ndarray:
        """About a half for a usual vector, 1 for one in a hundred, and 0 for a gap."""
        measures, vector = self.measures(cells), self.vector
        deviations = _deviations(measures, vector.usual) / vector.ranges[:, None]
        deviations[1:] = 2 * deviations[1:] - 1.5  # these two count only well past their range
        is_known, past = (measures[1] > 0) | ~np.isnan(cells[:, 0]), deviations.max(axis=0) - 1
        return is_known * 2 ** np.minimum(past, 2) * np.maximum(past - 1, 1)

    def expected(self, cells: np.ndarray) -> np.ndarray:
        """The mean of the nearest references."""
        references, vector = self.vector.references, self.vector
        near = self._nearest(self.centred(cells)[0], SERIAL)[1]
        return vector.centre + vector.scale * references[near].mean(axis=1, dtype=np.float64)
