"""How each column becomes cells. A model keeps this, so that new tables are read alike.

Cells are float64, one column for each column used: a number as it is, a category's code, or NaN
for a gap.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from fastoutlier._memory import require_memory
from fastoutlier._parallel import SERIAL, Workers
from fastoutlier._validation import LARGEST_VALUE, largest_present
from fastoutlier.tables.batch import Batch, distinct_names, fold, is_text, matches
from fastoutlier.tables.numbers import read_numbers

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_TRUTHS, _BITS = ("false", "true"), ("0", "1")
_VIEW = pa.string_view().id
_ROWS_FOR_THREADS = 10_000
_CELLS_PER_TASK = 1 << 16


@dataclass(frozen=True)
class NumberColumn:
    """Numbers, which text may write with a `unit`. `size` is the greatest magnitude seen."""

    name: str
    unit: str = ""
    size: float = 0.0

    def describe(self) -> str:
        return f"number in {self.unit}" if self.unit else "number"

    def read(self, batch: Batch) -> np.ndarray:
        values = read_numbers(batch, self.name, self.unit)
        if self.unit == "%":
            bare = np.flatnonzero(~matches(batch.text(self.name), ".*%.*") & (np.abs(values) > 0))
            if len(bare) and np.median(np.abs(values[bare])) <= min(self.size / 10, 1.5):
                raise batch.bad_cell(
                    bare[0],
                    self.name,
                    "could be a fraction, but the column is in percent. Write it with a % sign.",
                )
        return values

    def decode(self, cells: np.ndarray) -> np.ndarray:
        return cells


@dataclass(frozen=True)
class CategoryColumn:
    """A value's code is its place among `values`, commonest first. One more means never seen.

    `labels` are the values as the training rows most often spell them.
    """

    name: str
    values: Sequence[str]
    labels: Sequence[Any]

    @cached_property
    def _code_of(self) -> dict[str, int]:
        codes = {value: code for code, value in enumerate(self.values)}
        # A gap or a trip through a file often turns booleans into 0 and 1, or back.
        for own, other in (_TRUTHS, _BITS), (_BITS, _TRUTHS):
            if codes.keys() <= {*own}:
                return codes | {b: codes[a] for a, b in zip(own, other, strict=True) if a in codes}
        return codes

    def describe(self) -> str:
        return f"category of {len(self.values):,} value{'s' * (len(self.values) != 1)}"

    def read(self, batch: Batch) -> np.ndarray:
        keys, places = read_categories(batch, self.name)
        codes = [self._code_of.get(key, len(self.values)) for key in keys]
        return np.array([*codes, np.nan])[places]

    def decode(self, cells: np.ndarray) -> np.ndarray:
        codes = np.where(cells < len(self.labels), cells, -1).astype(np.int64)
        return np.array([*self.labels, None], object)[codes]


@dataclass(frozen=True)
class Encoding:
    """The columns used, the reason for leaving out each other one, and all names in order."""

    columns: Sequence[NumberColumn | CategoryColumn]
    left_out: dict[str, str]
    names: Sequence[str]

    @classmethod
    def of_numbers(cls, names: Sequence[str]) -> "Encoding":
        """Every column as a number. Empty names become column1, column2 and so on."""
        names = distinct_names(names)
        return cls([NumberColumn(name) for name in names], {}, names)

    @cached_property
    def used(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def n_values(self) -> np.ndarray:
        """How many values each category has, and 0 for a number."""
        return np.array([len(getattr(column, "values", ())) for column in self.columns])

    @cached_property
    def is_plain(self) -> bool:
        """Whether an array of all the columns is its own cells."""
        return len(self.columns) == len(self.names) and not self.n_values.any()

    def describe(self) -> dict[str, str]:
        """What became of each column, in plain words."""
        fates = {name: f"left out: {why}" for name, why in self.left_out.items()}
        fates |= {column.name: column.describe() for column in self.columns}
        return {name: fates[name] for name in (*self.names, *fates)}

    def encode(self, batches: Sequence[Batch], workers: Workers = SERIAL) -> np.ndarray:
        """The batches' cells. Their columns may come in any order, and among others."""
        n_rows, width = sum(map(len, batches)), len(self.columns)
        if n_rows >= _ROWS_FOR_THREADS:
            require_memory(
                8 * width * (n_rows + max(map(len, batches))),
                f"Reading {n_rows:,} rows of {width:,} columns",
                "Fit a model on a part of them, and score the rest in parts.",
            )
        cells, end = np.empty((n_rows, width)), 0
        for batch in batches:
            start, end = end, end + len(batch)
            self._fill(cells[start:end], batch, threads_for(len(batch), workers))
        return cells

    def _fill(self, cells: np.ndarray, batch: Batch, workers: Workers) -> None:
        # One column's decimal mark can settle the next one's, so text is parsed in order.
        parsed = {
            column.name: column.read(batch)
            for column in self.columns
            if isinstance(column, NumberColumn) and is_text(batch.kind(column.name))
        }
        columns = workers.map(
            lambda column: parsed[column.name] if column.name in parsed else column.read(batch),
            self.columns,
        )

        def lay_out(start: int, stop: int) -> None:
            for at, column in enumerate(columns):
                cells[start:stop, at] = column[start:stop]

        workers.over_ranges(lay_out, len(cells), max(256, _CELLS_PER_TASK // len(columns)))
        if len(cells) and largest_present(cells) > LARGEST_VALUE:
            row, at = divmod(int(np.nanargmax(np.abs(cells))), len(columns))
            raise batch.bad_cell(row, self.used[at], f"is beyond the limit of {LARGEST_VALUE:g}.")


def threads_for(n_rows: int, workers: Workers) -> Workers:
    return Workers(workers.threads if n_rows >= _ROWS_FOR_THREADS else 1)


def category_key(text: str) -> str:
    """One spelling for `Paris`, `PARIS` and `paris.`, and for `7` and `7.0`."""
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else fold(text).removesuffix(".")


def read_spellings(batch: Batch, column: str) -> tuple[pa.Array, list[str], np.ndarray]:
    """The column's distinct values, their keys, and each row's place among them: -1 for a gap."""
    if pa.types.is_nested(kind := batch.kind(column)):
        raise ValueError(f"{batch.source.name}: column {column!r} holds {kind}, not categories.")
    values, places = batch.distinct(column)
    gaps = {"", *batch.source.missing, *["nan"] * pa.types.is_floating(values.type)}
    if values.type.id == _VIEW:  # Arrow can't take rows of it
        values = values.cast(pa.string())
    spelled = values if is_text(values.type) else values.cast(pa.string())
    texts = [(text or "").strip() for text in spelled.to_pylist()]
    kept = [at for at, text in enumerate(texts) if text not in gaps]
    if len(kept) < len(texts):
        renumbered = np.full(len(texts) + 1, -1, np.int32)
        renumbered[kept] = np.arange(len(kept))
        values, places = values.take(np.array(kept, int)), renumbered[places]
    return values, [category_key(texts[at]) for at in kept], places


def read_categories(batch: Batch, column: str) -> tuple[list[str], np.ndarray]:
    """A list of keys, which may repeat, and each row's place in it: -1 for a missing value."""
    return read_spellings(batch, column)[1:]


def count_categories(keys: Sequence[Any], places: np.ndarray) -> Counter[Any]:
    counts: Counter[Any] = Counter()
    for key, count in zip(keys, np.bincount(places + 1)[1:].tolist(), strict=False):
        if count:
            counts[key] += count
    return counts
