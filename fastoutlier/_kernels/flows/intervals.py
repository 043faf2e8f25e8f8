"""Follows a feed whose rows change their interval. A stride is the steps from row to row."""

import math

import numpy as np

from fastoutlier._kernels.flows.history import History, past_slot, usual_flow, usual_steps
from fastoutlier._kernels.jit import helper, kernel

# The fields of History.gaps: since the last row, before that row, and what each row now covers.
_SINCE, _BEFORE, _COVERED = range(3)


@helper
def _learnt_offset(history: History, library: int, stride: int) -> int:
    """The first step of the one grid on which the library's last windows had rows, or -1."""
    offset = -1
    for age in range(1, 3 if history.n_stored[library] > 1 else 1):
        for step, flow in enumerate(history.flows[library, past_slot(history, library, age)]):
            if not np.isnan(flow):
                if offset >= 0 and step % stride != offset:
                    return -1
                offset = step % stride
    return offset


@helper
def _resample(
    totals: np.ndarray, exposures: np.ndarray, spare: np.ndarray, stride: int, to: int, offset: int
) -> None:
    """Spread each row evenly over its stride, and sum again by the stride `to`, from `offset`."""
    n_steps = len(totals)
    spare[:] = 0.0
    shares, seen = spare[0], spare[1]
    for step in range(n_steps):
        for part in range(step, step + stride if exposures[step] else 0):
            cell = ((part - offset) // to * to + offset) % n_steps
            shares[cell] += totals[step] / stride
            seen[cell] += exposures[step] / to
    for step in range(n_steps):
        totals[step], exposures[step] = shares[step], seen[step]


@helper
def _grid_of(exposures: np.ndarray) -> tuple[int, int]:
    """The longest stride that fits the window's rows, and how many there are."""
    stride, n_rows, first = len(exposures), 0, 0
    for step in range(len(exposures)):
        if exposures[step]:
            first = first if n_rows else step
            stride, n_rows = stride if stride == 1 else math.gcd(stride, step - first), n_rows + 1
    return stride, n_rows


@helper
def follow_interval(
    history: History,
    library: int,
    weekday: int,
    totals: np.ndarray,
    exposures: np.ndarray,
    spare: np.ndarray,
) -> int:
    """Bring a window's rows to the interval that the libraries were learnt at.

    Returns about how many flows each row then gives. `spare` is room for two windows.
    """
    n_steps, n_usual, (stride, n_rows) = len(totals), usual_steps(history), _grid_of(exposures)
    learnt = n_steps // n_usual
    current, is_second = history.stride[0] or learnt, history.stride[1] == stride
    history.stride[1] = stride
    if not n_rows or n_steps % n_usual or stride == current == learnt:
        return 1
    offset = _learnt_offset(history, library, learnt) if learnt > 1 else 0
    if offset < 0 or not (history.stride[0] or history.n_fitted[library]):
        return 1
    if n_rows * stride == n_steps and stride != current:
        # Rows that were lost leave a coarser grid too, but seldom twice, and with more in each row.
        usual = history.level[0] * usual_flow(history, library, weekday, exposures)
        usual *= current / learnt
        least = max(usual * np.sqrt(stride / current), usual + 4 * np.sqrt(usual + 1))
        if stride % current or (is_second and totals.sum() > least):
            current = stride
    elif stride % current:  # the change lies within this window, or no grid fits
        current = 1 if n_rows > n_usual else learnt
    history.stride[0] = 0 if current == learnt else current
    if current != learnt:
        _resample(totals, exposures, spare, current, learnt, offset)
    return -(-current // learnt)


@kernel
def _usual_total(history: History, library: int, weekday: int, n_windows: int) -> float:
    """The usual flow of this many windows, from the library's time of day on. NaN if unknown."""
    n_libraries, _, n_steps = history.flows.shape
    total = 0.0
    for ahead in range(n_windows):
        later = (library + 2 * ahead) % n_libraries
        if not history.variances[later] and not history.n_fitted[later]:
            return np.nan
        for root in history.profiles[later, weekday]:
            total += root**2 + history.variances[later]
    return history.level[0] * total * usual_steps(history) / n_steps


@helper
def own_share(
    history: History, library: int, weekday: int, totals: np.ndarray, exposures: np.ndarray
) -> float:
    """Cut a row that now covers several windows down to this one's share, and return that."""
    gaps, n_rows = history.gaps, 0
    for exposure in exposures:
        n_rows += exposure > 0
    gaps[_SINCE] += 1
    if not n_rows:
        return 1.0
    gap, is_regular = gaps[_SINCE], gaps[_SINCE] == gaps[_BEFORE]
    gaps[_SINCE], gaps[_BEFORE] = 0, gap
    if n_rows > 1 or gap < max(gaps[_COVERED], 2):
        gaps[_COVERED] = 0
        return 1.0
    covered = max(gaps[_COVERED], 1)
    usual = _usual_total(history, library, weekday, covered)
    if is_regular and gap > covered:
        # Rows that were lost leave regular gaps too, but with no more in each row.
        longer = _usual_total(history, library, weekday, gap)
        if totals.sum() > np.sqrt(usual * longer) and totals.sum() > usual + 2 * np.sqrt(usual + 1):
            gaps[_COVERED], usual = gap, longer
    if not (gaps[_COVERED] and usual > 0):
        return 1.0
    share = (_usual_total(history, library, weekday, 1) + 1e-9) / usual
    for step in range(len(totals)):
        totals[step] *= share
    return share
