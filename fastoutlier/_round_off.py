"""Values are equal when they lie within a few units of the last place of their own type and size.

That relation is not transitive, so a fit picks anchors, and a value near an anchor becomes it.
"""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.round_off import FLOAT32, FLOAT64, are_equal, choose_anchors
from fastoutlier._parallel import SERIAL, Workers
from fastoutlier._sorted_columns import over_sorted_columns


class Anchors(NamedTuple):
    """A value of the column that equals one of the rising `values`, up to round-off, becomes it."""

    column: int
    values: np.ndarray
    slack: float
    reach: float = 0.0  # a further distance, which only models of format 2 have


RoundOff = tuple[Anchors, ...]


def slack_of(dtype: np.dtype) -> float:
    """A few units of the last place at 1. Integers have none, and float16 has too few to spare."""
    return {"float64": FLOAT64, "float32": FLOAT32}.get(dtype.name, 0.0)


def find_round_off(
    X: np.ndarray, slack: float = FLOAT64, workers: Workers = SERIAL, constants: bool = False
) -> RoundOff:
    """Anchors for each column's values that differ by round-off.

    With `constants`, a column of one value gets one too, which its float32 form equals.
    """

    def find(at: int, cells: np.ndarray) -> Anchors:
        values = choose_anchors(cells, slack)
        if constants and len(cells) and are_equal(cells[0], cells[-1], slack):
            return Anchors(at, (values if len(values) else cells[:1]).copy(), FLOAT32)
        return Anchors(at, values, slack)

    found = over_sorted_columns(find, X, workers._replace(progress=False)) if len(X) else []
    return tuple(anchors for anchors in found if len(anchors.values))


def round_off_between(points: np.ndarray, slack: float) -> RoundOff:
    """Anchors for just the round-off that parts rows which are otherwise copies."""
    if not slack:
        return ()
    groups = np.zeros(len(points), np.int64)
    for column in range(points.shape[1]):
        if not len(points):
            break
        order = np.lexsort((points[:, column], groups))
        values, groups = points[order, column].astype(np.float64), groups[order]
        is_linked = (np.diff(groups) == 0) & are_equal(values[1:], values[:-1], slack)
        has_partner = np.append(is_linked, False) | np.append(False, is_linked)
        groups = np.append(0, np.cumsum(~is_linked))[has_partner]
        if has_partner.all():  # spares a copy of wide rows
            groups[order] = groups.copy()
        else:
            points = points[order[has_partner]]
    return find_round_off(points, slack)


def snap(X: np.ndarray, round_off: RoundOff) -> np.ndarray:
    """The rows without their round-off: X itself, if that changes nothing."""
    out = X
    for column, values, slack, reach in round_off:
        cells = X[:, column].astype(np.float64)
        nearest = values[(values[:-1] / 2 + values[1:] / 2).searchsorted(cells)]
        same = are_equal(cells, nearest, slack) | (np.abs(cells - nearest) <= reach)
        if (same := same & (cells != nearest)).any():
            out = np.array(X, np.float64, order="C") if out is X else out
            out[same, column] = nearest[same]
    return out
