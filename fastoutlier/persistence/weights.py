"""What is saved of a fit's weights."""

import numpy as np

from fastoutlier.detectors.base import Detector
from fastoutlier.detectors.weights import Weights, check_weights
from fastoutlier.persistence.record import Record, Tree


def pack_weights(detector: Detector) -> Tree:
    if not (weights := detector._weights):
        return {}
    return {
        "sample_weight": weights.counts,
        "carries_weights": weights.carries,
        "left_out_scores": detector.outlier_scores_[weights.counts == 0],
    }


def unpack_weights(saved: Record) -> Weights | None:
    if not saved.has("sample_weight"):
        return None
    counts = check_weights(saved.typed_array("sample_weight", np.int64, (None,)))
    return Weights(counts, saved.flag("carries_weights"))


def unpack_given_scores(saved: Record, weights: Weights | None, scores: np.ndarray) -> np.ndarray:
    """A score for each row that the fit was given, from those of the rows that the model holds."""
    if not weights:
        return scores
    n_kept = int(np.count_nonzero(counts := weights.counts))
    n_held = n_kept if weights.carries else counts.sum()
    saved.require(n_held == len(scores), "doesn't fit the rows", "sample_weight")
    left_out = saved.array("left_out_scores", np.float64, (len(counts) - n_kept,))
    return weights.spread(scores, left_out)
