"""Detectors that score a neighbour graph."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from fastoutlier._kernels.scores.density import Neighborhoods, density_ratios
from fastoutlier._kernels.search.distance import TIE
from fastoutlier._kernels.search.lists import Lists, ranked_distances
from fastoutlier._parallel import Workers
from fastoutlier.detectors.base import Detector
from fastoutlier.neighbors.graph import CHUNK, NeighborGraph, build_graph, warn_if_shrunk
from fastoutlier.neighbors.metrics import copy_distance

# After an approximate search, this share of the points is searched exactly, within these limits.
_TOP_SHARE, _TOP_LEAST, _TOP_MOST = 0.0125, 500, 25_000
_MOST_ROUNDS = 4


class GraphDetector(Detector):
    """Subclasses score the distinct training points, and new rows from their neighbourhoods."""

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        metric: str = "euclidean",
        search: str = "exact",
        random_state: Any = 0,
        threshold: float | None = None,
        contamination: float | str = "auto",
        n_jobs: int | None = -1,
        progress: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.search = search
        self.random_state = random_state
        self.threshold = threshold
        self.contamination = contamination
        self.n_jobs = n_jobs
        self.progress = progress

    @abstractmethod
    def _score_graph(self, graph: NeighborGraph, workers: Workers) -> np.ndarray:
        """The score of each distinct point. Keeps whatever `_score_new` needs."""

    @abstractmethod
    def _score_new(
        self, queries: np.ndarray, subjects: Neighborhoods, workers: Workers
    ) -> np.ndarray:
        """The scores of rows that are no copy of a training point."""

    def _usable_k(self, graph: NeighborGraph) -> int:
        warn_if_shrunk(self.n_neighbors, graph.k, "distinct points")
        return graph.k

    def _fit_rows(self, X: np.ndarray, workers: Workers) -> np.ndarray:
        return self._fit_graph(
            build_graph(X, self.n_neighbors, self.metric, self.search, workers, self.random_state),
            workers,
        )

    def _fit_graph(self, graph: NeighborGraph, workers: Workers) -> np.ndarray:
        # The default cannot be told from a choice, so it yields to the graph's metric.
        if self.metric not in ("euclidean", graph.metric):
            raise ValueError(
                f"metric is {self.metric!r}, but the graph was built with {graph.metric!r}."
            )
        graph = graph.with_neighbors(self.n_neighbors)
        self.n_neighbors_ = self._usable_k(graph)
        self._training = graph.training
        self.estimated_recall_ = 1.0
        self._score_points(graph, workers)
        if graph.estimated_recall is not None:
            self.estimated_recall_ = graph.estimated_recall
            self._correct_top_scores(graph, workers)
        return self._point_scores[graph.training.point_of_row]

    def _score_points(self, graph: NeighborGraph, workers: Workers) -> None:
        self._k_distances = graph.neighborhoods.k_distances
        self._reaches = self._k_distances * TIE
        self._point_scores = self._score_graph(graph, workers)

    def _correct_top_scores(self, graph: NeighborGraph, workers: Workers) -> None:
        """Search the highest-scoring points exactly: NN-descent errs most on them.

        Their scores mostly fall, which brings others to the top, so this takes a few rounds.
        """
        n = len(self._point_scores)
        count = min(max(int(_TOP_SHARE * n), _TOP_LEAST), _TOP_MOST, n)
        exact = np.zeros(n, bool)
        for _ in range(_MOST_ROUNDS):
            top = np.argpartition(self._point_scores, -count)[-count:]
            if not len(pending := top[~exact[top]]):
                return
            exact[pending] = True
            graph = graph.with_exact_lists(pending, workers)
            self._score_points(graph, workers)

    def _score_rows(self, X: np.ndarray, workers: Workers) -> np.ndarray:
        return self._training.in_batches(X, self.n_neighbors_, self._score_batch, workers)

    def _score_batch(self, queries: np.ndarray, workers: Workers) -> np.ndarray:
        training = self._training
        rank = min(max(self.n_neighbors_, 1), len(training.points))
        lists = training.index.nearest(queries, rank, workers)
        subjects = Neighborhoods(
            lists, ranked_distances(lists, rank), np.zeros(len(queries), np.int64)
        )
        new = lists.distances[lists.starts] > copy_distance(training.metric)
        if new.all():
            return self._score_new(queries, subjects, workers)
        scores = self._point_scores[lists.points[lists.starts]]
        if new.any():
            scores[new] = self._score_new(queries[new], subjects.select(new), workers)
        return scores

    def _reverse_lists(self, queries: np.ndarray, workers: Workers) -> Lists:
        """R(q) of new rows: the training points that have q within their k-distance."""
        return self._training.index.within(
            queries, point_radii=self._reaches, workers=workers, remedy="Score fewer rows at once."
        )

    def _per_subject(
        self,
        kernel: Callable[..., None],
        subjects: Neighborhoods,
        workers: Workers,
        *arguments: object,
    ) -> np.ndarray:
        """Run `kernel(subjects, weights, *arguments, out)` on every core, and return `out`."""
        out, weights = np.empty(len(subjects.copies)), self._training.weights
        workers.over_ranges(
            lambda a, b: kernel(subjects.select(slice(a, b)), weights, *arguments, out[a:b]),
            len(out),
            CHUNK,
        )
        return out

    def _density_ratios(
        self,
        subjects: Neighborhoods,
        reverse: Lists,
        own_lengths: np.ndarray,
        lengths: np.ndarray,
        workers: Workers,
    ) -> np.ndarray:
        """Mean density of each subject's neighbours, reverse ones included, over its own."""
        out, weights = np.empty(len(own_lengths)), self._training.weights

        def run(start: int, stop: int) -> None:
            part = slice(start, stop)
            density_ratios(
                subjects.select(part),
                reverse.select(part),
                own_lengths[part],
                weights,
                lengths,
                out[part],
            )

        workers.over_ranges(run, len(out), CHUNK)
        return out
