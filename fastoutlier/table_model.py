"""Gives any detector a table as it comes."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from sklearn.base import clone

from fastoutlier._parallel import Workers
from fastoutlier._validation import check_choice
from fastoutlier.detectors.auto import AutoDetector
from fastoutlier.detectors.bagging import metric_of
from fastoutlier.detectors.base import Detector
from fastoutlier.detectors.table_detector import TableDetector
from fastoutlier.detectors.thresholds import Verdict, check_threshold_settings
from fastoutlier.explanation import usual_values
from fastoutlier.tables.batch import Batch
from fastoutlier.tables.encoding import Encoding
from fastoutlier.tables.features import Features


class TableState(NamedTuple):
    encoding: Encoding
    features: Features | None  # None for an AutoDetector, which takes the cells themselves
    detector: Detector


@dataclass(repr=False, eq=False)
class TableModel(TableDetector):
    """Gives any detector a frame with gaps, text, categories, dates and identifiers.

    Numbers are scaled, categories are encoded, a gap is filled from a similar row, and dates and
    identifiers are left out. A new frame's columns are matched by name.

    Parameters
    ----------
    detector : any detector of this package; `AutoDetector()` by default. A copy is fitted.
    scale : "standard" centres each number on its median and divides it by its standard deviation.
        "none" leaves it as it is. None means "standard", except under the cosine metric.
    threshold, contamination, n_jobs, progress : as in `LOF`. Left at their defaults, the
        detector's own apply.

    Attributes
    ----------
    detector_ : the fitted copy. In a loaded model, `detector` is the same object.
    """

    detector: Detector | None = None
    _: KW_ONLY
    scale: Literal["standard", "none"] | None = None

    _State = TableState

    @classmethod
    def _from_state(cls, state: TableState, names: np.ndarray | None, **settings: Any) -> Any:
        """A model around a fitted detector."""
        model = cls(state.detector, **settings)
        model._set_columns(len(state.encoding.names), names)
        model._settle(state)
        return model

    def outlier_scores(self, table: Any) -> np.ndarray:
        """Each row's score, higher for outliers: minus `score_samples`. The table may be empty."""
        cells = self._check_new_rows(table, min_rows=0)
        return self._score_rows(cells, self._workers()) if len(cells) else np.empty(0)

    def _workers(self) -> Workers:
        n_jobs = getattr(self.detector, "n_jobs", -1) if self.n_jobs == -1 else self.n_jobs
        return Workers.from_n_jobs(
            n_jobs, self.progress or getattr(self.detector, "progress", False)
        )

    def _is_scaled(self) -> bool:
        if self.scale is None:
            return not _is_cosine(self.detector)  # centring would change the angles
        check_choice("scale", self.scale, ("standard", "none"))
        return self.scale == "standard"

    def _encode(self, encoding: Encoding, batches: Sequence[Batch], workers: Workers) -> np.ndarray:
        cells = encoding.encode(batches, workers)
        if _is_cosine(self.detector) and not self._is_scaled() and not encoding.n_values.any():
            _refuse_zero_rows(cells, batches)
        return cells

    def _fit_cells(self, encoding: Encoding, cells: np.ndarray, workers: Workers) -> TableState:
        given = AutoDetector() if self.detector is None else self.detector
        if not isinstance(given, Detector) or isinstance(given, TableModel):
            raise TypeError(
                f"detector must be a fastoutlier detector, such as LOF(); got {given!r}."
            )
        detector, scale = clone(given), self._is_scaled()
        if self.threshold is not None or self.contamination != "auto":
            detector.set_params(threshold=self.threshold, contamination=self.contamination)
        check_threshold_settings(detector.threshold, detector.contamination)
        if isinstance(detector, TableDetector):
            detector._set_columns(self.n_features_in_, getattr(self, "feature_names_in_", None))
            detector._settle(detector._fit_cells(encoding, cells, workers))
            return TableState(encoding, None, detector)
        features = Features.of(cells, encoding.n_values, scale)
        detector._settle(detector._learn(features.apply(cells, workers), workers))
        return TableState(encoding, features, detector)

    def _adopt(self, state: TableState) -> np.ndarray:
        self._state, self.detector_ = state, state.detector
        return state.detector.outlier_scores_

    def _settle(self, state: TableState) -> None:
        self.outlier_scores_ = self._adopt(state)

    @property
    def _verdict(self) -> Verdict:  # type: ignore[override]
        return self.detector_._verdict

    def _move_cut(self, threshold: float) -> None:
        self.detector_._move_cut(threshold)

    def _default_threshold(self, scores: np.ndarray) -> float:
        return self.detector_._default_threshold(scores)

    def _score_rows(self, X: np.ndarray, workers: Workers) -> np.ndarray:
        _, features, detector = self._state
        return detector._score_rows(features.apply(X, workers) if features else X, workers)

    def _explain_rows(self, X: np.ndarray, count: int, workers: Workers) -> tuple[np.ndarray, ...]:
        _, features, detector = self._state
        if not features:
            return detector._explain_rows(X, count, workers)
        shares, *nearest = detector._explain_rows(features.apply(X, workers), count, workers)
        return np.add.reduceat(shares, features.starts, axis=1), *nearest

    def _explain_fully(self, X: np.ndarray, count: int, workers: Workers) -> tuple[np.ndarray, ...]:
        if not self._state.features:
            return self.detector_._explain_fully(X, count, workers)
        return super()._explain_fully(X, count, workers)

    def _n_similar(self) -> int:
        return self.detector_._n_similar()

    def _expected(self, X: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
        features = self._state.features
        return usual_values(features.cells, neighbors, features.n_values > 0)


def wrap_fitted(detector: Detector) -> TableModel:
    """A model that passes a fitted detector the columns of its fit, unscaled."""
    names = getattr(detector, "feature_names_in_", None)
    if isinstance(detector, TableDetector):
        return TableModel._from_state(TableState(detector._state.encoding, None, detector), names)
    encoding = Encoding.of_numbers([""] * detector.n_features_in_ if names is None else [*names])
    features = Features.of(held_rows(detector), encoding.n_values, scale=False)
    return TableModel._from_state(TableState(encoding, features, detector), names, scale="none")


def held_rows(detector: Detector) -> np.ndarray:
    """A fitted detector's training rows, or NaN under cosine, which keeps only their directions."""
    training = detector._state.training
    rows = training.points[training.point_of_row]
    return np.full_like(rows, np.nan) if training.metric == "cosine" else rows


def _is_cosine(detector: Detector | None) -> bool:
    return metric_of(detector) == "cosine"


def _refuse_zero_rows(cells: np.ndarray, batches: Sequence[Batch]) -> None:
    for batch in batches:
        zero, cells = ~cells[: len(batch)].any(axis=1), cells[len(batch) :]
        if zero.any():
            raise ValueError(
                f"{batch.source.name}, {batch.place(int(zero.argmax()))}: every feature is zero, "
                "so the row has no cosine distance. Remove it, or choose another metric."
            )
