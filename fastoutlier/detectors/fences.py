"""The default rule's two fences. They read sorted scores, and know nothing of the detector."""

import math

import numpy as np

from fastoutlier._kernels.scores.view import FEWEST_LABELLED
from fastoutlier._kernels.search.distance import TIE
from fastoutlier.detectors.ranking import Ranking
from fastoutlier.detectors.state import FINITE

# Gross rows may be 15% of all, so both fences start from the scores below them.
_BULK = 0.84
# A group of up to a fifth is more often a second population, so it must score this much higher.
_LEAST_BULK, _LEAP = 0.77, 10.0
_MOST_POSSIBLE = 0.03
_LOW, _REACH, _UNSURE_ROWS = 0.3, 1.15, 40
_HIGH, _STEPS, _UNSURE_VALUES, _LONGEST_STEP = 0.98, (1.5, 2.5), 80, 15.0
_COUNTED, _SAME = 4096, 1 + 1e-6


def possible_fence(ranked: Ranking) -> float:
    """Past the bulk by about its own width, and over all but the top few rows.

    The limit on their number is what keeps a heavy tail quiet, and ties never pass it.
    """
    n = len(ranked)
    low, high = float(ranked[int(_LOW * (n - 1))]), float(ranked[int(_BULK * (n - 1))])
    allowed = max(int(_MOST_POSSIBLE * n), int(n >= FEWEST_LABELLED))
    reach = high + (_REACH + _UNSURE_ROWS / n) * (high - low)
    return min(max(reach, float(ranked[n - 1 - allowed])) * TIE, FINITE)


def clear_fence(ranked: Ranking) -> float:
    """Climbs from the bulk in steps, and stops where a step takes in no more rows.

    A tail, however heavy, carries it along. A group that lies a whole step past the rest does not.
    """
    n_zeros = int(ranked.searchsorted(0, "right"))
    n_positive, fence = len(ranked) - n_zeros, 0.0
    low, high = (float(ranked[int(share * (len(ranked) - 1))]) for share in (_LEAST_BULK, _BULK))
    bulk = _LEAST_BULK if 0 < low < high / _LEAP else _BULK
    taken, n_under = 0, max(int(bulk * len(ranked)) - n_zeros, 1)
    while taken < min(n_under, n_positive):
        taken = n_under
        fence = max(fence, _step_past(ranked, n_zeros, taken))
        n_under = int(ranked.searchsorted(fence, "right")) - n_zeros
    return fence


def _step_past(ranked: Ranking, first: int, n: int) -> float:
    """A step is longer where the scores span more, and where few different ones show their span."""
    high = float(ranked[first + int(_HIGH * (n - 1))])
    counted = ranked[np.arange(first, first + n, 1 + n // _COUNTED)]
    n_values = 1 + np.count_nonzero(counted[1:] / _SAME > counted[:-1])
    span = high / float(ranked[first])
    step = min(max(span, _STEPS[0]), max(math.log(span), _STEPS[1]))
    step *= 1 + _UNSURE_VALUES / int(n_values)
    return min(high * min(step, _LONGEST_STEP), FINITE)
