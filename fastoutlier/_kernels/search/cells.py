"""Cells that tile space, and the neighbour lists that cross their borders."""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.jit import kernel
from fastoutlier._kernels.search.distance import TIE, as_length, distance
from fastoutlier._kernels.search.lists import Lists, end_of_ties, sort_entries


class Cells(NamedTuple):
    """A k-d tree with its root at node 0. The arrays have one entry a node."""

    cell: np.ndarray  # a leaf's number, or -1 for a split
    axes: np.ndarray
    cuts: np.ndarray
    right: np.ndarray  # holds the points at or past the cut; the left child is the next node
    boxes: np.ndarray  # (cells, 2, columns): the corners of each cell, which may be infinite


@kernel
def cells_of(cells: Cells, points: np.ndarray) -> np.ndarray:
    out = np.empty(len(points), np.int32)
    for p in range(len(points)):
        node = 0
        while cells.cell[node] < 0:
            past = points[p, cells.axes[node]] >= cells.cuts[node]
            node = cells.right[node] if past else node + 1
        out[p] = cells.cell[node]
    return out


@kernel
def reached_cells(
    metric: int, cells: Cells, home: int, points: np.ndarray, radii: np.ndarray, out: np.ndarray
) -> int:
    """Write `(cell, p)` to the columns of `out` for each other cell within p's radius.

    Returns how many there are, which may be more than `out` holds.
    """
    stack, corner = np.empty(len(cells.cell), np.int64), np.empty((1, points.shape[1]))
    count = 0
    for p in range(len(points)):
        radius = radii[p] * TIE  # so that rounding cannot shut a point on the border out
        length = as_length(metric, radius)
        stack[0], top = 0, 1
        while top:
            top -= 1
            node = stack[top]
            cell = cells.cell[node]
            if cell < 0:
                past = points[p, cells.axes[node]] - cells.cuts[node]
                stack[top] = node + 1
                top += past <= length
                stack[top] = cells.right[node]
                top += -past <= length
            elif cell != home:
                for column in range(points.shape[1]):
                    low, high = cells.boxes[cell, 0, column], cells.boxes[cell, 1, column]
                    corner[0, column] = min(max(points[p, column], low), high)
                if distance(metric, points, p, corner, 0) <= radius:
                    if count < out.shape[1]:
                        out[0, count], out[1, count] = cell, p
                    count += 1
    return count


@kernel
def merge_lists(own: Lists, more: Lists, k: int, out: Lists) -> None:
    """Join each point's two lists, cut them to the `k` nearest and their ties, and pack them.

    `own` is sorted and `more` need not be. `out` needs room for all entries of both.
    """
    end = 0
    for p in range(len(own.starts)):
        start = end
        for lists in (own, more):
            for entry in range(lists.starts[p], lists.stops[p]):
                out.points[end], out.distances[end] = lists.points[entry], lists.distances[entry]
                end += 1
        if more.stops[p] > more.starts[p]:
            sort_entries(out.points, out.distances, start, end, ((end - start) // 8) | 1)
            end = end_of_ties(out.distances, start, end, k)
        out.starts[p], out.stops[p] = start, end
