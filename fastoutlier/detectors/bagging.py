"""An ensemble of one detector over random subsets of the columns."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.utils import check_random_state

from fastoutlier._parallel import SERIAL, Workers
from fastoutlier._round_off import snap
from fastoutlier._validation import check_choice, check_count
from fastoutlier.detectors.base import Detector, rows_of
from fastoutlier.detectors.lof import LOF
from fastoutlier.detectors.state import Within
from fastoutlier.explanation import blend_shares, nearest_other_rows
from fastoutlier.graph.neighbor_graph import NeighborGraph
from fastoutlier.space.metric import Metric
from fastoutlier.space.training import TrainingSet

_COMBINATIONS = ("mean", "max")
_PASSED_ON = ("n_neighbors", "metric", "p", "metric_params", "search")


class Member(NamedTuple):
    columns: Annotated[np.ndarray, Within(0, lambda s: s.columns - 1, ("subset",), np.int64)]
    detector: Detector


class BaggingState(NamedTuple):
    training: TrainingSet
    combination: Literal["mean", "max"]
    members: list[Member]


@dataclass(repr=False, eq=False)
class FeatureBagging(Detector):
    """Fits copies of a detector on random subsets of the columns, and combines their scores.

    Each subset holds from half of the columns to all but one; under cosine, at least two.

    Parameters
    ----------
    estimator : any detector of this package; `LOF()` by default. Its threshold plays no part.
    n_estimators : how many copies to fit.
    combination : "mean" or "max" of their scores.
    n_neighbors, metric, p, metric_params, search : set on the estimator. None keeps its own.
    random_state : seeds the subsets. None draws new ones at each fit.
    threshold, contamination, n_jobs, progress : as in `LOF`.

    Attributes
    ----------
    estimators_ : the fitted copies.
    estimators_features_ : the positions of the columns that each one sees.
    estimated_recall_ : the lowest among the copies.
    """

    estimator: Detector | None = None
    _: KW_ONLY
    n_estimators: int = 10
    combination: Literal["mean", "max"] = "mean"
    n_neighbors: int | None = None
    metric: Any = None
    p: float | None = None
    metric_params: dict[str, Any] | None = None
    search: str | None = None
    random_state: int | np.random.RandomState | None = 0

    _State = BaggingState

    @property
    def estimated_recall_(self) -> float:
        return min(getattr(member, "estimated_recall_", 1.0) for member in self.estimators_)

    def _metric(self) -> Metric:
        return self._template(SERIAL)._metric()

    def _check_rows(self, X: Any, min_rows: int, is_new: bool) -> np.ndarray:
        if issparse(X):  # most rows would be empty in a subset
            raise TypeError("FeatureBagging takes no sparse rows. Use LOF, or X.toarray().")
        return super()._check_rows(X, min_rows, is_new)

    def _check_graph_metric(self, graph: NeighborGraph) -> None:
        self._template(SERIAL)._check_graph_metric(graph)

    def _carries_weights(self) -> bool:
        return self._template(SERIAL)._carries_weights()

    def _fit_rows(self, X: np.ndarray, workers: Workers) -> BaggingState:
        return self._fit_members(self._template(workers), X, workers)

    def _fit_graph(self, graph: NeighborGraph, workers: Workers) -> BaggingState:
        # Each subset needs a search of its own, so only the graph's rows and metric are of use.
        template = self._template(workers)
        if takes_metric := "metric" in template.get_params():
            metric = graph.training.metric
            template.set_params(metric=metric.name, metric_params=metric.params or None)
        state = self._fit_members(template, rows_of(graph, self, takes_metric), workers)
        if graph.training.round_off:  # the rows have lost it, but new ones may still carry it
            state.training.round_off = graph.training.round_off
        return state

    def _template(self, workers: Workers) -> Detector:
        estimator = LOF() if self.estimator is None else self.estimator
        if not isinstance(estimator, Detector):
            raise TypeError(
                f"estimator must be a fastoutlier detector, such as LOF(); got {estimator!r}."
            )
        chosen = {name: value for name in _PASSED_ON if (value := getattr(self, name)) is not None}
        return clone(estimator).set_params(
            threshold=None, contamination="auto", n_jobs=workers.threads, progress=False, **chosen
        )

    def _fit_members(self, template: Detector, X: np.ndarray, workers: Workers) -> BaggingState:
        count = check_count("n_estimators", self.n_estimators)
        check_choice("combination", self.combination, _COMBINATIONS)
        random, width = check_random_state(self.random_state), X.shape[1]
        metric = template._metric()
        metric.require_coordinates("FeatureBagging")
        least = max(width // 2, metric.least_columns)
        sizes = random.randint(least, max(width, least + 1), count)
        subsets = [np.sort(random.permutation(width)[:size]).astype(np.int64) for size in sizes]
        training = TrainingSet.of(X, metric, workers._replace(progress=False))
        counts = self._weights.carried if self._weights else None
        members = workers._replace(threads=1).map(
            lambda columns: Member(
                columns, clone(template).fit(X.take(columns, axis=1), sample_weight=counts)
            ),
            subsets,
            "Subsets",
        )
        return BaggingState(training, self.combination, members)

    def _adopt(self, state: BaggingState) -> np.ndarray:
        n_rows = len(state.training.point_of_row)
        for columns, member in state.members:
            if (len(member.outlier_scores_), member.n_features_in_) != (n_rows, len(columns)):
                raise ValueError("a member was fitted on other rows or columns.")
        self._state = state
        self.estimators_features_, self.estimators_ = map(list, zip(*state.members, strict=True))
        return self._combine([member.outlier_scores_ for member in self.estimators_])

    def _score_rows(self, X: np.ndarray, workers: Workers) -> np.ndarray:
        quiet = workers._replace(progress=False)
        X = snap(X, self._state.training.round_off or ())

        def score(member: Member) -> np.ndarray:
            subset = X.take(member.columns, axis=1)
            return member.detector._score_rows(subset, quiet)

        return self._combine(workers._replace(threads=1).map(score, self._state.members, "Subsets"))

    def _explain_rows(self, X: np.ndarray, count: int, workers: Workers) -> tuple[np.ndarray, ...]:
        """The members' shares, weighted by their scores, and the nearest rows over all columns."""
        total, quiet = np.zeros(X.shape), workers._replace(progress=False)
        for columns, member in self._state.members:
            subset = X.take(columns, axis=1)
            scores = member._score_rows(subset, quiet)
            total[:, columns] += scores[:, None] * member._explain_rows(subset, 0, quiet)[0]
        return blend_shares(total), *nearest_other_rows(self._state.training, X, count, workers)

    def _combine(self, scores: list[Any]) -> Any:
        # Added one by one, so that a row's bits don't depend on the rest of the batch.
        mean = self._state.combination == "mean"
        return sum(scores) / len(scores) if mean else np.max(scores, axis=0)
