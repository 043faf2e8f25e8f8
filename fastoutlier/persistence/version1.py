"""Recovers the training rows that format 1 held only in other terms, for `upgrade`.

Its AutoDetector kept its rows in a space of its own. Each value became `z = 2 asinh(d / 2)` of its
scaled deviation d, and each row then `z + (z @ axes.T * shrinks) @ axes`.
"""

import numpy as np

from fastoutlier._validation import LARGEST_VALUE
from fastoutlier.persistence.record import Record
from fastoutlier.tables.encoding import Encoding

_FARTHEST = 1e30
_KNEE = 2.0
# Well above the round-off of the way there and back, as a share of the largest coordinate.
_ROUND_OFF = 1e-13


def recover_rows(saved: Record) -> tuple[np.ndarray, np.ndarray]:
    """The training rows, and a bound on the error of each value."""
    width = saved.integer("n_features", 1)
    centres = saved.array("centres", np.float64, (width,), -LARGEST_VALUE, LARGEST_VALUE)
    scales = saved.array("scales", np.float64, (width,), 0)
    axes = saved.array("axes", np.float64, (None, width), -2, 2)
    shrinks = saved.array("shrinks", np.float64, (len(axes),), -0.99, 0)
    rows = saved.array("rows", np.float64, (None, width), -_FARTHEST, _FARTHEST)
    saved.require(len(rows) > 1 and len(axes), "is too short", "rows")
    _check_the_rest(saved, *rows.shape)
    z = rows + (rows @ axes.T * (1 / (1 + shrinks) - 1)) @ axes  # the axes are orthonormal
    with np.errstate(over="ignore", invalid="ignore"):
        values = centres + scales * _KNEE * np.sinh(z / _KNEE)
        errors = _ROUND_OFF * max(np.abs(z).max(), 1) * scales * np.cosh(z / _KNEE)
    in_range = (np.abs(values) <= 2 * LARGEST_VALUE).all() and np.isfinite(errors).all()
    saved.require(in_range, "holds a value out of range", "rows")
    return values, errors


def _check_the_rest(saved: Record, n_rows: int, width: int) -> None:
    """The refit has no use for these fields, but a fault in them shows that the file is wrong."""
    saved.number("surprise", 0, _FARTHEST)
    saved.array("scores", np.float64, (n_rows,), 0)
    count = len(saved.array("references", np.float64, (None, width), -_FARTHEST, _FARTHEST))
    saved.array("spacings", np.float64, (count,), 0, _FARTHEST)
    saved.integer("wide", saved.integer("near", 1, count // 2 * (count <= n_rows)), count // 2)
    saved.number("usual_distance", 5e-324)
    saved.number("usual_ratio", 1)


def snapped(values: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Values within their errors of each other made equal, and all rounded to their true digits.

    The first keeps the ties among the rows, and the second their ties with new rows.
    """
    out = np.empty(values.shape)
    for at in range(values.shape[1]):
        order = np.argsort(values[:, at])
        column = values[order, at]
        error = errors[order, at] + 2 * np.spacing(np.abs(column))
        is_first = np.append(True, np.diff(column) > error[1:])
        column, error = column[is_first], error[is_first]
        digits = np.clip(-np.ceil(np.log10(error)), -300, 300)
        up, down = 10 ** np.maximum(digits, 0), 10 ** np.maximum(-digits, 0)
        rounded = np.round(column * up / down) * down / up + 0.0
        out[order, at] = np.where(error > 1e-300, rounded, column)[np.cumsum(is_first) - 1]
    return out.clip(-LARGEST_VALUE, LARGEST_VALUE)


def cells_of_features(
    rows: np.ndarray,
    errors: np.ndarray,
    encoding: Encoding,
    centres: np.ndarray,
    scales: np.ndarray,
) -> np.ndarray:
    """A table model's cells: its numbers unscaled, and each block of 0/1 features as a code."""
    widths, is_number = encoding.n_values + 1, encoding.n_values == 0
    starts, cells = np.cumsum(widths) - widths, np.full((len(rows), len(widths)), np.nan)
    if np.isnan(rows).any():
        return cells
    with np.errstate(over="ignore"):
        offsets = (rows[:, starts] * scales).clip(-2 * LARGEST_VALUE, 2 * LARGEST_VALUE)
        errors = (errors[:, starts] * scales).clip(0, LARGEST_VALUE)
    errors += 2 * np.spacing(np.abs(offsets) + np.abs(centres))
    cells[:, is_number] = snapped((offsets + centres)[:, is_number], errors[:, is_number])
    for at in np.flatnonzero(~is_number):
        cells[:, at] = rows[:, starts[at] : starts[at] + widths[at] - 1].argmax(axis=1)
    return cells
