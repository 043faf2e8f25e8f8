"""What the detectors share that read more of the neighbour lists than a graph score may."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastoutlier._parallel import Workers
from fastoutlier.detectors.measuring import MeasuringDetector
from fastoutlier.graph.building import detector_graph
from fastoutlier.graph.neighbor_graph import NeighborGraph


@dataclass(repr=False, eq=False)
class ListDetector(MeasuringDetector):
    n_neighbors: int = 20
    _: KW_ONLY
    search: str = "exact"
    random_state: Any = 0

    def _graph(self, X: np.ndarray, workers: Workers) -> NeighborGraph:
        settings = self.n_neighbors, self._metric(), self.search, workers, self.random_state
        return detector_graph(X, *settings)

    def _refuse_sparse(self, rows: Any) -> None:
        if issparse(rows):
            raise TypeError(f"{type(self).__name__} takes no sparse rows. Pass X.toarray().")

    def _check_rows(self, X: Any, min_rows: int, is_new: bool) -> np.ndarray:
        if (self._state.training.metric if is_new else self._metric()).has_coordinates:
            self._refuse_sparse(X)
        return super()._check_rows(X, min_rows, is_new)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse &= self.metric == "precomputed"
        return tags
