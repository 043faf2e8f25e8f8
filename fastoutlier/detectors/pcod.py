"""Proximity and clique-based outlier detection."""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.utils.validation import check_is_fitted

from fastoutlier._kernels.pcod.joins import Members, Subjects
from fastoutlier._kernels.search.distance import TIE
from fastoutlier._kernels.search.lists import ranked_distances
from fastoutlier._parallel import Workers
from fastoutlier._validation import check_count
from fastoutlier.cliques import Cliques, maximal_cliques
from fastoutlier.detectors.measuring import MeasuringDetector
from fastoutlier.detectors.state import FINITE, TINY, PerPoint, Within
from fastoutlier.detectors.weights import weighted_graph
from fastoutlier.graph.building import detector_graph
from fastoutlier.graph.neighbor_graph import NeighborGraph
from fastoutlier.graph.proximity import first_look, least_levels, proximity_graph
from fastoutlier.index import search
from fastoutlier.index.farthest import farthest_distances
from fastoutlier.space.training import TrainingSet

MAX_CLIQUE_SIZE = 16


class PCODState(NamedTuple):
    training: TrainingSet
    clique_size: Annotated[int, Within(2, lambda known: min(MAX_CLIQUE_SIZE, known.counted))]
    relative: bool
    # A lone point has no spread. An infinite one lets a new row's own decide.
    spreads: Annotated[
        np.ndarray, Within(TINY, lambda s: FINITE if s.points > 1 else np.inf, ("points",))
    ]
    floors: PerPoint  # the least level at which a point can be in a clique with a new row
    point_scores: PerPoint

    def members(self, floors: np.ndarray) -> Members:
        training = self.training
        return Members(
            training.metric.code, training.points, training.weights, self.spreads, floors
        )

    def spreads_of(self, rows: np.ndarray, nearest: np.ndarray, workers: Workers) -> np.ndarray:
        if not self.relative:
            return np.ones(len(rows))
        farthest = farthest_distances(self.training, rows, workers)
        return np.where(farthest > nearest * TIE, farthest - nearest, farthest)


