"""Angle-based outlier detection over the nearest neighbours."""

import numpy as np

from fastoutlier._kernels.scores.angles import angle_length, choose_points
from fastoutlier._kernels.scores.view import Score, View, new_table, over_subjects
from fastoutlier._parallel import Workers
from fastoutlier.detectors.graph_detector import GraphDetector
from fastoutlier.graph.remote import equidistant
from fastoutlier.space.metric import Metric


class ABOD(GraphDetector):
    """How little the angles between a row's neighbours vary, as seen from the row.

    The paper's factor is a weighted variance, low for outliers. The score is that variance to the
    power -1/4: a length, high for outliers. `metric` chooses the neighbours; angles are Euclidean.
    Parameters and attributes are those of `LOF`.
    """

    _takes_sparse = False
    _score = Score(angle_length, geometric=True)

    def _check_metric(self, metric: Metric) -> None:
        super()._check_metric(metric)
        if "allow_nan" in metric.input_tags:
            raise ValueError("ABOD takes no angles between rows with gaps. Use TableModel(ABOD()).")

    def _score_remote(
        self, queries: np.ndarray, distances: np.ndarray, workers: Workers
    ) -> np.ndarray:
        """Each row sees its own angles, but ties of all points thin to the same few for all."""
        training, k = self._state.training, self._state.k
        n, columns = training.points.shape
        near = equidistant(np.arange(n), np.ones(1))
        lines, table, size = np.empty((2, n)), new_table(k, columns), np.empty(1)
        view = View(0, k, 0.0, near, training.weights, training.points, lines=lines, table=table)
        over_subjects(choose_points, None, None)(view, 0, size)
        return self._score_equidistant(queries, distances, lines[0, : int(size[0])], workers)
