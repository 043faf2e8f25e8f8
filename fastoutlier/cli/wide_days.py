"""Recognises a file with a row for each day, and a column for each interval of it."""

import re
import warnings
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fastoutlier.flows.detector import FlowWarning
from fastoutlier.tables.batch import distinct_names

_CLOCK_TIME = re.compile(r"\D*(\d\d??)(?:[:.h_]?([0-5]\d))?(?!\d)")
_NUMBERED = re.compile(r"(\D*)(\d{1,4})(\D*)")
_MINUTES_PER_COLUMN = (1, 5, 10, 15, 20, 30, 60, 120, 180, 240, 360)
_DAY, _HOURS = 24 * 60, 24


def interval_runs(names: Sequence[str]) -> list[list[str]]:
    """The runs of columns that may be named for a day's intervals, each in order."""
    runs = _numbered_runs(names)
    for order in names, sorted(names, key=_by_time):
        taken = {name for run in runs for name in run}
        runs += _clock_runs([name for name in order if name not in taken])
    return runs


def are_vehicles(times: pd.DatetimeIndex, n_places: int) -> bool:
    """Whether rows come at all hours, several a day. Numbered columns then hold axles or such."""
    days = times.normalize()
    return (times - days).nunique() > _HOURS and len(times) > 2 * n_places * days.nunique()


def columns_of_a_day(runs: list[list[str]], names: Sequence[str], file: str) -> list[str]:
    spans = " and ".join(f"{run[0]!r} to {run[-1]!r}" for run in runs[:3])
    if set(runs[0]) <= set(distinct_names([""] * len(names))):
        problem = "no header to say which columns are hours. Add one"
    elif len(runs) > 1:
        problem = f"several sets of columns for a day: {spans}. Save each as a location's rows"
    elif _DAY / len(runs[0]) not in _MINUTES_PER_COLUMN:
        problem = f"{len(runs[0])} columns, {spans}, which don't divide a day. Keep one day's"
    else:
        return runs[0]
    raise ValueError(f"{file} has {problem}, or name the counts with --count.")


def interval_starts(days: pd.DatetimeIndex, n_columns: int, file: str) -> pd.DatetimeIndex:
    """The time of each count, row by row. A date's time of day is often its first interval's."""
    interval, midnights = pd.Timedelta(minutes=_DAY // n_columns), days.normalize()
    if (late := days - midnights > interval).any():
        warnings.warn(
            f"{file} has a column for each part of a day, so a row's time of day is left out, "
            f"as in {days[late][0]}.",
            FlowWarning,
            stacklevel=1,
        )
    return midnights.repeat(n_columns) + np.tile(np.arange(n_columns), len(days)) * interval


def _numbered_runs(names: Sequence[str]) -> list[list[str]]:
    """Names such as V00 to V95, which count up from 0 or 1."""
    families: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for name in names:
        if found := _NUMBERED.fullmatch(name):
            families[found[1], found[3]][int(found[2])] = name
    return [
        [family[number] for number in sorted(family)]
        for family in families.values()
        # Times such as 0000 to 2345 lie far apart, and are left to be read as clock times.
        if len(family) >= _HOURS and min(family) <= 1 and max(family) - min(family) < len(family)
    ]


def _clock_runs(names: Sequence[str]) -> list[list[str]]:
    """Runs of columns that are named by their starts or their ends."""
    minutes, runs = np.array([_minutes(name) for name in names]), []
    for interval in _MINUTES_PER_COLUMN:
        starts = np.arange(0, _DAY, interval)
        for first in range(len(names) - len(starts) + 1):
            span = slice(first, first + len(starts))
            # Modulo twelve hours, which also reads "12 AM", "1 AM" and so on.
            if set((minutes[span] - starts) % 720) in ({0}, {interval}):
                runs.append(list(names[span]))
                minutes[span] = np.nan
    return runs


def _minutes(name: str) -> float:
    time = _CLOCK_TIME.match(name)
    return 60 * int(time[1]) + int(time[2] or 0) if time else np.nan


def _by_time(name: str) -> tuple[str, float]:
    """Puts 1:00, 10:00, 11:00 back in order."""
    return re.sub(r"\d", "", name), np.nan_to_num(_minutes(name))