@dataclass(repr=False, eq=False)
class PCOD(MeasuringDetector):
    """The least split threshold s at which a row lies in a clique of the proximity graph.

    A row's spread is its farthest distance minus its nearest. Two rows are joined when their
    distance is at most s times the smaller of their spreads.

    Parameters
    ----------
    min_clique_size : how many rows must all be joined, from 2 (the paper's rule) to 16.
        Larger sizes catch small groups of outliers that vouch for each other.
    relative : if False, rows are joined when their distance itself is at most s.
    threshold : the split threshold s.
    search : only "exact", since farthest distances have no approximation.
    metric, p, metric_params, contamination, n_jobs, progress : as for `LOF`.

    Attributes
    ----------
    outlier_scores_, labels_, threshold_ : as for `LOF`.
    min_clique_size_ : the size in use, which is smaller if there are too few rows.
    """

    min_clique_size: int = 2
    _: KW_ONLY
    relative: bool = True
    search: str = "exact"

    _State = PCODState
    _takes_sparse = False

    def proximity_graph(self) -> csr_matrix:
        """The training rows' graph at `threshold_`, as a symmetric boolean sparse matrix.

        Raises a MemoryError, before building it, if it would not fit.
        """
        check_is_fitted(self)
        members = self._state.members(np.zeros(len(self._state.spreads)))
        workers = Workers.from_n_jobs(self.n_jobs, self.progress)
        return proximity_graph(self._state.training, members, self.threshold_, workers)

    def cliques(self, min_size: int = 1, limit: int | None = None) -> Cliques:
        """The maximal cliques of `proximity_graph()`, as `maximal_cliques` yields them."""
        return maximal_cliques(self.proximity_graph(), min_size, limit, n_jobs=self.n_jobs)

    def _fit(self, X: Any) -> None:
        if check_count("min_clique_size", self.min_clique_size, least=2) > MAX_CLIQUE_SIZE:
            raise ValueError(
                f"min_clique_size is {self.min_clique_size}, but the limit is {MAX_CLIQUE_SIZE}, "
                "as the search grows exponentially with it. For larger groups, use KNN."
            )
        if not isinstance(self.relative, bool | np.bool_):
            raise ValueError(f"relative must be True or False; got {self.relative!r}.")
        if self.search != "exact":
            raise ValueError(
                f"PCOD cannot use search={self.search!r}: it needs each row's exact farthest "
                "distance. Leave search at 'exact'."
            )
        super()._fit(X)

    def _carries_weights(self) -> bool:
        return not self._metric().needs_fit  # a metric that learns must see every copy

    def _fit_rows(self, X: np.ndarray, workers: Workers) -> PCODState:
        n_neighbors = first_look(int(self.min_clique_size))
        (metric := self._metric()).require_compiled("PCOD")
        graph = detector_graph(X, n_neighbors, metric, "exact", workers)
        return self._fit_graph(graph, workers)

    def _fit_graph(self, graph: NeighborGraph, workers: Workers) -> PCODState:
        graph.training.metric.require_compiled("PCOD")
        graph = weighted_graph(graph, self._weights)
        training, relative = graph.training, bool(self.relative)
        points, weights, n_rows = training.points, training.weights, training.n_counted
        size = min(int(self.min_clique_size), n_rows)
        if size < self.min_clique_size:
            warnings.warn(
                f"min_clique_size={self.min_clique_size} is more than the rows in X; using {size}.",
                stacklevel=2,
            )
        zeros, lone = np.zeros(len(points)), np.array([np.inf if relative else 1.0])
        state = PCODState(training, size, relative, lone, zeros, zeros)
        if len(points) == 1:
            return state

        if graph.estimated_recall is not None:
            graph = graph.with_exact_lists(np.arange(len(points)), workers)
        others = graph.neighborhoods.lists
        nearest = np.where(weights > 1, 0.0, ranked_distances(others, 1))
        spreads = state.spreads_of(points, nearest, workers)
        # In a clique of three or more with a new row, a point is joined to another training row.
        state = state._replace(spreads=spreads, floors=nearest / spreads if size > 2 else zeros)
        levels = np.where(weights < size, np.inf, 0.0)
        subjects = Subjects(points, spreads, np.arange(len(points)), size - weights, levels)
        members = state.members(state.floors.copy())
        with_self = others._replace(starts=others.starts - 1)
        scores = least_levels(training, members, subjects, with_self, workers)
        return state._replace(point_scores=scores)

    def _adopt(self, state: PCODState) -> np.ndarray:
        state.training.metric.require_compiled("PCOD")
        self._state, self.min_clique_size_ = state, state.clique_size
        return state.point_scores[state.training.point_of_row]

    def _score_rows(self, X: np.ndarray, workers: Workers) -> np.ndarray:
        rank = first_look(self.min_clique_size_)
        return self._state.training.in_batches(X, rank, self._score_batch, workers)

    def _score_batch(self, queries: np.ndarray, workers: Workers) -> np.ndarray:
        state, training, size = self._state, self._state.training, self.min_clique_size_
        rank = min(first_look(size) + 1, training.n_points)
        neighbors = search.nearest(training, queries, rank, workers)
        nearest = ranked_distances(neighbors, 1)
        scores = state.point_scores[neighbors.points[neighbors.starts]]
        new = np.flatnonzero(~training.are_copies(queries, neighbors))
        if n := len(new):
            new = new[np.argsort(neighbors.points[neighbors.starts[new]])]  # close rows together
            rows = queries[new]
            spreads = state.spreads_of(rows, nearest[new], workers)
            subjects = Subjects(
                rows, spreads, np.full(n, -1), np.full(n, size - 1), np.full(n, np.inf)
            )
            members = state.members(state.floors)
            scores[new] = least_levels(training, members, subjects, neighbors.select(new), workers)
        return scores
