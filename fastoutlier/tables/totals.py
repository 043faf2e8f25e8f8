"""Finds the rows of totals or averages that end a table, by their label or by their values."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastoutlier.tables.batch import Batch, is_text
from fastoutlier.tables.numbers import looks_numeric, read_numbers, usual_unit, without_missing

FOOTER_ROWS = 8
_TOTAL = re.compile(r"(grand )?(totals?|totale|sum|summe|gesamt|totaal):?", re.IGNORECASE)
# These may be ordinary values too, so they count only where a number agrees.
_HINT = re.compile(r".*\b(totals?|average|avg|mean|all|overall)\b.*", re.IGNORECASE)
_REMARK = re.compile(r"^\W|[^\W\d]{3}[: ]")  # as in "* estimated" or "Source: the city"
_MOST_COLUMNS, _SAMPLE_ROWS = 8, 200
_LEAST_CHANCE = 1e-5  # of an ordinary row agreeing so well


class Totals:
    """Sums a few columns of numbers as the batches pass."""

    def __init__(self, first: Batch) -> None:
        # Marks that are found here must not decide how the columns are read later.
        self._source, self._units = replace(first.source, decimal_marks={}), {}
        for name in first.rows.schema.names:
            text = without_missing(first.text(name, np.arange(min(len(first), _SAMPLE_ROWS))))
            if (text := text.drop_null()) and looks_numeric(
                text, unit := usual_unit(text)
            ).mean() > 0.5:
                self._units[name] = unit
            if len(self._units) == _MOST_COLUMNS:
                break
        self._sums, self._counts = np.zeros((2, len(self._units)))

    def add(self, batch: Batch) -> None:
        values = self._numbers(batch.rows, batch.casts)
        self._sums += np.nansum(values, axis=0)
        self._counts += (~np.isnan(values)).sum(axis=0)

    def without_footer(
        self, last: Batch, lines: Any, choice: str | None, otherwise: ValueError | None = None
    ) -> Batch:
        """The last batch, less its totals and the notes below them if the `choice` is "skip".

        Notes below an empty line go by default. `otherwise` is raised if it has no totals.
        """
        footer = None if choice == "keep" else self._footer(last)
        if footer and choice is None:
            raise last.bad_cell(
                *footer, "looks like a row of totals. Pass --last-row skip or --last-row keep."
            )
        if otherwise and not footer:
            raise otherwise
        if choice == "skip":
            n_data = footer[0] if footer else len(last) - 1
        else:
            n_data = len(last) if choice else _first_note(last, lines)
        return last if n_data == len(last) else Batch(last.rows[:n_data], last.source, last.place)

    def _footer(self, last: Batch) -> tuple[int, str] | None:
        """The row of totals that only notes or more totals follow, and its label's column."""
        first = max(len(last) - FOOTER_ROWS, 0)
        rows = [self._numbers(last.rows[row : row + 1], {}) for row in range(first, len(last))]
        values = np.vstack([self._numbers(last.rows[:first], {}), *rows])
        for start in range(first, len(last)):
            if (label := self._label(last, values, start, start)) and all(
                _is_note(last, row) or self._label(last, values, start, row)
                for row in range(start + 1, len(last))
            ):
                return start, label
        return None

    def _numbers(self, rows: pa.RecordBatch, casts: dict[str, pa.Array | None]) -> np.ndarray:
        """NaN throughout a column that can't be read. Whoever needs it will say why."""
        part = Batch(rows, self._source, str, casts)
        values = np.full((len(rows), len(self._units)), np.nan)
        for at, (name, unit) in enumerate(self._units.items()):
            with suppress(ValueError):
                values[:, at] = read_numbers(part, name, unit)
        return values

    def _label(self, batch: Batch, values: np.ndarray, n_data: int, row: int) -> str | None:
        """If the row sums up the first `n_data`, and all earlier batches, its label's column."""
        chances = [
            self._chance(at, values[:n_data, at], value)
            for at, value in enumerate(values[row])
            if not np.isnan(value)
        ]
        agreeing = [chance for chance in chances if chance is not None]
        chance = np.prod(agreeing) if 2 * len(agreeing) >= len(chances) > 0 else np.inf
        shown = next(iter(self._units), None)
        for name, cells in zip(batch.rows.schema.names, batch.rows.columns, strict=True):
            text = (cells[row].as_py() if is_text(cells.type) else None) or ""
            if not any(map(str.isalpha, text)) or (
                chance > 1 and not _TOTAL.fullmatch(text.strip())
            ):
                continue
            if pc.index(cells, text).as_py() == row:
                if _TOTAL.fullmatch(text.strip()) or (_HINT.fullmatch(text) and chance < 0.1):
                    return name
                if name in self._units or 2 * pc.count_distinct(cells).as_py() < len(cells):
                    chance, shown = chance / 1000, name  # a word unlike the rest of its column
        return shown if chance < _LEAST_CHANCE else None

    def _chance(self, at: int, data: np.ndarray, value: float) -> float | None:
        """How often chance is as near the column's sum or mean; None if this value isn't."""
        data = data[~np.isnan(data)]
        if (count := self._counts[at] + len(data)) < 3 or not len(data):
            return None
        decimals = next((d for d in range(12) if round(value, d) == value), 12)
        rounding = 0.5 * 10.0**-decimals + 1e-9 * abs(value)
        with np.errstate(all="ignore"):
            total, chance = self._sums[at] + data.sum(), min(1.0, rounding / data.std())
        if abs(value - total) <= rounding * (1 + count**0.5 * (decimals > 0)):
            return chance if data.min() <= value <= data.max() else chance / 10_000
        return chance if abs(value - total / count) <= rounding else None


def _is_note(batch: Batch, row: int) -> bool:
    return not any(cells[row].is_valid for cells in batch.rows.columns[1:])


def _first_note(batch: Batch, lines: Any) -> int:
    """Where the last rows begin that hold only a remark each, if an empty line sets them apart."""
    first = row = len(batch)
    remarks = batch.rows.column(0)
    if batch.rows.num_columns > 1 and is_text(remarks.type):
        while (row := row - 1) >= max(len(batch) - FOOTER_ROWS, 1) and _is_note(batch, row):
            if lines[row] > lines[row - 1] + 1 and _REMARK.search(remarks[row].as_py() or ""):
                first = row
    return first
