"""The local outlier factor."""

import numpy as np

from fastoutlier._kernels.scores.density import Neighborhoods, mean_reaches
from fastoutlier._kernels.search.lists import NO_LISTS
from fastoutlier._parallel import Workers
from fastoutlier.detectors.graph_detector import GraphDetector
from fastoutlier.detectors.thresholds import RATIO_THRESHOLD
from fastoutlier.neighbors.graph import NeighborGraph


class LOF(GraphDetector):
    """Local outlier factor: the mean reachability density of a row's neighbours, over its own.

    Inliers score about 1.

    Parameters
    ----------
    n_neighbors : how many distinct points a neighbourhood reaches. Copies and ties join it.
    metric : "euclidean", "manhattan", "chebyshev" or "cosine".
    search : "exact", or "approximate" for NN-descent, which suits very many wide rows.
    random_state : the seed of an approximate search.
    threshold : the score above which a row is an outlier; 1.5 by default.
    contamination : the share of rows to flag, in place of a threshold.
    n_jobs : threads; -1 uses every core.
    progress : whether to show a progress bar on standard error.

    Attributes
    ----------
    outlier_scores_ : one score for each training row; higher is more outlying.
    labels_ : -1 for an outlier, +1 for an inlier.
    threshold_, n_neighbors_ : the threshold and the k in use.
    estimated_recall_ : the share of true neighbours that the search found; 1 if it was exact.
    """

    def _default_threshold(self, scores: np.ndarray) -> float:
        return RATIO_THRESHOLD

    def _score_graph(self, graph: NeighborGraph, workers: Workers) -> np.ndarray:
        subjects = graph.neighborhoods
        self._mean_reaches = self._per_subject(mean_reaches, subjects, workers, self._k_distances)
        return self._density_ratios(
            subjects, NO_LISTS, self._mean_reaches, self._mean_reaches, workers
        )

    def _score_new(
        self, queries: np.ndarray, subjects: Neighborhoods, workers: Workers
    ) -> np.ndarray:
        own = self._per_subject(mean_reaches, subjects, workers, self._k_distances)
        return self._density_ratios(subjects, NO_LISTS, own, self._mean_reaches, workers)
