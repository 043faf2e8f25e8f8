"""Splits the rows that one column of numbers or times sets apart, and names each part."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

# Where the next row lies this many times as far out, it has another cause. A lone one needs less,
# and so does a group that is narrower than the gap before it.
_STEP, _LONE_STEP, _GROUP_STEP = 4.0, 2.0, 1.25
_LEAST_FOR_FACTOR = 4
_UNITS = np.array([*10.0 ** np.arange(1, 13), 1.609, 2.205, 2.54, 3.281, 3.6, 12, 24, 60, 3600])
_FACTORS = np.concatenate([_UNITS, 1 / _UNITS, [-1.0]])


class Bulk(NamedTuple):
    """A column's values in the normal rows."""

    values: np.ndarray  # sorted
    low: float  # apart from a few, which may be errors that went unflagged
    middle: float
    high: float

    @classmethod
    def of(cls, cells: np.ndarray) -> "Bulk":
        values = np.sort(cells[np.isfinite(cells)])
        values = values if len(values) else np.zeros(1)
        return cls(values, *np.quantile(values, [0.01, 0.5, 0.99]))

    def holds(self, values: np.ndarray) -> np.ndarray:
        return (values >= self.low) & (values <= self.high)


def pieces(
    values: np.ndarray, usual: np.ndarray, is_clear: np.ndarray, bulk: Bulk
) -> Iterator[np.ndarray]:
    """Positions of rows that err in one direction, and by amounts that run into each other."""
    is_high = np.where(
        bulk.holds(values) & np.isfinite(usual), values > usual, values > bulk.middle
    )
    for sign, edge in (1, bulk.high), (-1, bulk.low):
        rows = np.flatnonzero(is_high == (sign > 0))
        rows = rows[np.argsort(sign * values[rows], kind="stable")]
        far = np.maximum(sign * (values[rows] - bulk.middle), abs(edge - bulk.middle))
        steps = np.full(max(len(rows) - 1, 0), _STEP)
        steps[-1:] = _LONE_STEP if is_clear[rows[-1:]].all() else _STEP
        cuts = (far[1:] > steps * far[:-1]) & (far[:-1] > 0) & is_clear[rows[1:]]
        # Values in too large a unit lie at most as far out as zero, but they lie together.
        is_group = (far[-1:] - far[1:] < np.diff(far))[: 1 - _LEAST_FOR_FACTOR]
        cuts[: len(is_group)] |= is_group & (far[1:] > _GROUP_STEP * far[:-1])[: len(is_group)]
        yield from (part for part in np.split(rows, 1 + np.flatnonzero(cuts)) if len(part))


def repeated_value(values: np.ndarray, is_clear: np.ndarray, bulk: Bulk) -> float | None:
    """The value that stands out by its count, if normal rows seldom hold it."""
    distinct, counts = np.unique(values, return_counts=True)
    most, second = np.sort(np.append(counts, [0, 0]))[[-1, -2]]
    value = float(distinct[counts.argmax()])
    is_rare = np.mean(bulk.values == value) < 0.01 or not bulk.holds(np.array(value))
    is_spike = (
        most >= 5 * second + 2 or (most == len(values) > 1) or most >= max(len(values) / 2, 5)
    )
    # The end of a column of few values repeats too, but faintly.
    is_plain = most >= 20 or is_clear[values == value].mean() > 0.5
    return value if is_spike and is_rare and is_plain else None


def constant_factor(values: np.ndarray, usual: np.ndarray, bulk: Bulk) -> float | None:
    """The ratio of two units, if it turns the values into what normal rows hold."""
    if len(np.unique(values)) < 2 or len(values) < _LEAST_FOR_FACTOR:
        return None
    # Rows that vouch for each other expect their own values.
    usual = np.where(bulk.holds(usual), usual, bulk.middle)
    ratios = values[usual != 0] / usual[usual != 0]
    if not len(ratios) or not (ratio := float(np.median(ratios))):
        return None
    alike = _FACTORS[_FACTORS * ratio > 0]
    factor = float(alike[np.abs(np.log(alike / ratio)).argmin()])
    is_power = factor > 0 and np.log10(factor).round(9) % 1 == 0
    miss, size = abs(np.log(factor / ratio)), max(abs(np.log(abs(factor))), float(factor < 0))
    mended = values / factor
    # A tail that merely lies about that far out is narrow once it is mended.
    width, usual_width = (np.subtract(*np.quantile(v, [0.75, 0.25])) for v in (mended, bulk.values))
    is_close = np.median(np.abs(ratios / factor - 1)) < 0.03
    is_wide = width >= usual_width / 3 and np.mean(bulk.holds(values)) < 0.5
    fits = miss < (0.12 * size if is_power else 0.05) and np.mean(bulk.holds(mended)) > 0.8
    return factor if fits and (is_close or (is_wide and size > 2)) else None
