"""The spatial local outlier measure."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import numpy as np

from fastoutlier._kernels.scores.shares import deviation_shares
from fastoutlier._kernels.scores.spatial import Residents, spatial_measures, trimmed_distances
from fastoutlier._kernels.scores.view import fitting_k
from fastoutlier._kernels.search.distance import EUCLIDEAN
from fastoutlier._kernels.search.lists import Lists, group_by, shortened_stops
from fastoutlier._parallel import Workers
from fastoutlier._round_off import snap
from fastoutlier._validation import as_kernel_array
from fastoutlier.detectors.base import Detector, rows_of
from fastoutlier.detectors.knn import KNN
from fastoutlier.detectors.list_detector import ListDetector
from fastoutlier.detectors.state import PerPoint, Within
from fastoutlier.explanation import nearest_other_rows
from fastoutlier.graph.building import warn_if_shrunk
from fastoutlier.graph.neighbor_graph import NeighborGraph
from fastoutlier.index.approximate import nearest_as_fitted
from fastoutlier.index.search import nearest
from fastoutlier.space.metrics import METRICS
from fastoutlier.space.training import TrainingSet

if TYPE_CHECKING:
    from fastoutlier.tables.encoding import Encoding
    from fastoutlier.tables.features import Features

_TASK_ROWS = 1 << 12


class SLOMState(NamedTuple):
    training: TrainingSet  # of whole rows
    spatial: Annotated[np.ndarray, Within(0, lambda s: s.columns - 1, ("place",), np.int64)]
    places: Detector  # fitted on the spatial columns, which it keeps with their metric
    k: Annotated[int, Within(0, lambda s: s.points - 1)]
    trimmed_distances: PerPoint
    point_scores: PerPoint


@dataclass(repr=False, eq=False, kw_only=True)
class SLOM(ListDetector):
    """How far a row's values lie from those of the rows around its place, where they are calm.

    Parameters and attributes are those of `LOF`, and:

    spatial : the names or positions of the columns that hold the place. By default they are the
        first two, or the first of only two. `metric` measures these, and finds the neighbours.
        Distances on the other columns are Euclidean.
    """

    spatial: Sequence[int | str] | int | str | None = None

    _State = SLOMState

    def _positions(self, names: Sequence[Any], width: int) -> np.ndarray:
        """The positions that `spatial` means, among `width` columns with these names, if any."""
        given: Any = range(min(2, width - 1)) if self.spatial is None else self.spatial
        chosen = []
        for column in given if np.iterable(given) and not isinstance(given, str) else [given]:
            if isinstance(column, str) and column in names:
                chosen.append(list(names).index(column))
            elif isinstance(column, Integral) and column in range(-width, width):
                chosen.append(int(column) % width)
            else:
                raise ValueError(f"spatial names {column!r}, which is no column of X.")
        if not 0 < len({*chosen}) == len(chosen) < width:
            raise ValueError(
                "SLOM needs some columns for the place, each named once, and others for the "
                f"values; got spatial={self.spatial!r} for {width} feature(s)."
            )
        return np.array(chosen, np.int64)

    def _aim_at(self, encoding: "Encoding", features: "Features") -> None:
        """Turn `spatial` from a table's columns into their features. By default it is its place."""
        if self.spatial is None and len(places := encoding.find_places(features.known)):
            cells = places[0]
        else:
            columns = self._positions(encoding.used, len(encoding.used))
            cells = np.hstack([np.arange(encoding.width)[encoding.places[at]] for at in columns])
        self.spatial = features.of_cells(cells)

    def _fit_graph(self, graph: NeighborGraph, workers: Workers) -> SLOMState:
        graph.training.metric.require_coordinates("SLOM")
        self._refuse_sparse(graph.training.metric.is_sparse)
        return self._fit_rows(rows_of(graph, self, takes_points=False), workers)

    def _fit_rows(self, X: np.ndarray, workers: Workers) -> SLOMState:
        self._metric().require_coordinates("SLOM")
        spatial = self._positions(getattr(self, "feature_names_in_", ()), X.shape[1])
        training = TrainingSet.of(
            X := METRICS["euclidean"].check(X, 2), METRICS["euclidean"], workers
        )
        graph = self._graph(X[:, spatial], workers)
        k = fitting_k(self.n_neighbors, n_places := graph.training.n_points)
        warn_if_shrunk(self.n_neighbors, k, n_places, "distinct places")
        graph = graph.with_neighbors(max(k, 1))
        place_of, residents = _residents(training, spatial, graph.training)
        lists, selves = graph._lists.select(place_of), np.arange(training.n_points)
        trimmed = _trimmed(residents, lists, residents.values, selves, workers)
        scores = _scores(residents, lists, trimmed, trimmed, selves, workers)
        places = KNN(1, n_jobs=workers.threads).fit(graph)
        return SLOMState(training, spatial, places, k, trimmed, scores)

    def _adopt(self, state: SLOMState) -> np.ndarray:
        training, places = state.training, state.places
        shape = len(training.point_of_row), len(state.spatial)
        if not (
            isinstance(places, KNN)
            and (len(places.outlier_scores_), places.n_features_in_) == shape
            and len({*state.spatial}) == shape[1] < training.width
            and training.metric.name == "euclidean"
        ):
            raise ValueError("the places were fitted on other rows or columns.")
        self._state, self._places = state, places._state.training
        self._places.metric.require_coordinates("SLOM")
        self._residents = _residents(training, state.spatial, self._places)[1]
        self.n_neighbors_, self.estimated_recall_ = state.k, places.estimated_recall_
        return state.point_scores[training.point_of_row]

    def _score_rows(self, X: np.ndarray, workers: Workers) -> np.ndarray:
        return self._state.training.in_batches(X, self._state.k, self._score_batch, workers)

    def _score_batch(self, rows: np.ndarray, workers: Workers) -> np.ndarray:
        state, training = self._state, self._state.training
        known = nearest(training, rows, 1, workers)
        scores = state.point_scores[known.points[known.starts]]
        if (new := ~training.are_copies(rows, known)).any():
            lists, nobody = self._around(rows[new], workers), np.full(new.sum(), -1)
            values, residents = _values(rows[new], state.spatial), self._residents
            own = _trimmed(residents, lists, values, nobody, workers)
            scores[new] = _scores(residents, lists, state.trimmed_distances, own, nobody, workers)
        return scores

    def _around(self, rows: np.ndarray, workers: Workers) -> Lists:
        """Each row's own place, if it is a known one, and the k nearest others."""
        places, k = self._places, self._state.k
        queries = places.metric.prepare(snap(rows[:, self._state.spatial], places.round_off or ()))
        lists = nearest_as_fitted(places, queries, min(k + 1, places.n_points), workers)
        is_known = places.are_copies(queries, lists)
        stops = np.where(is_known, lists.stops, shortened_stops(lists, max(k, 1)))
        return lists._replace(stops=stops)

    def _explain_rows(self, X: np.ndarray, count: int, workers: Workers) -> tuple[np.ndarray, ...]:
        """The values' shares of the gaps to the rows at the nearest other places."""
        if self._places.n_points == 1:  # then only the values tell training rows apart
            return super()._explain_rows(X, count, workers)
        state, k, spatial = self._state, self._n_similar(), self._state.spatial
        rows, distances = nearest_other_rows(self._places, X[:, spatial], max(count, k), workers)
        points, values = state.training.point_of_row[rows[:, :k]], _values(X, spatial)
        edges = np.arange(len(X) + 1) * points.shape[1]
        lists = Lists(edges[:-1], edges[1:], points.astype(np.int32).ravel(), np.zeros(points.size))
        own, once = np.empty(values.shape), np.ones(state.training.n_points, np.int64)
        deviation_shares(EUCLIDEAN, values, lists, self._residents.values, once, own)
        shares = np.zeros(X.shape)
        shares[:, np.delete(np.arange(X.shape[1]), spatial)] = own
        return shares, rows[:, :count], distances[:, :count]


