"""FINFLO: INFLO with pruning."""

import numpy as np

from fastoutlier._kernels.scores.density import (
    Neighborhoods,
    centroid_factors,
    finflo_lengths,
    is_pruned,
)
from fastoutlier._kernels.scores.reverse import listed_rows
from fastoutlier._kernels.search.lists import Lists
from fastoutlier._parallel import Workers
from fastoutlier.detectors.graph_detector import GraphDetector
from fastoutlier.detectors.thresholds import RATIO_THRESHOLD
from fastoutlier.neighbors.graph import NeighborGraph


class FINFLO(GraphDetector):
    """INFLO that skips rows at the centre of their neighbourhood.

    Such a row is pruned, and scores at most 1. Of the others, only those with fewer reverse
    neighbours than the mean take them into account. Density is 1 / k-distance plus
    exp(-k-distance), so scores depend on the data's unit. Parameters are those of `LOF`.

    Attributes
    ----------
    pruned_ : whether each training row was pruned.
    centroid_factors_ : the mean k-distance of each row's neighbours, over its own.
    reverse_counts_ : how many rows have each row as a neighbour.
    """

    def _default_threshold(self, scores: np.ndarray) -> float:
        return RATIO_THRESHOLD

    def _score_graph(self, graph: NeighborGraph, workers: Workers) -> np.ndarray:
        subjects, rows = graph.neighborhoods, graph.training.point_of_row
        self._lengths = finflo_lengths(self._k_distances)
        factors = self._per_subject(centroid_factors, subjects, workers, self._k_distances)
        pruned = is_pruned(factors)
        self.centroid_factors_, self.pruned_ = factors[rows], pruned[rows]
        self.reverse_counts_ = graph.reverse_counts
        self._mean_reverse_count = float(self.reverse_counts_.mean())
        wanted = ~pruned & (graph.point_reverse_counts < self._mean_reverse_count)
        reverse = graph.reverse_lists(workers, wanted).select(~pruned)
        return self._scores(subjects, factors, pruned, reverse, workers)

    def _score_new(
        self, queries: np.ndarray, subjects: Neighborhoods, workers: Workers
    ) -> np.ndarray:
        factors = self._per_subject(centroid_factors, subjects, workers, self._k_distances)
        pruned = is_pruned(factors)
        if pruned.all():
            return 1 / factors
        reverse = self._reverse_lists(queries[~pruned], workers)
        wanted = listed_rows(reverse, self._training.weights) < self._mean_reverse_count
        reverse = reverse._replace(stops=np.where(wanted, reverse.stops, reverse.starts))
        return self._scores(subjects, factors, pruned, reverse, workers)

    def _scores(
        self,
        subjects: Neighborhoods,
        factors: np.ndarray,
        pruned: np.ndarray,
        reverse: Lists,
        workers: Workers,
    ) -> np.ndarray:
        """`reverse` has a list for each subject that is not pruned."""
        scores = np.divide(1, factors, out=np.empty_like(factors), where=pruned)
        rest = np.flatnonzero(~pruned)
        subjects = subjects.select(rest)
        own = finflo_lengths(subjects.k_distances)
        scores[rest] = self._density_ratios(subjects, reverse, own, self._lengths, workers)
        return scores
