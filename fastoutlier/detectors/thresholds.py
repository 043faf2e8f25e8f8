"""Where scores are cut into inliers and outliers."""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastoutlier._kernels.search.distance import TIE
from fastoutlier.detectors.state import FINITE

_USUAL_MOST = 0.028  # of the rows; a little under the 3% that is promised


class Fences(NamedTuple):
    """No score up to `inner` is flagged. Many scores past `outer` show that data isn't clean.

    A fence that is None comes from the quartiles of the scores.
    """

    inner: float | None = None
    outer: float | None = None
    unclean: float | None = None  # the threshold for such data, if not the outer fence


RATIO_FENCES = Fences(1.5, 1.9, 1.5)


@dataclass(frozen=True, eq=False)
class Verdict:
    """The training scores and the one cut-off, from which labels and p-values follow."""

    scores: np.ndarray
    threshold: float

    @cached_property
    def labels(self) -> np.ndarray:
        return self.label(self.scores)

    @cached_property
    def _ranked(self) -> np.ndarray:
        return np.sort(self.scores)

    def label(self, scores: np.ndarray) -> np.ndarray:
        return 1 - 2 * (scores > self.threshold)

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        return (1 + len(self.scores) - self._ranked.searchsorted(scores)) / (1 + len(self.scores))


def check_threshold_settings(threshold: Any, contamination: Any) -> None:
    automatic = isinstance(contamination, str) and contamination == "auto"
    if not automatic and not (isinstance(contamination, Real) and 0 < float(contamination) <= 0.5):
        raise ValueError(
            f"contamination must be 'auto' or a share in (0, 0.5]; got {contamination!r}."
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


def quantile_threshold(scores: np.ndarray, contamination: float) -> float:
    """The score that a share `contamination` of the rows lie above, unless they tie."""
    threshold = float(np.quantile(scores, 1 - contamination))
    asked = len(scores) - 1 - math.floor((1 - contamination) * (len(scores) - 1) * TIE)
    flagged = int((scores > threshold).sum())
    if flagged < asked:
        warnings.warn(
            f"contamination={contamination} asks for about {asked:,} outlier(s), but tied scores "
            f"leave {flagged:,} above the threshold.",
            stacklevel=6,
        )
    return threshold


def default_threshold(scores: np.ndarray, fences: Fences) -> float:
    """The one default rule. Scores on a known scale bring their own `fences`.

    It flags the rows past the inner fence, but no more than 2.8% of all, since tails differ too
    much for one fence to suit them. That limit lapses where as many lie past the outer fence too.
    """
    (inner, outer, unclean), allowed = fences, max(int(_USUAL_MOST * len(scores)), 1)
    if inner and np.count_nonzero(scores > inner) <= allowed:
        return inner
    high = float(np.partition(scores, -1 - allowed)[-1 - allowed]) * TIE
    if high == 0:  # nearly all rows are copies, and the rest are the outliers
        return 0.0
    if not (inner and outer):
        own_inner, outer = _quartile_fences(positive := scores[scores > 0])
        inner = inner or own_inner
        if high > outer:  # a few much repeated scores can squeeze the quartiles together
            outer = max(outer, _quartile_fences(np.unique(positive))[1])
    return max(inner, high if high <= outer else unclean or outer)


def _quartile_fences(scores: np.ndarray) -> tuple[float, float]:
    """Tukey's two fences on the logarithms. Where the quartiles tie, as on a lattice, 2 and 3."""
    low, middle, high, higher = np.quantile(scores, [0.25, 0.5, 0.75, 0.9]).tolist()
    spread = min(high / low, 1e50)
    upper = min(spread, higher / middle)  # chance close pairs stretch the lower tail alone
    inner, outer = upper**1.5 if upper > TIE else 2, max(spread**3, 3)
    return min(high * inner, FINITE), min(high * outer, FINITE)
