"""Gives any detector a table as it comes."""

from copy import copy
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from sklearn.base import clone

from fastoutlier._parallel import Workers
from fastoutlier._validation import check_choice, set_columns
from fastoutlier.detectors.auto import AutoDetector
from fastoutlier.detectors.base import Detector
from fastoutlier.detectors.column_options import ColumnOptions, Columns
from fastoutlier.detectors.slom import SLOM
from fastoutlier.detectors.table_detector import TableDetector
from fastoutlier.detectors.thresholds import Verdict, choose_threshold
from fastoutlier.explanation import Explanation, usual_values
from fastoutlier.space.metric import Metric
from fastoutlier.tables.encoder import EncodedRows
from fastoutlier.tables.encoding import Encoding
from fastoutlier.tables.features import Features
from fastoutlier.tables.groups import in_own_units, on_group_terms


class TableState(NamedTuple):
    encoding: Encoding
    features: Features | None  # None for an AutoDetector, which takes the cells themselves
    detector: Detector


@dataclass(repr=False, eq=False)
class TableModel(TableDetector):
    """Gives any detector a frame with gaps, text, categories, dates and identifiers.

    Numbers are scaled, a vector as a whole, categories are encoded, and a gap is filled from a
    similar row. Identifiers are left out, and so are dates unless the detector is `AutoDetector`.
    A new frame's columns are matched by name.

    Parameters
    ----------
    detector : any detector of this package; `AutoDetector()` by default. A copy is fitted.
    by : the column that names each row's group, or its position in an array. Numbers are then
        judged by their own group's level and spread. A small or unseen group takes all rows'.
    columns, ignore, categorical : as in `AutoDetector`. Left at None, the detector's own apply.
    scale : "standard" centres each number on its median and divides it by its standard deviation.
        "none" leaves it as it is. None means "standard", except under a metric of angles or bits.
    threshold, contamination, n_jobs, progress : as in `LOF`. Left at their defaults, the
        detector's own apply.

    Attributes
    ----------
    detector_ : the fitted copy. In a loaded model, `detector` is the same object.
    """

    detector: Detector | None = None
    _: KW_ONLY
    by: str | int | None = None
    columns: Columns = None
    ignore: Columns = None
    categorical: Columns = None
    scale: Literal["standard", "none"] | None = None

    _State = TableState

    @classmethod
    def _from_state(cls, state: TableState, names: np.ndarray | None, **settings: Any) -> Any:
        """A model around a fitted detector."""
        model = cls(state.detector, **settings)
        set_columns(model, len(state.encoding.names), names)
        model._settle(model._adopt(state))
        return model

    def outlier_scores(self, table: Any) -> np.ndarray:
        """Each row's score, higher for outliers: minus `score_samples`. The table may be empty."""
        return -self.score_samples(table)

    def _workers(self) -> Workers:
        n_jobs = getattr(self.detector, "n_jobs", -1) if self.n_jobs == -1 else self.n_jobs
        return Workers.from_n_jobs(
            n_jobs, self.progress or getattr(self.detector, "progress", False)
        )

    def _metric(self) -> Metric:
        return self.detector._metric() if isinstance(self.detector, Detector) else super()._metric()

    def _is_scaled(self) -> bool:
        if self.scale is None:
            return self._metric().has_unit
        check_choice("scale", self.scale, ("standard", "none"))
        return self.scale == "standard"

    def _column_options(self) -> ColumnOptions:
        options = ColumnOptions._make(
            getattr(self.detector, name, None) if value is None else value
            for name, value in super()._column_options()._asdict().items()
        )
        if options.by is not None and not (metric := self._metric()).has_unit:
            raise ValueError(f"by rescales each group, which makes no sense under {metric.name}.")
        return options

    @property
    def _counts(self) -> np.ndarray | None:
        if self._weights:
            return self._weights.counts
        counts, features = self.detector_._counts, self._state.features
        # Counts that only keep stray rows out of the fit are none of the user's.
        return None if counts is None or (features and features.has_stray.any()) else counts

    def _takes_dates(self) -> bool:
        return self.detector is None or isinstance(self.detector, TableDetector)

    def _fit_cells(self, encoding: Encoding, cells: np.ndarray, workers: Workers) -> TableState:
        given = AutoDetector() if self.detector is None else self.detector
        if not isinstance(given, Detector) or isinstance(given, TableModel):
            raise TypeError(
                f"detector must be a fastoutlier detector, such as LOF(); got {given!r}."
            )
        self._metric().require_coordinates("TableModel")
        detector, scale = _run_by(clone(given), workers), self._is_scaled()
        if self.threshold is not None or self.contamination != "auto":
            detector.set_params(threshold=self.threshold, contamination=self.contamination)
        if isinstance(detector, TableDetector):
            features = None
            detector.fit(EncodedRows(encoding, cells, getattr(self, "feature_names_in_", None)))
        else:
            features = Features.of(cells := on_group_terms(encoding, cells), encoding, scale)
            if isinstance(detector, SLOM):
                detector._aim_at(encoding, features)
            _fit_apart_from(features.has_stray, detector, features.apply(cells, workers))
        detector.set_params(n_jobs=given.n_jobs, progress=given.progress)
        return TableState(encoding, features, detector)

    def _adopt(self, state: TableState) -> np.ndarray:
        self._state, self.detector_ = state, state.detector
        return state.detector.outlier_scores_

    def _settle(self, scores: np.ndarray) -> None:
        self.outlier_scores_ = scores

    # There is one threshold, and it is the detector's.
    @property
    def _verdict(self) -> Verdict:  # type: ignore[override]
        return Verdict(self.outlier_scores_, self.detector_.threshold_, None, self._counts)

    def _move_cut(self, threshold: float) -> None:
        self.detector_.threshold_ = threshold

    @property
    def clear_threshold_(self) -> float:
        """As in `LOF`."""
        self._require_fitted()
        return self.detector_.clear_threshold_

    @property
    def labels_(self) -> np.ndarray:
        """-1 for each training row that is an outlier, and +1 for each inlier."""
        self._require_fitted()
        return self._verdict.labels if self._weights else self.detector_.labels_

    def p_values(self, X: Any) -> np.ndarray:
        """As in `LOF`."""
        scores, detector = self.outlier_scores(X), self.detector_
        # The detector's verdict has sorted the scores already, but may count other rows.
        is_shared = detector._counts is None
        return (detector._verdict if is_shared else self._verdict).p_values(scores)

    def explain(self, X: Any, n_neighbors: int = 5) -> Explanation:
        """As in `LOF`, in the table's own columns."""
        self._require_fitted()
        if self._state.features:
            return super().explain(X, n_neighbors)
        why = _run_by(self.detector_, self._workers()).explain(X, n_neighbors)
        return Explanation(why.shares, self._given_rows(why.neighbors), why.distances, why.expected)

    def _for_detector(self, cells: np.ndarray, workers: Workers) -> np.ndarray | EncodedRows:
        encoding, features, _ = self._state
        if not features:
            return EncodedRows(encoding, cells)
        return features.apply(on_group_terms(encoding, cells), workers)

    def _score_rows(self, X: np.ndarray, workers: Workers) -> np.ndarray:
        return -_run_by(self.detector_, workers).score_samples(self._for_detector(X, workers))

    def _explain_rows(self, X: np.ndarray, count: int, workers: Workers) -> tuple[np.ndarray, ...]:
        rows, features = self._for_detector(X, workers), self._state.features
        frame, *nearest = _run_by(self.detector_, workers).explain(rows, max(count, 1))
        shares = frame.to_numpy()
        return np.add.reduceat(shares, features.starts, axis=1) if features else shares, *nearest

    def _explain_fully(self, X: np.ndarray, count: int, workers: Workers) -> tuple[np.ndarray, ...]:
        explain = super()._explain_fully if self._state.features else self.detector_._explain_fully
        return explain(X, count, workers)

    def _was_fitted_on(self, X: Any) -> bool:
        encoding, features, detector = self._state
        if not features:
            return detector._was_fitted_on(X)
        return np.array_equal(on_group_terms(encoding, X), features.cells, equal_nan=True)

    def _n_similar(self) -> int:
        return max(getattr(self.detector_, "n_neighbors_", super()._n_similar()), 1)

    def _expected(self, X: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
        features = self._state.features
        usual = usual_values(features.known, neighbors, features.n_values > 0)
        return in_own_units(self._state.encoding, X, usual)


def _fit_apart_from(strays: np.ndarray, detector: Detector, rows: np.ndarray) -> None:
    """Rows with a stray word are scored as new rows, or a few dozen would vouch for each other."""
    if not strays.any() or np.count_nonzero(~strays) < 2:
        detector.fit(rows)
        return
    detector.fit(rows, sample_weight=~strays)
    if detector.contamination != "auto":  # a share of all rows
        scores = detector.outlier_scores_
        detector.threshold_ = choose_threshold(scores, None, detector.contamination, None)


def _run_by(detector: Detector, workers: Workers) -> Detector:
    """The detector, or a shallow copy of it, that uses these threads and progress bars."""
    if Workers.from_n_jobs(detector.n_jobs, detector.progress) != workers:
        detector = copy(detector)
        detector.n_jobs, detector.progress = workers.threads, workers.progress
    return detector


def wrap_fitted(detector: Detector) -> TableModel:
    """A model that passes a fitted detector the columns of its fit, unscaled."""
    names = getattr(detector, "feature_names_in_", None)
    if isinstance(detector, TableDetector):
        return TableModel._from_state(TableState(detector._state.encoding, None, detector), names)
    encoding = Encoding.of_numbers([""] * detector.n_features_in_ if names is None else [*names])
    features = Features.of(held_rows(detector), encoding, scale=False)
    return TableModel._from_state(TableState(encoding, features, detector), names, scale="none")


def held_rows(detector: Detector) -> np.ndarray:
    """A fitted detector's training rows, or NaN where its metric has changed them."""
    training = detector._state.training
    training.metric.require_coordinates("Scoring a table")
    rows = training.take(training.point_of_row)
    if weights := detector._weights:  # a line for each given row, as explanations number them
        held, rows = rows, np.full((len(weights.counts), rows.shape[1]), np.nan)
        rows[weights.rows] = held
    return rows if training.metric.keeps_rows else np.full_like(rows, np.nan)
