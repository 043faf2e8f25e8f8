"""Parts a column's bulk from the groups of values that lie far outside it."""

from collections.abc import Callable

import numpy as np

# Errors may be a fifth of the rows, and a draw of that share a little more.
_MOST_APART = 0.22
# A stretch with this share of the values still counts as empty.
_STRAGGLERS = 0.004
_PROBES = 1024
_LABELLED_ROWS, _LABELLED_SHARE = 5, 0.8


def bulk_of(values: np.ndarray, is_explained: Callable[[float, float], bool]) -> slice:
    """The sorted values without the far groups, unless those between two bounds are explained."""
    below = _far_group(values[::-1], lambda first: is_explained(-np.inf, first))
    return slice(below, len(values) - _far_group(values, lambda first: is_explained(first, np.inf)))


def _far_group(values: np.ndarray, is_explained: Callable[[float], bool]) -> int:
    """How many of the last values lie past a gap that is wider than the bulk before it."""
    n, stride = len(values), max(len(values) // _PROBES, 1)
    probes = values[(n - 1) % stride :: stride]
    m, thickness = len(probes), 1 + int(_STRAGGLERS * len(probes))
    firsts, quartile = np.arange(m - int(_MOST_APART * m), m), int(_MOST_APART * m)
    edges = np.maximum(firsts - thickness, quartile)
    steps = np.append(0, np.cumsum(probes[1:] != probes[:-1]))
    widths, n_steps = np.abs(probes[edges] - probes[quartile]), steps[edges] - steps[quartile]
    gaps = np.abs(probes[firsts] - probes[edges])
    # Among a few distinct values, a gap must also be wider than two of their steps.
    needed = 1 + 1e-9 + 2 / np.maximum(n_steps, 1)
    # Where one value nearly fills the column, the few others before a gap say little of its width.
    needed += ((m - firsts) / np.maximum(np.cumsum(probes != probes[m // 2])[edges], 1)) ** 2
    is_far = (n_steps > 0) & (gaps / needed > widths)
    for at in np.flatnonzero(np.diff(is_far, prepend=False) & is_far):
        if not is_explained(probes[firsts[at]]):
            return int(m - 1 - edges[at]) * stride if thickness > 1 else int(m - firsts[at])
    return 0


def is_group_of_a_label(column: np.ndarray, labels: np.ndarray, low: float, high: float) -> bool:
    """Whether the cells from `low` to `high` are usual for some labels, such as a large store."""
    if not labels.shape[1]:
        return False
    inside, known = (low <= column) & (column <= high), np.isfinite(column)
    for own in labels.T:
        codes = np.nan_to_num(own + 1).astype(np.int64)
        apart, totals = np.bincount(codes, inside & known), np.bincount(codes, known)
        is_usual = (apart >= _LABELLED_ROWS) & (2 * apart > totals)
        if apart[1:][is_usual[1:]].sum() >= _LABELLED_SHARE * apart.sum():
            return True
    return False
