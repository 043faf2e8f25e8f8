"""Finds the cell that sets each flagged row apart, and says so in a sentence."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastoutlier._wording import counted
from fastoutlier.detectors.base import Detector
from fastoutlier.explanation import nearest_other_rows
from fastoutlier.findings.words import own_values, sentence
from fastoutlier.tables.batch import Batch
from fastoutlier.tables.encoding import VECTOR, Encoding

WHOLE_ROW = -1  # in place of a column, where columns mean nothing
_CHUNK_CELLS = 1 << 22
_NEAREST, _LOOKED_AT = 3, 12


class Reasons(NamedTuple):
    """One entry a row."""

    columns: np.ndarray  # the place among the encoding's columns, or WHOLE_ROW
    usual: np.ndarray  # what similar rows hold there, as a cell
    values: np.ndarray  # objects, as the user spells them
    expected: np.ndarray
    sentences: np.ndarray


def find_reasons(
    detector: Detector,
    encoding: Encoding | None,
    cells: Any,
    batch: Batch | None,
    rows: np.ndarray,
    names: pd.Index | None = None,
) -> Reasons:
    """For these rows of `cells`, which came from `batch` if from any.

    Without an encoding, the rows have no columns to name. `names` are those of the training rows.
    """
    n, cells = len(rows), cells[rows]
    found = Reasons(np.full(n, WHOLE_ROW), np.full(n, np.nan), *np.full((3, n), None))
    is_vector = np.ones(n, bool)
    if encoding and n:
        size = 1 + _CHUNK_CELLS // encoding.width
        for start in range(0, n, size):
            span = slice(start, start + size)
            found.columns[span], found.usual[span] = _leads(detector, encoding, cells[span])
        firsts = encoding.starts[found.columns]
        is_vector = (encoding.kinds[firsts] >= VECTOR) & np.isfinite(cells[np.arange(n), firsts])
        found.columns[is_vector & encoding.is_number[firsts]] = WHOLE_ROW
        for at in np.unique(found.columns[~is_vector]):
            own, column = np.flatnonzero(~is_vector & (found.columns == at)), encoding.columns[at]
            own_cells = cells[own, encoding.starts[at]]
            found.values[own] = values = own_values(column, own_cells, batch, rows[own])
            found.expected[own] = expected = own_values(column, found.usual[own])
            found.sentences[own] = [
                sentence(column, *cell) for cell in zip(own_cells, values, expected, strict=True)
            ]
    if is_vector.any():
        nearest = _nearest_normal(detector, cells[is_vector])
        for row, near in zip(np.flatnonzero(is_vector), nearest, strict=True):
            found.expected[row] = (near if names is None else names[near]).tolist()
            is_named = encoding and found.columns[row] != WHOLE_ROW
            subject = encoding.used[found.columns[row]] if encoding and is_named else "the row"
            found.sentences[row] = f"{subject} is far from the normal rows" + _nearest_text(
                found.expected[row]
            )
    if encoding and n:
        _name_other_strays(found, encoding, cells[:, encoding.starts], batch, rows)
    return found


def _name_other_strays(
    found: Reasons, encoding: Encoding, cells: np.ndarray, batch: Batch | None, rows: np.ndarray
) -> None:
    """A typed output has no other place for these words."""
    for at in np.flatnonzero(np.isinf(cells).any(axis=0)).tolist():
        own = np.flatnonzero(np.isinf(cells[:, at]) & (found.columns != at))
        words = own_values(column := encoding.columns[at], cells[own, at], batch, rows[own])
        for row, word in zip(own, words, strict=True):
            found.sentences[row] += f"; {sentence(column, np.inf, word, None)}"


def _leads(detector: Detector, encoding: Encoding, cells: np.ndarray) -> tuple[np.ndarray, ...]:
    shares, expected, *_ = detector._explain_fully(
        cells, 0, detector._workers()._replace(progress=False)
    )
    if shares.shape[1] != len(encoding.columns):
        shares = np.add.reduceat(shares, encoding.starts, axis=1)
    # A stray word is always the reason.
    leads = (shares + np.isinf(cells[:, encoding.starts])).argmax(axis=1)
    return leads, expected[np.arange(len(cells)), encoding.starts[leads]]


def _nearest_normal(detector: Detector, cells: Any) -> list[np.ndarray]:
    workers, count = detector._workers()._replace(progress=False), _LOOKED_AT
    training = getattr(detector._state, "training", None)
    if training:
        neighbors = nearest_other_rows(training, cells, count, workers)[0]
    else:
        neighbors = detector._explain_fully(cells, count, workers)[2]
    neighbors = detector._given_rows(neighbors)
    return [
        near[is_normal][:_NEAREST]
        for near, is_normal in zip(neighbors, detector.labels_[neighbors] > 0, strict=True)
    ]


def _nearest_text(near: list[Any]) -> str:
    if not near:
        return f", and its {counted(_LOOKED_AT, 'neighbour')} are flagged too"
    return f"; the nearest of those {'is' if len(near) == 1 else 'are'} {', '.join(map(str, near))}"
