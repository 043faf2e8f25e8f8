"""Passes over ready counts, sorted by location and time, before they are cut into windows."""

import numpy as np

from fastoutlier._kernels.jit import kernel

_HOUR = 3_600_000_000
_OF_INTERVAL = 10
# Real counts fall at least once a day. A total that is reset at midnight rises in 23 hours.
RISING_HOURS = 21


@kernel
def without_jitter(
    locations: np.ndarray, times: np.ndarray, last_rows: np.ndarray, grids: tuple[int, int]
) -> np.ndarray:
    """Times moved to the first of the grids that is within a tenth of the gap to the row before.

    They stay in order, and no time depends on a later row.
    """
    moved, before = np.empty_like(times), 0
    for row, time in enumerate(times):
        if row == 0 or locations[row] != locations[row - 1]:
            before = last_rows[locations[row]]
        for grid in grids:
            nearest = (time + grid // 2) // grid * grid
            if _OF_INTERVAL * abs(nearest - time) <= time - before:
                time = nearest
                break
        moved[row] = before = max(time, before)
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
