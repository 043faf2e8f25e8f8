"""Generated traffic for the tests."""

from itertools import pairwise

import numpy as np
import pandas as pd


def counts(days, rate=60.0, step="15min", start="2024-01-01", zone=None, seed=0, factor=None):
    """Poisson counts with a daily and a weekly cycle, as (times, counts). They start on a Monday.

    `factor` maps the times to multipliers of the rate.
    """
    end = pd.Timestamp(start) + pd.Timedelta(days=days)
    times = pd.date_range(start, end, freq=step, tz=zone, inclusive="left")
    cycle = 1.3 - np.cos(2 * np.pi * (times.hour + times.minute / 60) / 24)
    mean = rate * cycle * np.where(times.day_of_week >= 5, 0.6, 1.0)
    mean = mean * (factor(times) if factor else 1.0)
    return times, np.random.default_rng(seed).poisson(mean).astype(float)


def vehicles(days, rate=6.0, **options):
    """Sorted timestamps, one per vehicle."""
    times, numbers = counts(days, rate, **options)
    times = times.repeat(numbers.astype(int))
    seconds = np.random.default_rng(1).integers(900, size=len(times))
    return (times + pd.to_timedelta(seconds, unit="s")).sort_values()


def in_pieces(detector, cuts, *columns):
    """The result of feeding the columns in pieces, in the order of `detect`."""
    edges = [0, *sorted(cuts), len(columns[0])]
    parts = [
        detector.update(*(None if column is None else column[first:last] for column in columns))
        for first, last in pairwise(edges)
    ]
    parts.append(detector.flush())
    result = pd.concat([part for part in parts if len(part)])
    return result.sort_values(["start", "location"], ignore_index=True)
