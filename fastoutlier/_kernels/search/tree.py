"""Grows a k-d tree whose leaves each fit one block.

Nodes are numbered left to right: leaf i is node 2i, and the split after it is node 2i + 1. Trees
grown apart are therefore joined by concatenating their splits.
"""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.jit import helper, kernel

# No side of a split gets under 1/_LOPSIDED of the points, so no path is longer than this.
MAX_DEPTH = 1024
_LOPSIDED = 16
_SAMPLE = 32
# Nodes of up to this many leaves are cut at whole leaves, which keeps the blocks full.
_PACKED_LEAVES = 8


class Splits(NamedTuple):
    """One entry per leaf: its size, and the split that follows it (unused after the last)."""

    sizes: np.ndarray
    axes: np.ndarray
    cuts: np.ndarray
    depths: np.ndarray


class Tree(NamedTuple):
    """Leaf i holds the points `order[starts[i]:starts[i + 1]]`. A leaf may be empty."""

    order: np.ndarray
    starts: np.ndarray
    axes: np.ndarray  # (leaves,), indexed by node // 2
    cuts: np.ndarray
    children: np.ndarray  # (nodes, 2); a leaf is its own child
    root: int


@helper
def _widest_axis(
    points: np.ndarray, order: np.ndarray, start: int, stop: int, scale: float, sums: np.ndarray
) -> tuple[int, float]:
    """The column with the most variance in a sample of the node, and its mean."""
    columns = points.shape[1]
    first = order[start]
    for column in range(columns):
        sums[0, column] = sums[1, column] = 0.0
    step = 1 + (stop - start) // (_SAMPLE + (stop - start) // 32)
    count = 0
    for i in range(start, stop, step):
        point = order[i]
        for column in range(columns):
            offset = (points[point, column] - points[first, column]) * scale
            sums[0, column] += offset
            sums[1, column] += offset * offset
        count += 1
    axis, widest = 0, -1.0
    for column in range(columns):
        spread = sums[1, column] - sums[0, column] * sums[0, column] / count
        if spread > widest:
            axis, widest = column, spread
    return axis, points[first, axis] + sums[0, axis] / count / scale


@helper
def _partition(keys: np.ndarray, order: np.ndarray, start: int, stop: int, cut: float) -> int:
    """Move the keys under `cut` to the front, without a branch. Returns where the rest start."""
    middle = start
    for i in range(start, stop):
        key, point = keys[i], order[i]
        keys[i], order[i] = keys[middle], order[middle]
        keys[middle], order[middle] = key, point
        middle += key < cut
    return middle


@helper
def _select(keys: np.ndarray, order: np.ndarray, start: int, stop: int, target: int) -> float:
    """Quickselect: leave no key before `target` above one after it. Returns a cut between them."""
    while True:
        pivot = keys[min(target, stop - 1)]
        middle = _partition(keys, order, start, stop, pivot)
        if middle == start:
            pivot = np.nextafter(pivot, np.inf)
            middle = _partition(keys, order, start, stop, pivot)
            if middle > target:
                return pivot
        if middle == target:
            return pivot
        if middle < target:
            start = middle
        else:
            stop = middle


@kernel
def grow(points: np.ndarray, leaf_size: int, scale: float) -> tuple[np.ndarray, ...]:
    """The points' order from leaf to leaf, then the Splits. `scale` keeps squares in range."""
    n = len(points)
    order, keys = np.empty(n, np.int64), np.empty(n)
    for i in range(n):
        order[i] = i
    most = 2 + 4 * n // leaf_size
    sizes, axes, depths = (
        np.empty(most, np.int64),
        np.empty(most, np.int64),
        np.empty(most, np.int64),
    )
    cuts = np.empty(most)
    sums = np.empty((2, points.shape[1]))
    waiting, waiting_cuts = np.empty((MAX_DEPTH, 3), np.int64), np.empty(MAX_DEPTH)
    waiting[0, 0], waiting[0, 1], waiting[0, 2], waiting_cuts[0] = 0, 0, 0, 0.0
    start, stop, depth, top, leaves = 0, n, 0, 1, 0
    while top > 0:
        size = stop - start
        if size <= leaf_size:
            top -= 1
            start, stop, depth = stop, waiting[top, 0], waiting[top, 2]
            sizes[leaves], axes[leaves], depths[leaves] = size, waiting[top, 1], depth
            cuts[leaves] = waiting_cuts[top]
            leaves += 1
            continue
        axis, cut = _widest_axis(points, order, start, stop, scale, sums)
        for i in range(start, stop):
            keys[i] = points[order[i], axis]
        middle = _partition(keys, order, start, stop, cut)
        least = max(leaf_size // 2, size // _LOPSIDED)
        left = middle - start
        if size <= _PACKED_LEAVES * leaf_size:
            n_leaves = (size + leaf_size - 1) // leaf_size
            on_left = min(max((left * n_leaves + size // 2) // size, 1), n_leaves - 1)
            left = min(max(left, size - (n_leaves - on_left) * leaf_size), on_left * leaf_size)
        target = start + min(max(left, least), size - least)
        if target < middle:
            cut = _select(keys, order, start, middle, target)
        elif target > middle:
            cut = _select(keys, order, middle, stop, target)
        depth += 1
        waiting[top, 0], waiting[top, 1], waiting[top, 2], waiting_cuts[top] = (
            stop,
            axis,
            depth,
            cut,
        )
        top += 1
        stop = target
    return order, sizes[:leaves], axes[:leaves], cuts[:leaves], depths[:leaves]


@kernel
def link(depths: np.ndarray) -> tuple[np.ndarray, int]:
    """Each node's children, and the root: of any run of splits, the shallowest is on top."""
    children = np.empty((2 * len(depths) - 1, 2), np.int32)
    spine = np.empty(MAX_DEPTH, np.int64)
    spine[0] = top = 0
    for node in range(len(children)):
        children[node, 0] = children[node, 1] = node
        if node % 2:
            left = node - 1
            while top > 0 and depths[spine[top - 1] // 2] > depths[node // 2]:
                top -= 1
                left = spine[top]
            children[node, 0], children[node, 1] = left, node + 1
            if top > 0:
                children[spine[top - 1], 1] = node
            spine[top] = node
            top += 1
    return children, spine[0]


@kernel
def descend(tree: Tree, X: np.ndarray, leaves: np.ndarray) -> None:
    """Write the leaf that each row falls in."""
    # Rows go down side by side, so that their chains of loads overlap.
    for start in range(0, len(X), 16):
        stop = min(start + 16, len(X))
        for row in range(start, stop):
            leaves[row] = tree.root
        above_leaves = tree.root & 1
        while above_leaves:
            above_leaves = 0
            for row in range(start, stop):
                node = np.uint32(leaves[row])
                side = X[row, np.uint32(tree.axes[node >> 1])] >= tree.cuts[node >> 1]
                leaves[row] = tree.children[node, np.uint32(side)]
                above_leaves |= leaves[row] & 1
        for row in range(start, stop):
            leaves[row] >>= 1
