"""Reads dates and times in their usual spellings, and never guesses between day and month."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta, timezone
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastoutlier.tables.batch import Batch, matches
from fastoutlier.tables.numbers import as_numpy, looks_numeric, read_numbers, without_missing

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CLOCK = (
    r"(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?"
    r"[\s\p{Zs}]?(?P<half>[ap]m)?\s?(?P<zone>z|utc|gmt|[-+]\d\d(?::?\d\d)?)?"
)
_DATE_TIME = (
    r"(?i)(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<a>\d{{4}}|\d\d?|{_MONTH})[-/. ] ?(?P<b>\d\d?|{_MONTH})[-/., ] ?(?P<c>\d{{4}}|\d\d?)"
    rf"(?:(?:t|,? +){_CLOCK})?"
)
_COMPACT_DATE, _COMPACT_CLOCK = r"((?:19|20)\d\d)([01]\d)([0-3]\d)", r"[T _]?(\d\d):?(\d\d)"
# The ways to read a date's three fields: those that need no order, and those of each order.
_SURE_FORMATS = "%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%b %d %y"
_ORDERS = {
    "day-first": ("%d %m %Y", "%d %m %y", "%d %b %y"),
    "month-first": ("%m %d %Y", "%m %d %y", "%d %b %y"),
    "year-first": ("%y %m %d", "%y %b %d"),
}
ORDERS = tuple(_ORDERS)
MIDNIGHT = r"[ T]00:00(:00(\.0+)?)?(Z|[+-]\d\d:?\d\d)?$"
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
DAY, _EXCEL_1970 = 86_400, 25_569


class TimeSpelling(NamedTuple):
    """What the user has said about a time column."""

    order: str | None = None
    unit: str | None = None
    zone: str | None = None


def looks_like_date(text: pa.Array) -> np.ndarray:
    """Which cells are a date, a time of day or both."""
    clock, compact = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?", r"[T _]\d\d:?\d\d.*"
    return matches(text, f"{_DATE_TIME}|{_COMPACT_DATE}{compact}|{clock}")


def read_times(batches: Sequence[Batch], column: str, spelling: TimeSpelling) -> pd.DatetimeIndex:
    """The times in one file's batches. A blank one is NaT, and those with offsets are zoned."""
    order = spelling.order
    if order is None:
        # One date with a 13th day settles the order of the whole file.
        order, doubt = settle_order(batches, column)
        if doubt:
            batch, row, rival = doubt
            advice = f"Pass --dates {order} or --dates {rival}."
            raise batch.bad_cell(row, column, f"could be {order} or {rival}. {advice}")
    parts = [_read_batch(batch, column, spelling._replace(order=order)) for batch in batches]
    return join_times(parts, batches[0].source.name)


def join_times(parts: Sequence[pd.DatetimeIndex], name: str) -> pd.DatetimeIndex:
    """The parts end to end, which must agree about their time zone."""
    zone = next((part.tz for part in parts if part.notna().any()), None)
    parts = [
        part if part.notna().any() else part.tz_localize(None).tz_localize(zone) for part in parts
    ]
    if len({part.tz is None for part in parts}) > 1:
        raise ValueError(f"{name}: some times have a UTC offset and others have none.")
    if len({str(part.tz) for part in parts}) > 1:
        raise ValueError(f"{name}: the UTC offset changes. Name the local zone with --timezone.")
    return parts[0].append(list(parts[1:]))


def _is_spelled_out(batch: Batch, column: str) -> bool:
    """Whether the column is text that does not start with a four-digit year."""
    cells = batch.cells(column)
    return cells.type == pa.string() and bool(matches(cells, r"\s*(?:\pL{3}|\d\d?\D).*").any())


def _read_batch(batch: Batch, column: str, spelling: TimeSpelling) -> pd.DatetimeIndex:
    cells = batch.cells(column)
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        times = pd.DatetimeIndex(cells.to_pandas())
    elif spelling.unit:
        times = _from_numbers(batch, column, spelling.unit)
    else:
        times = _from_text(batch, column, spelling)
    return times.tz_convert(spelling.zone) if times.tz and spelling.zone else times


def _from_numbers(batch: Batch, column: str, unit: str) -> pd.DatetimeIndex:
    values = read_numbers(batch, column)
    if unit == "excel":
        values = excel_seconds(values)
    microseconds = values * (10**6 / PER_SECOND.get(unit, 1))
    if (far := np.abs(microseconds) > 9e15).any():
        raise batch.bad_cell(int(far.argmax()), column, f"is no time with --time-unit {unit}.")
    times = pd.DatetimeIndex(np.round(microseconds).astype("datetime64[us]"))
    return times if unit == "excel" else times.tz_localize("UTC")


