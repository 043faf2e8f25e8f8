"""Reads a column of dates as seconds from 1970 on the clock of the wall, with their UTC offsets."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastoutlier.tables.batch import Batch, is_numeric, is_text
from fastoutlier.tables.dates import (
    DAY,
    MIDNIGHT,
    PER_SECOND,
    as_iso_times,
    excel_seconds,
    in_seconds,
    looks_like_date,
    nothing_but_gaps,
    parse_times,
    stored_seconds,
)
from fastoutlier.tables.numbers import (
    FEWEST_MISSPELT,
    as_numpy,
    looks_numeric,
    read_numbers,
    without_missing,
)

UNITS = (*PER_SECOND, "excel", "yyyymmdd")
# From 1685 to 2255, which every time zone library covers.
_FARTHEST = 9e9
# Under the wrong order, two dates in five still read.
_MOST_MISSPELT = 1 / 3


def read_wall_clock(
    batch: Batch, column: str, order: str = "", unit: str = ""
) -> tuple[np.ndarray, np.ndarray | None]:
    """Each time as its own clock shows it, and that clock's UTC offset, both in seconds.

    A gap is NaN, and a word that is no date +inf. An offset is NaN, or all are None, if unknown.
    """
    cells = batch.cells(column)
    if markers := batch.source.missing:  # such as 9999-12-31
        days = pc.replace_substring_regex(batch.text(column), MIDNIGHT, "")
        cells = pc.if_else(pc.is_in(days, pa.array([*markers, None])), None, cells)
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        seconds = stored_seconds(cells)
        if not (zone := getattr(cells.type, "tz", None)):
            return seconds, None
        return seconds + (offsets := zone_offsets(seconds, zone)), offsets
    if is_text(cells.type):
        if (iso := as_iso_times(cells)) is not None:
            return stored_seconds(iso), None
        text = without_missing(batch.text(column))
        if not unit or 2 * looks_like_date(text).sum() > len(text) - text.null_count:
            return _from_text(text, order)
    elif not (unit and is_numeric(cells.type)):
        return nothing_but_gaps(batch, column, "dates"), None
    seconds = from_numbers(read_numbers(batch, column, strays=True), unit)
    return seconds, np.zeros(len(seconds)) if unit in PER_SECOND else None


def from_numbers(values: np.ndarray, unit: str) -> np.ndarray:
    """Numbers in one of `UNITS` as seconds. One that spells no date is +inf."""
    if unit in PER_SECOND:
        return values / PER_SECOND[unit]
    if unit == "excel":
        return excel_seconds(values)
    digits = np.nan_to_num(values).clip(0, 1e8).astype(np.int64)
    year, month, day = digits // 10_000, digits // 100 % 100, digits % 100
    months = (12 * (year - 1970) + month - 1).view("M8[M]")
    days = months.astype("M8[D]") + (day - 1)
    is_date = (digits == values) & (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
    return np.where(is_date, days.view(np.int64) * float(DAY), np.maximum(values, np.inf))


def zone_offsets(instants: np.ndarray, zone: str) -> np.ndarray:
    """The zone's UTC offset at each of these seconds from 1970."""
    if zone == "UTC":
        return np.zeros(len(instants))
    near = np.nan_to_num(instants).clip(-_FARTHEST, _FARTHEST).astype(np.int64)
    local = pd.DatetimeIndex(near.view("M8[s]"), tz="UTC").tz_convert(zone).tz_localize(None)
    return (local.to_numpy("M8[s]").view(np.int64) - near).astype(np.float64)


def refuse_other_dates(batch: Batch, column: str, seconds: np.ndarray) -> None:
    """Raise if much of a batch is strays that are dates in another order, or numbers."""
    if np.count_nonzero(strays := seconds == np.inf) >= FEWEST_MISSPELT:
        text = batch.text(column, rows := np.flatnonzero(strays))
        rows = rows[looks_like_date(text) | looks_numeric(text)]
        if len(rows) >= max(FEWEST_MISSPELT, _MOST_MISSPELT * np.count_nonzero(~np.isnan(seconds))):
            problem = "is not a date like those of the fit. Write the dates like 2024-01-31."
            raise batch.bad_cell(rows[0], column, problem)


def _from_text(text: pa.Array, order: str) -> tuple[np.ndarray, np.ndarray | None]:
    times, minutes = parse_times(text, order)
    unread = np.where(as_numpy(text.is_valid()), np.inf, np.nan)
    seconds = in_seconds(times.astype("M8[us]").view(np.int64), "us")
    return np.where(np.isnat(times), unread, seconds), None if minutes is None else 60 * minutes
