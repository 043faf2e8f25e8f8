"""Reads a detector's settings for a stream or a cluster, which apply its formula themselves."""

from typing import Any

from fastoutlier._kernels.scores import formula
from fastoutlier._validation import check_choice, check_count
from fastoutlier.detectors.finflo import FINFLO
from fastoutlier.detectors.inflo import INFLO
from fastoutlier.detectors.knn import KNN
from fastoutlier.detectors.lof import LOF
from fastoutlier.neighbors.metrics import METRICS

_FORMULAS = {LOF: formula.LOF, INFLO: formula.INFLO, FINFLO: formula.FINFLO, KNN: formula.KNN_KTH}


def formula_of(detector: Any, user: str) -> int:
    """The detector's formula, once its settings are checked. Errors name the `user`."""
    if type(detector) not in _FORMULAS:
        raise TypeError(
            f"{user} takes an instance of LOF, INFLO, FINFLO or KNN, such as LOF(n_neighbors=20); "
            f"got {detector!r}."
        )
    check_count("n_neighbors", detector.n_neighbors)
    check_choice("metric", detector.metric, METRICS)
    if detector.search != "exact":
        raise ValueError(
            f"{user} searches exactly, and cannot use search={detector.search!r}. "
            "Pass a detector with search='exact'."
        )
    if isinstance(detector, KNN):
        check_choice("method", detector.method, ("kth", "mean"))
        if detector.method == "mean":
            return formula.KNN_MEAN
    return _FORMULAS[type(detector)]
