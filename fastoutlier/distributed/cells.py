"""Cuts space into cells that hold about equal shares of a sample."""

import numpy as np

from fastoutlier._kernels.round_off import FLOAT64, are_equal
from fastoutlier._kernels.search.cells import Cells
from fastoutlier._kernels.search.distance import as_length
from fastoutlier.space.metric import Metric

# Where in a gap the cut goes. Rows on a lattice often lie at the middle of one, and never here.
_GOLDEN = 0.381966011250105


def cut_space(
    sample: np.ndarray, wanted: int, least: int, metric: Metric, slack: float = FLOAT64
) -> Cells:
    """Up to `wanted` cells, each with `least` or more of the distinct points in `sample`."""
    # Copies may differ by rounding, so a cut must keep well clear of them.
    narrowest = 1000 * as_length(metric.code, metric.copy_distance)
    nodes: list[list] = []
    boxes: list[np.ndarray] = []

    def grow(points: np.ndarray, share: int, box: np.ndarray) -> None:
        split = (
            _find_split(points, share // 2 / share, least, narrowest, slack) if share > 1 else None
        )
        if split is None:
            nodes.append([len(boxes), 0, 0.0, 0])
            boxes.append(box)
            return
        axis, cut = split
        nodes.append(node := [-1, axis, cut, 0])
        left = points[:, axis] < cut
        left_share = min(max(round(share * left.mean()), 1), share - 1)
        left_box, right_box = box.copy(), box.copy()
        left_box[1, axis] = right_box[0, axis] = cut
        grow(points[left], left_share, left_box)
        node[3] = len(nodes)
        grow(points[~left], share - left_share, right_box)

    grow(sample, wanted, np.outer([-np.inf, np.inf], np.ones(sample.shape[1])))
    cell, axes, cuts, right = map(np.array, zip(*nodes, strict=True))
    return Cells(cell, axes, cuts, right, np.array(boxes))


def _find_split(
    points: np.ndarray, fraction: float, least: int, narrowest: float, slack: float
) -> tuple[int, float] | None:
    """A cut across the widest column that allows one, with about `fraction` of points before it."""
    if len(points) < 2 * least:
        return None
    low, high = np.quantile(points, [0.1, 0.9], axis=0)
    for axis in np.argsort(low - high, kind="stable"):
        values = np.sort(points[:, axis])
        is_tight = (np.diff(values) <= narrowest) | are_equal(values[1:], values[:-1], 8 * slack)
        counts = np.flatnonzero(~is_tight) + 1
        counts = counts[(counts >= least) & (counts <= len(points) - least)]
        if len(counts):
            count = counts[np.argmin(np.abs(counts - fraction * len(points)))]
            below, above = values[count - 1], values[count]
            cut = below + _GOLDEN * (above - below)
            return int(axis), float(cut if cut > below else above)
    return None
