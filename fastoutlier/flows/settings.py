"""The checked settings of a FlowDetector, as plain values."""

import math
import re
from contextlib import suppress
from datetime import timedelta, tzinfo
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from fastoutlier._kernels.flows.history import DAY, Rules

Duration = str | timedelta | np.timedelta64

SECOND = 1_000_000
_OFFSET_GRAIN = 300 * SECOND  # divides every UTC offset and clock change in use
# pandas makes something of much else: a bare number is nanoseconds, "1,5D" 15 days, "P1M" a minute.
_DURATION = re.compile(
    r"0|(?=.)(\d+(\.\d+)? *(?!M\b)[A-Za-z]++,? *)*(\d+:\d\d:\d\d)?"
    r"|P(?=.)(\d+W)?(\d+D)?(T(\d+H)?(\d+M)?(\d+S)?)?"
)
_OFFSET = re.compile(r"(?:UTC|GMT)? *([+-])(\d\d?)(?::?([0-5]\d))?", re.IGNORECASE)


class Settings(NamedTuple):
    """FlowDetector's parameters. Durations are microseconds."""

    window: int
    step: int
    warmup: int
    timezone: str | None
    n_neighbors: int | None
    threshold: float | None
    library_size: int
    seasonal: bool
    smooth: bool
    adapt: bool
    max_gap: int
    max_delay: int | None
    alarm_rate: float | None
    weekend: int  # a bit for each of its days, from Monday
    holidays: np.ndarray  # ascending days since 1970

    @property
    def tick(self) -> int:
        """The interval in which vehicles are counted. In any time zone it lies within one step."""
        return math.gcd(self.step, _OFFSET_GRAIN)

    @property
    def rules(self) -> Rules:
        threshold, rate = (math.nan if x is None else x for x in (self.threshold, self.alarm_rate))
        flags = self.seasonal, self.smooth, self.adapt
        days = self.weekend, np.array(self.holidays)  # a copy is writable, so one compilation
        return Rules(
            self.window, self.warmup, self.n_neighbors or 0, threshold, rate, *flags, *days
        )

    def checked(self) -> "Settings":
        """These settings, if they fit together."""
        window, step = (pd.Timedelta(value, "us") for value in (self.window, self.step))
        if self.window == 0 or DAY % self.window:
            raise ValueError(
                f"window must divide a day evenly, such as '1h' or '3h'; got {window}."
            )
        if self.step == 0 or self.window % self.step:
            raise ValueError(f"step must divide the window ({window}) evenly; got {step}.")
        if not DAY <= self.max_gap <= 365 * DAY:
            raise ValueError("max_gap must be between 1 and 365 days.")
        if self.n_neighbors and self.n_neighbors > self.library_size:
            raise ValueError(
                f"n_neighbors ({self.n_neighbors}) must not exceed "
                f"library_size ({self.library_size})."
            )
        if self.alarm_rate is not None and not 0 < self.alarm_rate <= 0.5:
            raise ValueError(f"alarm_rate must be a share in (0, 0.5]; got {self.alarm_rate}.")
        if self.alarm_rate is not None and self.threshold is not None:
            raise ValueError("Give either threshold or alarm_rate, not both.")
        if len(self.holidays) and not self.seasonal:
            raise ValueError("holidays needs seasonal=True, which keeps days off apart.")
        return self


def microseconds(name: str, duration: Duration) -> int:
    """The length of a duration of zero or more whole seconds."""
    with suppress(ValueError, OverflowError):
        is_text = isinstance(duration, str)
        if (
            _DURATION.fullmatch(str(duration).strip())
            if is_text
            else isinstance(duration, Duration)
        ):
            seconds = pd.Timedelta(duration).total_seconds()
            if 0 <= seconds < 1e10 and seconds.is_integer():
                return int(seconds) * SECOND
    raise ValueError(
        f"{name} must be a duration in whole seconds, such as '5min' or '28D'; got {duration!r}."
    )


def zone_name(zone: str | tzinfo) -> str:
    """A name from which pandas rebuilds the time zone."""
    name = str(zone).strip()
    if offset := _OFFSET.fullmatch(name):  # pandas would drop the minutes of "+0530"
        name = f"UTC{offset[1]}{int(offset[2]):02}:{offset[3] or '00'}"
    with suppress(KeyError, ValueError, OSError):
        is_known = offset or not re.match(r"(UTC|GMT)? *[+-]", name)
        shift = pd.Timestamp("2020", tz=name).utcoffset()
        if is_known and shift is not None and shift.total_seconds() * SECOND % _OFFSET_GRAIN == 0:
            return name
    raise ValueError(
        f"Unknown time zone {str(zone)!r}. Set timezone to a name such as 'Europe/Berlin'."
    )


def non_negative(name: str, value: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not value >= 0:
        raise ValueError(f"{name} must be a number of at least 0, got {value!r}.")
    return float(value)
