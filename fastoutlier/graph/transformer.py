"""scikit-learn's `KNeighborsTransformer`, on this package's search."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from fastoutlier._parallel import Workers
from fastoutlier._validation import (
    check_choice,
    check_count,
    check_training_size,
    column_names,
    set_columns,
)
from fastoutlier.graph.neighbor_graph import NeighborGraph
from fastoutlier.graph.queries import check_queries, nearest_to_new, nearest_to_own_rows
from fastoutlier.index.search import nearest_to_own
from fastoutlier.space.metrics import metric_for, with_metric_tags
from fastoutlier.space.training import TrainingSet

_MODES = ("distance", "connectivity")
_ALGORITHMS = ("auto", "ball_tree", "kd_tree", "brute")


@dataclass(repr=False, eq=False, kw_only=True)
class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turn rows into a sparse graph of their nearest training rows, as scikit-learn's does.

    The search is exact, and ties go to the lower index.

    Parameters
    ----------
    mode : "distance", or "connectivity" for ones.
    n_neighbors : the entries in each row. "distance" adds one, since a training row finds itself.
    algorithm, leaf_size : accepted as in scikit-learn. They have no effect.
    metric, p, metric_params : as in scikit-learn.
    n_jobs : threads; -1 uses every core.

    Attributes
    ----------
    n_samples_fit_ : the number of training rows.
    effective_metric_ : the metric's usual name.
    """

    mode: str = "distance"
    n_neighbors: int = 5
    algorithm: str = "auto"
    leaf_size: int = 30
    metric: Any = "minkowski"
    p: float = 2
    metric_params: dict[str, Any] | None = None
    n_jobs: int | None = -1

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the rows of X. `y` is ignored."""
        self._entries()  # fails before a long pass over X
        check_choice("algorithm", self.algorithm, _ALGORITHMS)
        check_count("leaf_size", self.leaf_size)
        metric = metric_for(self.metric, self.p, self.metric_params)
        check_training_size(X)
        rows, names = metric.check(X, 1), column_names(X)
        self._training = TrainingSet.of(rows, metric, self._workers())
        set_columns(self, rows.shape[1], names)
        self.n_samples_fit_ = self._n_features_out = rows.shape[0]
        self.effective_metric_ = metric.name
        self.effective_metric_params_: dict[str, Any] = dict(metric.params)
        return self

    def transform(self, X: Any) -> csr_matrix:
        """A matrix with a line for each row of X and a column for each training row."""
        check_is_fitted(self)
        return self._matrix(*self._nearest_to_new(X, self._entries()), self.mode)

    def fit_transform(self, X: Any, y: Any = None) -> csr_matrix:
        """The same as `fit(X).transform(X)`, but faster."""
        found = nearest_to_own_rows(self.fit(X)._training, self._entries(), self._workers())
        return self._matrix(*found, self.mode)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """`(distances, indices)` of the nearest training rows, or the indices alone.

        Without X, they are each training row's nearest other rows.
        """
        check_is_fitted(self)
        k = check_count("n_neighbors", self.n_neighbors if n_neighbors is None else n_neighbors)
        found = self._nearest_others(k) if X is None else self._nearest_to_new(X, k)
        return found if return_distance else found[1]

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> csr_matrix:
        """`kneighbors` as a sparse matrix of ones, or with `mode="distance"` of distances."""
        check_choice("mode", mode, _MODES)
        distances, indices = self.kneighbors(X, n_neighbors)
        return self._matrix(distances, indices, mode)

    def __sklearn_tags__(self) -> Any:
        return with_metric_tags(super().__sklearn_tags__(), self.metric)

    def _workers(self) -> Workers:
        return Workers.from_n_jobs(self.n_jobs)

    def _entries(self) -> int:
        check_choice("mode", self.mode, _MODES)
        return check_count("n_neighbors", self.n_neighbors) + (self.mode == "distance")

    def _nearest_to_new(self, X: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
        names = getattr(self, "feature_names_in_", None)
        rows = check_queries(X, self._training, names, type(self).__name__)
        return nearest_to_new(self._training, rows, k, self._workers())

    def _nearest_others(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        training = self._training
        if k >= self.n_samples_fit_:
            raise ValueError(
                f"n_neighbors={k} needs more training rows than the {self.n_samples_fit_} fitted."
            )
        lists = nearest_to_own(training, min(k + 1, training.n_points), self._workers())
        return NeighborGraph(training, lists, k).kneighbors(n_jobs=self.n_jobs)

    def _matrix(self, distances: np.ndarray, indices: np.ndarray, mode: str) -> csr_matrix:
        n, k = indices.shape
        values = distances.ravel() if mode == "distance" else np.ones(n * k)
        starts = np.arange(n + 1) * k
        return csr_matrix((values, indices.ravel(), starts), shape=(n, self.n_samples_fit_))
