"""What the default labels make of drawn tables. The tests run a slice, and a script the whole."""

import warnings
from typing import NamedTuple

import numpy as np

import fastoutlier
from tests.detectors.drawn_tables import with_gross_rows

NAMES = ["AutoDetector", "KNN", "LOF", "INFLO", "FINFLO", "ODIN", "ABOD", "COF", "LoOP", "PCOD"]
SEE_GROUPS = ("AutoDetector", "KNN")


class Outcome(NamedTuple):
    """Of one detector on one table. NaN where the table doesn't put the question."""

    flagged: float  # share of the clean rows
    clear: float
    is_flood: bool
    misses_far_row: float
    others_beside_far_row: float  # share flagged
    misses_gross_rows: float


def fitted(X, names):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        graph = fastoutlier.knn_graph(X, 20)
        return {
            name: getattr(fastoutlier, name)().fit(X if name == "AutoDetector" else graph)
            for name in names
        }


def outcomes(drawn):
    n, found = len(drawn.clean), {}
    far = fitted(with_gross_rows(np.random.default_rng(n), drawn.clean, 1), NAMES)
    gross = fitted(drawn.spoilt, SEE_GROUPS) if n >= max(12, drawn.n_gross / 0.15) else {}
    for name, clean in fitted(drawn.clean, NAMES).items():
        flagged, labels = (clean.labels_ == -1).mean(), far[name].labels_
        found[name] = Outcome(
            flagged,
            (clean.outlier_scores_ > clean.clear_threshold_).mean(),
            flagged > (0.08 if n <= 500 else 0.04),
            labels[0] == 1 if n >= 12 else np.nan,
            (labels[1:] == -1).mean(),
            (gross[name].labels_[: drawn.n_gross] == 1).any() if name in gross else np.nan,
        )
    return found


def mean_outcomes(results):
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a mean of no values
        return {name: Outcome(*np.nanmean([r[name] for r in results], axis=0)) for name in NAMES}
