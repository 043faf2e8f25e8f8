"""Where scores are cut into inliers and outliers."""

import math
import warnings
from numbers import Real
from typing import Any

import numpy as np

from fastoutlier._kernels.search.distance import TIE

RATIO_THRESHOLD = 1.5
_INNER_WIDTH, _OUTER_WIDTH = 1.5, 3.0
_RARE = 0.015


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
            stacklevel=6,
        )
    return threshold


def robust_fence(scores: np.ndarray) -> float:
    """A threshold between Tukey's two fences on the logarithms of the scores.

    Every row past the outer fence is flagged, and none short of the inner. Tails differ too much
    with the dimension for one width, so between the two only rare scores are.

    Zero scores, as copies get, say nothing of the spread and are left out. Where nearly all are
    zero, the rest are the outliers.
    """
    positive = scores[scores > 0]
    if len(positive) <= _RARE * len(scores):
        return 0.0
    low, high, rare = np.quantile(positive, [0.25, 0.75, 1 - _RARE]).tolist()
    if high <= low * TIE:
        return 2 * high * TIE  # half the scores tie, as on a lattice
    inner, outer = (high * min(high / low, 1e50) ** width for width in (_INNER_WIDTH, _OUTER_WIDTH))
    return min(max(rare * TIE, inner), outer, float(np.finfo(float).max))
