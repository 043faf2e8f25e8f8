"""What is remembered of one location, and the rings that hold it."""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.flows.windows import NEVER
from fastoutlier._kernels.jit import helper, kernel

DAY = 86_400_000_000
THRESHOLD_DAYS = 56
COVERAGE_DAYS = 7


class Rules(NamedTuple):
    """The settings of FlowDetector that scoring needs."""

    window: int
    warmup: int
    n_neighbors: int  # 0 for a share of the library
    threshold: float  # NaN for automatic
    alarm_rate: float  # NaN for Tukey's fence
    seasonal: bool
    smooth: bool
    adapt: bool
    weekend: int  # a bit for each of its days, from Monday
    holidays: np.ndarray  # ascending days since 1970


class History(NamedTuple):
    """All that is remembered of one location. Scalars are arrays of one element."""

    flows: np.ndarray  # (libraries, size, steps), a ring of past windows per library
    levels: np.ndarray  # (libraries, size), the traffic level when each was seen
    weekdays: np.ndarray  # (libraries, size)
    joined: np.ndarray  # (libraries, size), false for alarms
    n_stored: np.ndarray  # (libraries,)
    n_fitted: np.ndarray  # (libraries,), `n_stored` at the last fit; 0 asks for a new one
    profiles: np.ndarray  # (libraries, weekdays, steps), square roots of flow at level 1
    variances: np.ndarray  # (libraries,)
    spreads: np.ndarray  # (libraries,), pooled with the neighbouring times of day
    recent: np.ndarray  # (3, windows), a ring of score, observed flow and usual flow at level 1
    n_recent: np.ndarray
    coverage: np.ndarray  # (COVERAGE_DAYS,), each day's most steps in a window, today first
    day: np.ndarray
    warm_at: np.ndarray  # the local time at which the warm-up ends
    warmed: np.ndarray  # whether any row came after that
    level: np.ndarray
    threshold: np.ndarray
    largest_flow: np.ndarray
    before: np.ndarray  # the divergence of the window before; 0 if it had none
    run: np.ndarray  # (6,), the latest run of equal flows, as faults.py keeps it
    stride: np.ndarray  # (2,), as followed (0 if as learnt), and in the last window
    gaps: np.ndarray  # (3,), in windows, as intervals.py keeps them


@helper
def start_over(history: History, warm_at: int) -> None:
    history.n_stored[:] = 0
    history.n_fitted[:] = 0
    history.variances[:] = 0.0
    history.coverage[:] = 0
    history.n_recent[0] = 0
    history.day[0] = NEVER
    history.warm_at[0] = warm_at
    history.level[0] = 1.0
    history.largest_flow[0] = 0.0
    history.before[0] = 0.0
    history.run[:] = 0.0
    history.stride[:] = 0
    history.gaps[:] = 0


@kernel
def latest(ring: np.ndarray, n_written: int, wanted: int) -> np.ndarray:
    """A copy of the last `wanted` values written to a ring, oldest first."""
    values = np.empty(min(wanted, n_written))
    place = (n_written - len(values)) % len(ring)
    for i in range(len(values)):
        values[i] = ring[place]
        place = place + 1 if place + 1 < len(ring) else 0
    return values


@helper
def usual_steps(history: History) -> int:
    """How many steps a complete window has. A feed coarser than the step never fills them all."""
    most = 1
    for steps in history.coverage:
        most = max(most, steps)
    return most


@helper
def accept_run(history: History, library: int, weekday: int, length: int) -> bool:
    """If the last `length` windows (of `weekday`, unless -1) were alarms, keep only them."""
    size, n_stored = history.joined.shape[1], history.n_stored[library]
    run = 0
    for age in range(min(n_stored, size)):
        slot = (n_stored - 1 - age) % size
        if weekday < 0 or history.weekdays[library, slot] == weekday:
            if run < length and history.joined[library, slot]:
                return False
            run += 1
    if run < length:
        return False
    for age in range(min(n_stored, size)):
        slot = (n_stored - 1 - age) % size
        if weekday < 0 or history.weekdays[library, slot] == weekday:
            history.joined[library, slot] = length > 0
            length -= 1
    history.n_fitted[library] = 0
    return True


@kernel
def list_members(history: History, library: int) -> np.ndarray:
    """The slots of the windows that have joined the library."""
    slots = np.empty(history.joined.shape[1], np.int64)
    n_members = 0
    for slot in range(min(history.n_stored[library], len(slots))):
        slots[n_members] = slot
        n_members += history.joined[library, slot]
    return slots[:n_members]


@helper
def usual_flow(history: History, library: int, weekday: int, exposures: np.ndarray) -> float:
    """The mean flow at level 1 over the time observed."""
    total = 0.0
    for step in range(len(exposures)):
        root = history.profiles[library, weekday, step]
        total += exposures[step] * (root**2 + history.variances[library])
    return total


@helper
def store(history: History, library: int, flows: np.ndarray, weekday: int, joins: bool) -> int:
    """Put a window in the library's ring, and return its slot."""
    slot = history.n_stored[library] % history.joined.shape[1]
    for step in range(len(flows)):
        history.flows[library, slot, step] = flows[step]
    history.levels[library, slot] = history.level[0]
    history.weekdays[library, slot] = weekday
    history.joined[library, slot] = joins
    history.n_stored[library] += 1
    return slot


@helper
def past_slot(history: History, library: int, age: int) -> int:
    """The slot of the library's latest window, at age 1, or of an earlier one."""
    return (history.n_stored[library] - age) % history.flows.shape[1]
