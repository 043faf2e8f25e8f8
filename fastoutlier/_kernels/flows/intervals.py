"""Follows a feed whose rows change their interval. A stride is the steps from row to row."""

import math

import numpy as np

from fastoutlier._kernels.flows.history import History, past_slot, usual_flow, usual_steps
from fastoutlier._kernels.jit import helper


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
