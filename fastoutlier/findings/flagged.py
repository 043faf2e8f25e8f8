"""Gathers the flagged rows of one batch after another, and a sample of the others."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastoutlier.detectors.base import Detector
from fastoutlier.findings.reasons import Reasons, find_reasons
from fastoutlier.tables.batch import Batch
from fastoutlier.tables.encoding import Encoding

_SAMPLE_ROWS, _SAMPLE_CELLS = 20_000, 1 << 22


class Flagged(NamedTuple):
    """The flagged rows, highest score first."""

    encoding: Encoding | None  # None where the rows have no columns to name
    positions: np.ndarray  # among all the rows
    scores: np.ndarray
    is_clear: np.ndarray
    cells: np.ndarray  # without an encoding, none for each row
    reasons: Reasons
    normal: np.ndarray  # the cells of a sample of the other rows
    all_scores: np.ndarray

    @property
    def n_normal(self) -> int:
        return len(self.all_scores) - len(self.scores)


class Sample:
    """A bounded random sample of rows."""

    def __init__(self, width: int) -> None:
        self.cells, self._keys = np.empty((0, width)), np.empty(0)
        self._size = max(100, min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(width, 1)))
        self._random = np.random.default_rng(0)

    def add(self, cells: np.ndarray, rows: np.ndarray) -> None:
        keys = self._random.random(len(rows))
        if len(rows) > self._size:
            chosen = np.sort(np.argpartition(keys, self._size)[: self._size])
            rows, keys = rows[chosen], keys[chosen]
        keys = np.append(self._keys, keys)
        kept = np.sort(np.argsort(keys)[: self._size])
        self.cells, self._keys = np.concatenate([self.cells, cells[rows]])[kept], keys[kept]


class Gatherer:
    def __init__(
        self,
        detector: Detector,
        encoding: Encoding | None,
        names: pd.Index | None,
        keeps: bool = True,
    ) -> None:
        """`names` are those of the training rows, for where a reason points to one.

        Unless it `keeps` the rows, it only gives their reasons.
        """
        self._detector, self._encoding, self._names = detector, encoding, names
        self._sample, self._parts = Sample(encoding.width if encoding else 0), list[tuple]()
        self._keeps, self._scores, self._n_rows = keeps, list[np.ndarray](), 0

    def add(self, cells: Any, scores: np.ndarray, batch: Batch | None) -> Reasons:
        """Take in the next rows. Returns why those that are flagged are."""
        rows = np.flatnonzero(is_flagged := scores > self._detector.threshold_)
        reasons = find_reasons(self._detector, self._encoding, cells, batch, rows, self._names)
        if not self._keeps:
            return reasons
        self._scores.append(scores)
        cells = cells if self._encoding else np.empty((len(scores), 0))
        self._sample.add(cells, np.flatnonzero(~is_flagged))
        self._parts.append((self._n_rows + rows, scores[rows], cells[rows].astype(float), *reasons))
        self._n_rows += len(scores)
        return reasons

    def flagged(self) -> Flagged:
        if not self._parts:
            self.add(self._sample.cells, np.empty(0), None)
        arrays = [np.concatenate(parts) for parts in zip(*self._parts, strict=True)]
        order = np.argsort(-arrays[1], kind="stable")
        positions, scores, cells, *reasons = (array[order] for array in arrays)
        is_clear = scores > self._detector.clear_threshold_
        rest = Reasons(*reasons), self._sample.cells, np.concatenate(self._scores)
        return Flagged(self._encoding, positions, scores, is_clear, cells, *rest)
