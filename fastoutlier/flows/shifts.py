"""Finds lasting changes of level in each location's daily totals."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from fastoutlier.flows.days import FEW_VEHICLES, FEWEST_FELLOWS, Days, medians

# A level is the median of this many days. A shift follows two such spans, and holds for two.
SPAN = 14
_LEAST_STEP, _NOISES, _RARE = np.log(1.25), 2.5, 5
_KEPT = 0.6  # of the step, by the outer spans too
_ABRUPT = 0.6  # of the step, between the nearest days on both sides


def find_shifts(days: Days) -> pd.DataFrame:
    """One line a shift, up to the day on which it is undone or replaced, if it is."""
    observed = days.totals[0]
    levels, weekdays = np.log(observed + FEW_VEHICLES), days.dates % 7
    levels -= medians(levels)[:, None]
    rolling = _rolling(levels)
    residuals = levels - rolling[:, 3 * SPAN // 2 :][:, : len(weekdays)]
    for weekday in range(7):
        usual = np.nan_to_num(medians(residuals[:, weekdays == weekday]))[:, None]
        levels[:, weekdays == weekday] -= usual
    rolling, n = _rolling(levels), len(weekdays)
    noises = 1.48 * medians(np.abs(levels - rolling[:, 3 * SPAN // 2 :][:, :n]))
    earlier, before, after, later = (rolling[:, at * SPAN :][:, :n] for at in range(4))
    steps = after - before
    with np.errstate(invalid="ignore", divide="ignore"):
        is_lasting = ((later - before) / steps > _KEPT) & ((after - earlier) / steps > _KEPT)
    is_large = np.abs(steps) > np.maximum(_LEAST_STEP, _NOISES * noises)[:, None]
    # Weather and school terms move a level too, but often, and at every location together.
    is_rare = _is_rare(steps) | _is_rare(steps - medians(steps.T, FEWEST_FELLOWS + 1))
    is_shift = is_large & is_lasting & is_rare
    lines = []
    for place in np.flatnonzero(is_shift.any(axis=1)):
        changes = [*_changes(levels[place], is_shift[place], before[place], after[place])]
        while changes:
            first, step = changes.pop(0)
            last = changes[0][0] - 1 if changes else np.flatnonzero(observed[place] >= 0)[-1]
            old = before[place, first]
            (back,) = np.nonzero((after[place, first : last + 1] - old) / step < 0.5)
            if is_undone := bool(changes) and abs(step + changes[0][1]) < abs(step) / 2:
                changes.pop(0)
            elif len(back):  # it faded
                last = min(last, first + back[0] + SPAN // 2)
            total = np.nansum(observed[place, first : last + 1])
            lines.append((place, first, last, is_undone, np.exp(step), total))
    shifts = pd.DataFrame(
        lines, columns=["place", "first", "last", "is_undone", "size", "observed"]
    )
    return shifts.astype(
        {
            "place": int,
            "first": int,
            "last": int,
            "is_undone": bool,
            "size": float,
            "observed": float,
        }
    )


def _is_rare(steps: np.ndarray) -> np.ndarray:
    usual = 1.48 * medians(np.abs(steps))[:, None]
    return np.abs(steps) > np.maximum(_RARE * usual, _LEAST_STEP)


def _rolling(levels: np.ndarray) -> np.ndarray:
    """Column `2 * SPAN + d` is the median of the span that starts on day d."""
    padded = np.pad(levels, ((0, 0), (2 * SPAN, 2 * SPAN)), constant_values=np.nan)
    return medians(sliding_window_view(padded, SPAN, axis=1), SPAN * 2 // 3)


def _changes(
    levels: np.ndarray, is_shift: np.ndarray, before: np.ndarray, after: np.ndarray
) -> Iterator[tuple[int, float]]:
    """The first day and the step of each run of days that show one."""
    days = np.flatnonzero(is_shift)
    are_apart = (np.diff(days) > SPAN) | (np.diff(np.sign(after - before)[days]) != 0)
    for run in np.split(days, 1 + np.flatnonzero(are_apart)):
        old, new, start = np.median(before[run]), np.median(after[run]), max(run[0] - SPAN // 2, 0)
        near = levels[start : run[-1] + SPAN // 2]
        misfits = np.nan_to_num(np.abs(near - old) - np.abs(near - new))
        first = start + len(near) - 1 - int((np.cumsum(misfits) - misfits)[::-1].argmin())
        sides = levels[max(first - 5, 0) : first], levels[first : first + 5]
        if not (medians(sides[1]) - medians(sides[0])) / (new - old) < _ABRUPT:
            yield first, float(new - old)
