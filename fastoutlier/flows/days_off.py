"""Reads the weekend and the holidays, as a FlowDetector's settings hold them."""

import copy
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_CALENDAR_YEARS = range(1970, 2101)


def weekend_bits(weekend: str | Iterable[str | int]) -> int:
    """A bit for each day, from names such as "Fri", or from numbers with Monday as 0."""
    bits = 0
    days: Any = re.findall(r"[^\s,]+", weekend) if isinstance(weekend, str) else weekend
    for day in days if isinstance(days, Iterable) else [days]:
        if isinstance(day, str) and len(day) > 1:
            found = [at for at, name in enumerate(_DAY_NAMES) if name.startswith(day.lower())]
        else:
            found = [int(day)] if isinstance(day, Integral) and int(day) in range(7) else []
        if not found:
            raise ValueError(f"weekend must name days, such as ('Fri', 'Sat'); got {day!r}.")
        bits |= 1 << found[0]
    return bits


def holiday_numbers(holidays: Any) -> np.ndarray:
    """Ascending days since 1970, from dates, a calendar, or a calendar's code such as "US-MN"."""
    if isinstance(holidays, str):
        holidays = _calendar(holidays) if holidays[:1].isalpha() else holidays.split(",")
    if getattr(holidays, "expand", False) is True:
        holidays = copy.deepcopy(holidays)
        for year in _CALENDAR_YEARS:
            holidays.get(date(year, 1, 1))  # a calendar fills in each year that it is asked about
    if holidays is None:
        holidays = ()
    dates = holidays if isinstance(holidays, Iterable) else [holidays]
    return np.unique(np.array([_day(day) for day in dates], "M8[D]").view(np.int64))


def _calendar(code: str) -> Any:
    from holidays import country_holidays

    country, _, region = code.strip().upper().partition("-")
    try:
        whole = country_holidays(country)
        names = {name.upper(): name for name in (*whole.subdivisions, *whole.subdivisions_aliases)}
        return country_holidays(country, subdiv=names.get(region, region) or None)
    except NotImplementedError as error:
        raise ValueError(
            f"holidays {code!r} is no code such as 'US' or 'US-MN': {error}."
        ) from None


def _day(day: Any) -> date:
    if isinstance(day, str):
        with suppress(ValueError):
            return datetime.fromisoformat(day.strip()).date()
    elif isinstance(day, date | np.datetime64) and not pd.isna(day):
        return pd.Timestamp(day).date()
    raise ValueError(f"holidays must be dates, such as '2024-12-25'; got {day!r}.")
