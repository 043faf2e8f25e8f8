"""What dates add to a row: their cycles, their differences, and whether time has moved on."""

import numpy as np

_DAY, _YEAR = 86_400.0, 365.2425 * 86_400
_PERIODS = np.array([_DAY, 7 * _DAY, _YEAR])
CYCLE_SIZES = np.array([24, 7, 48]) + 1  # code 0 is a gap
_PARTNERS = 3
# A new date up to this far past the training rows is time moving on.
HORIZON = 10 * _YEAR


def cycle_codes(dates: np.ndarray) -> np.ndarray:
    """The hour, weekday and season of each date, as `(3 * dates, rows)` codes."""
    with np.errstate(invalid="ignore"):
        turns = dates.T[:, None] / _PERIODS[:, None]
        phases = np.nan_to_num((turns - np.floor(turns)) * (CYCLE_SIZES[:, None] - 1) + 1 + 1e-6)
    return np.minimum(phases.astype(np.int32), CYCLE_SIZES[:, None] - 1).reshape(-1, len(dates))


def choose_pairs(dates: np.ndarray) -> np.ndarray:
    """Each date's column with those of the next few in time, as `(pairs, 2)` positions."""
    medians = [np.median(own[np.isfinite(own)]) if np.isfinite(own).any() else 0 for own in dates.T]
    order = np.argsort(medians, kind="stable")
    pairs = [(a, b) for at, a in enumerate(order) for b in order[at + 1 : at + 1 + _PARTNERS]]
    is_turned = [
        (dates[:, a] > dates[:, b]).sum() > (dates[:, a] < dates[:, b]).sum() for a, b in pairs
    ]
    turned = [pair[::-1] if turn else pair for pair, turn in zip(pairs, is_turned, strict=True)]
    return np.array(turned, np.int64).reshape(-1, 2)


def differences(dates: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    known = np.where(np.isfinite(dates), dates, np.nan)
    return known[:, pairs[:, 1]] - known[:, pairs[:, 0]]
