"""Finds a counter that is stuck, and follows one whose rows change their interval."""

import math

import numpy as np

from fastoutlier._kernels.flows.history import DAY, History, Rules, usual_flow, usual_steps
from fastoutlier._kernels.jit import helper

# The fields of History.run. The surprise is in nats, and the misfit in vehicles.
_FLOW, _WINDOWS, _SURPRISE, _MISFIT, _STUCK = range(5)
_MOST_SURPRISE, _MOST_MISFIT = 25.0, 30.0
_LEAST_NOISE = 0.05  # the variance of a count's root is 0.25
_DEAD_START = 3 * DAY


@helper
def _range_of(flows: np.ndarray) -> tuple[float, float, int]:
    """The least and the greatest known flow, and how many are known."""
    low, high, count = np.inf, -np.inf, 0
    for flow in flows:
        if not np.isnan(flow):
            low, high, count = min(low, flow), max(high, flow), count + 1
    return low, high, count


@helper
def is_stuck(
    history: History, rules: Rules, library: int, flows: np.ndarray, copies: int, excess: float
) -> bool:
    """Extend or end the run of equal flows, and say whether traffic can no longer explain it.

    Each row fills `copies` steps. `excess` is over the expected flow, and NaN if there is none.
    """
    run, (low, high, count) = history.run, _range_of(flows)
    repeats = count // copies
    if low != high or low != run[_FLOW] or not run[_WINDOWS]:
        run[:] = 0.0
        if low != high:
            return False
        run[_FLOW], repeats = low, repeats - 1
    run[_WINDOWS] += 1
    if not np.isnan(excess):
        run[_MISFIT] += abs(excess)
        if history.variances[library] > _LEAST_NOISE:
            # No Poisson count is likelier to be v than 1 / sqrt(2 pi v).
            run[_SURPRISE] += 0.5 * repeats * np.log(max(2 * np.pi * low * copies, 1.0))
    # Zeros surprise nobody, and for the first day they may be a closed road.
    is_long = run[_WINDOWS] * rules.window > DAY and run[_MISFIT] >= _MOST_MISFIT
    run[_STUCK] = is_long or run[_SURPRISE] >= _MOST_SURPRISE
    return run[_STUCK] > 0


@helper
def hide_stuck_steps(history: History, totals: np.ndarray, exposures: np.ndarray) -> None:
    """In the window of a repair, leave out the steps before it."""
    for step in range(len(totals) if history.run[_STUCK] else 0):
        if exposures[step] and np.float32(totals[step] / exposures[step]) != history.run[_FLOW]:
            for earlier in range(step if history.stride[0] == 0 else 0):
                totals[earlier] = exposures[earlier] = 0.0
            return


@helper
def ends_dead_start(history: History, rules: Rules, flows: np.ndarray) -> bool:
    """Whether these are the first flows to differ, after days of a warm-up on one value."""
    run = history.run
    if history.warmed[0] or run[_WINDOWS] * rules.window < _DEAD_START:
        return False
    low, high, _ = _range_of(flows)
    return run[_WINDOWS] == history.n_stored.sum() and not low == high == run[_FLOW]


@helper
def _was_regular(history: History, library: int, stride: int) -> bool:
    """Whether the library's last two windows had rows at every `stride`-th step alone."""
    for age in range(1, 3):
        flows = history.flows[library, (history.n_stored[library] - age) % history.flows.shape[1]]
        for step in range(len(flows)):
            if step % stride and not np.isnan(flows[step]):
                return False
    return True


@helper
def _pool(totals: np.ndarray, exposures: np.ndarray, stride: int) -> None:
    """Sum the steps of each stride into its first."""
    fullest = 0.0
    for step in range(len(totals)):
        if step % stride:
            first = step - step % stride
            totals[first] += totals[step]
            exposures[first] += exposures[step]
            totals[step] = exposures[step] = 0.0
        fullest = max(fullest, exposures[step - step % stride])
    for step in range(len(totals)):
        exposures[step] /= fullest


@helper
def follow_interval(
    history: History, library: int, weekday: int, totals: np.ndarray, exposures: np.ndarray
) -> int:
    """Sum or share out a window's rows to the interval that the libraries were learnt at.

    Returns how many steps each row then fills.
    """
    n_steps, n_rows = len(totals), 0
    stride, learnt = n_steps, n_steps // usual_steps(history)
    for step in range(n_steps):
        if exposures[step]:
            stride, n_rows = stride if stride == 1 else math.gcd(stride, step), n_rows + 1
    if history.stride[0] and stride % history.stride[0]:
        history.stride[0] = 0
    if not n_rows or n_steps % usual_steps(history):
        return 1
    is_fitted, current = history.n_fitted[library] > 0, max(history.stride[0], learnt)
    if stride % learnt:
        if is_fitted and n_rows * learnt > n_steps and _was_regular(history, library, learnt):
            _pool(totals, exposures, learnt)
        return 1
    if is_fitted and stride > current and n_rows * stride == n_steps:
        # The other rows may only be lost. Then these hold no more than they used to.
        usual = history.level[0] * usual_flow(history, library, weekday, exposures)
        usual, seen = usual * current / learnt, totals.sum()
        if seen > max(usual * np.sqrt(stride / current), usual + 4 * np.sqrt(usual + 1)):
            history.stride[0] = current = stride
    copies = current // learnt if current % learnt == 0 else 1
    for first in range(0, n_steps if copies > 1 else 0, current):
        totals[first] /= copies
        for step in range(first + learnt, first + current, learnt):
            totals[step], exposures[step] = totals[first], exposures[first]
    return copies
