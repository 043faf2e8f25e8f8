"""How far each location has come, when any counter's clock may be wrong.

A wrong clock shows as a gap. The rows after a gap are *settled* once other locations have come as
far, or once they cover as long a time as the gap did. Until then no window closes for good.
"""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.flows.history import DAY
from fastoutlier._kernels.flows.windows import NEVER
from fastoutlier.flows.rows import Rows
from fastoutlier.flows.settings import Settings

_SHORT_GAP = DAY // 8
_BEARING_ROWS = 6


class Progress(NamedTuple):
    """The time of each location's last row of three kinds, or NEVER."""

    settled: np.ndarray
    near: np.ndarray  # before any leap: an unsettled gap of over a day
    credible: np.ndarray  # before any leap that too few rows bear out
    outages: np.ndarray  # the last times before the rows show all silent for over max_gap


def progress_of(rows: Rows, last_rows: np.ndarray, settings: Settings) -> Progress:
    """`rows` are sorted, and follow each location's `last_rows`."""
    if not len(rows.times):
        return Progress(last_rows, last_rows, last_rows, np.empty(0, np.int64))
    short, leap = max(_SHORT_GAP, 2 * settings.window), DAY + settings.window
    # From here on, an element is a stretch of one location's rows with only short gaps.
    breaks = (np.diff(rows.times) > short) | (rows.locations[1:] != rows.locations[:-1])
    lasts = np.append(np.flatnonzero(breaks), len(breaks))
    places, ends = rows.locations[lasts], rows.times[lasts]
    begins = rows.times[np.append(0, lasts[:-1] + 1)]
    is_first = np.diff(places, prepend=-1) != 0
    own_last = np.searchsorted(places, places, "right") - 1

    # A new location starts from where the others are.
    front = last_rows.max() if last_rows.max() > NEVER else lower_median(begins[is_first])
    anchors = np.where(last_rows == NEVER, front, last_rows)
    gaps = begins - np.where(is_first, anchors[places], np.roll(ends, 1))
    credits = np.where(gaps > settings.max_gap, 0, gaps.clip(0, leap))
    totals = np.cumsum(credits + ends - begins, dtype=float)
    covered = totals[own_last] - totals + (ends - begins)

    def last_before(doubtful: np.ndarray) -> np.ndarray:
        so_far = np.cumsum(doubtful)
        clear = so_far == (so_far - doubtful)[np.searchsorted(places, places)]
        times = last_rows.copy()
        np.maximum.at(times, places[clear], ends[clear])
        return times

    unsettled = (gaps > short) & (covered < np.minimum(gaps, settings.max_gap))
    settled, newest = last_before(unsettled), last_before(np.zeros_like(unsettled))
    active = newest[newest >= settled.max() - leap]
    agreed = lower_median(active)
    agrees = 2 * np.count_nonzero((active >= agreed) & (active <= agreed + DAY)) > len(active) > 1
    unsettled &= begins > max(settled.max(), agreed if agrees else NEVER) + short
    leaps = unsettled & (gaps > leap)
    n_rows = lasts[own_last] - np.append(-1, lasts[:-1])
    doubtful = leaps & (covered < np.where(n_rows < _BEARING_ROWS, leap, 2 * settings.window))

    order = np.argsort(begins)
    reached = np.maximum.accumulate(np.append(last_rows.max(), ends[order]))[:-1]
    outages = reached[(begins[order] - reached > settings.max_gap) & (reached > NEVER)]
    return Progress(last_before(unsettled), last_before(leaps), last_before(doubtful), outages)


def lower_median(times: np.ndarray) -> int:
    return int(np.sort(times)[(len(times) - 1) // 2])


def first_and_last(rows: Rows, n_locations: int) -> tuple[np.ndarray, np.ndarray]:
    """Each location's earliest and latest time among sorted rows; -NEVER and NEVER without any."""
    bounds = np.searchsorted(rows.locations, np.arange(n_locations + 1))
    first, last = np.full(n_locations, -NEVER), np.full(n_locations, NEVER)
    some = np.diff(bounds) > 0
    first[some], last[some] = rows.times[bounds[:-1][some]], rows.times[bounds[1:][some] - 1]
    return first, last
