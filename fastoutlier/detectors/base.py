"""What every detector shares: input checks, thresholds, labels and scikit-learn's interface."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from fastoutlier._memory import require_memory
from fastoutlier._parallel import Workers
from fastoutlier._validation import check_count, check_rows, column_labels, refuse_lazy
from fastoutlier.detectors.thresholds import (
    check_threshold_settings,
    quantile_threshold,
    robust_fence,
)
from fastoutlier.explanation import Explanation, column_shares, nearest_other_rows
from fastoutlier.neighbors.graph import NeighborGraph


@dataclass(repr=False, eq=False, kw_only=True)
class Detector(OutlierMixin, BaseEstimator, ABC):
    """An outlier estimator. Subclasses score checked rows; this class does the rest.

    All that a fit learns is `_state`, a `_State`. Its annotations tell `load` what to check.
    """

    threshold: float | None = None
    contamination: float | str = "auto"
    n_jobs: int | None = -1
    progress: bool = False
    if TYPE_CHECKING:
        _state: Any = field(init=False)

    _State: ClassVar[Any]
    _saved_as: ClassVar[dict[str, str]] = {}  # the file's names for the state's optional fields
    _usual_threshold: ClassVar[float | None] = None  # where no data is needed to set one

    @abstractmethod
    def _fit_rows(self, X: np.ndarray, workers: Workers) -> Any:
        """The state for checked rows, of any real dtype and layout."""

    @abstractmethod
    def _fit_graph(self, graph: NeighborGraph, workers: Workers) -> Any:
        """The state for a ready graph."""

    @abstractmethod
    def _adopt(self, state: Any) -> np.ndarray:
        """Set `_state` and the attributes that follow from it. Returns the training scores."""

    @abstractmethod
    def _score_rows(self, X: np.ndarray, workers: Workers) -> np.ndarray:
        """The scores of checked rows against the fitted model."""

    def _fixed_threshold(self) -> float | None:
        if self.threshold is not None:
            return float(self.threshold)
        return self._usual_threshold if isinstance(self.contamination, str) else None

    def _default_threshold(self, scores: np.ndarray) -> float:
        return robust_fence(scores)

    def _explain_rows(self, X: np.ndarray, count: int, workers: Workers) -> tuple[np.ndarray, ...]:
        """The fields of `Explanation` as arrays. A detector with no k shares over 20 neighbours."""
        training, k = self._state.training, max(getattr(self, "n_neighbors_", 20), 1)
        return column_shares(training, X, k, workers), *nearest_other_rows(
            training, X, count, workers
        )

    def fit(self, X: Any, y: Any = None) -> Self:
        """Score every row of X: an array, a frame, or a graph from `knn_graph`. `y` is ignored.

        A fit that fails or is interrupted leaves the detector as it was.
        """
        before = dict(vars(self))
        try:
            self._fit(X)
        except BaseException:
            self.__dict__ = before
            raise
        return self

    def _fit(self, X: Any) -> None:
        check_threshold_settings(self.threshold, self.contamination)
        workers = Workers.from_n_jobs(self.n_jobs, self.progress)
        if isinstance(X, NeighborGraph):
            self._set_columns(X.training.points.shape[1], X.feature_names)
            state = self._fit_graph(X, workers)
        else:
            rows = check_rows(X, min_rows=2)
            if hasattr(X, "columns"):
                validate_data(self, X, skip_check_array=True)
            else:
                self._set_columns(rows.shape[1], None)
            state = self._fit_rows(rows, workers)
        scores = self._adopt(state)
        if (threshold := self._fixed_threshold()) is not None:
            self._cut(scores, threshold)
        elif isinstance(self.contamination, str):
            self._cut(scores, self._default_threshold(scores))
        else:
            self._cut(scores, quantile_threshold(scores, self.contamination))

    def _cut(self, scores: np.ndarray, threshold: float) -> None:
        self.outlier_scores_, self.threshold_, self.offset_ = scores, threshold, -threshold
        self.labels_ = self._label(scores)

    def _set_columns(self, count: int, names: np.ndarray | None) -> None:
        self.n_features_in_ = count
        self.__dict__.pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = names

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return -1 for each outlier and +1 for each inlier."""
        return self.fit(X).labels_.copy()

    def score_samples(self, X: Any) -> np.ndarray:
        """Minus the outlier score of each row, as in scikit-learn: lower is more outlying."""
        rows = self._check_new_rows(X)
        return -self._score_rows(rows, Workers.from_n_jobs(self.n_jobs, self.progress))

    def decision_function(self, X: Any) -> np.ndarray:
        """The threshold minus each row's outlier score: negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """-1 for each outlier and +1 for each inlier."""
        return self._label(-self.score_samples(X))

    def explain(self, X: Any, n_neighbors: int = 5) -> Explanation:
        """Which columns set each row apart from its neighbours, and its nearest training rows.

        `shares.idxmax(axis=1)` of the result names each row's leading column. `n_neighbors` is how
        many training rows to list; it doesn't change the shares.
        """
        import pandas as pd

        rows = self._check_new_rows(X, min_rows=0)  # a choice of outliers may be empty
        count = min(check_count("n_neighbors", n_neighbors), len(self.outlier_scores_))
        require_memory(
            len(rows) * (24 * rows.shape[1] + 32 * count),
            f"Explaining {len(rows):,} rows",
            "Explain only the outliers, or lower n_neighbors.",
        )
        workers = Workers.from_n_jobs(self.n_jobs, self.progress)
        if len(rows):
            shares, neighbors, distances = self._explain_rows(rows, count, workers)
        else:
            shares, distances = np.empty(rows.shape), np.empty((0, count))
            neighbors = np.empty((0, count), np.int64)
        frame = pd.DataFrame(
            shares,
            index=X.index if isinstance(X, pd.DataFrame) else None,
            columns=getattr(self, "feature_names_in_", column_labels(X)),
            copy=False,
        )
        return Explanation(frame, neighbors, distances)

    def _label(self, scores: np.ndarray) -> np.ndarray:
        return 1 - 2 * (scores > self.threshold_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "threshold_")

    def _check_new_rows(self, X: Any, min_rows: int = 1) -> np.ndarray:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        refuse_lazy(X)
        # scikit-learn's check takes longer than scoring a row, so plain arrays skip it.
        if hasattr(X, "columns"):
            validate_data(self, X, reset=False, skip_check_array=True)
            return check_rows(X, min_rows)
        if isinstance(X, NeighborGraph):
            raise TypeError("Only fit takes a neighbour graph. Pass the rows themselves.")
        rows = check_rows(X, min_rows)
        if rows.shape[1] != self.n_features_in_ or hasattr(self, "feature_names_in_"):
            validate_data(self, rows, reset=False, skip_check_array=True)
        return rows


def check_graph_metric(metric: str, graph: NeighborGraph) -> None:
    # The default cannot be told from a choice, so it yields to the graph's metric.
    if metric not in ("euclidean", graph.metric):
        raise ValueError(f"metric is {metric!r}, but the graph was built with {graph.metric!r}.")


def rows_of(graph: NeighborGraph, detector: Detector, takes_cosine: bool) -> np.ndarray:
    """A graph's rows, for a detector that has no use for its lists."""
    if graph.metric == "cosine" and not takes_cosine:  # such a graph has lost the rows' lengths
        name = type(detector).__name__
        raise TypeError(f"{name} needs the rows themselves, not a neighbour graph.")
    return graph.training.points[graph.training.point_of_row]
