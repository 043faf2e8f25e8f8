"""Scores the windows up to given times: for good, and past that for the time being."""

import numpy as np

from fastoutlier._kernels.flows.history import History
from fastoutlier._kernels.flows.scoring import score_windows
from fastoutlier._kernels.flows.windows import (
    Calendar,
    Pauses,
    Windows,
    fold_counts,
    fold_vehicles,
    list_windows,
    window_ends,
)
from fastoutlier._memory import require_memory
from fastoutlier._parallel import SERIAL, Workers
from fastoutlier.flows.report import Report
from fastoutlier.flows.rows import Rows
from fastoutlier.flows.settings import Settings
from fastoutlier.flows.state import FeedState

_WINDOWS_WORTH_THREADS = 2000


class Closer:
    """Moves the marks of a state's locations on, and keeps their new histories apart from it."""

    def __init__(self, settings: Settings, workers: Workers) -> None:
        self._settings, self._rules, self._workers = settings, settings.rules, workers
        self.histories: dict[int, History] = {}
        self.reports: list[Report] = []

    def history_of(self, state: FeedState, at: int) -> History:
        return self.histories.get(at) or History(*(array[at] for array in state.history))

    def close(
        self,
        state: FeedState,
        rows: Rows,
        calendar: Calendar,
        final: np.ndarray,
        until: np.ndarray,
        ends: np.ndarray | None = None,
    ) -> None:
        """Report each location's new windows that end by `until`, and close those by `final`.

        `ends` is where each location's recording stopped, if it has.
        """
        bounds = np.searchsorted(rows.locations, np.arange(len(until) + 1))
        self._require_memory(rows, until)
        work = []
        wanted = final >= window_ends(calendar, state.closed_until)
        wanted |= until >= window_ends(calendar, state.reported_until)
        for at in np.flatnonzero(wanted).tolist():
            own = rows.take(slice(bounds[at], bounds[at + 1]))
            times = state.outages
            if ends is not None:
                times = np.append(times[times < ends[at]], ends[at])
            pauses = Pauses(times, self._settings.max_gap)
            marks = state.closed_until[at], state.last_rows[at], max(until[at], final[at])
            windows = Windows._make(list_windows(calendar, own.times, *marks, pauses))
            n_final = int(windows.ends.searchsorted(final[at], "right"))
            if n_final < len(windows.ends) and windows.ends[-1] <= state.reported_until[at]:
                windows = _part(windows, slice(n_final))
            if len(windows.ends):
                work.append((at, windows, n_final, own, pauses))
        n_windows = sum(len(task[1].ends) for task in work)
        workers = self._workers if n_windows >= _WINDOWS_WORTH_THREADS else SERIAL
        for reports in workers.map(lambda task: self._score(state, calendar, *task), work):
            self.reports += reports

    def _score(
        self,
        state: FeedState,
        calendar: Calendar,
        at: int,
        windows: Windows,
        n_final: int,
        rows: Rows,
        pauses: Pauses,
    ) -> list[Report]:
        shape = (len(windows.starts), calendar.window // calendar.step)
        flows = np.zeros(shape), np.zeros(shape)
        if state.per_vehicle:
            vehicles = rows.times, rows.totals, state.last_rows[at], pauses
            observed = fold_vehicles(calendar, windows, *vehicles, *flows)
        else:
            observed = fold_counts(calendar, windows, rows.times, rows.means(), *flows)
        history = self.history_of(state, at)
        reports = []
        for span, is_final in (slice(n_final), True), (slice(n_final, None), False):
            if len((part := _part(windows, span)).ends):
                history = History(*(array.copy() for array in history))
                scored = score_windows(history, self._rules, part, flows[0][span], flows[1][span])
                report = Report(np.full(len(part.ends), at), *part[:2], observed[span], *scored)
                n_known = part.ends.searchsorted(state.reported_until[at], "right")
                reports.append(report.take(slice(n_known, None)) if n_known else report)
                if is_final:
                    self.histories[at], state.closed_until[at] = history, part.ends[-1]
                    if n_closed := rows.times.searchsorted(part.ends[-1]):
                        state.last_rows[at] = rows.times[n_closed - 1]
        state.reported_until[at] = max(state.reported_until[at], windows.ends[-1])
        return reports

    def _require_memory(self, rows: Rows, until: np.ndarray) -> None:
        """Refuse rows so far apart that the windows between them would not fit."""
        settings = self._settings
        times = np.minimum(rows.times, until[rows.locations])
        gaps = np.clip(np.diff(times), 0, settings.max_gap)
        spans = np.bincount(rows.locations[1:], gaps, minlength=1)
        n_bytes = 150 * spans.sum() / settings.window
        n_bytes += 16 * spans.max() / settings.step * min(self._workers.threads, len(spans))
        require_memory(n_bytes, "The time that these rows span", "Pass them in several updates.")


def _part(windows: Windows, span: slice) -> Windows:
    return Windows(*(column[span] for column in windows))
