"""Detectors that score a neighbour graph."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from scipy.sparse import issparse

from fastoutlier._kernels.scores.view import Neighborhoods, Score, View, fitting_k, fitting_row_k
from fastoutlier._kernels.search.distance import TIE
from fastoutlier._kernels.search.lists import NO_LISTS, empty_lists, ranked_distances
from fastoutlier._parallel import Workers
from fastoutlier._validation import check_count
from fastoutlier.detectors.list_detector import ListDetector
from fastoutlier.detectors.measuring import SearchingDetector
from fastoutlier.detectors.state import FINITE, TINY, PerPoint, Within
from fastoutlier.detectors.steps import run_step, score_graph, score_new_rows
from fastoutlier.detectors.weights import weighted_graph
from fastoutlier.graph.building import warn_if_shrunk
from fastoutlier.graph.neighbor_graph import NeighborGraph
from fastoutlier.graph.remote import equidistant, remote_rows
from fastoutlier.index.approximate import nearest_as_fitted
from fastoutlier.space.metric import Metric
from fastoutlier.space.training import TrainingSet

# After an approximate search, this share of the points is searched exactly, within these limits.
_TOP_SHARE, _TOP_LEAST, _TOP_MOST = 0.0125, 500, 25_000
_MOST_ROUNDS = 4
_REMOTE_ENTRIES = 1 << 18  # list entries per task


def _largest_k(known: Any) -> int:
    return (known.counted if known.detector._score.counts_rows else known.points) - 1


# Only where all rows are equal is there no distance between them.
_Lengths = Annotated[np.ndarray, Within(lambda s: TINY * (s.points > 1), FINITE / 2, ("points",))]
_Counts = Annotated[np.ndarray, Within(0, lambda s: s.counted, ("rows",), np.int64, by_point=True)]


class GraphState(NamedTuple):
    """The fields with a default are kept only by a detector that names them in `_saved_as`."""

    training: TrainingSet
    k: Annotated[int, Within(lambda known: min(1, _largest_k(known)), _largest_k)]
    estimated_recall: Annotated[float, Within(0, 1)]
    k_distances: _Lengths
    point_scores: PerPoint
    values: _Lengths = np.empty(0)
    reverse_counts: _Counts = np.empty(0)
    factors: Annotated[np.ndarray, Within(0, np.inf, ("rows",), by_point=True)] = np.empty(0)
    summary: Annotated[float, Within()] = 0.0
    setting: Any = None  # the detector's own parameter, as it was at the fit


@dataclass(repr=False, eq=False)
class GraphDetector(SearchingDetector):
    """Subclasses declare their `_score`; this class fits it, and applies it to new rows."""

    _State = GraphState
    _score: ClassVar[Score]

    def _declare(self, setting: Any) -> Score:
        """The score under this value of the detector's own parameter, which it checks."""
        return self._score

    @property
    def _setting(self) -> Any:
        return getattr(self, self._saved_as["setting"]) if "setting" in self._saved_as else None

    def _check_metric(self, metric: Metric) -> None:
        self._refuse_sparse(metric.is_sparse)
        if self._score.geometric:
            metric.require_coordinates(type(self).__name__)

    def _carries_weights(self) -> bool:
        return not self._metric().needs_fit  # a metric that learns must see every copy

    def _fit_rows(self, X: np.ndarray, workers: Workers) -> GraphState:
        self._declare(self._setting)  # fails before a long search
        self._check_metric(self._metric())
        return self._fit_graph(self._graph(X, workers), workers)

    def _fit_graph(self, graph: NeighborGraph, workers: Workers) -> GraphState:
        self._check_metric(graph.training.metric)
        graph = weighted_graph(graph, self._weights)
        score, training = self._declare(self._setting), graph.training
        graph = graph.with_neighbors(self.n_neighbors)
        k = usable_k(score, graph.n_neighbors, training.n_counted, training.n_points)
        graph = graph.with_neighbors(max(k, 1))

        def scored(graph: NeighborGraph) -> tuple[np.ndarray, View]:
            near = graph.neighborhoods
            blank = GraphState(training, k, 1.0, near.k_distances, np.empty(0))
            return score_graph(score, _view(score, blank, near), graph, workers)

        scores, view = scored(graph)
        if graph.estimated_recall is not None:
            # The search errs most on the highest scores, so those points are searched exactly.
            # Their scores mostly fall, which brings others to the top, so this takes a few rounds.
            count = min(max(int(_TOP_SHARE * len(scores)), _TOP_LEAST), _TOP_MOST, len(scores))
            exact = np.zeros(len(scores), bool)
            for _ in range(_MOST_ROUNDS):
                top = np.argpartition(scores, -count)[-count:]
                if not len(pending := top[~exact[top]]):
                    break
                exact[pending] = True
                scores, view = scored(graph := graph.with_exact_lists(pending, workers))
        recall = 1.0 if graph.estimated_recall is None else graph.estimated_recall
        wanted = self._saved_as.keys() & {"reverse_counts", "factors"}
        kept = {name: getattr(view, name) for name in wanted}
        kept |= {"summary": view.summary, "setting": self._setting}
        return GraphState(training, k, recall, view.k_distances, scores, view.values, **kept)

    def _adopt(self, state: GraphState) -> np.ndarray:
        score, training, lengths = self._declare(state.setting), state.training, state.k_distances
        if score.value and not len(state.values):  # unsaved values follow from the k-distances
            near = Neighborhoods(NO_LISTS, lengths, training.weights)
            view = _view(score, state, near)
            state = state._replace(values=run_step(score, score.value, view))
        self._check_metric(training.metric)
        self._state, self._reaches = state, lengths * TIE
        self.n_neighbors_, self.estimated_recall_ = state.k, state.estimated_recall
        self._by_row: dict[str, np.ndarray] = {}
        return state.point_scores[training.point_of_row]

    def _for_each_row(self, name: str, of_state: Callable[[GraphState], np.ndarray]) -> np.ndarray:
        """A value of each point, spread over the rows. That is slow, so it waits for first use."""
        if name not in self._by_row:
            self._by_row[name] = of_state(self._state)[self._state.training.point_of_row]
        return self._by_row[name]

    def _score_rows(self, X: np.ndarray, workers: Workers) -> np.ndarray:
        return self._state.training.in_batches(X, self._state.k, self._score_batch, workers)

    def _score_batch(self, queries: np.ndarray, workers: Workers) -> np.ndarray:
        remote, distances = remote_rows(self._state.training, queries)
        if len(remote):
            unreached = distances > self._reaches.max() * TIE  # so they have no reverse neighbours
            remote, distances = remote[unreached], distances[unreached]
        if not len(remote):
            return self._score_searched(queries, workers)
        scores, rest = np.empty(len(queries)), np.delete(np.arange(len(queries)), remote)
        if len(rest):
            scores[rest] = self._score_searched(queries[rest], workers)
        scores[remote] = self._score_remote(queries[remote], distances, workers)
        return scores

    def _score_remote(
        self, queries: np.ndarray, distances: np.ndarray, workers: Workers
    ) -> np.ndarray:
        """Rows that tie with all points. Unless angles count, their distance decides the score."""
        levels, firsts, level_of = np.unique(distances, return_index=True, return_inverse=True)
        everyone = np.arange(self._state.training.n_points)
        return self._score_equidistant(queries[firsts], levels, everyone, workers)[level_of]

    def _score_equidistant(
        self, queries: np.ndarray, distances: np.ndarray, points: np.ndarray, workers: Workers
    ) -> np.ndarray:
        """Rows without reverse neighbours, each of which has all `points` at its one distance."""
        score = self._declare(self._state.setting)

        def run(start: int, stop: int) -> np.ndarray:
            near = equidistant(points, distances[start:stop])
            view = _view(score, self._state, near, queries[start:stop])
            nobody = empty_lists(np.zeros(stop - start, np.int64))
            return run_step(score, score.final, view._replace(reverse=nobody), new=True)

        size = 1 + _REMOTE_ENTRIES // len(points)
        return np.concatenate(workers.over_ranges(run, len(queries), size))

    def _score_searched(self, queries: np.ndarray, workers: Workers) -> np.ndarray:
        state, training = self._state, self._state.training
        score = self._declare(state.setting)
        # The nearest point is always needed, since the row may be a copy of it.
        rank = min(max(state.k * score.reads_near, 1), training.n_points)
        lists = nearest_as_fitted(training, queries, rank, workers)
        near = Neighborhoods(lists, ranked_distances(lists, rank), np.zeros(len(queries), np.int64))

        def score_new(queries: np.ndarray, near: Neighborhoods) -> np.ndarray:
            view = _view(score, state, near, queries)
            return score_new_rows(score, view, queries, training, self._reaches, workers)

        new = ~training.are_copies(queries, lists)
        if new.all():
            return score_new(queries, near)
        scores = state.point_scores[lists.points[lists.starts]]
        if new.any():
            scores[new] = score_new(queries[new], near.select(new))
        return scores


