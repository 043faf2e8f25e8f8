"""The checked settings of a FlowDetector, as plain values."""

import math
from contextlib import suppress
from datetime import timedelta, tzinfo
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from fastoutlier._kernels.flows.scoring import DAY, Rules

Duration = str | timedelta | np.timedelta64

SECOND = 1_000_000
_OFFSET_GRAIN = 300 * SECOND  # divides every UTC offset and clock change in use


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

    @property
    def tick(self) -> int:
        """The interval in which vehicles are counted. In any time zone it lies within one step."""
        return math.gcd(self.step, _OFFSET_GRAIN)

    @property
    def rules(self) -> Rules:
        threshold = math.nan if self.threshold is None else self.threshold
        flags = (self.seasonal, self.smooth, self.adapt)
        return Rules(self.window, self.warmup, self.n_neighbors or 0, threshold, *flags)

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
        return self


def microseconds(name: str, duration: Duration) -> int:
    """The length of a duration of zero or more whole seconds."""
    with suppress(ValueError, OverflowError):
        # pandas would read a bare number as nanoseconds.
        if isinstance(duration, Duration) and not (str(duration).isdigit() and int(str(duration))):
            seconds = pd.Timedelta(duration).total_seconds()
            if 0 <= seconds < 1e10 and seconds.is_integer():
                return int(seconds) * SECOND
    raise ValueError(
        f"{name} must be a duration in whole seconds, such as '5min' or '28D'; got {duration!r}."
    )


def zone_name(zone: str | tzinfo) -> str:
    """A name from which pandas rebuilds the time zone."""
    try:
        pd.Timestamp(0, tz=str(zone))
    except (KeyError, ValueError, OSError) as error:
        raise ValueError(
            f"Unknown time zone {str(zone)!r}. Set timezone to a name such as 'Europe/Berlin'."
        ) from error
    return str(zone)


def non_negative(name: str, value: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not value >= 0:
        raise ValueError(f"{name} must be a number of at least 0, got {value!r}.")
    return float(value)