def _from_text(batch: Batch, column: str, spelling: TimeSpelling) -> pd.DatetimeIndex:
    text = without_missing(batch.text(column))
    if len(sample := _first_values(text)) and not _is_compact(text) and looks_numeric(sample).all():
        row = pc.index(text.is_valid(), True).as_py()
        raise batch.bad_cell(row, column, "is a number, not a date. Say of what with --time-unit.")
    times, minutes = parse_times(text, spelling.order or "year-first")
    if (stray := np.isnat(times) & as_numpy(text.is_valid())).any():
        order = f"{spelling.order} " if spelling.order else ""
        raise batch.bad_cell(int(stray.argmax()), column, f"is not a {order}date and time.")
    if minutes is None:
        return pd.DatetimeIndex(times)
    zoned, minutes = ~np.isnan(minutes), np.nan_to_num(minutes).astype(np.int64)
    if (lacking := ~zoned & ~np.isnat(times)).any():
        raise batch.bad_cell(int(lacking.argmax()), column, "has no UTC offset, but others do.")
    if not spelling.zone and (changed := zoned & (minutes != minutes[zoned][0])).any():
        raise batch.bad_cell(
            int(changed.argmax()), column, "changes the UTC offset. Name the zone with --timezone."
        )
    instants = pd.DatetimeIndex(times - minutes.astype("timedelta64[m]"), tz="UTC")
    return instants.tz_convert(timezone(timedelta(minutes=int(minutes[zoned][0]))))


def parse_times(text: pa.Array, order: str) -> tuple[np.ndarray, np.ndarray | None]:
    """Each cell's time as written, or NaT, and its UTC offset in minutes, or NaN.

    The offsets are None if no cell has one. An empty `order` reads only the dates that need none.
    """
    if _is_compact(text):
        text = pc.replace_substring_regex(text, f"^{_COMPACT_DATE}", r"\1-\2-\3 ")
        text = pc.replace_substring_regex(text, rf" {_COMPACT_CLOCK}:?(\d\d)?", r" \1:\2:\3")
        text = pc.replace_substring_regex(text, r" $|:($|\D)", r"\1")
    if (iso := as_iso_times(text)) is not None:
        return as_numpy(iso), None
    fields = _fields(text)
    times = _dates(fields, order) + _time_of_day(fields)
    zones = pc.dictionary_encode(fields["zone"].fill_null(""))
    if not any(names := zones.dictionary.to_pylist()):
        return times, None
    minutes = np.array([_offset_minutes(name) if name else np.nan for name in names])
    return times, minutes[zones.indices.to_numpy()]


def as_iso_times(text: pa.Array) -> pa.Array | None:
    """The cells as timestamps if all are like 2024-01-31 14:05, which needs no pattern."""
    with suppress(pa.ArrowInvalid):
        text[:16].cast(pa.timestamp("us"))  # Arrow would go on to fail on every other cell
        return text.cast(pa.timestamp("us"))
    return None


def stored_seconds(cells: pa.Array) -> np.ndarray:
    """A typed column of dates, times or durations as seconds, NaN for a null."""
    counts = cells.view(pa.int32() if cells.type.bit_width == 32 else pa.int64())
    whole = as_numpy(counts.fill_null(0) if cells.null_count else counts)
    if pa.types.is_date32(cells.type):
        seconds = whole * float(DAY)
    else:
        seconds = in_seconds(whole, getattr(cells.type, "unit", "ms"))
    return np.where(as_numpy(cells.is_valid()), seconds, np.nan) if cells.null_count else seconds


def in_seconds(counts: np.ndarray, unit: str) -> np.ndarray:
    """Whole counts of a unit as seconds, with the same rounding whatever the unit."""
    whole, part = np.divmod(counts, PER_SECOND[unit])
    return whole + part / PER_SECOND[unit]


def excel_seconds(days: np.ndarray) -> np.ndarray:
    """A spreadsheet's days, in local time, as seconds from 1970. Their error is well under one."""
    return np.round((days - _EXCEL_1970) * DAY)


def nothing_but_gaps(batch: Batch, column: str, wanted: str) -> np.ndarray:
    """The cells of a column of the wrong type, which it may have only because it is empty."""
    cells = batch.cells(column)
    if not as_numpy(cells.is_null(nan_is_null=True)).all():
        raise ValueError(
            f"{batch.source.name}: column {column!r} holds {cells.type}, not {wanted}."
        )
    return np.full(len(cells), np.nan)


