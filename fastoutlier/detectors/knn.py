"""Distance to the k nearest rows."""

from typing import Any

import numpy as np

from fastoutlier._kernels.scores.density import Neighborhoods, row_distances
from fastoutlier._parallel import Workers
from fastoutlier._validation import check_choice
from fastoutlier.detectors.graph_detector import GraphDetector
from fastoutlier.neighbors.graph import NeighborGraph, warn_if_shrunk


class KNN(GraphDetector):
    """The distance to the k-th nearest other row, copies counted.

    Parameters and attributes are those of `LOF`, except that the default threshold is a robust
    fence over the scores, and:

    method : "kth", or "mean" for the mean distance to the k nearest rows.
    """

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        method: str = "kth",
        metric: str = "euclidean",
        search: str = "exact",
        random_state: Any = 0,
        threshold: float | None = None,
        contamination: float | str = "auto",
        n_jobs: int | None = -1,
        progress: bool = False,
    ) -> None:
        super().__init__(
            n_neighbors,
            metric=metric,
            search=search,
            random_state=random_state,
            threshold=threshold,
            contamination=contamination,
            n_jobs=n_jobs,
            progress=progress,
        )
        self.method = method

    def _fit(self, X: object) -> None:
        check_choice("method", self.method, ("kth", "mean"))
        super()._fit(X)

    def _usable_k(self, graph: NeighborGraph) -> int:
        k = min(graph.n_neighbors, len(graph.training.point_of_row) - 1)
        warn_if_shrunk(self.n_neighbors, k, "rows")
        return k

    def _score_graph(self, graph: NeighborGraph, workers: Workers) -> np.ndarray:
        self._mean = self.method == "mean"
        return self._score_new(graph.training.points, graph.neighborhoods, workers)

    def _score_new(
        self, queries: np.ndarray, subjects: Neighborhoods, workers: Workers
    ) -> np.ndarray:
        return self._per_subject(row_distances, subjects, workers, self.n_neighbors_, self._mean)
