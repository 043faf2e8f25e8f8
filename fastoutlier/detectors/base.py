"""What every detector shares: input checks, thresholds, labels and scikit-learn's interface."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.exceptions import NotFittedError

from fastoutlier._memory import require_memory
from fastoutlier._parallel import Workers
from fastoutlier._validation import (
    check_columns,
    check_count,
    check_training_size,
    column_labels,
    column_names,
    set_columns,
)
from fastoutlier.detectors.thresholds import (
    Verdict,
    check_threshold,
    check_threshold_settings,
    choose_threshold,
)
from fastoutlier.detectors.weights import Weights, check_weights
from fastoutlier.explanation import Explanation, column_shares, nearest_other_rows, usual_values
from fastoutlier.graph.building import without_round_off
from fastoutlier.graph.neighbor_graph import NeighborGraph
from fastoutlier.space.metric import Metric
from fastoutlier.space.metrics import METRICS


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
    _weights = cast(Weights | None, None)  # of the fit; an annotation would make it a parameter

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

    def _metric(self) -> Metric:
        """The metric that the parameters name. A detector that takes none measures plain gaps."""
        return METRICS["manhattan"]

    def _check_graph_metric(self, graph: NeighborGraph) -> None:
        """Refuse a graph whose metric contradicts the parameters."""
        return

    def _check_rows(self, X: Any, min_rows: int, is_new: bool) -> np.ndarray:
        return (self._state.training.metric if is_new else self._metric()).check(X, min_rows)

    def _carries_weights(self) -> bool:
        """Whether a fit heeds `_weights.carried`. If not, it is given the rows repeated."""
        return False

    @property
    def _counts(self) -> np.ndarray | None:
        return self._weights.counts if self._weights else None

    def _given_rows(self, rows: np.ndarray) -> np.ndarray:
        """Positions among the model's rows, as positions among those that the fit was given."""
        return self._weights.rows[rows] if self._weights else rows

    def _workers(self) -> Workers:
        return Workers.from_n_jobs(self.n_jobs, self.progress)

    def _was_fitted_on(self, X: Any) -> bool:
        """Whether these checked rows, as many as the fit's, are surely its own."""
        training, size = self._state.training, 1 + (1 << 20) // X.shape[1]
        if self._weights or issparse(X) or not training.metric.is_compiled:
            return False
        spans = (slice(start, start + size) for start in range(0, len(X), size))
        return all(
            np.array_equal(
                training.metric.prepare(X[span]), training.take(training.point_of_row[span])
            )
            for span in spans
        )

    def _n_similar(self) -> int:
        """How many neighbours explain a row. A detector with no k takes 20."""
        return max(getattr(self, "n_neighbors_", 20), 1)

    def _explain_rows(self, X: np.ndarray, count: int, workers: Workers) -> tuple[np.ndarray, ...]:
        """The shares, the neighbours and their distances."""
        training = self._state.training
        shares = column_shares(training, X, self._n_similar(), workers)
        return shares, *nearest_other_rows(training, X, count, workers)

    def _explain_fully(self, X: np.ndarray, count: int, workers: Workers) -> tuple[np.ndarray, ...]:
        """The shares, the expected values, the neighbours and their distances."""
        k = self._n_similar()
        if training := getattr(self._state, "training", None):
            training.metric.require_coordinates("explain")
        shares, rows, distances = self._explain_rows(X, max(count, k), workers)
        expected = self._expected(X, rows[:, :k])
        return shares, expected, rows[:, :count].copy(), distances[:, :count].copy()

    def _expected(self, X: Any, neighbors: np.ndarray) -> np.ndarray:
        training = self._state.training
        points, places = np.unique(training.point_of_row[neighbors], return_inverse=True)
        places, no_categories = places.reshape(neighbors.shape), np.zeros(training.width, bool)
        usual = usual_values(training.take(points), places, no_categories)
        return training.metric.restore(usual, X.toarray() if issparse(X) else X)

    def _explained_columns(self, X: Any) -> Any:
        return getattr(self, "feature_names_in_", column_labels(X))

    def _in_own_terms(self, shares: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, Any]:
        """Both for the user's columns: the expected values as the user spells them, for a frame."""
        return shares, expected

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Score every row of X: an array, a frame, or a graph from `knn_graph`. `y` is ignored.

        A whole-number `sample_weight` counts a row that many times. A row of weight 0 is left out
        of the model, and scored as a new row.

        A fit that fails or is interrupted leaves the detector as it was.
        """
        before = dict(vars(self))
        try:
            self._weights = None
            if sample_weight is not None:
                counts = check_weights(sample_weight)
                # A fit needs two rows, which one row of some weight must be repeated to give.
                carries = self._carries_weights() and np.count_nonzero(counts) > 1
                self._weights = Weights(counts, bool(carries))
            self._fit(X)
        except BaseException:
            self.__dict__ = before
            raise
        return self

    def _fit(self, X: Any) -> None:
        check_threshold_settings(self.threshold, self.contamination)
        check_training_size(X)
        scores = self._adopt(self._learn(X, workers := self._workers()))
        if self._weights:
            self.outlier_scores_, left_out = scores, np.flatnonzero(self._weights.counts == 0)
            rest = np.empty(0)
            if len(left_out):
                rest = self._score_rows(self._check_new_rows(X)[left_out], workers)
            scores = self._weights.spread(scores, rest)
        self._settle(scores)

    def _learn(self, X: Any, workers: Workers) -> Any:
        """Check X, note its columns, and return the state for it."""
        if isinstance(X, NeighborGraph):
            self._check_graph_metric(X)
            if weights := self._weights:
                if not (weights.carries and weights.counts.all()):
                    raise ValueError("These weights need the rows themselves, not their graph.")
                weights.rows_among(len(X.training.point_of_row), 0)
            set_columns(self, X.training.n_features, X.feature_names)
            seed = getattr(self, "random_state", 0)
            return self._fit_graph(without_round_off(X, workers, seed), workers)
        rows = self._check_rows(X, 1 if self._weights else 2, is_new=False)
        set_columns(self, rows.shape[1], column_names(X))
        if self._weights:
            rows = self._held_rows(rows, self._weights)
        return self._fit_rows(rows, workers)

    def _held_rows(self, rows: np.ndarray, weights: Weights) -> np.ndarray:
        n_rows, width = rows.shape
        held = weights.rows_among(n_rows, 8 * width if isinstance(rows, np.ndarray) else 0)
        if np.array_equal(held, np.arange(n_rows)):
            return rows
        if not self._metric().has_coordinates:
            raise ValueError("With precomputed distances, every weight must be 1 or more.")
        return rows[held]

    def _settle(self, scores: np.ndarray) -> None:
        self._cut(
            scores, choose_threshold(scores, self.threshold, self.contamination, self._counts)
        )

    def _cut(self, scores: np.ndarray, threshold: float, clear: float | None = None) -> None:
        self.outlier_scores_, self._verdict = (
            scores,
            Verdict(scores, threshold, clear, self._counts),
        )

    @property
    def threshold_(self) -> float:
        """The score above which a row is an outlier. It may be assigned."""
        self._require_fitted()
        return self._verdict.threshold

    @threshold_.setter
    def threshold_(self, threshold: float) -> None:
        self._require_fitted()
        self._move_cut(check_threshold(threshold))

    def _move_cut(self, threshold: float) -> None:
        self._cut(self.outlier_scores_, threshold)

    @property
    def clear_threshold_(self) -> float:
        """The score above which clean data hardly ever lies. It is never under `threshold_`."""
        self._require_fitted()
        return self._verdict.clear_threshold

    @property
    def offset_(self) -> float:
        """Minus `threshold_`, as in scikit-learn. It may be assigned."""
        return -self.threshold_

    @offset_.setter
    def offset_(self, offset: float) -> None:
        self.threshold_ = -check_threshold(offset)

    @property
    def labels_(self) -> np.ndarray:
        """-1 for each training row that is an outlier, and +1 for each inlier."""
        self._require_fitted()
        return self._verdict.labels

    def set_threshold(
        self, *, threshold: float | None = None, contamination: float | str = "auto"
    ) -> Self:
        """Move the cut-off, without a refit. With neither argument, it is the default one.

        The detector's parameters of these names are set too, so that a later fit keeps the choice.
        """
        self._require_fitted()
        check_threshold_settings(threshold, contamination)
        self.threshold, self.contamination = threshold, contamination
        self._move_cut(
            choose_threshold(self.outlier_scores_, threshold, contamination, self._counts)
        )
        return self

    def p_values(self, X: Any) -> np.ndarray:
        """For each row, (1 + the training rows that score at least as high) / (1 + all of them).

        Of new rows like the training rows, a share of about p have a p-value of at most p.
        """
        scores = -self.score_samples(X)
        return self._verdict.p_values(scores)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and return -1 for each outlier and +1 for each inlier."""
        return self.fit(X, sample_weight=sample_weight).labels_.copy()

    def score_samples(self, X: Any) -> np.ndarray:
        """Minus the outlier score of each row, as in scikit-learn: lower is more outlying."""
        rows = self._check_new_rows(X)
        return -self._score_rows(rows, self._workers()) if len(rows) else np.empty(0)

    def decision_function(self, X: Any) -> np.ndarray:
        """The threshold minus each row's outlier score: negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """-1 for each outlier and +1 for each inlier."""
        scores = -self.score_samples(X)
        return self._verdict.label(scores)

    def explain(self, X: Any, n_neighbors: int = 5) -> Explanation:
        """Which columns set each row apart, what similar rows hold, and which rows those are.

        `shares.idxmax(axis=1)` of the result names each row's leading column. `n_neighbors` is how
        many training rows to list; it changes neither `shares` nor `expected`. X may be one
        row, as a pandas Series.
        """
        import pandas as pd

        if isinstance(X, pd.Series):
            X = pd.DataFrame([X])
        rows = self._check_new_rows(X)
        count = min(check_count("n_neighbors", n_neighbors), len(self.outlier_scores_))
        require_memory(
            len(rows) * (40 * rows.shape[1] + 32 * max(count, self._n_similar())),
            f"Explaining {len(rows):,} rows",
            "Explain only the outliers, or lower n_neighbors.",
        )
        if len(rows):
            shares, expected, neighbors, distances = self._explain_fully(
                rows, count, self._workers()
            )
        else:
            shares, expected = np.empty((2, *rows.shape))
            neighbors, distances = np.empty((0, count), np.int64), np.empty((0, count))
        shares, expected = self._in_own_terms(shares, expected)
        index = X.index if isinstance(X, pd.DataFrame) else None
        frame = pd.DataFrame(shares, index, self._explained_columns(X), copy=False)
        usual = pd.DataFrame(expected, copy=False)
        usual.index, usual.columns = frame.index, frame.columns
        return Explanation(frame, self._given_rows(neighbors), distances, usual)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "outlier_scores_")

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _check_new_rows(self, X: Any) -> np.ndarray:
        self._require_fitted()
        rows = self._check_array(X)
        names = getattr(self, "feature_names_in_", None)
        check_columns(X, rows, names, self.n_features_in_, type(self).__name__)
        return rows

    def _check_array(self, X: Any) -> np.ndarray:
        if isinstance(X, NeighborGraph):
            raise TypeError("Only fit takes a neighbour graph. Pass the rows themselves.")
        return self._check_rows(X, 0, is_new=True)


def rows_of(graph: NeighborGraph, detector: Detector, takes_points: bool) -> np.ndarray:
    """A graph's rows, for a detector that has no use for its lists."""
    metric = graph.training.metric
    if not (metric.keeps_rows or (takes_points and metric.stands_for_rows)):
        name = type(detector).__name__
        raise TypeError(
            f"{name} needs the rows themselves, not a neighbour graph without their coordinates."
        )
    return graph.training.take(graph.training.point_of_row)
