"""Passes over ready counts, sorted by location and time, before they are cut into windows."""

import math

import numpy as np

from fastoutlier._kernels.flows.windows import NEVER
from fastoutlier._kernels.jit import helper, kernel

_SECOND, _HOUR = 1_000_000, 3_600_000_000
_OF_INTERVAL = 10
# Real counts fall at least once a day. A total that is reset at midnight rises in 23 hours.
RISING_HOURS = 21


@helper
def _is_steady(time: int, before: int, after: int, grid: int) -> bool:
    """Whether a row keeps its neighbour's offset from the grid, as in any punctual feed."""
    if before != NEVER:
        return (time - before) % grid == 0
    return 0 < -time % grid <= _SECOND and (after - time) % grid == 0


@helper
def _is_repeat(time: int, before: int, gap: int, step: int) -> bool:
    """Whether a row comes seconds after that of a slow, regular feed, whose last gap is `gap`."""
    is_close = abs(time - before) <= 5 * _SECOND and gap >= 60 * _SECOND
    return is_close and gap % step == before % math.gcd(step, 300 * _SECOND) == 0


@helper
def _on_grid(time: int, before: int, grids: tuple[int, int]) -> int:
    for grid in grids:
        nearest = (time + grid // 2) // grid * grid
        if _OF_INTERVAL * abs(nearest - time) <= time - before:
            return nearest
    return time


@kernel
def without_jitter(
    locations: np.ndarray, times: np.ndarray, last_rows: np.ndarray, step: int
) -> np.ndarray:
    """Times moved to a whole minute, or ten seconds, within a tenth of the gap to the row before.

    They stay in order, and only a repeat of a regular feed's row gets that row's time.
    A steady offset, as of a day's count stamped 23:59:59, is no jitter.
    """
    grids = math.gcd(step, 60 * _SECOND), math.gcd(step, 10 * _SECOND)
    moved, before, gap = np.empty_like(times), 0, 0
    for row, time in enumerate(times):
        if row == 0 or locations[row] != locations[row - 1]:
            before, gap = last_rows[locations[row]], 0
        has_next = row + 1 < len(times) and locations[row + 1] == locations[row]
        if not _is_repeat(time, before, gap, step):
            if not _is_steady(time, before, times[row + has_next], grids[0]):
                time = _on_grid(time, before, grids)
            before, gap = max(time, before + 1), 0 if before == NEVER else time - before
        moved[row] = before
    return moved


@kernel
def find_running_total(
    locations: np.ndarray,
    times: np.ndarray,
    counts: np.ndarray,
    until: np.ndarray,
    rises: np.ndarray,
) -> int:
    """The row that completes RISING_HOURS without a fall, or -1. Rows past `until` wait.

    It updates `rises`: each location's last time and count, its hours with a rise, and the last.
    """
    for row, location in enumerate(locations):
        time, count = times[row], counts[row]
        if rises[location, 0] < time <= until[location] and not np.isnan(count):
            if count < rises[location, 1]:
                rises[location, 2] = 0
            elif count > rises[location, 1] and time // _HOUR != rises[location, 3]:
                rises[location, 2] += 1
                rises[location, 3] = time // _HOUR
                if rises[location, 2] > RISING_HOURS:
                    return row
            rises[location, 0], rises[location, 1] = time, count
    return -1