def _first_values(text: pa.Array) -> pa.Array:
    return text.drop_null()[:100] if text.null_count else text[:100]


def _is_compact(text: pa.Array) -> bool:
    pattern = rf"{_COMPACT_DATE}(?:{_COMPACT_CLOCK}(?::?\d\d(?:\D.*)?|[^\d:].*)?)?"
    return bool(matches(_first_values(text), pattern).any())


def _offset_minutes(zone: str) -> int:
    if not zone.startswith(("+", "-")):
        return 0
    digits = zone[1:].replace(":", "")
    return int(f"{zone[0]}1") * (int(digits[:2]) * 60 + int(digits[2:] or 0))


def _fields(text: pa.Array) -> dict[str, pa.Array]:
    """Each named part of a date and time: empty where it is absent, null where nothing matches."""
    parts = pc.extract_regex(pc.utf8_lower(text), f"^{_DATE_TIME}$")
    return dict(zip(parts.type.names, parts.flatten(), strict=True))


def _integers(digits: pa.Array) -> np.ndarray:
    return pc.utf8_lpad(digits.fill_null(""), 1, "0").cast(pa.int64()).to_numpy()


def _dates(fields: dict[str, pa.Array], order: str) -> np.ndarray:
    """Each cell's date, NaT if there is none. `order` counts only where the cell leaves it open."""
    joined = pc.binary_join_element_wise(fields["a"], fields["b"], fields["c"], " ")
    coded = pc.dictionary_encode(joined, null_encoding="encode")
    text = pc.replace_substring_regex(coded.dictionary, r"(\pL{3})\pL+", r"\1").to_pandas()
    readings = [
        pd.to_datetime(text, format=form, errors="coerce").to_numpy("datetime64[D]")
        for form in _SURE_FORMATS + _ORDERS.get(order, ())
    ]
    return np.fmax.reduce(readings)[coded.indices.to_numpy()]  # no date fits two formats


def _time_of_day(fields: dict[str, pa.Array]) -> np.ndarray:
    hour, minute, second = (_integers(fields[name]) for name in ("hour", "minute", "second"))
    fraction = pc.utf8_slice_codeunits(pc.utf8_rpad(fields["fraction"], 6, "0"), 0, 6)
    am, pm = matches(fields["half"], "am"), matches(fields["half"], "pm")
    valid = (minute < 60) & (second < 60) & (hour <= np.where(am | pm, 12, 24))
    seconds = np.where(am | pm, hour % 12 + 12 * pm, hour) * 3600 + minute * 60 + second
    since_midnight = (seconds * 10**6 + _integers(fraction)).astype("timedelta64[us]")
    return np.where(valid & (seconds <= DAY), since_midnight, np.timedelta64("NaT", "us"))


def settle_order(
    batches: Sequence[Batch], column: str
) -> tuple[str | None, tuple[Batch, int, str] | None]:
    """The order that reads the most dates, or None if no date needs one.

    If another order ties with it and disagrees, also a batch, its row in doubt, and that order.
    """
    if not (batches := [batch for batch in batches if _is_spelled_out(batch, column)]):
        return None, None
    distinct = [pc.unique(_date_part(batch, column)) for batch in batches]
    fields = _fields(pc.unique(pa.concat_arrays(distinct)))
    readings = {order: _dates(fields, order) for order in _ORDERS}
    # 24/01/31 may start with its year, unless the first field varies more than the last.
    if pc.count_distinct(fields["a"]).as_py() > pc.count_distinct(fields["c"]).as_py():
        del readings["year-first"]
    n_read = {order: int((~np.isnat(dates)).sum()) for order, dates in readings.items()}
    if max(n_read.values()) == (~np.isnat(_dates(fields, ""))).sum():
        return None, None
    best, *rivals = [order for order in readings if n_read[order] == max(n_read.values())]
    for batch in batches if rivals else ():
        fields = _fields(_date_part(batch, column))
        for rival in rivals:
            ours, theirs = _dates(fields, best), _dates(fields, rival)
            if (differs := ours.view(np.int64) != theirs.view(np.int64)).any():
                return best, (batch, int(differs.argmax()), rival)
    return best, None


def _date_part(batch: Batch, column: str) -> pa.Array:
    return pc.replace_substring_regex(batch.text(column), r"(?:T|,? +)\d\d?:.*", "")
