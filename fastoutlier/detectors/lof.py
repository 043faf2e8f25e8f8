"""The local outlier factor."""

from fastoutlier._kernels.scores.density import lof, mean_reach
from fastoutlier._kernels.scores.view import Score
from fastoutlier.detectors.graph_detector import GraphDetector


class LOF(GraphDetector):
    """Local outlier factor: the mean reachability density of a row's neighbours, over its own.

    Inliers score about 1.

    Parameters
    ----------
    n_neighbors : how many distinct points a neighbourhood reaches. Copies and ties join it.
    metric, p, metric_params : as in scikit-learn: one of its names, a callable or "precomputed".
    search : "exact", or "approximate", which suits very many wide rows.
    random_state : the seed of an approximate search.
    threshold : the score above which a row is an outlier. By default it follows from the scores.
    contamination : the share of rows to flag, from 0 to 0.5, in place of a threshold.
    n_jobs : threads; -1 uses every core.
    progress : whether to show a progress bar on standard error.

    Attributes
    ----------
    outlier_scores_ : one score for each training row; higher is more outlying.
    labels_ : -1 for an outlier, +1 for an inlier.
    threshold_, n_neighbors_ : the threshold and the k in use.
    clear_threshold_ : the score above which an outlier is clear, and not merely possible.
    estimated_recall_ : the share of true neighbours that the search found; 1 if it was exact.
    """

    _score = Score(lof, value=mean_reach, reads_reaches=True, reads_densities=True)
    _saved_as = {"values": "mean_reaches"}
