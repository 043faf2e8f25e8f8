"""Influenced outlierness."""

import numpy as np

from fastoutlier._kernels.scores.density import Neighborhoods
from fastoutlier._parallel import Workers
from fastoutlier.detectors.graph_detector import GraphDetector
from fastoutlier.detectors.thresholds import RATIO_THRESHOLD
from fastoutlier.neighbors.graph import NeighborGraph


class INFLO(GraphDetector):
    """The mean density of a row's neighbours and reverse neighbours, over its own.

    Density is 1 / k-distance. The reverse neighbours keep the edge of a sparse cluster from
    looking outlying beside a dense one. Parameters and attributes are those of `LOF`.
    """

    def _default_threshold(self, scores: np.ndarray) -> float:
        return RATIO_THRESHOLD

    def _score_graph(self, graph: NeighborGraph, workers: Workers) -> np.ndarray:
        reverse, lengths = graph.reverse_lists(workers), self._k_distances
        return self._density_ratios(graph.neighborhoods, reverse, lengths, lengths, workers)

    def _score_new(
        self, queries: np.ndarray, subjects: Neighborhoods, workers: Workers
    ) -> np.ndarray:
        reverse = self._reverse_lists(queries, workers)
        return self._density_ratios(
            subjects, reverse, subjects.k_distances, self._k_distances, workers
        )
