"""What the detectors that take a metric share."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse

from fastoutlier._parallel import Workers
from fastoutlier.detectors.base import Detector
from fastoutlier.graph.building import detector_graph
from fastoutlier.graph.neighbor_graph import NeighborGraph
from fastoutlier.space.metric import Metric
from fastoutlier.space.metrics import DEFAULT_METRIC, metric_for, with_metric_tags


@dataclass(repr=False, eq=False, kw_only=True)
class MeasuringDetector(Detector):
    metric: Any = DEFAULT_METRIC
    p: float = 2
    metric_params: dict[str, Any] | None = None

    _takes_sparse: ClassVar[bool] = True

    def _check_rows(self, X: Any, min_rows: int, is_new: bool) -> np.ndarray:
        self._refuse_sparse(issparse(X) and self._metric().has_coordinates)
        return super()._check_rows(X, min_rows, is_new)

    def _refuse_sparse(self, is_sparse: bool) -> None:
        if is_sparse and not self._takes_sparse:
            raise TypeError(f"{type(self).__name__} takes no sparse rows. Use LOF, or X.toarray().")

    def _metric(self) -> Metric:
        return metric_for(self.metric, self.p, self.metric_params)

    def _check_graph_metric(self, graph: NeighborGraph) -> None:
        """A metric that was left alone yields to the graph's."""
        if self.metric is DEFAULT_METRIC and self.p == 2 and not self.metric_params:
            return
        if not (own := self._metric()).agrees_with(graph.training.metric):
            other = "other metric_params or p" if own.name == graph.metric else repr(graph.metric)
            raise ValueError(
                f"metric is {own.name!r}, but the graph was built with {other}. Leave metric out."
            )

    def __getstate__(self) -> dict[str, Any]:
        # A pickled default would come back as a choice. Left out, it comes from the class.
        state = super().__getstate__()
        return {name: value for name, value in state.items() if value is not DEFAULT_METRIC}

    def __sklearn_tags__(self) -> Any:
        tags = with_metric_tags(super().__sklearn_tags__(), self.metric)
        tags.input_tags.sparse &= self._takes_sparse
        return tags


@dataclass(repr=False, eq=False)
class SearchingDetector(MeasuringDetector):
    """A detector that begins with a graph of `n_neighbors`."""

    n_neighbors: int = 20
    _: KW_ONLY
    search: str = "exact"
    random_state: Any = 0

    def _graph(self, X: np.ndarray, workers: Workers) -> NeighborGraph:
        settings = self.n_neighbors, self._metric(), self.search, workers, self.random_state
        return detector_graph(X, *settings)
