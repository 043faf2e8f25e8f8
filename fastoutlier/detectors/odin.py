"""Outlier detection by reverse-neighbour count."""

import numpy as np

from fastoutlier._kernels.scores.reverse import odin
from fastoutlier._kernels.scores.view import Score
from fastoutlier.detectors.graph_detector import GraphDetector
from fastoutlier.detectors.thresholds import robust_fence

_RARE = 0.02


class ODIN(GraphDetector):
    """1 / (1 + the number of rows that have this row as a neighbour).

    Parameters and attributes are those of `LOF`, except that the default threshold is a robust
    fence over the scores, and:

    reverse_counts_ : how many rows have each training row as a neighbour.
    """

    _score = Score(odin, counts_reverse=True)
    _saved_as = {"reverse_counts": "reverse_counts"}

    def _default_threshold(self, scores: np.ndarray) -> float:
        # Counts near zero are too coarse for the fence alone: it flags many clean rows in few
        # dimensions, and passes the highest score, 1, in many.
        fence, rare = robust_fence(scores), float(np.quantile(scores, 1 - _RARE, method="higher"))
        if fence >= 1 and rare == 1:
            return 1.0
        return min(max(fence, rare), 0.5)
