"""Begins each clock's day at its quietest hour, so that 00:05 follows 23:55."""

import numpy as np

_SECONDS, _HHMM = 86_400.0, 2400.0
# With fewer different minutes, plain numbers could avoid 60 to 99 by chance.
_FEWEST_MINUTES, _FEWEST_HOURS = 10, 8
_PROBES = 256


def learn_clocks(numbers: np.ndarray, is_clock: np.ndarray) -> np.ndarray:
    """For each column, where its day begins and how long it is; zeros for any other column."""
    clocks = np.zeros((2, numbers.shape[1]))
    may_be = is_clock | ~_are_fractions(numbers[:_PROBES]).any(axis=0)  # spares most columns
    for at in np.flatnonzero(may_be):
        values = numbers[np.isfinite(numbers[:, at]), at]
        if is_clock[at] or _is_hhmm(values):
            day = _SECONDS if is_clock[at] else _HHMM
            counts = np.bincount((values % day * (24 / day)).astype(np.int64), minlength=24)
            hour = (counts + np.roll(counts, 1)).argmin()
            if 2 * (counts[hour] + counts[hour - 1]) < counts[0] + counts[-1]:
                clocks[:, at] = hour * day / 24, day
    return clocks


def _are_fractions(values: np.ndarray) -> np.ndarray:
    return np.isfinite(values) & (values != np.floor(values))


def _is_hhmm(values: np.ndarray) -> bool:
    """Whether the numbers, a few slips aside, spell times of day as timetables do: 1745."""
    if not len(values) or _are_fractions(values).any():
        return False
    fits = (values >= 0) & (values <= _HHMM) & (values % 100 < 60)
    if fits.mean() <= 0.97:
        return False
    hours, minutes = np.divmod(values[fits].astype(np.int64), 100)
    n_hours = np.count_nonzero(np.bincount(hours) > len(values) / 100)
    return bool(n_hours >= _FEWEST_HOURS and len(np.unique(minutes)) >= _FEWEST_MINUTES)


def unwound(numbers: np.ndarray, clocks: np.ndarray) -> np.ndarray:
    """The times before their day's start, as the end of the day before."""
    starts, days = clocks
    return numbers + days * ((numbers >= 0) & (numbers < starts)) if days.any() else numbers


def wound(numbers: np.ndarray, clocks: np.ndarray) -> np.ndarray:
    """Expected values as clock readings."""
    days = clocks[1]
    readings = np.minimum(numbers.round(), numbers // 100 * 100 + 59)
    numbers = np.where(days == _HHMM, readings, numbers)
    return numbers - days * (numbers >= days)
