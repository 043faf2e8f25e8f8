"""Where scores are cut into inliers and outliers."""

import math
import warnings
from numbers import Real
from typing import Any

import numpy as np

from fastoutlier._kernels.distance import TIE

RATIO_THRESHOLD = 1.5
_FENCE_WIDTH = 2.0
_RARE = 0.02


def check_threshold_settings(threshold: Any, contamination: Any) -> None:
    automatic = isinstance(contamination, str) and contamination == "auto"
    if not automatic and not (isinstance(contamination, Real) and 0 < float(contamination) <= 0.5):
        raise ValueError(
            f"contamination must be 'auto' or a share in (0, 0.5]; got {contamination!r}."
        )
    if threshold is None:
        return
    if (
        not isinstance(threshold, Real)
        or isinstance(threshold, bool)
        or not math.isfinite(threshold)
    ):
        raise ValueError(f"threshold must be a finite number or None; got {threshold!r}.")
    if not automatic:
        raise ValueError("Give either threshold or contamination, not both.")


def quantile_threshold(scores: np.ndarray, contamination: float) -> float:
    """The score that a share `contamination` of the rows lie above, unless they tie."""
    threshold = float(np.quantile(scores, 1 - contamination))
    asked, flagged = int(contamination * (len(scores) - 1)), int((scores > threshold).sum())
    if flagged < asked:
        warnings.warn(
            f"contamination={contamination} asks for about {asked:,} outliers, but tied scores "
            f"leave {flagged:,} above the threshold.",
            stacklevel=4,
        )
    return threshold


def robust_fence(scores: np.ndarray) -> float:
    """Tukey's fence on the logarithms of the scores, which are skewed to the right.

    Zero scores, as copies get, say nothing of the spread and are left out. Where nearly all are
    zero, the rest are the outliers.
    """
    positive = scores[scores > 0]
    if len(positive) <= _RARE * len(scores):
        return 0.0
    low, high = map(float, np.quantile(positive, [0.25, 0.75]))
    if high <= low * TIE:
        return 2 * high * TIE  # half the scores tie, as on a lattice
    return min(high * min(high / low, 1e100) ** _FENCE_WIDTH, float(np.finfo(float).max))
