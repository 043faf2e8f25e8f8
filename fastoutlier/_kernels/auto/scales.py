"""Puts numbers on the common scale of AutoDetector, and finds how far out each lies."""

import math
from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.jit import helper, kernel

KNOTS = 128
_FARTHEST = 1e30
# A lead counts as gross from about this many times its bar.
_GROSS_BARS, _GROSS_WEIGHT = 10.0, 5.0
# Just under a half, so that rounding can't move a whole number that lies midway between knots.
_MIDWAY = 0.4999


class Scales(NamedTuple):
    """Each column's usual range, as a broken line from its values to the common scale."""

    knots: np.ndarray  # (columns, KNOTS): rising values, then infinity
    heights: np.ndarray  # (columns, KNOTS, 2): as a position, and with the gaps opened
    edges: np.ndarray  # (columns, 2): of the usual range
    units: np.ndarray  # (columns,): the length of a lead of 1
    shared: np.ndarray  # (columns, 2): the lead that many training rows have, below and above
    alarms: np.ndarray  # (columns, 2): how extreme that lead is, if it is surely an error
    bins: np.ndarray  # (columns, KNOTS): of each knot, from 1


@helper
def _excess(lead: float) -> float:
    """How far past the usual range's end a cell lies, on the common scale."""
    return 1.5 * math.log1p(1.5 * lead)


@kernel
def scale_cells(
    cells: np.ndarray, scales: Scales, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's position, its value within the usual range, and its lead over that range.

    `codes[c, i]` becomes the cell's bin. A cell that isn't finite gets NaN, NaN, 0 and bin 0.
    """
    positions, values, leads = np.empty(cells.shape), np.empty(cells.shape), np.zeros(cells.shape)
    knots, heights, edges, units, shared, _, bins = scales
    places, one = np.empty(cells.shape[1], np.uint64), np.uint64(1)
    for i in range(len(cells)):
        # A row's searches run side by side, as each step has to wait for the last.
        for c in range(len(places)):
            places[c] = 0
        step = np.uint64(KNOTS // 2)
        while step:
            for c in range(len(places)):
                places[c] += step * np.uint64(knots[c, places[c] + step] <= cells[i, c])
            step >>= one
        for c in range(len(places)):
            cell, at = cells[i, c], places[c]
            if not math.isfinite(cell):
                positions[i, c], values[i, c], codes[c, i] = np.nan, np.nan, 0
                continue
            share = max(cell - knots[c, at], 0.0) / (knots[c, at + one] - knots[c, at])
            position = heights[c, at, 0] + share * (heights[c, at + one, 0] - heights[c, at, 0])
            values[i, c] = heights[c, at, 1] + share * (heights[c, at + one, 1] - heights[c, at, 1])
            codes[c, i] = bins[c, at + np.uint64(share > _MIDWAY)]
            if not edges[c, 0] <= cell <= edges[c, 1]:
                side = int(cell > edges[c, 1])
                lead = min(abs(cell - edges[c, side]) / units[c], _FARTHEST)
                position += (2 * side - 1) * _excess(lead)
                leads[i, c] = lead / (1 + min(lead, shared[c, side]))
            positions[i, c] = position
    return positions, values, leads


@kernel
def to_spreads(
    variances: np.ndarray, values: np.ndarray, expected: np.ndarray, units: np.ndarray
) -> None:
    """Turn each variance into the residual that counts as 1, by the units below and above.

    A value in its column's tail gets more room: ranks stretch the tails, and leads judge them.
    """
    for i in range(len(values)):
        for c in range(values.shape[1]):
            value = 0.0 if math.isnan(values[i, c]) else values[i, c]
            unit = units[1, c] if value > expected[i, c] else units[0, c]
            variances[i, c] = math.sqrt(variances[i, c]) * unit * (1 + value * value * (1 / 9))


@kernel
def judge_cells(
    values: np.ndarray,
    leads: np.ndarray,
    expected: np.ndarray,
    spreads: np.ndarray,
    scales: Scales,
    bar: float,
    out: np.ndarray,
) -> None:
    """Raise `out[0]` to each cell's residual in spreads, and `out[1]` to how extreme it is.

    `out` is (2, rows, columns), or (2, rows, 1) for the worst of each row.
    """
    step = min(out.shape[2] - 1, 1)
    for i in range(len(values)):
        for c in range(values.shape[1]):
            residual, lead = abs(values[i, c] - expected[i, c]) / spreads[i, c], leads[i, c]
            residual = 0.0 if math.isnan(residual) else residual
            at = c * step
            out[0, i, at] = max(out[0, i, at], residual)
            if lead > 0:
                # A gross error has a long lead and a residual; a long tail has only the lead.
                whole = residual + _excess(lead) / spreads[i, c]
                gross = _GROSS_WEIGHT * min(lead / (_GROSS_BARS * bar), 1.5) ** 4 * whole**2
                side = 1 if values[i, c] > 0 else 0
                nearness = min(lead + lead / scales.shared[c, side], 1.0)
                alarm = scales.alarms[c, side] * nearness**4
                out[1, i, at] = max(out[1, i, at], lead / bar + gross + alarm)
