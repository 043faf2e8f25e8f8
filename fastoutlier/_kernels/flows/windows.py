"""Cuts one location's rows into windows of local time. Times are microseconds."""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.jit import helper, kernel

NEVER = -(1 << 61)
_EDGE_TICKS = 3


class Calendar(NamedTuple):
    """The grid of windows, and the clock changes that bend it."""

    window: int
    step: int
    tick: int  # divides the step and every UTC offset
    zoned: bool  # times are UTC; otherwise they are readings of the local clock
    changes: np.ndarray  # ascending UTC instants, from NEVER to -NEVER
    offsets: np.ndarray  # the UTC offset from each of those instants on


class Windows(NamedTuple):
    """Consecutive windows of one location."""

    starts: np.ndarray
    ends: np.ndarray
    local_starts: np.ndarray  # by the local clock, a multiple of the window
    resumed: np.ndarray  # the location's first window, or its first after an outage


class Pauses(NamedTuple):
    """The last times before the whole feed was silent for over `max_gap`, or ended."""

    times: np.ndarray  # ascending
    max_gap: int


@helper
def _period(calendar: Calendar, time: int) -> int:
    """The index of the last clock change at or before `time`."""
    low, high = 0, len(calendar.changes) - 1
    while high - low > 1:
        middle = (low + high) // 2
        if calendar.changes[middle] <= time:
            low = middle
        else:
            high = middle
    return low


@helper
def _local(calendar: Calendar, time: int) -> int:
    return time + calendar.offsets[_period(calendar, time)] if calendar.zoned else time


@helper
def _passes(calendar: Calendar, time: int) -> int:
    """How often the clock showed this time: 0 or 2 for a naive time inside a clock change."""
    if calendar.zoned or len(calendar.changes) == 2:
        return 1
    # No offset reaches a day, so only the periods either side of `time` can show it.
    passes = 0
    near = _period(calendar, time)
    for period in range(max(near - 1, 0), min(near + 2, len(calendar.changes) - 1)):
        instant = time - calendar.offsets[period]
        passes += calendar.changes[period] <= instant < calendar.changes[period + 1]
    return passes


@kernel
def window_end(calendar: Calendar, time: int) -> int:
    """The end of the window that holds `time`."""
    window = calendar.window
    while True:
        local = _local(calendar, time)
        end = time + window - local % window
        change = calendar.changes[_period(calendar, time) + 1]
        if not calendar.zoned or end < change:
            return end
        after = _local(calendar, change)
        repeats_whole = end == change and after % window == 0
        if repeats_whole or after // window != local // window:
            return change
        time = change


@kernel
def window_ends(calendar: Calendar, times: np.ndarray) -> np.ndarray:
    """`window_end` of each time but NEVER."""
    ends = times.copy()
    for i, time in enumerate(times):
        if time != NEVER:
            ends[i] = window_end(calendar, time)
    return ends


@kernel
def window_start(calendar: Calendar, time: int) -> int:
    """The start of the window that holds `time`."""
    back = calendar.window
    while window_end(calendar, time - back) > time:  # a clock change lengthened the window
        back *= 2
    start = window_end(calendar, time - back)
    while window_end(calendar, start) <= time:
        start = window_end(calendar, start)
    return start


@kernel
def settled_before(calendar: Calendar, times: np.ndarray) -> np.ndarray:
    """The earliest time that can follow each time: itself, unless a naive clock will go back."""
    settled = times.copy()
    for i in range(len(settled)):
        while _passes(calendar, settled[i]) == 2:
            settled[i] -= calendar.tick
    return settled


@helper
def _pause(pauses: Pauses, times: np.ndarray, row: int, last_row: int) -> int:
    """When the whole feed stopped between `last_row` and this row, or -NEVER if it didn't."""
    for time in pauses.times:
        if time >= last_row:
            return time if row == len(times) or times[row] - time > pauses.max_gap else -NEVER
    return -NEVER


