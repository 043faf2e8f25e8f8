"""The kinds of column. Each reads a batch as cells, and gives cells back in the user's terms.

A cell is a float64: NaN for a gap, and +inf where a stray word stood among numbers or dates.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastoutlier.tables.batch import Batch, listed, matches
from fastoutlier.tables.categories import read_categories
from fastoutlier.tables.dates import DAY, nothing_but_gaps
from fastoutlier.tables.durations import read_durations
from fastoutlier.tables.numbers import as_numpy, read_numbers, refuse_other_spelling
from fastoutlier.tables.wall_clock import read_wall_clock, refuse_other_dates, zone_offsets

_TRUTHS, _BITS = ("false", "true"), ("0", "1")
# Seconds since 1970 at the ends of the years 1 and 9999, between which a date can be shown.
_EARLIEST, _LATEST = -62_135_596_800, 253_402_300_799
_LONGEST = 9e12


@dataclass(frozen=True)
class NumberColumn:
    """Numbers, which text may write with a `unit`. `size` is the greatest magnitude seen.

    `placeholders` are words so common among the training rows that they count as gaps.
    """

    name: str
    unit: str = ""
    size: float = 0.0
    placeholders: Sequence[str] = ()
    is_float32: bool = False  # at the fit, which sets its round-off

    def describe(self) -> str:
        return _described(f"number in {self.unit}" if self.unit else "number", self.placeholders)

    def read(self, batch: Batch) -> np.ndarray:
        values = read_numbers(batch, self.name, self.unit, strays=True)
        if batch.holds_text(self.name):
            values = without_placeholders(values, batch, self.name, self.placeholders)
            refuse_other_spelling(batch, self.name, values)
        if self.unit == "%":
            is_bare = ~matches(batch.text(self.name), ".*%.*") & np.isfinite(values)
            bare = np.flatnonzero(is_bare & (values != 0))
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
class DateColumn:
    """Dates, as seconds from 1970 on the local clock of the training rows.

    That clock is their named `zone`. Without one it is any of their UTC `offsets`, in seconds, and
    a time with another offset moves to the first. `order` settles a text such as 01/02/2024, and
    `unit` says what a number counts.
    """

    name: str
    order: str = ""
    unit: str = ""
    zone: str = ""
    offsets: Sequence[int] = ()
    placeholders: Sequence[str] = ()

    def describe(self) -> str:
        return _described("date", self.placeholders)

    def read(self, batch: Batch) -> np.ndarray:
        seconds, offsets = read_wall_clock(batch, self.name, self.order, self.unit)
        if batch.holds_text(self.name):
            seconds = without_placeholders(seconds, batch, self.name, self.placeholders)
            refuse_other_dates(batch, self.name, seconds)
        if offsets is None or not (self.zone or self.offsets):
            return seconds
        if self.zone == getattr(batch.kind(self.name), "tz", None):
            return seconds
        if self.zone:
            wanted = zone_offsets(seconds - offsets, self.zone)
        else:
            wanted = np.where(np.isin(offsets, self.offsets), offsets, self.offsets[0])
        return seconds + np.nan_to_num(wanted - offsets)

    def decode(self, cells: np.ndarray) -> pd.DatetimeIndex:
        if not self.zone:
            return pd.DatetimeIndex(_as_times(cells, _EARLIEST, _LATEST, "M8[us]"))
        instants = cells - zone_offsets(cells - zone_offsets(cells, self.zone), self.zone)
        times = _as_times(instants, _EARLIEST + DAY, _LATEST - DAY, "M8[us]")
        return pd.DatetimeIndex(times, tz="UTC").tz_convert(self.zone)


@dataclass(frozen=True)
class DurationColumn:
    """Durations in seconds, or with `is_clock` the seconds since midnight."""

    name: str
    is_clock: bool = False
    placeholders: Sequence[str] = ()

    def describe(self) -> str:
        return _described("time of day" if self.is_clock else "duration", self.placeholders)

    def read(self, batch: Batch) -> np.ndarray:
        seconds = read_durations(batch, self.name)
        return without_placeholders(seconds, batch, self.name, self.placeholders)

    def decode(self, cells: np.ndarray) -> np.ndarray:
        if not self.is_clock:
            return _as_times(cells, -_LONGEST, _LONGEST, "m8[us]")
        times = pd.DatetimeIndex(_as_times(cells, 0, DAY - 1e-6, "M8[us]"))
        return np.where(times.isna(), np.array(None), times.time)


@dataclass(frozen=True)
class VectorColumn:
    """Lists of `size` numbers, each of which takes a cell."""

    name: str
    size: int

    def describe(self) -> str:
        return f"vector of {self.size:,} number{'s' * (self.size != 1)}"

    def read(self, batch: Batch) -> np.ndarray:
        lists, out = batch.cells(self.name), np.full((len(batch), self.size), np.nan)
        if not is_list(lists.type):
            nothing_but_gaps(batch, self.name, "lists of numbers")
            return out
        lengths = as_numpy(pc.list_value_length(lists).fill_null(self.size))
        if (differs := lengths != self.size).any():
            problem = f"has {lengths[differs][0]:,} values, but the fit had {self.size:,}."
            raise batch.bad_cell(int(differs.argmax()), self.name, problem)
        if (values := lists.flatten()).null_count == len(values):
            return out
        if not is_vector(lists.type):
            raise ValueError(
                f"{batch.source.name}: column {self.name!r} holds {lists.type}, not numbers."
            )
        out[as_numpy(lists.is_valid())] = as_numpy(values).reshape(-1, self.size)
        if (infinite := np.isinf(out).any(axis=1)).any():
            problem = "holds infinity. Correct it, or mark it as missing."
            raise batch.bad_cell(int(infinite.argmax()), self.name, problem)
        return out

    def decode(self, cells: np.ndarray) -> np.ndarray:
        vectors, cells = np.full(len(cells), None), cells.reshape(-1, self.size)
        for row in np.flatnonzero(~np.isnan(cells).all(axis=1)):
            vectors[row] = cells[row]
        return vectors


Column = NumberColumn | CategoryColumn | DateColumn | DurationColumn | VectorColumn


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_vector(kind: pa.DataType) -> bool:
    """Whether the type is one of lists of numbers."""
    return is_list(kind) and (
        pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type)
    )


def stray_words(values: np.ndarray, batch: Batch, column: str) -> tuple[np.ndarray, pa.Array]:
    """The rows where a word stood, and those words in lower case."""
    rows = np.flatnonzero(values == np.inf)
    return rows, pc.utf8_lower(batch.text(column, rows))


def without_placeholders(
    values: np.ndarray, batch: Batch, column: str, placeholders: Sequence[str]
) -> np.ndarray:
    if not placeholders:
        return values
    (rows, words), values = stray_words(values, batch, column), values.copy()
    values[rows[as_numpy(pc.is_in(words, pa.array(placeholders)))]] = np.nan
    return values


def _described(kind: str, placeholders: Sequence[str]) -> str:
    return f"{kind}, with {listed(placeholders, 3)} as a gap" if placeholders else kind


def _as_times(seconds: np.ndarray, low: float, high: float, dtype: str) -> np.ndarray:
    whole, part = np.divmod(np.nan_to_num(seconds).clip(low, high), 1)  # keeps far dates exact
    times = (whole.astype(np.int64) * 10**6 + np.round(part * 1e6).astype(np.int64)).view(dtype)
    times[~np.isfinite(seconds)] = "NaT"
    return times
