"""Angle-based outlier detection over the nearest neighbours."""

import numpy as np

from fastoutlier._kernels.scores.angles import angle_lengths
from fastoutlier._kernels.scores.density import Neighborhoods
from fastoutlier._kernels.search.distance import TIE
from fastoutlier._kernels.search.lists import Lists
from fastoutlier._parallel import Workers
from fastoutlier.detectors.graph_detector import GraphDetector
from fastoutlier.neighbors.build import spaced
from fastoutlier.neighbors.graph import NeighborGraph

# Work grows with the square of a neighbourhood, and a far row ties with every training point.
_MOST_EXTRA_TIES = 128
_STEPS_PER_TASK = 1 << 24


class ABOD(GraphDetector):
    """How little the angles between a row's neighbours vary, as seen from the row.

    The paper's factor is a weighted variance, low for outliers. The score is that variance to the
    power -1/4: a length, high for outliers. `metric` chooses the neighbours; angles are Euclidean.
    Parameters and attributes are those of `LOF`, except that the default threshold is a robust
    fence over the scores.
    """

    def _score_graph(self, graph: NeighborGraph, workers: Workers) -> np.ndarray:
        return self._score_new(graph.training.points, graph.neighborhoods, workers)

    def _score_new(
        self, queries: np.ndarray, subjects: Neighborhoods, workers: Workers
    ) -> np.ndarray:
        points, weights, out = self._training.points, self._training.weights, np.empty(len(queries))
        most = self.n_neighbors_ + _MOST_EXTRA_TIES

        def run(start: int, stop: int) -> None:
            part = subjects.select(slice(start, stop))
            part = part._replace(lists=_thin_ties(part.lists, points, most))
            angle_lengths(part, queries[start:stop], points, weights, out[start:stop])

        typical = min(float(np.mean(subjects.lists.stops - subjects.lists.starts)) + 1, most)
        size = max(1, int(_STEPS_PER_TASK / (typical**2 * (points.shape[1] + 8))))
        workers.over_ranges(run, len(out), size, "Angles")
        return out


def _thin_ties(lists: Lists, points: np.ndarray, most: int) -> Lists:
    """Cut lists to `most` entries. The ties that stay are spread evenly, in order of value."""
    long = np.flatnonzero(lists.stops - lists.starts > most)
    if not len(long):
        return lists
    lists = lists.compact()
    for i in long:
        start, stop = lists.starts[i], lists.stops[i]
        distances = lists.distances[start:stop]
        first_tie = start + np.searchsorted(distances, distances[-1] / TIE**2)
        tied = lists.points[first_tie:stop]
        kept = np.lexsort(points[tied].T)[spaced(len(tied), start + most - first_tie)]
        lists.points[first_tie : first_tie + len(kept)] = tied[kept]
        lists.stops[i] = first_tie + len(kept)
    return lists
