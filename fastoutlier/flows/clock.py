"""Reads timestamps, and finds the clock changes of their time zone."""

import warnings
from datetime import timezone as fixed_offset
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fastoutlier._kernels.flows.history import DAY
from fastoutlier._kernels.flows.windows import NEVER, Calendar
from fastoutlier.flows.settings import SECOND, Settings, zone_name

_NOT_A_TIME = np.iinfo(np.int64).min
_MEAN_YEAR = 31_556_952 * SECOND
_YEARS_WITH_RULES = (1900, 2200)


class Clock(NamedTuple):
    """What a feed's times mean."""

    zoned: bool  # they are instants, held as UTC; otherwise readings of the local clock
    zone: str | None


class Stamps(NamedTuple):
    """Timestamps as integers in their own unit, which spares a copy."""

    values: np.ndarray
    per_second: int

    @property
    def limit(self) -> int:
        """The largest value accepted: 10,000 years."""
        return 10_000 * 365 * 86_400 * self.per_second

    def microseconds(self) -> np.ndarray:
        """The checked timestamps in microseconds."""
        if len(self.values) == 0:
            return self.values
        if self.values.min() == _NOT_A_TIME:
            raise ValueError("times holds a missing value (NaT). Drop those rows or fill them in.")
        if self.per_second > SECOND:
            return self.values // (self.per_second // SECOND)
        if np.abs(self.values).max() > self.limit:
            raise ValueError("times holds a date more than 10,000 years away. Check its unit.")
        return self.values * (SECOND // self.per_second)


def read_times(
    times: ArrayLike, timezone: str | None, known: Clock | None
) -> tuple[Stamps, Clock | None]:
    """The timestamps, and their clock, which must agree with the `known` one of earlier rows."""
    index = _datetime_index(times, timezone)
    values = np.require(index.asi8, requirements=["C", "A"]).view()
    values.flags.writeable = False  # one array type, so one compilation
    stamps = Stamps(values, int(np.timedelta64(1, "s") // np.timedelta64(1, index.unit)))
    if len(index) == 0:
        return stamps, known
    zoned = index.tz is not None
    if known is None:
        return stamps, Clock(zoned, timezone or (zone_name(index.tz) if zoned else None))
    if zoned != known.zoned:
        now, before = ("zoned", "naive") if zoned else ("naive", "zoned")
        raise ValueError(f"These times are {now}, but the earlier ones were {before}.")
    new_offset = isinstance(index.tz, fixed_offset) and str(index.tz) != known.zone
    if new_offset and not timezone and str(known.zone).startswith(("UTC+", "UTC-")):
        raise ValueError(
            f"The times changed from {known.zone} to {index.tz}. "
            "Set timezone to the name of the zone, such as 'Europe/Berlin'."
        )
    return stamps, known


def _datetime_index(times: ArrayLike, timezone: str | None) -> pd.DatetimeIndex:
    column = as_column("times", times)
    if len(column) == 0:
        return pd.DatetimeIndex([], dtype="M8[us]")
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind == "M":
        arrow = column.dtype.pyarrow_dtype
        zone = getattr(arrow, "tz", None)
        column = column.astype(pd.DatetimeTZDtype("us", zone) if zone else "M8[us]")
    if column.dtype.kind == "M":
        return pd.DatetimeIndex(column, copy=False)
    if column.dtype.kind in "biufcm":
        raise ValueError(
            f"times must be dates and times, not {column.dtype}. "
            "For epoch numbers, pass pandas.to_datetime(times, unit='s') with their unit."
        )
    try:
        # pandas 2 would lend a naive time the offset of the one before it.
        zoned = column.dropna().astype(str).str.contains(r"\d[T ]\d.*[Z+-]")
        if zoned.any() and not zoned.all():
            raise ValueError("Only some have an offset.")
        # With a named zone, the offsets may differ from row to row.
        convert = bool(timezone and zoned.any())
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            return pd.DatetimeIndex(pd.to_datetime(column, format="ISO8601", utc=convert))
    except (ValueError, TypeError) as error:
        raise ValueError(
            "times must be datetimes or ISO 8601 text, all naive or all zoned; if their UTC "
            f"offsets differ, set timezone. {str(error).splitlines()[0]}"
        ) from error


def as_column(name: str, values: ArrayLike) -> pd.Series:
    """One-dimensional input as a Series, without a copy where pandas allows."""
    if hasattr(values, "to_pandas"):  # polars and Arrow, whose time zone NumPy would drop
        values = values.to_pandas()
    if not pd.api.types.is_list_like(values) or getattr(values, "ndim", 1) != 1:
        raise ValueError(f"{name} must be one-dimensional, with one value per row.")
    return pd.Series(values, copy=False)


def as_datetimes(times: np.ndarray, clock: Clock | None) -> pd.DatetimeIndex:
    """Microseconds in the form that the feed's times had."""
    index = pd.DatetimeIndex(times.view("M8[us]"))
    return index.tz_localize("UTC").tz_convert(clock.zone) if clock and clock.zoned else index


def calendar_around(times: np.ndarray, settings: Settings, clock: Clock) -> Calendar:
    """A calendar that holds for a year either side of each of the times."""
    periods = [np.array([[NEVER, 0]])]
    if clock.zone:
        years = np.unique(times // _MEAN_YEAR) + 1970
        near = np.unique(np.clip(np.add.outer(years, range(-2, 3)), *_YEARS_WITH_RULES))
        periods = [_offsets_in(clock.zone, int(year)) for year in near]
    changes, offsets = np.concatenate(periods).T
    differs = np.flatnonzero(np.diff(offsets)) + 1
    changes = np.concatenate(([NEVER], changes[differs], [-NEVER]))
    offsets = offsets[[0, *differs, -1]]
    return Calendar(settings.window, settings.step, settings.tick, clock.zoned, changes, offsets)


@lru_cache(maxsize=512)
def _offsets_in(zone: str, year: int) -> np.ndarray:
    """Rows of (instant, UTC offset from then on): the year's start, then each clock change."""

    def offsets_at(instants: np.ndarray) -> np.ndarray:
        return as_datetimes(instants, Clock(True, zone)).tz_localize(None).asi8 - instants

    first, last = np.array([str(year), str(year + 1)], "M8[us]").view(np.int64)
    days = np.arange(first, last + 1, DAY)
    changes = [first]
    for day in days[np.flatnonzero(np.diff(offsets_at(days)))]:
        minutes = np.arange(day, day + DAY + 1, 300 * SECOND)
        changes.append(minutes[np.flatnonzero(np.diff(offsets_at(minutes)))[0] + 1])
    return np.column_stack((changes, offsets_at(np.array(changes))))
