"""Outlier detection by reverse-neighbour count."""

import numpy as np

from fastoutlier._kernels.scores.reverse import odin
from fastoutlier._kernels.scores.view import Score
from fastoutlier.detectors.graph_detector import GraphDetector


class ODIN(GraphDetector):
    """1 / (1 + the number of rows that have this row as a neighbour).

    Parameters and attributes are those of `LOF`.
    """

    _score = Score(odin, counts_reverse=True, reads_near=False)
    _saved_as = {"reverse_counts": "reverse_counts"}

    @property
    def reverse_counts_(self) -> np.ndarray:
        """How many rows have each training row as a neighbour."""
        return self._for_each_row("counts", lambda state: state.reverse_counts)
