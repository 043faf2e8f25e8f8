"""An ensemble of one detector over random subsets of the columns."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from fastoutlier._parallel import Workers
from fastoutlier._validation import check_choice, check_count
from fastoutlier.detectors.base import Detector
from fastoutlier.detectors.lof import LOF
from fastoutlier.detectors.thresholds import robust_fence
from fastoutlier.explanation import blend_shares, nearest_other_rows
from fastoutlier.neighbors.graph import NeighborGraph
from fastoutlier.neighbors.training import TrainingSet

_COMBINATIONS = ("mean", "max")
_PASSED_ON = {"n_neighbors": 20, "metric": "euclidean", "search": "exact"}


class FeatureBagging(Detector):
    """Fits copies of a detector on random subsets of the columns, and combines their scores.

    Each subset holds from half of the columns to all but one; under cosine, at least two.

    Parameters
    ----------
    estimator : any detector of this package; `LOF()` by default. Its threshold plays no part.
    n_estimators : how many copies to fit.
    combination : "mean" or "max" of their scores.
    n_neighbors, metric, search : set on the estimator, unless left at their defaults.
    random_state : seeds the subsets. None draws new ones at each fit.
    threshold, contamination, n_jobs, progress : as in `LOF`. The default threshold is a robust
        fence over the scores, or the combination of the copies' own defaults if that is higher.

    Attributes
    ----------
    estimators_ : the fitted copies.
    estimators_features_ : the positions of the columns that each one sees.
    estimated_recall_ : the lowest among the copies.
    """

    def __init__(
        self,
        estimator: Detector | None = None,
        *,
        n_estimators: int = 10,
        combination: str = "mean",
        n_neighbors: int = 20,
        metric: str = "euclidean",
        search: str = "exact",
        random_state: int | np.random.RandomState | None = 0,
        threshold: float | None = None,
        contamination: float | str = "auto",
        n_jobs: int | None = -1,
        progress: bool = False,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.combination = combination
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.search = search
        self.random_state = random_state
        self.threshold = threshold
        self.contamination = contamination
        self.n_jobs = n_jobs
        self.progress = progress

    @property
    def estimated_recall_(self) -> float:
        return min(getattr(member, "estimated_recall_", 1.0) for member in self.estimators_)

    def _default_threshold(self, scores: np.ndarray) -> float:
        own = self._combine([member.threshold_ for member in self.estimators_])
        return max(robust_fence(scores), float(own))

    def _fit_rows(self, X: np.ndarray, workers: Workers) -> np.ndarray:
        return self._fit_members(self._template(workers), X, workers)

    def _fit_graph(self, graph: NeighborGraph, workers: Workers) -> np.ndarray:
        # Each subset needs a search of its own, so only the graph's rows and metric are of use.
        template = self._template(workers)
        if getattr(template, "metric", None) == "euclidean":
            template.set_params(metric=graph.metric)
        if getattr(template, "metric", graph.metric) != graph.metric:
            raise ValueError(
                f"metric is {template.get_params()['metric']!r}, "
                f"but the graph was built with {graph.metric!r}."
            )
        if graph.metric == "cosine" and not hasattr(template, "metric"):
            return super()._fit_graph(graph, workers)
        return self._fit_members(
            template, graph.training.points[graph.training.point_of_row], workers
        )

    def _template(self, workers: Workers) -> Detector:
        estimator = LOF() if self.estimator is None else self.estimator
        if not isinstance(estimator, Detector):
            raise TypeError(
                f"estimator must be a fastoutlier detector, such as LOF(); got {estimator!r}."
            )
        chosen = {
            name: getattr(self, name)
            for name, default in _PASSED_ON.items()
            if getattr(self, name) != default
        }
        return clone(estimator).set_params(
            threshold=None, contamination="auto", n_jobs=workers.threads, progress=False, **chosen
        )

    def _fit_members(self, template: Detector, X: np.ndarray, workers: Workers) -> np.ndarray:
        count = check_count("n_estimators", self.n_estimators)
        check_choice("combination", self.combination, _COMBINATIONS)
        self._combination = self.combination
        random, width = check_random_state(self.random_state), X.shape[1]
        metric = getattr(template, "metric", "manhattan")
        least = max(width // 2, 2 if metric == "cosine" else 1)  # one column makes no angle
        sizes = random.randint(least, max(width, least + 1), count)
        self.estimators_features_ = [np.sort(random.permutation(width)[:size]) for size in sizes]
        self._training = TrainingSet.of(X, metric, workers._replace(progress=False))
        self.estimators_ = workers._replace(threads=1).map(
            lambda columns: clone(template).fit(self._subset(X, columns)),
            self.estimators_features_,
            "Subsets",
        )
        return self._combine([member.outlier_scores_ for member in self.estimators_])

    def _score_rows(self, X: np.ndarray, workers: Workers) -> np.ndarray:
        quiet = workers._replace(progress=False)

        def score(i: int) -> np.ndarray:
            subset = self._subset(X, self.estimators_features_[i])
            return self.estimators_[i]._score_rows(subset, quiet)

        members = range(len(self.estimators_))
        return self._combine(workers._replace(threads=1).map(score, members, "Subsets"))

    def _explain_rows(self, X: np.ndarray, count: int, workers: Workers) -> tuple[np.ndarray, ...]:
        """The members' shares, weighted by their scores, and the nearest rows over all columns."""
        total, quiet = np.zeros(X.shape), workers._replace(progress=False)
        for member, columns in zip(self.estimators_, self.estimators_features_, strict=True):
            subset = self._subset(X, columns)
            scores = member._score_rows(subset, quiet)
            total[:, columns] += scores[:, None] * member._explain_rows(subset, 0, quiet)[0]
        return blend_shares(total), *nearest_other_rows(self._training, X, count, workers)

    def _subset(self, X: np.ndarray, columns: np.ndarray) -> np.ndarray:
        subset = X.take(columns, axis=1)
        if self._training.metric == "cosine" and not (usable := subset.any(axis=1)).all():
            raise ValueError(
                f"Row {usable.argmin()} of X is all zeros in the subset of columns "
                f"{columns.tolist()}, so it has no cosine distance there. Choose another metric."
            )
        return subset

    def _combine(self, scores: list[Any]) -> Any:
        # Added one by one, so that a row's bits don't depend on the rest of the batch.
        return sum(scores) / len(scores) if self._combination == "mean" else np.max(scores, axis=0)
