"""Distance to the k nearest rows."""

from dataclasses import dataclass
from typing import Any

from fastoutlier._kernels.scores.row_distances import kth_distance, mean_distance
from fastoutlier._kernels.scores.view import Score
from fastoutlier._validation import check_choice
from fastoutlier.detectors.graph_detector import GraphDetector


@dataclass(repr=False, eq=False, kw_only=True)
class KNN(GraphDetector):
    """The distance to the k-th nearest other row, copies counted.

    Parameters and attributes are those of `LOF`, and:

    method : "kth", or "mean" for the mean distance to the k nearest rows.
    """

    method: str = "kth"

    _score = Score(kth_distance, counts_rows=True)
    _saved_as = {"setting": "method"}

    def _declare(self, setting: Any) -> Score:
        check_choice("method", setting, ("kth", "mean"))
        return self._score if setting == "kth" else self._score._replace(final=mean_distance)