@kernel
def list_windows(
    calendar: Calendar, times: np.ndarray, start: int, last_row: int, until: int, pauses: Pauses
) -> tuple[np.ndarray, ...]:
    """The Windows from `start` on that end by `until`, less those in a pause or a long silence.

    `times` are the location's unreported rows, ascending; `last_row` is the one before them.
    """
    found = np.empty((64, 4), np.int64)
    n_found = row = 0
    while True:
        resumed = last_row == NEVER or start - last_row > pauses.max_gap
        resumed = resumed or _pause(pauses, times, row, last_row) < start
        if resumed:
            if row == len(times):
                break
            start = window_start(calendar, times[row])
        end = window_end(calendar, start)
        if end > until:
            break
        if n_found == len(found):
            found = np.concatenate((found, found))
        local = _local(calendar, start)
        found[n_found, 0] = start
        found[n_found, 1] = end
        found[n_found, 2] = local - local % calendar.window
        found[n_found, 3] = resumed
        n_found += 1
        while row < len(times) and times[row] < end:
            last_row = times[row]
            row += 1
        start = end
    found = found[:n_found]
    return found[:, 0].copy(), found[:, 1].copy(), found[:, 2].copy(), found[:, 3].copy()


@helper
def _observed_ticks(counts: np.ndarray, edge: int) -> int:
    """How many ticks of a window were recorded, if the recording stopped in tick `edge`.

    All of them, unless the rest holds far fewer vehicles than the ticks before it imply.
    """
    first = max(edge - _EDGE_TICKS, 0)
    stop = max(edge, 1)
    before = 0.0
    for i in range(first, stop):
        before += counts[i]
    implied = before / (stop - first) * (len(counts) - edge)
    return edge if counts[edge] < implied - 3 * np.sqrt(implied) else len(counts)


@kernel
def fold_vehicles(
    calendar: Calendar,
    windows: Windows,
    times: np.ndarray,
    counts: np.ndarray,
    last_row: int,
    pauses: Pauses,
    totals: np.ndarray,
    exposures: np.ndarray,
) -> np.ndarray:
    """Sum per-tick vehicle counts into (windows, steps) `totals`; return each window's sum.

    `exposures` gets the time observed, in steps: 2 where the clock repeats a step, 0 where it
    skips one or the recording had not begun or had paused.
    """
    tick = calendar.tick
    observed = np.zeros(len(totals))
    row = 0
    for w in range(len(totals)):
        start, end = windows.starts[w], windows.ends[w]
        ticks = np.zeros((end - start + tick - 1) // tick)
        first_row = row
        while row < len(times) and times[row] < end:
            ticks[(times[row] - start) // tick] += counts[row]
            observed[w] += counts[row]
            last_row = times[row]
            row += 1
        first, stop = 0, len(ticks)
        if windows.resumed[w]:
            first = stop - _observed_ticks(
                ticks[::-1], stop - 1 - (times[first_row] - start) // tick
            )
        pause = _pause(pauses, times, row, last_row)
        if start <= pause < end:
            stop = _observed_ticks(ticks, (pause - start) // tick)
        for i in range(first, stop):
            time = start + i * tick
            step = _local(calendar, time) % calendar.window // calendar.step
            totals[w, step] += ticks[i]
            exposures[w, step] += _passes(calendar, time)
        for step in range(totals.shape[1]):
            exposures[w, step] /= calendar.step // tick
    return observed


@helper
def _cadence(times: np.ndarray, first: int, stop: int, step: int) -> int:
    """The interval of these rows if they lie on a regular grid that divides the step, else 0."""
    interval = step
    for row in range(first + 1, stop):
        interval = min(interval, times[row] - times[row - 1])
    for row in range(first + 1, stop):
        if (times[row] - times[row - 1]) % interval:
            return 0
    return 0 if step % interval else interval


@kernel
def fold_counts(
    calendar: Calendar,
    windows: Windows,
    times: np.ndarray,
    counts: np.ndarray,
    totals: np.ndarray,
    exposures: np.ndarray,
) -> np.ndarray:
    """As `fold_vehicles`, for ready counts at distinct times. NaN and absent rows are unseen."""
    observed = np.full(len(totals), np.nan)
    n_rows = np.empty(totals.shape[1])
    row = 0
    for w in range(len(totals)):
        first_row, previous_step = row, -1
        n_rows[:] = 0.0
        fullest = total = 0.0
        while row < len(times) and times[row] < windows.ends[w]:
            if not np.isnan(counts[row]):
                step = _local(calendar, times[row]) % calendar.window // calendar.step
                totals[w, step] += counts[row]
                exposures[w, step] += step != previous_step
                n_rows[step] += 1
                fullest = max(fullest, n_rows[step])
                total += counts[row]
                observed[w] = total
                previous_step = step
            row += 1
        # On a regular feed finer than the step, each row stands for its own share of the step.
        interval = _cadence(times, first_row, row, calendar.step)
        if 2 * fullest * interval > calendar.step:
            for step in range(len(n_rows)):
                exposures[w, step] = n_rows[step] * interval / calendar.step
    return observed
