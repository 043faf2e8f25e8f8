"""Where scores are cut into inliers and outliers."""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from fastoutlier._kernels.search.distance import TIE
from fastoutlier.detectors.fences import clear_fence, possible_fence
from fastoutlier.detectors.ranking import Ranking


@dataclass(frozen=True, eq=False)
class Verdict:
    """The training scores and the one cut-off, from which labels, tiers and p-values follow."""

    scores: np.ndarray
    threshold: float
    saved_clear: float | None = None
    counts: np.ndarray | None = None

    @cached_property
    def clear_threshold(self) -> float:
        if self.saved_clear is not None:
            return self.saved_clear
        return max(self.threshold, clear_fence(Ranking(self.scores, self.counts)))

    @cached_property
    def labels(self) -> np.ndarray:
        return self.label(self.scores)

    @cached_property
    def _ranked(self) -> Ranking:
        return Ranking(self.scores, self.counts)

    def label(self, scores: np.ndarray) -> np.ndarray:
        return 1 - 2 * (scores > self.threshold)

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        return (1 + len(self._ranked) - self._ranked.searchsorted(scores)) / (1 + len(self._ranked))


def check_threshold_settings(threshold: Any, contamination: Any) -> None:
    automatic = isinstance(contamination, str) and contamination == "auto"
    is_number = isinstance(contamination, Real) and not isinstance(contamination, bool)
    if not automatic and not (is_number and 0 <= contamination <= 0.5):
        raise ValueError(
            f"contamination must be 'auto' or a share from 0 to 0.5; got {contamination!r}."
        )
    if threshold is not None:
        check_threshold(threshold)
        if not automatic:
            raise ValueError("Give either threshold or contamination, not both.")


def check_threshold(threshold: Any) -> float:
    if isinstance(threshold, bool) or not (
        isinstance(threshold, Real) and math.isfinite(threshold)
    ):
        raise ValueError(f"threshold must be a finite number; got {threshold!r}.")
    return float(threshold)


def choose_threshold(
    scores: np.ndarray,
    threshold: float | None,
    contamination: Any,
    counts: np.ndarray | None = None,
) -> float:
    """The cut-off that checked settings ask for."""
    if threshold is not None:
        return float(threshold)
    ranked = Ranking(scores, counts)
    if isinstance(contamination, str):
        return min(possible_fence(ranked), clear_fence(ranked))
    return _quantile_threshold(ranked, contamination)


def _quantile_threshold(scores: Ranking, contamination: float) -> float:
    """The score that a share `contamination` of the rows lie above, unless they tie."""
    threshold = scores.quantile(1 - contamination)
    asked = len(scores) - 1 - math.floor((1 - contamination) * (len(scores) - 1) * TIE)
    flagged = len(scores) - int(scores.searchsorted(threshold, "right"))
    if flagged < asked:
        warnings.warn(
            f"contamination={contamination} asks for about {asked:,} outlier(s), but tied scores "
            f"leave {flagged:,} above the threshold.",
            stacklevel=6,
        )
    return threshold
