"""One point's score under any of the four detectors, for callers that hold no fitted model."""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.scores.density import (
    Neighborhoods,
    centroid_factor,
    density_ratio,
    is_pruned,
    row_distance,
)
from fastoutlier._kernels.search.lists import Lists

LOF, INFLO, FINFLO, KNN_KTH, KNN_MEAN = range(5)


class Scoring(NamedTuple):
    """What a score reads. Subject p is point p; further points may follow, as neighbours only."""

    subjects: Neighborhoods
    reverse: Lists  # R(p), or at least its part outside N(p)
    weights: np.ndarray
    lengths: np.ndarray  # 1 / density: LOF's mean reach, INFLO's k-distance or FINFLO's length


@helper
def point_score(formula: int, scoring: Scoring, p: int, k: int, few_reverse: bool) -> float:
    """KNN's `k` counts rows. `few_reverse` says that R(p) is smaller than its mean, for FINFLO."""
    subjects, reverse, weights, lengths = scoring
    if formula >= KNN_KTH:
        return row_distance(subjects, p, weights, k, formula == KNN_MEAN)
    if subjects.k_distances[p] == 0:  # all rows are equal
        return 1.0
    if formula == FINFLO:
        factor = centroid_factor(subjects, p, weights, subjects.k_distances)
        if is_pruned(factor):
            return 1 / factor
    with_reverse = formula == INFLO or (formula == FINFLO and few_reverse)
    starts = reverse.starts[: len(reverse.starts) * with_reverse]
    reverse = Lists(starts, reverse.stops, reverse.points, reverse.distances)
    return density_ratio(subjects, reverse, p, lengths[p], weights, lengths)


@kernel
def point_scores(formula: int, scoring: Scoring, k: int, few_reverse: np.ndarray) -> np.ndarray:
    scores = np.empty(len(few_reverse))
    for p in range(len(scores)):
        scores[p] = point_score(formula, scoring, p, k, few_reverse[p])
    return scores
