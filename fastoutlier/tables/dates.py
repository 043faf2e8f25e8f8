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
from fastoutlier.tables.numbers import looks_numeric, read_numbers, without_missing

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
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_EXCEL_1970 = 25_569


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
        order = _only_order([batch for batch in batches if _is_spelled_out(batch, column)], column)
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
    if unit == "excel":  # days, in local time; their rounding error is well under a second
        values = np.round((values - _EXCEL_1970) * 86_400)
    microseconds = values * (_NANOSECONDS.get(unit, 10**9) / 1000)
    if (far := np.abs(microseconds) > 9e15).any():
        raise batch.bad_cell(int(far.argmax()), column, f"is no time with --time-unit {unit}.")
    times = pd.DatetimeIndex(np.round(microseconds).astype("datetime64[us]"))
    return times if unit == "excel" else times.tz_localize("UTC")


def _from_text(batch: Batch, column: str, spelling: TimeSpelling) -> pd.DatetimeIndex:
    text = without_missing(batch.text(column))
    sample = text.drop_null()[:100] if text.null_count else text[:100]
    if matches(sample, rf"{_COMPACT_DATE}(?:{_COMPACT_CLOCK}(?::?\d\d(?:\D.*)?|[^\d:].*)?)?").any():
        text = pc.replace_substring_regex(text, f"^{_COMPACT_DATE}", r"\1-\2-\3 ")
        text = pc.replace_substring_regex(text, rf" {_COMPACT_CLOCK}:?(\d\d)?", r" \1:\2:\3")
        text = pc.replace_substring_regex(text, r" $|:($|\D)", r"\1")
    elif len(sample) and looks_numeric(sample).all():
        row = pc.index(text.is_valid(), True).as_py()
        raise batch.bad_cell(row, column, "is a number, not a date. Say of what with --time-unit.")
    if matches(text[:1], r"\d{4}-\d\d-\d\d[ T\d:.]*").all():
        with suppress(pa.ArrowInvalid):  # ISO 8601, the usual case, needs no patterns
            return pd.DatetimeIndex(text.cast(pa.timestamp("us")).to_pandas())
    fields = _fields(text)
    times = _dates(fields, spelling.order or "year-first") + _time_of_day(fields)
    stray = np.isnat(times) & text.is_valid().to_numpy(zero_copy_only=False)
    if stray.any():
        order = f"{spelling.order} " if spelling.order else ""
        raise batch.bad_cell(int(stray.argmax()), column, f"is not a {order}date and time.")

    zones = pc.dictionary_encode(fields["zone"].fill_null(""))
    names, codes = zones.dictionary.to_pylist(), zones.indices.to_numpy()
    zoned = np.array([name != "" for name in names])[codes]
    if not zoned.any():
        return pd.DatetimeIndex(times)
    if (lacking := ~zoned & ~np.isnat(times)).any():
        raise batch.bad_cell(int(lacking.argmax()), column, "has no UTC offset, but others do.")
    minutes = np.array([_offset_minutes(name) for name in names])[codes]
    if not spelling.zone and (changed := zoned & (minutes != minutes[zoned][0])).any():
        raise batch.bad_cell(
            int(changed.argmax()), column, "changes the UTC offset. Name the zone with --timezone."
        )
    instants = pd.DatetimeIndex(times - minutes.astype("timedelta64[m]"), tz="UTC")
    return instants.tz_convert(timezone(timedelta(minutes=int(minutes[zoned][0]))))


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
        for form in _SURE_FORMATS + _ORDERS[order]
    ]
    return np.fmax.reduce(readings)[coded.indices.to_numpy()]  # no date fits two formats


def _time_of_day(fields: dict[str, pa.Array]) -> np.ndarray:
    hour, minute, second = (_integers(fields[name]) for name in ("hour", "minute", "second"))
    fraction = pc.utf8_slice_codeunits(pc.utf8_rpad(fields["fraction"], 6, "0"), 0, 6)
    am, pm = matches(fields["half"], "am"), matches(fields["half"], "pm")
    valid = (minute < 60) & (second < 60) & (hour <= np.where(am | pm, 12, 24))
    seconds = np.where(am | pm, hour % 12 + 12 * pm, hour) * 3600 + minute * 60 + second
    since_midnight = (seconds * 10**6 + _integers(fraction)).astype("timedelta64[us]")
    return np.where(valid & (seconds <= 86_400), since_midnight, np.timedelta64("NaT", "us"))


def _only_order(batches: Sequence[Batch], column: str) -> str | None:
    """The order that reads the most dates. A tie between orders that disagree is an error."""
    if not batches:
        return None
    distinct = [pc.unique(_date_part(batch, column)) for batch in batches]
    fields = _fields(pc.unique(pa.concat_arrays(distinct)))
    readings = {order: _dates(fields, order) for order in _ORDERS}
    # 24/01/31 may start with its year, unless the first field varies more than the last.
    if pc.count_distinct(fields["a"]).as_py() > pc.count_distinct(fields["c"]).as_py():
        del readings["year-first"]
    n_read = {order: int((~np.isnat(dates)).sum()) for order, dates in readings.items()}
    best, *rivals = [order for order in readings if n_read[order] == max(n_read.values())]
    for batch in batches if rivals else ():
        fields = _fields(_date_part(batch, column))
        for rival in rivals:
            ours, theirs = _dates(fields, best), _dates(fields, rival)
            if (differs := ours.view(np.int64) != theirs.view(np.int64)).any():
                raise batch.bad_cell(
                    int(differs.argmax()),
                    column,
                    f"could be {best} or {rival}. Pass --dates {best} or --dates {rival}.",
                )
    return best


def _date_part(batch: Batch, column: str) -> pa.Array:
    return pc.replace_substring_regex(batch.text(column), r"(?:T|,? +)\d\d?:.*", "")
