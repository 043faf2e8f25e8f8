"""Moves a feed forward: takes rows in, and decides which windows to report and to close."""

import numpy as np

from fastoutlier._kernels.flows.history import DAY
from fastoutlier._kernels.flows.intake import RISING_HOURS, find_running_total, without_jitter
from fastoutlier._kernels.flows.windows import NEVER, Calendar, settled_before, window_ends
from fastoutlier._parallel import Workers
from fastoutlier.flows.clock import as_datetimes, calendar_around
from fastoutlier.flows.closing import Closer
from fastoutlier.flows.progress import Progress, first_and_last, lower_median, progress_of
from fastoutlier.flows.rows import Rows, distinct_starts, merged
from fastoutlier.flows.settings import Settings
from fastoutlier.flows.state import FeedState, blank_marks

_VEHICLE_DELAY, _COUNT_DELAY = DAY // 24, DAY
_LONGEST_IDLE_LAG = 8 * DAY
_QUIET_VEHICLES = 10  # a day
_STRAYS = "were left out as strays: they lie far ahead of the feed"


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
        n_repeats, (rows, timed) = n_given - len(rows.times), self._without_late(rows)
        if not len(rows.times):
            return
        first, last = first_and_last(timed, len(state.last_rows))
        pending = self._hold(merged(before, rows)) if len(before.times) else self._hold(rows, timed)
        n_repeats += len(before.times) + len(rows.times) - len(pending.times)
        if n_repeats and not state.per_vehicle:
            repeated = pending.take(pending.n_rows > 1)
            self._note(repeated, "share a time and location, so their counts were averaged")
        pending, progress = self._without_strays(pending, before, first)
        self._refuse_running_totals(pending, progress)

        # Rows for windows that were reported without them have those windows reported again.
        np.minimum(state.reported_until, first, out=state.reported_until)
        self._move_clock(progress, first, last)
        calendar, until = self._calendar(pending), self._due(progress, last)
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
        # On a quiet road, or in a feed that has hardly begun, a leap says nothing about the clock.
        ends = progress.credible.copy()
        for at in np.flatnonzero(last > ends).tolist():
            is_scant = (
                state.closed_until[at] == NEVER and ends[at] - first[at] < 2 * settings.window
            )
            if (is_scant and len(ends) == 1) or (
                last[at] - ends[at] <= settings.max_gap and self._is_quiet(at)
            ):
                ends[at] = last[at]
        strays = pending.take(pending.times > ends[pending.locations])
        self._note(strays, f"{_STRAYS}, and wait for more rows to bear them out")
        calendar, is_settled = self._calendar(pending), ends == progress.settled
        final = np.where(is_settled, window_ends(calendar, ends), progress.settled)
        ends = np.maximum(ends, progress.settled.max() - state.lags)
        self._close(pending, progress, calendar, final, window_ends(calendar, ends), ends)

    def _without_late(self, rows: Rows) -> tuple[Rows, Rows]:
        """The rows of open windows: as they came, and at the times that they stand for."""
        timed = self._timed(rows)
        if not (late := timed.times < self.state.closed_until[rows.locations]).any():
            return rows, timed
        self._note(rows.take(late), "were left out: their windows had closed")
        return rows.take(~late), timed.take(~late)

    def _without_strays(
        self, pending: Rows, held: Rows, first: np.ndarray
    ) -> tuple[Rows, Progress]:
        """Drop the rows past a leap, where the new ones, from `first` on, show that it was none."""
        progress = progress_of(pending, self.state.last_rows, self.settings)
        if not (overtaken := self._overtaken(held, first, progress)).any():
            return pending, progress
        strays = overtaken[pending.locations] & _is_ahead(pending, progress)
        self._note(pending.take(strays), _STRAYS)
        pending = self._hold(self.state.pending.take(~strays))
        return pending, progress_of(pending, self.state.last_rows, self.settings)

    def _move_clock(self, progress: Progress, first: np.ndarray, last: np.ndarray) -> None:
        """Renew the lags and the feed's time from the span of each location's new rows."""
        state, spoke = self.state, last > NEVER
        # Sites may send in turn, but one that sent a long backlog once is not waited for as long.
        state.lags.clip(0, max(int((last - first).max()), _LONGEST_IDLE_LAG), out=state.lags)
        state.lags[spoke] = (state.latest - first[spoke]).clip(0)
        # Most of the locations that have just sent rows say what time it is.
        if len(heard := np.minimum(progress.settled, last)[spoke & (progress.settled > NEVER)]):
            self.state = state._replace(latest=lower_median(heard))

    def _due(self, progress: Progress, last: np.ndarray) -> np.ndarray:
        """How far each location is to be reported: up to its rows, or into its silence."""
        state, delay = self.state, self.settings.max_delay
        if delay is None:
            delay = _VEHICLE_DELAY if state.per_vehicle else _COUNT_DELAY
        silent_until = (state.latest - delay - state.lags).clip(NEVER)
        # A leap waits for as long as another location carries on at the old time.
        carries_on = (last <= progress.near)[last > NEVER].any()
        reached = progress.near if carries_on else progress.credible
        return np.maximum(np.minimum(reached, last), silent_until)

    def _hold(self, pending: Rows, timed: Rows | None = None) -> Rows:
        """Keep the rows as they came, and return them at the times that they stand for."""
        timed = timed or self._timed(pending)
        if timed is not pending and (firsts := distinct_starts(timed)) is not None:
            pending, timed = pending.summed(firsts), timed.summed(firsts)
        self.state = self.state._replace(pending=pending)
        return timed

    def _is_quiet(self, at: int) -> bool:
        history = self.closer.history_of(self.state, at)
        flows = history.recent[1, : history.n_recent[0]]
        return flows.sum() * DAY / self.settings.window <= _QUIET_VEHICLES * len(flows)

    def _timed(self, rows: Rows) -> Rows:
        if self.state.per_vehicle:
            return rows
        times = without_jitter(rows.locations, rows.times, self.state.last_rows, self.settings.step)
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
        row = find_running_total(*columns, progress.settled, self.state.rises)
        if (
            row < 0
            and ((last := first_and_last(rows, len(progress.near))[1]) > progress.settled).any()
        ):
            row = find_running_total(*columns, last, self.state.rises.copy())
        if row >= 0:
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
