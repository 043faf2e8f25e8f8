"""Passes over ready counts, sorted by location and time, before they are cut into windows."""

import math

import numpy as np

from fastoutlier._kernels.flows.windows import NEVER
from fastoutlier._kernels.jit import kernel

_SECOND, _HOUR = 1_000_000, 3_600_000_000
_OF_INTERVAL = 10
# Real counts fall at least once a day. A total that is reset at midnight rises in 23 hours.
RISING_HOURS = 21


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
        is_steady = (time - before) % grids[0] == 0  # as is every row of a punctual feed
        if before == NEVER:
            is_steady = 0 < -time % grids[0] <= _SECOND
            if row + 1 < len(times) and locations[row + 1] == locations[row]:
                is_steady &= (times[row + 1] - time) % grids[0] == 0
        is_close = abs(time - before) <= 5 * _SECOND and gap >= 60 * _SECOND
        if not (is_close and gap % step == before % math.gcd(step, 300 * _SECOND) == 0):
            for grid in grids:
                nearest = (time + grid // 2) // grid * grid
                if not is_steady and _OF_INTERVAL * abs(nearest - time) <= time - before:
                    time = nearest
                    break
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
