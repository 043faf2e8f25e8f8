"""Influenced outlierness."""

from fastoutlier._kernels.scores.density import inflo, k_distance
from fastoutlier._kernels.scores.reverse import always
from fastoutlier._kernels.scores.view import Score
from fastoutlier.detectors.graph_detector import GraphDetector


class INFLO(GraphDetector):
    """The mean density of a row's neighbours and reverse neighbours, over its own.

    Density is 1 / k-distance. The reverse neighbours keep the edge of a sparse cluster from
    looking outlying beside a dense one. Parameters and attributes are those of `LOF`.
    """

    _score = Score(inflo, value=k_distance, wants_reverse=always, reads_densities=True)