def _view(
    score: Score, state: GraphState, near: Neighborhoods, queries: np.ndarray | None = None
) -> View:
    """The training points as `state` knows them, and room for the subjects' own numbers.

    The subjects are `queries`, or else the training points.
    """
    training, n = state.training, len(near.copies)
    points = subjects = np.empty((0, 0))
    if score.geometric and not issparse(training.stored):
        points, subjects = training.points, training.points if queries is None else queries
    known = training.weights, points, state.k_distances, state.values
    own: tuple = subjects, np.empty(n), np.empty(n), np.zeros(n, np.int64), NO_LISTS, state.summary
    return View(training.metric.code, state.k, score.constant, near, *known, *own)


def usable_k(score: Score, n_neighbors: int, n_rows: int, n_points: int) -> int:
    """The k that the data allows, with a warning if it is less than was asked."""
    if score.counts_rows:
        warn_if_shrunk(n_neighbors, k := fitting_row_k(n_neighbors, n_rows), n_rows, "rows")
    else:
        warn_if_shrunk(
            n_neighbors, k := fitting_k(n_neighbors, n_points), n_points, "distinct points"
        )
    return k


def exact_score_of(detector: Any, user: str) -> Score:
    """The score, for a `user` that searches by itself, once the detector's settings are checked."""
    if isinstance(detector, ListDetector):
        raise TypeError(
            f"{user} can't take {type(detector).__name__}, which reads more of a row's neighbours "
            "than one number each. Use LOF, or fit it on the rows in memory."
        )
    if not isinstance(detector, GraphDetector):
        raise TypeError(
            f"{user} takes an instance of LOF or another graph detector, such as "
            f"LOF(n_neighbors=20); got {detector!r}."
        )
    check_count("n_neighbors", detector.n_neighbors)
    (metric := detector._metric()).require_compiled(user)
    if metric.needs_fit:
        raise ValueError(
            f"{user} never sees all rows at once, so {metric.name} needs metric_params."
        )
    if detector.search != "exact":
        raise ValueError(
            f"{user} searches exactly, and cannot use search={detector.search!r}. "
            "Pass a detector with search='exact'."
        )
    return detector._declare(detector._setting)
