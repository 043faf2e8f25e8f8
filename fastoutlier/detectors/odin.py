"""Outlier detection by reverse-neighbour count."""

import numpy as np

from fastoutlier._kernels.scores.density import Neighborhoods
from fastoutlier._kernels.scores.reverse import listed_rows
from fastoutlier._parallel import Workers
from fastoutlier.detectors.graph_detector import GraphDetector
from fastoutlier.detectors.thresholds import robust_fence
from fastoutlier.neighbors.graph import NeighborGraph

_RARE = 0.02


class ODIN(GraphDetector):
    """1 / (1 + the number of rows that have this row as a neighbour).

    Parameters and attributes are those of `LOF`, except that the default threshold is a robust
    fence over the scores, and:

    reverse_counts_ : how many rows have each training row as a neighbour.
    """

    def _default_threshold(self, scores: np.ndarray) -> float:
        # Counts near zero are too coarse for the fence alone: it flags many clean rows in few
        # dimensions, and passes the highest score, 1, in many.
        fence, rare = robust_fence(scores), float(np.quantile(scores, 1 - _RARE, method="higher"))
        if fence >= 1 and rare == 1:
            return 1.0
        return min(max(fence, rare), 0.5)

    def _score_graph(self, graph: NeighborGraph, workers: Workers) -> np.ndarray:
        self.reverse_counts_ = graph.reverse_counts
        return 1 / (1 + graph.point_reverse_counts)

    def _score_new(
        self, queries: np.ndarray, subjects: Neighborhoods, workers: Workers
    ) -> np.ndarray:
        return 1 / (1 + listed_rows(self._reverse_lists(queries, workers), self._training.weights))
