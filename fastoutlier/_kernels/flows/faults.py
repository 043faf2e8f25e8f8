"""Finds a counter that is stuck."""

import numpy as np

from fastoutlier._kernels.flows.history import DAY, History, Rules, past_slot
from fastoutlier._kernels.jit import helper

# The fields of History.run. The surprise is in nats, and the misfit in vehicles.
_FLOW, _WINDOWS, _SURPRISE, _MISFIT, _MISFIT_WINDOWS, _STUCK = range(6)
_MOST_SURPRISE, _LEAST_MISFIT, _MOST_MISFIT = 25.0, 5.0, 30.0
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
    if low == high and history.n_stored[library]:
        # Some feeds spread each count over their steps, so that every window is flat.
        past_low, past_high, _ = _range_of(history.flows[library, past_slot(history, library, 1)])
        repeats = 1 if past_low == past_high else repeats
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
    run[_MISFIT_WINDOWS] += run[_MISFIT] >= _LEAST_MISFIT
    is_long = run[_MISFIT_WINDOWS] * rules.window > DAY and run[_MISFIT] >= _MOST_MISFIT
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
