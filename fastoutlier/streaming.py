"""Scores a stream of rows against its own recent past."""

import math
import threading
import warnings
from copy import copy
from typing import Any

import numpy as np
from sklearn.base import clone

from fastoutlier._kernels.round_off import FLOAT64
from fastoutlier._kernels.scores.reverse import reverse_count
from fastoutlier._parallel import Workers
from fastoutlier._round_off import slack_of
from fastoutlier._validation import (
    MAX_ROWS,
    as_kernel_array,
    check_columns,
    check_count,
    check_rows,
    column_names,
)
from fastoutlier.detectors.graph_detector import exact_score_of
from fastoutlier.detectors.thresholds import check_threshold_settings
from fastoutlier.graph.moving import MovingGraph
from fastoutlier.table_model import TableModel

# A threshold that depends on the data is fitted this often while the window turns over once.
_REVIEWS_PER_WINDOW = 8


class SlidingWindow:
    """Gives each row the score that it would get from a fit on the last `size` rows.

    Parameters
    ----------
    detector : LOF, INFLO, FINFLO, KNN, ODIN, ABOD or COF. Only its settings are copied.
        A fitted `TableModel` around one lets the window take frames, encoded as at that fit.
    size : how many rows the window holds, the newest included.

    Attributes
    ----------
    labels_ : -1 for each outlier and +1 for each inlier among the rows of the latest `update`.
    threshold_ : the score above which a row is an outlier. Unless that is a fixed number,
        it is that of a fit on the window, renewed whenever an eighth of the window is new.
    clear_threshold_ : that fit's too. A fixed threshold needs no fit, so the two are then equal.
    rows_ : a copy of the rows in the window, oldest first. Under a `TableModel`, their features.
    n_seen_ : how many rows have entered.
    """

    def __init__(self, detector: Any, size: int) -> None:
        self._table: TableModel | None = None
        if isinstance(detector, TableModel):
            detector._require_fitted()
            self._table, detector = copy(detector), clone(detector.detector_)
            if self._table.threshold is not None or self._table.contamination != "auto":
                cut = {name: getattr(self._table, name) for name in ("threshold", "contamination")}
                detector.set_params(**cut)
        self._score = exact_score_of(detector, "SlidingWindow")
        self._metric = detector._metric()
        if self._score.term not in (None, reverse_count):  # the one summary that a window keeps up
            raise TypeError(
                f"SlidingWindow can't take {type(detector).__name__}: each of its scores depends "
                "on all rows, so every row would cost a refit. LOF ranks rows much alike."
            )
        check_threshold_settings(detector.threshold, detector.contamination)
        self.detector, self.size = clone(detector), check_count("size", size, least=2)
        if size > MAX_ROWS:
            raise ValueError(f"size is {size:,}; the limit is {MAX_ROWS:,}.")
        if size <= detector.n_neighbors:
            warnings.warn(
                f"n_neighbors={detector.n_neighbors} needs a window of more than {size} rows; "
                f"using {size - 1}.",
                stacklevel=2,
            )
        self.n_seen_, self.labels_ = 0, np.empty(0, np.int64)
        fixed = detector.threshold
        self.threshold_ = self.clear_threshold_ = math.inf if fixed is None else float(fixed)
        self._next_review = 2 if fixed is None else None
        self._ring = np.empty((0, 0))  # row r is at r % size
        self._names: np.ndarray | None = None
        self._slack = FLOAT64
        self._graph: MovingGraph | None = None
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"SlidingWindow({self.detector!r}, size={self.size})"

    @property
    def rows_(self) -> np.ndarray:
        return self._ring[np.arange(max(self.n_seen_ - self.size, 0), self.n_seen_) % self.size]

    def update(self, rows: Any) -> np.ndarray:
        """Take rows in order and return their scores; higher is more outlying.

        `rows` is an array or frame of shape (rows, columns). A call that fails or is interrupted
        takes in none of them.
        """
        with self._lock:
            if _is_empty(rows):
                self.labels_ = np.empty(0, np.int64)
                return np.empty(0)
            if table := self._table:
                rows = table._for_detector(table._check_new_rows(rows), table._workers())
            X = self._check(rows)
            if not self.n_seen_:  # a stream that starts on whole numbers may go on with fractions
                self._slack = slack_of(X.dtype) or FLOAT64
            X = as_kernel_array(X)
            points = self._metric.prepare(X)
            # Should this call stop halfway, the next one builds the graph again from the ring.
            graph, self._graph = self._graph or self._rebuilt(X.shape[1]), None
            scores, labels, cuts, next_review = self._push(graph, points)
            if not self.n_seen_:
                self._names = column_names(rows)
            self._remember(X, self.n_seen_ + len(X))
            self.labels_, self._next_review = labels, next_review
            self.threshold_, self.clear_threshold_ = cuts
            self._graph = graph
            return scores

    def _check(self, rows: Any) -> np.ndarray:
        X = check_rows(rows)
        if self.n_seen_:  # a stream may mix frames and plain rows
            are_named = self._names is not None and column_names(rows) is not None
            given, names = (rows, self._names) if are_named else (X, None)
            check_columns(given, X, names, self._ring.shape[1], type(self).__name__)
        return X

    def _rebuilt(self, columns: int) -> MovingGraph:
        metric, k = self._metric, int(self.detector.n_neighbors)
        columns += metric.added_columns
        graph = MovingGraph(self._score, metric, k, self.size, columns, self._slack)
        if self.n_seen_:
            graph.load(metric.prepare(self.rows_), Workers.from_n_jobs(self.detector.n_jobs))
        return graph

    def _push(
        self, graph: MovingGraph, points: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, tuple[float, float], int | None]:
        """The rows' scores and labels, then both thresholds and the next review after them."""
        scores, thresholds = np.empty((2, len(points)))
        cuts, review = (self.threshold_, self.clear_threshold_), self._next_review

        def run(start: int, stop: int) -> None:
            nonlocal cuts, review
            while start < stop:
                end = stop if review is None else min(stop, review - self.n_seen_)
                scores[start:end], thresholds[start:end] = graph.push(points[start:end]), cuts[0]
                if review == self.n_seen_ + end:
                    cuts = self._fitted_thresholds(graph)
                    thresholds[end - 1] = cuts[0]
                    review += max(min(review, self.size) // _REVIEWS_PER_WINDOW, 1)
                start = end

        graph.in_steps(run, len(points), self.detector.progress)
        return scores, np.where(scores > thresholds, -1, 1), cuts, review

    def _fitted_thresholds(self, graph: MovingGraph) -> tuple[float, float]:
        detector = copy(self.detector)  # a clone would take longer than a small window's fit
        detector.progress = False
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            detector.fit(graph.snapshot())
        return detector.threshold_, detector.clear_threshold_

    def _remember(self, X: np.ndarray, n_seen: int) -> None:
        """Store rows, the last of which is the stream's `n_seen`-th."""
        if not self.n_seen_:
            self._ring = np.empty((self.size, X.shape[1]))
        kept = X[-self.size :]
        start = (n_seen - len(kept)) % self.size
        before_wrap = min(len(kept), self.size - start)
        self._ring[start : start + before_wrap] = kept[:before_wrap]
        self._ring[: len(kept) - before_wrap] = kept[before_wrap:]
        self.n_seen_ = n_seen

    def __getstate__(self) -> dict[str, Any]:
        """The unfitted detector, arrays and scalars. The graph is left out, and built again."""
        with self._lock:
            return {
                "detector": self.detector,
                "table": self._table,
                "size": self.size,
                "rows": self.rows_,
                "names": self._names,
                "n_seen": self.n_seen_,
                "labels": self.labels_,
                "threshold": self.threshold_,
                "clear_threshold": self.clear_threshold_,
                "next_review": self._next_review,
                "slack": self._slack,
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Resume. The state may come from a file, so nothing in it reaches a kernel unchecked."""
        SlidingWindow.__init__(self, state["detector"], state["size"])
        self._table = state.get("table")
        n_seen, review = check_count("n_seen", state["n_seen"], least=0), state["next_review"]
        if len(state["rows"]) != min(n_seen, self.size):
            raise ValueError(f"A window that saw {n_seen:,} rows cannot hold {len(state['rows'])}.")
        if n_seen:
            self._metric.prepare(rows := check_rows(state["rows"]))  # which may refuse them
            self._remember(rows, n_seen)
        self._next_review = (
            review if review is None else check_count("next_review", review, n_seen + 1)
        )
        self._names, self.labels_, self._slack = state["names"], state["labels"], state["slack"]
        self.threshold_ = float(state["threshold"])
        self.clear_threshold_ = float(state["clear_threshold"])


def _is_empty(rows: Any) -> bool:
    return rows.shape[:1] == (0,) if hasattr(rows, "shape") else isinstance(rows, list) and not rows