def _values(rows: np.ndarray, spatial: np.ndarray) -> np.ndarray:
    return as_kernel_array(np.delete(rows, spatial, axis=1))


def _residents(
    training: TrainingSet, spatial: np.ndarray, places: TrainingSet
) -> tuple[np.ndarray, Residents]:
    """The place of each point, and the points at each place."""
    place_of = places.point_of_row[training.first_rows]
    by_place = group_by(place_of, places.n_points)
    return place_of, Residents(*by_place, training.weights, _values(training.points, spatial))


def _trimmed(
    residents: Residents, lists: Lists, values: np.ndarray, selves: np.ndarray, workers: Workers
) -> np.ndarray:
    def run(a: int, b: int) -> None:
        trimmed_distances(residents, lists.select(slice(a, b)), values[a:b], selves[a:b], out[a:b])

    workers.over_ranges(run, len(out := np.empty(len(selves))), _TASK_ROWS, "Scoring")
    return out


def _scores(
    residents: Residents,
    lists: Lists,
    known: np.ndarray,
    own: np.ndarray,
    selves: np.ndarray,
    workers: Workers,
) -> np.ndarray:
    def run(a: int, b: int) -> None:
        part = lists.select(slice(a, b))
        spatial_measures(residents, part, known, own[a:b], selves[a:b], out[a:b])

    workers.over_ranges(run, len(out := np.empty(len(selves))), _TASK_ROWS)
    return out
