"""Moves a feed forward: takes rows in, and decides which windows to report and to close."""

import math

import numpy as np

from fastoutlier._kernels.flows.history import DAY
from fastoutlier._kernels.flows.intake import RISING_HOURS, find_running_total, without_jitter
from fastoutlier._kernels.flows.windows import NEVER, Calendar, settled_before, window_ends
from fastoutlier._parallel import Workers
from fastoutlier.flows.clock import as_datetimes, calendar_around
from fastoutlier.flows.closing import Closer
from fastoutlier.flows.progress import Progress, first_and_last, lower_median, progress_of
from fastoutlier.flows.rows import Rows, merged
from fastoutlier.flows.settings import SECOND, Settings
from fastoutlier.flows.state import FeedState, blank_marks

_VEHICLE_DELAY, _COUNT_DELAY = DAY // 24, DAY


class Transaction:
    """The work of one call. It leaves the state that it starts from untouched."""

    def __init__(self, settings: Settings, state: FeedState, workers: Workers) -> None:
        self.settings, self.closer = settings, Closer(settings, workers)
        self.state = state._replace(
            **{name: getattr(state, name).copy() for name in blank_marks(0)}
        )
        self.notes: list[str] = []  # what the caller must be warned of

    def add(self, rows: Rows) -> None:
        """Take in rows, and report the windows that they close."""
        state, before = self.state, self.state.pending
        n_given, rows = len(rows.times), merged(Rows.empty(), rows)
        n_repeats, timed = n_given - len(rows.times), self._timed(rows)
        if (late := timed.times < state.closed_until[rows.locations]).any():
            self._note(rows.take(late), "were left out: their windows had closed")
            rows, timed = rows.take(~late), timed.take(~late)
        if not len(rows.times):
            return
        first, last = first_and_last(timed, len(state.last_rows))
        pending, self.state = timed, state._replace(pending=rows)
        if len(before.times):
            pending = self._hold(merged(before, rows))
        n_repeats += len(before.times) + len(rows.times) - len(pending.times)
        if n_repeats and not state.per_vehicle:
            repeated = pending.take(pending.n_rows > 1)
            self._note(repeated, "share a time and location, so their counts were averaged")
        progress = progress_of(pending, state.last_rows, self.settings)
        if (overtaken := self._overtaken(before, first, progress)).any():
            strays = overtaken[pending.locations] & _is_ahead(pending, progress)
            self._note_strays(pending.take(strays))
            pending = self._hold(self.state.pending.take(~strays))
            progress = progress_of(pending, state.last_rows, self.settings)
        self._refuse_running_totals(pending, progress)

        # Rows for windows that were reported without them have those windows reported again.
        np.minimum(state.reported_until, first, out=state.reported_until)
        spoke = last > NEVER
        state.lags[spoke] = (state.latest - first[spoke]).clip(0)
        # Most of the locations that have just sent rows say what time it is.
        if len(heard := np.minimum(progress.settled, last)[spoke & (progress.settled > NEVER)]):
            self.state = self.state._replace(latest=lower_median(heard))
        delay = self.settings.max_delay
        if delay is None:
            delay = _VEHICLE_DELAY if state.per_vehicle else _COUNT_DELAY
        silent_until = (self.state.latest - delay - state.lags).clip(NEVER)
        # A leap waits for as long as another location carries on at the old time.
        reached = progress.near if (last <= progress.near)[spoke].any() else progress.credible
        until = np.maximum(np.minimum(reached, last), silent_until)
        calendar = self._calendar(pending)
        marks = settled_before(calendar, progress.settled), settled_before(calendar, until)
        self._close(pending, progress, calendar, *marks)

    def flush(self) -> None:
        """Report every open window."""
        state, settings = self.state, self.settings
        if state.clock is None:
            return
        pending = self._timed(state.pending)
        progress = progress_of(pending, state.last_rows, settings)
        first, last = first_and_last(pending, len(state.last_rows))
        ends = progress.credible
        if progress.alone:  # nothing speaks against a real silence
            ends = np.where(last - ends <= settings.max_gap, np.maximum(ends, last), ends)
        is_scant = (state.closed_until == NEVER) & (progress.credible - first < 2 * settings.window)
        ends = np.where(is_scant & progress.alone, last, ends)
        if (strays := pending.times > ends[pending.locations]).any():
            self._note_strays(pending.take(strays))
            pending = self._hold(state.pending.take(~strays))
        calendar, is_settled = self._calendar(pending), ends == progress.settled
        final = np.where(is_settled, window_ends(calendar, ends), progress.settled)
        ends = np.maximum(ends, progress.settled.max() - state.lags)
        self._close(pending, progress, calendar, final, window_ends(calendar, ends), ends)

    def _hold(self, pending: Rows) -> Rows:
        """Keep the rows as they came, and return them at the times that they stand for."""
        self.state = self.state._replace(pending=pending)
        return self._timed(pending)

    def _timed(self, rows: Rows) -> Rows:
        if self.state.per_vehicle:
            return rows
        grids = math.gcd(self.settings.step, 60 * SECOND), math.gcd(self.settings.step, 10 * SECOND)
        times = without_jitter(rows.locations, rows.times, self.state.last_rows, grids)
        return rows._replace(times=times)

    def _overtaken(self, held: Rows, first: np.ndarray, progress: Progress) -> np.ndarray:
        """Mask of the locations that hold rows past a leap, and now carry on before it."""
        if not (ahead := _is_ahead(held, progress)).any():
            return np.zeros(len(first), bool)
        begins, ends = first_and_last(held.take(ahead), len(first))
        # A wrong clock leaves a hole as long as its rows. A day's file out of turn leaves none.
        old = np.maximum(first_and_last(held.take(~ahead), len(first))[1], self.state.last_rows)
        is_near = begins - old <= self.settings.max_gap
        out_of_turn = is_near & ((ends - begins) // 2 >= (first - old).clip(DAY * 5 // 12))
        return (ends > NEVER) & (first <= progress.near) & ~out_of_turn

    def _refuse_running_totals(self, rows: Rows, progress: Progress) -> None:
        if self.state.per_vehicle:
            return
        columns = rows.locations, rows.times, rows.means()
        if (row := find_running_total(*columns, progress.settled, self.state.rises)) >= 0:
            raise ValueError(
                f"The counts look like a running total: they rose in over {RISING_HOURS} hours "
                f"without a fall, up to {self._place(rows, row)}. "
                "Pass the differences from each reading to the next."
            )

    def _calendar(self, rows: Rows) -> Calendar:
        assert self.state.clock is not None
        last_rows = self.state.last_rows
        known = np.concatenate((rows.times, last_rows[last_rows != NEVER], [0]))
        return calendar_around(known, self.settings, self.state.clock)

    def _close(
        self, rows: Rows, progress: Progress, calendar: Calendar, *marks: np.ndarray
    ) -> None:
        outages = np.union1d(self.state.outages, progress.outages)
        state = self.state._replace(outages=outages)
        self.closer.close(state, rows, calendar, *marks)
        last_rows = state.last_rows
        self.state = state._replace(
            pending=state.pending.take(rows.times >= state.closed_until[rows.locations]),
            # Later ones still show in the pending rows, and may yet prove to be made by strays.
            outages=outages[(outages >= last_rows.min()) & (outages < last_rows.max())],
        )

    def _note_strays(self, rows: Rows) -> None:
        self._note(rows, "were left out as strays: they lie far ahead of the feed")

    def _note(self, rows: Rows, what: str) -> None:
        if len(rows.times):
            where = self._place(rows, int(rows.times.argmin()))
            self.notes.append(f"{rows.n_rows.sum():,} row(s) {what}. The earliest is at {where}.")

    def _place(self, rows: Rows, row: int) -> str:
        where = str(as_datetimes(rows.times[[row]], self.state.clock)[0])
        if len(self.state.labels):
            where += f", location {self.state.labels[rows.locations[row]].item()!r}"
        return where


def _is_ahead(rows: Rows, progress: Progress) -> np.ndarray:
    return rows.times > progress.near[rows.locations] + DAY
