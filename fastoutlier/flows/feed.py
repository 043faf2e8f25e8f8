"""Moves a feed forward: decides which windows have closed, and has them scored."""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.flows.scoring import DAY, History, score_windows
from fastoutlier._kernels.flows.windows import (
    NEVER,
    Calendar,
    Windows,
    fold_counts,
    fold_vehicles,
    list_windows,
    settled_before,
    window_end,
)
from fastoutlier._memory import require_memory
from fastoutlier._parallel import SERIAL, Workers
from fastoutlier.flows.clock import as_datetimes, calendar_around
from fastoutlier.flows.rows import Rows, merged
from fastoutlier.flows.settings import Settings
from fastoutlier.flows.state import FeedState

_CONFIRMING_WINDOWS = 3
_VEHICLE_DELAY = DAY // 24
_WINDOWS_WORTH_THREADS = 2000


class Report(NamedTuple):
    """Closed windows, one element each."""

    locations: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    observed: np.ndarray
    expected: np.ndarray
    scores: np.ndarray
    statuses: np.ndarray

    @classmethod
    def joined(cls, reports: list["Report"]) -> "Report":
        kinds = (np.int64, np.int64, np.int64, float, float, float, np.int8)
        nothing = cls(*(np.empty(0, kind) for kind in kinds))
        return cls(*map(np.concatenate, zip(nothing, *reports, strict=True)))


