"""`report`: a fitted detector's findings on some rows."""

import os
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from fastoutlier._atomic import atomic_write
from fastoutlier._wording import counted
from fastoutlier.detectors.base import Detector
from fastoutlier.detectors.table_detector import TableDetector
from fastoutlier.findings.causes import Cause, find_causes
from fastoutlier.findings.flagged import Flagged, Gatherer
from fastoutlier.findings.reasons import WHOLE_ROW
from fastoutlier.tables.encoding import Encoding

_SHOWN_CAUSES = 10


class Report:
    """What `report` returns. In a notebook it shows itself.

    Attributes
    ----------
    rows : a frame of the flagged rows, highest score first, under X's index. It has
        `outlier_score`; `verdict`, "clear" or "possible"; the leading `column`, its `value` and
        what was `expected`; a `reason`; and the `cause`, as a line of `causes`. Where columns mean
        nothing, as in an embedding, `expected` lists the nearest normal training rows.
    causes : a frame with a line for each group of rows that have one cause, the most important
        first: the `column`, how many `rows`, the `reason`, its `kind`, how many rows are `clear`,
        the `top_score`, and a few `examples` from X's index.
    """

    def __init__(self, detector: Detector, flagged: Flagged, index: pd.Index, title: str) -> None:
        """`index` names the flagged rows."""
        self._flagged, self._index, self._title = flagged, index, title
        self._thresholds = detector.threshold_, detector.clear_threshold_
        self._detector_name = type(getattr(detector, "detector_", detector)).__name__
        self._causes: list[Cause] = find_causes(flagged)

    def _names(self, columns: Any) -> list[str | None]:
        used = self._flagged.encoding.used if self._flagged.encoding else []
        return [None if at == WHOLE_ROW else used[at] for at in columns]

    @cached_property
    def rows(self) -> pd.DataFrame:
        flagged, cause_of = self._flagged, np.empty(len(self._index), np.int64)
        for nth, cause in enumerate(self._causes):
            cause_of[cause.rows] = nth
        columns = {
            "outlier_score": flagged.scores,
            "verdict": np.where(flagged.is_clear, "clear", "possible"),
            "column": np.array(self._names(flagged.reasons.columns), object),
            "value": flagged.reasons.values,
            "expected": flagged.reasons.expected,
            "reason": flagged.reasons.sentences,
            "cause": cause_of,
        }
        return pd.DataFrame(columns, self._index)

    @cached_property
    def causes(self) -> pd.DataFrame:
        flagged, names = self._flagged, self._names(cause.column for cause in self._causes)
        lines = [
            (
                name,
                len(rows),
                reason,
                kind,
                flagged.is_clear[rows].sum(),
                flagged.scores[rows[0]],
                self._index[rows[:3]].tolist(),
            )
            for name, (kind, _, rows, reason) in zip(names, self._causes, strict=True)
        ]
        return pd.DataFrame(
            lines, columns=["column", "rows", "reason", "kind", "clear", "top_score", "examples"]
        )

    @property
    def verdict(self) -> str:
        """The findings in one sentence."""
        n, clear = len(self._index), int(self._flagged.is_clear.sum())
        total, causes = (
            counted(len(self._flagged.all_scores), "row"),
            counted(len(self._causes), "cause"),
        )
        if not n:
            return f"Nothing is flagged among {total}."
        tiers = f"{clear:,} clear and {n - clear:,} possible" if clear else "none is clear"
        return f"{n:,} of {total} {'is' if n == 1 else 'are'} flagged, for {causes}: {tiers}."

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page that opens offline. It holds the flagged rows."""
        from fastoutlier.findings.page import page_of

        page = page_of(self).encode(errors="replace")
        with atomic_write(os.fspath(path)) as stream:
            stream.write(page)

    def __repr__(self) -> str:
        lines = [f"{len(c.rows):>7,}  {c.reason}" for c in self._causes[:_SHOWN_CAUSES]]
        more = len(self._causes) - len(lines)
        return "\n".join([self.verdict, *lines, *[f"and {more:,} more in .causes"] * bool(more)])

    def _repr_html_(self) -> str:
        parts = self.causes.head(_SHOWN_CAUSES), self.rows.head(_SHOWN_CAUSES)
        with pd.option_context("display.max_colwidth", None):
            return f"<p>{self.verdict}</p>" + "".join(part.to_html() for part in parts if len(part))


def report(detector: Detector, X: Any) -> Report:
    """The flagged rows of X, each with a reason, and grouped by cause.

    `detector` is any fitted one, and X its own rows or new ones: a frame, an array or a matrix.
    """
    if not isinstance(detector, Detector):
        raise TypeError(f"report takes a fitted fastoutlier detector; got {detector!r}.")
    encoding: Encoding | None = None
    batch = None
    if isinstance(detector, TableDetector):
        encoded = detector._encode(X)
        encoding, cells, batch = encoded.encoding, encoded.cells, next(iter(encoded.batches), None)
    else:
        cells, metric = detector._check_new_rows(X), detector._state.training.metric
        if metric.has_coordinates and not (metric.is_sparse or issparse(cells)):
            names = getattr(detector, "feature_names_in_", map(str, range(cells.shape[1])))
            encoding = Encoding.of_numbers([*names]).with_embeddings(cells[:20_000].astype(float))
    if is_own := len(cells) == len(detector.outlier_scores_) and detector._was_fitted_on(cells):
        scores = detector.outlier_scores_
    else:
        scores = detector._score_rows(cells, detector._workers()) if len(cells) else np.empty(0)
    index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(cells))
    gatherer = Gatherer(detector, encoding, index if is_own else None)
    gatherer.add(cells, scores, batch)
    flagged = gatherer.flagged()
    return Report(detector, flagged, index[flagged.positions], "Outliers")
