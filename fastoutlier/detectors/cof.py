"""The connectivity-based outlier factor."""

from fastoutlier._kernels.scores.chains import chain_length, cof
from fastoutlier._kernels.scores.view import Score
from fastoutlier.detectors.graph_detector import GraphDetector


class COF(GraphDetector):
    """The length of the chain that links a row to its neighbours, over the mean of theirs.

    Inliers score about 1. It finds rows beside a sparse line or surface, whose density is usual.
    Parameters and attributes are those of `LOF`.
    """

    _score = Score(cof, value=chain_length, geometric=True, measures_pairs=True)
    _saved_as = {"values": "chain_lengths"}