class Transaction:
    """The work of one call. The state that it starts from is untouched until `commit`."""

    def __init__(self, settings: Settings, state: FeedState, workers: Workers) -> None:
        self.settings = settings
        self.state = state._replace(
            closed_until=state.closed_until.copy(), last_rows=state.last_rows.copy()
        )
        self.workers = workers
        self.reports: list[Report] = []
        self.notes: list[str] = []  # what the caller must be warned of
        self._histories: dict[int, History] = {}

    def add(self, rows: Rows) -> None:
        """Take in rows, and report the windows that they close."""
        late = rows.times < self.state.closed_until[rows.locations]
        if late.any():
            self._note(rows.take(late), "were left out: their windows had closed (see max_delay)")
            rows = rows.take(~late)
        if len(rows.times) == 0:
            return
        before = self.state.pending
        pending = merged(before, rows)
        if not self.state.per_vehicle and len(pending.times) < len(before.times) + len(rows.times):
            repeated = pending.take(pending.n_rows > 1)
            self._note(repeated, "share a time and location, so their counts were averaged")

        times = self._feed_times(pending)
        trusted = _trusted_until(times, self.settings)
        # Held rows were strays if their location carries on at its old time.
        carries_on = np.zeros(len(self.state.closed_until), bool)
        carries_on[rows.locations[rows.times <= trusted] if trusted < times[-1] else []] = True
        strays = (before.times > trusted) & carries_on[before.locations]
        if strays.any():
            self._note_strays(before.take(strays))
            pending = merged(before.take(~strays), rows)
        self.state = self.state._replace(pending=pending)
        self._advance(times[times <= trusted], min(trusted, int(rows.times.max())))

    def flush(self) -> None:
        """Report every open window."""
        times = self._feed_times(self.state.pending)
        if len(times) == 0:
            return
        trusted = _trusted_until(times, self.settings)
        outages = times[:-1][np.diff(times) > self.settings.max_gap]
        end = int(outages[outages >= trusted].min(initial=times[-1]))
        self._advance(times[times <= end], None)
        if end == times[-1]:
            return
        if self.state.n_reported < _CONFIRMING_WINDOWS:  # too little to call the rest strays
            self._advance(times[times >= end], None)
        else:
            self._note_strays(self.state.pending)
            self.state = self.state._replace(pending=Rows.empty())

    def commit(self) -> FeedState:
        """The new state. It takes over the old state's history."""
        for location, history in self._histories.items():
            for stacked, array in zip(self.state.history, history, strict=True):
                stacked[location] = array
        return self.state

    def _feed_times(self, pending: Rows) -> np.ndarray:
        """The times that the feed has yet to pass, ascending from where it stands."""
        times, latest = pending.times, self.state.latest
        # Until a window has been reported, the feed stands nowhere: its first row may be a stray.
        if self.state.n_reported:
            times = np.append(latest, times[times > latest])
        return np.sort(times, kind="stable")  # which merges the locations' sorted runs

    def _advance(self, times: np.ndarray, now: int | None) -> None:
        """Pass `times`, closing all windows at each outage, and at the end if `now` is None."""
        state = self.state
        assert state.clock is not None
        known = np.concatenate((state.pending.times, state.last_rows, times[[0, -1]]))
        calendar = calendar_around(known[known != NEVER], self.settings, state.clock)
        for end in times[:-1][np.diff(times) > self.settings.max_gap]:
            self._close_all(calendar, int(end))
            state.last_rows[:] = NEVER
        if now is None:
            self._close_all(calendar, int(times[-1]))
        else:
            self._close(calendar, self._closing_times(calendar, now, int(times[-1])), NEVER)
        self.state = self.state._replace(latest=int(times[-1]))

    def _close_all(self, calendar: Calendar, end: int) -> None:
        self._close(calendar, np.full_like(self.state.last_rows, window_end(calendar, end)), end)

    def _closing_times(self, calendar: Calendar, now: int, trusted: int) -> np.ndarray:
        """Up to when each location's rows are complete: its own last row, or the feed's delay."""
        delay = self.settings.max_delay
        if delay is None and self.state.per_vehicle:
            delay = _VEHICLE_DELAY
        until = np.full_like(self.state.last_rows, NEVER if delay is None else now - delay)
        pending = self.state.pending
        passed = np.flatnonzero(pending.times <= trusted)
        last = passed[np.diff(pending.locations[passed], append=-1) != 0]
        moved = pending.locations[last]
        until[moved] = np.maximum(until[moved], pending.times[last])
        return settled_before(calendar, until)

    def _close(self, calendar: Calendar, until: np.ndarray, feed_end: int) -> None:
        """Report each location's windows that end by its `until`."""
        state, settings = self.state, self.settings
        pending = state.pending
        bounds = np.searchsorted(pending.locations, np.arange(len(until) + 1))
        self._require_memory(until)
        work = []
        for location in np.flatnonzero(until > state.closed_until).tolist():
            rows = slice(bounds[location], bounds[location + 1])
            start, last_row = state.closed_until[location], state.last_rows[location]
            windows = Windows._make(
                list_windows(
                    calendar,
                    pending.times[rows],
                    start,
                    last_row,
                    until[location],
                    settings.max_gap,
                )
            )
            if len(windows.starts):
                work.append((location, windows, pending.take(rows)))
        if not work:
            return
        n_windows = sum(len(windows.starts) for _, windows, _ in work)
        workers = self.workers if n_windows >= _WINDOWS_WORTH_THREADS else SERIAL
        self.reports += workers.map(lambda task: self._score(calendar, feed_end, *task), work)

        for location, windows, rows_here in work:
            state.closed_until[location] = windows.ends[-1]
            if n_closed := np.searchsorted(rows_here.times, windows.ends[-1]):
                state.last_rows[location] = rows_here.times[n_closed - 1]
        still_open = pending.take(pending.times >= state.closed_until[pending.locations])
        self.state = state._replace(pending=still_open, n_reported=state.n_reported + n_windows)

    def _require_memory(self, until: np.ndarray) -> None:
        """Refuse rows so far apart that the windows between them would not fit."""
        pending, settings = self.state.pending, self.settings
        times = np.minimum(pending.times, until[pending.locations])
        gaps = np.clip(np.diff(times), 0, settings.max_gap)
        spans = np.bincount(pending.locations[1:], gaps, minlength=1)
        n_bytes = 150 * spans.sum() / settings.window
        n_bytes += 16 * spans.max() / settings.step * min(self.workers.threads, len(spans))
        require_memory(n_bytes, "The time that these rows span", "Pass them in several updates.")

    def _score(
        self, calendar: Calendar, feed_end: int, location: int, windows: Windows, rows: Rows
    ) -> Report:
        shape = (len(windows.starts), calendar.window // calendar.step)
        totals, exposures = np.zeros(shape), np.zeros(shape)
        if self.state.per_vehicle:
            observed = fold_vehicles(
                calendar, windows, rows.times, rows.totals, feed_end, totals, exposures
            )
        else:
            means = rows.totals / np.where(rows.n_known, rows.n_known, np.nan)
            observed = fold_counts(calendar, windows, rows.times, means, totals, exposures)
        if location not in self._histories:
            self._histories[location] = History(*(a[location].copy() for a in self.state.history))
        history = self._histories[location]
        scored = score_windows(history, self.settings.rules, windows, totals, exposures)
        return Report(np.full(shape[0], location), windows.starts, windows.ends, observed, *scored)

    def _note_strays(self, rows: Rows) -> None:
        self._note(rows, "were left out as strays: they lie far ahead of the feed")

    def _note(self, rows: Rows, what: str) -> None:
        first = rows.times.argmin()
        where = str(as_datetimes(rows.times[[first]], self.state.clock)[0])
        if len(self.state.labels):
            where += f", location {self.state.labels[rows.locations[first]].item()!r}"
        self.notes.append(f"{rows.n_rows.sum():,} row(s) {what}. The earliest is at {where}.")


def _trusted_until(times: np.ndarray, settings: Settings) -> int:
    """The last of the ascending `times` that the feed can be taken to have reached.

    A leap of more than a day counts only once rows in several windows bear it out.
    """
    gaps = np.diff(times)
    leaps = np.flatnonzero(gaps > DAY + settings.window) + 1
    if len(leaps) == 0:
        return int(times[-1])
    windows_so_far = np.cumsum(np.diff(times // settings.window, prepend=0) != 0)
    before_outage = np.append(np.flatnonzero(gaps > settings.max_gap), len(times) - 1)
    reach = before_outage[np.searchsorted(before_outage, leaps)]
    confirmed = windows_so_far[reach] - windows_so_far[leaps] + 1 >= _CONFIRMING_WINDOWS
    doubtful = leaps[np.flatnonzero(confirmed).max(initial=-1) + 1 :]
    return int(times[doubtful[0] - 1 if len(doubtful) else -1])
