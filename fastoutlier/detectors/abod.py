"""Angle-based outlier detection over the nearest neighbours."""

from fastoutlier._kernels.scores.angles import angle_length
from fastoutlier._kernels.scores.view import Score
from fastoutlier.detectors.graph_detector import GraphDetector


class ABOD(GraphDetector):
    """How little the angles between a row's neighbours vary, as seen from the row.

    The paper's factor is a weighted variance, low for outliers. The score is that variance to the
    power -1/4: a length, high for outliers. `metric` chooses the neighbours; angles are Euclidean.
    Parameters and attributes are those of `LOF`.
    """

    _score = Score(angle_length, geometric=True)
