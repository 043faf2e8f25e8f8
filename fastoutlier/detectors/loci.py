"""The local correlation integral."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from fastoutlier._kernels.scores.granularity import deviation_factors
from fastoutlier._kernels.scores.view import Neighborhoods
from fastoutlier._kernels.search.lists import Lists, ranked_distances
from fastoutlier._parallel import Workers
from fastoutlier.detectors.list_detector import ListDetector
from fastoutlier.detectors.state import FINITE, PerPoint, Within
from fastoutlier.graph.building import warn_if_shrunk
from fastoutlier.graph.neighbor_graph import NeighborGraph
from fastoutlier.index.approximate import nearest_as_fitted
from fastoutlier.space.training import TrainingSet

_TASK_WORK = 1 << 23  # pairs of list entries


class LOCIState(NamedTuple):
    """New rows read the points' lists, so those are kept. Each begins with its own point."""

    training: TrainingSet
    k: Annotated[int, Within(lambda s: min(1, s.points - 1), lambda s: s.points - 1)]
    estimated_recall: Annotated[float, Within(0, 1)]
    sizes: Annotated[np.ndarray, Within(1, lambda s: s.points, ("points",), np.int64)]
    neighbors: Annotated[np.ndarray, Within(0, lambda s: s.points - 1, ("entries",), np.int32)]
    distances: Annotated[np.ndarray, Within(0, FINITE / 4, ("entries",))]
    point_scores: PerPoint


@dataclass(repr=False, eq=False)
class LOCI(ListDetector):
    """By how many standard deviations a row has fewer close rows than its neighbours have.

    The score is the largest over all radii that hold 20 rows or more, up to the k-th neighbour.
    With `n_neighbors` one less than the rows, this is the paper's exact method, which takes
    `threshold=3`. Parameters and attributes are those of `LOF`, but `n_neighbors` defaults to 100.
    """

    n_neighbors: int = 100

    _State = LOCIState

    def _fit_rows(self, X: np.ndarray, workers: Workers) -> LOCIState:
        return self._fit_graph(self._graph(X, workers), workers)

    def _fit_graph(self, graph: NeighborGraph, workers: Workers) -> LOCIState:
        graph, training = graph.with_neighbors(self.n_neighbors), graph.training
        self._refuse_sparse(training.metric.is_sparse)
        warn_if_shrunk(self.n_neighbors, graph.k, training.n_points, "distinct points")
        lists = graph._lists.compact()
        scores = _scores(graph.neighborhoods, lists, training.weights, graph.k, workers)
        recall = 1.0 if graph.estimated_recall is None else graph.estimated_recall
        kept = lists.stops - lists.starts, lists.points, lists.distances
        return LOCIState(training.to_keep(), graph.k, recall, *kept, scores)

    def _adopt(self, state: LOCIState) -> np.ndarray:
        stops = np.cumsum(state.sizes)
        if stops[-1] != len(state.neighbors):
            raise ValueError("the sizes don't fit the neighbours.")
        self._lists = Lists(stops - state.sizes, stops, state.neighbors, state.distances)
        self._state = state
        self.n_neighbors_, self.estimated_recall_ = state.k, state.estimated_recall
        return state.point_scores[state.training.point_of_row]

    def _score_rows(self, X: np.ndarray, workers: Workers) -> np.ndarray:
        return self._state.training.in_batches(X, self._state.k, self._score_batch, workers)

    def _score_batch(self, queries: np.ndarray, workers: Workers) -> np.ndarray:
        state, training, rank = self._state, self._state.training, max(self._state.k, 1)
        lists = nearest_as_fitted(training, queries, rank, workers)
        near = Neighborhoods(lists, ranked_distances(lists, rank), np.zeros_like(lists.starts))
        scores = state.point_scores[lists.points[lists.starts]]
        if (new := ~training.are_copies(queries, lists)).any():
            scores[new] = _scores(near.select(new), self._lists, training.weights, rank, workers)
        return scores


def _scores(
    near: Neighborhoods, known: Lists, weights: np.ndarray, k: int, workers: Workers
) -> np.ndarray:
    out = np.empty(len(near.copies))
    workers.over_ranges(
        lambda a, b: deviation_factors(near.select(slice(a, b)), known, weights, out[a:b]),
        len(out),
        1 + _TASK_WORK // (k + 1) ** 2,
        "Scoring",
    )
    return out
