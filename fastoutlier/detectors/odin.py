"""Outlier detection by reverse-neighbour count."""

import numpy as np

from fastoutlier._kernels.scores.reverse import odin
from fastoutlier._kernels.scores.view import Score
from fastoutlier._kernels.search.distance import TIE
from fastoutlier.detectors.graph_detector import GraphDetector
from fastoutlier.detectors.thresholds import Fences

# A row is blatantly far at this multiple of the 99th percentile of the k-distances.
_FAR = 3
_FEW_REVERSE = 1 / 6  # a larger group is no longer a few rows, and its count hides it


class ODIN(GraphDetector):
    """1 / (1 + the number of rows that have this row as a neighbour).

    Parameters and attributes are those of `LOF`.
    """

    _score = Score(odin, counts_reverse=True)
    _saved_as = {"reverse_counts": "reverse_counts"}
    _fences = Fences(0.1, np.inf)

    @property
    def reverse_counts_(self) -> np.ndarray:
        """How many rows have each training row as a neighbour."""
        return self._for_each_row("counts", lambda state: state.reverse_counts)

    def _default_threshold(self, scores: np.ndarray) -> float:
        """Counts are coarse: a far row, or a few equal ones, may tie with many ordinary rows."""
        k_distances = self._state.k_distances[self._state.training.point_of_row]
        far = k_distances > _FAR * np.quantile(k_distances, 0.99, method="lower")
        least = scores[far & (scores > _FEW_REVERSE)].min(initial=np.inf)
        return min(super()._default_threshold(scores), float(least) / TIE)
