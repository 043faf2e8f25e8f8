"""What the detectors share that read more of the neighbour lists than a graph score may."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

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

    _takes_sparse = False

    def _graph(self, X: np.ndarray, workers: Workers) -> NeighborGraph:
        settings = self.n_neighbors, self._metric(), self.search, workers, self.random_state
        return detector_graph(X, *settings)
