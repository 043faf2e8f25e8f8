"""A result of FlowDetector as arrays, and as each location's totals day by day."""

from functools import cached_property

import numpy as np
import pandas as pd

FEW_VEHICLES = 5  # added to both flows, so that 0 in place of 2 is no large change
FEWEST_FELLOWS = 4  # other locations, to say what the network did
_COLUMNS = ("location", "start", "end", "observed", "expected", "score", "status")
_WHOLE_DAY = 0.9  # of the most windows that a location knows in a day


def change(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return np.log((observed + FEW_VEHICLES) / (expected + FEW_VEHICLES))


class Days:
    """Of a window that was reported twice, the last report is kept."""

    def __init__(self, windows: pd.DataFrame, user: str) -> None:
        _check(windows, user)
        places, self.labels = pd.factorize(windows["location"], sort=True, use_na_sentinel=False)
        starts = pd.DatetimeIndex(windows["start"])
        steps, moves = np.diff(starts.asi8), np.diff(places)
        if not ((steps > 0) | ((steps == 0) & (moves > 0))).all():  # as one call returns them
            order = np.lexsort((places, starts.asi8))
            is_last = np.append(
                (np.diff(starts.asi8[order]) != 0) | (np.diff(places[order]) != 0), True
            )
            windows, places, starts = (
                windows.iloc[order[is_last]],
                places[order[is_last]],
                starts[order[is_last]],
            )
            steps = np.diff(starts.asi8)
        self.windows, self.places = windows, places
        firsts = np.flatnonzero(np.append(True, steps != 0)[: len(starts)])
        self.times = starts[firsts]  # each start once
        self.time_of = np.repeat(np.arange(len(firsts)), np.diff(np.append(firsts, len(starts))))
        dates = self.times.tz_localize(None).to_numpy().astype("M8[D]").astype(np.int64)
        # Only the days that have windows are counted, so a stray row from 1970 costs nothing.
        self.dates, self.day_of_time = np.unique(dates, return_inverse=True)
        codes, statuses = pd.factorize(windows["status"])
        self._statuses = codes, pd.Index(statuses)

    def having(self, *statuses: str) -> np.ndarray:
        codes, names = self._statuses
        return names.isin(statuses)[codes]

    def bounds(self, first: np.ndarray, last: np.ndarray) -> tuple[pd.Series, pd.Series]:
        """The start of each first day's first window, and the end of each last day's last one."""
        times = (
            self.day_of_time.searchsorted(first),
            self.day_of_time.searchsorted(last, "right") - 1,
        )
        starts, ends = (
            self.windows[name].iloc[self.time_of.searchsorted(at)]
            for name, at in zip(("start", "end"), times, strict=True)
        )
        return starts.reset_index(drop=True), ends.reset_index(drop=True)

    def day_of(self, times: pd.Series) -> np.ndarray:
        """The day of the last window that starts at or before each time."""
        return self.day_of_time[np.maximum(self.times.searchsorted(times, "right") - 1, 0)]

    @cached_property
    def totals(self) -> np.ndarray:
        """Observed and expected, each `(locations, days)`. A day that lacks windows has NaN."""
        shape = len(self.labels), len(self.dates)
        cells = self.places * shape[1] + self.day_of_time[self.time_of]
        cells[self.having("missing", "stuck")] = size = shape[0] * shape[1]
        counts, *totals = (
            np.bincount(cells, values, size + 1)[:size].reshape(shape)
            for values in (
                None,
                *(self.windows[name].to_numpy(float) for name in ("observed", "expected")),
            )
        )
        is_whole = (counts >= _WHOLE_DAY * counts.max(axis=1, keepdims=True, initial=0)) & (
            counts > 0
        )
        return np.where(is_whole, totals, np.nan)


def _check(windows: pd.DataFrame, user: str) -> None:
    if not isinstance(windows, pd.DataFrame):
        raise ValueError(
            f"{user} needs a result of FlowDetector, as a pandas frame; "
            f"got {type(windows).__module__}.{type(windows).__name__}."
        )
    if absent := [name for name in _COLUMNS if name not in windows.columns]:
        raise ValueError(f"{user} needs a result of FlowDetector; {', '.join(absent)} not found.")


def medians(values: np.ndarray, least: int = 1) -> np.ndarray:
    """Along the last axis, gaps aside. NaN where fewer than `least` are known."""
    values = np.sort(values)
    counts = np.count_nonzero(values == values, axis=-1)[..., None]
    if not values.shape[-1]:
        return np.full(values.shape[:-1], np.nan)
    middles = np.take_along_axis(values, np.maximum(counts - [1, 0], 0) // 2, -1).mean(axis=-1)
    return np.where(counts[..., 0] >= least, middles, np.nan)
