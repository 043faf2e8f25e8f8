"""The points in reduced precision, and how far their distances can be from the truth.

A point is stored as y = (x - centre) * scale, with each coordinate rounded by a factor of at most
1 + u. So a point p within length L of a query q is off by at most u * (|q| + L), and q by u * |q|:
their stored length is at most L * (1 + u) + 2 * u * |q|. A tile's own sums add a relative error
of at most (columns + 3) * u. Far points and queries are clipped to one box around the data, which
shortens lengths only, so the same bound holds for the clipped pair.
"""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.search.distance import add_to_norm, as_length, as_tile_value, finish_norm
from fastoutlier._kernels.search.tile import LANES, aligned_zeros
from fastoutlier._kernels.search.tree import MAX_DEPTH, Tree


class Precision(NamedTuple):
    """How exact lengths turn into a filter's values."""

    metric: int
    scale: float
    relative: float  # the error in proportion to the length
    per_query: float  # in proportion to a query's norm, or to how far a grid moved it
    absolute: float


class Blocks(NamedTuple):
    """One block per leaf of a tree, and one box per node."""

    values: np.ndarray  # (leaves, columns, LANES); spare lanes are infinite
    boxes: np.ndarray  # (nodes, 2, columns)
    centre: np.ndarray
    clip: float
    precision: Precision


def new_blocks(
    leaves: int, nodes: int, centre: np.ndarray, dtype: type, precision: Precision
) -> Blocks:
    """Unfilled blocks, with a clip that keeps a far row's squares finite."""
    values = aligned_zeros((leaves, len(centre), LANES), dtype)
    clip = 2.0**50 if dtype is np.float32 else 2.0**490
    return Blocks(values, np.empty((nodes, 2, len(centre)), dtype), centre, clip, precision)


@helper
def error_length(precision: Precision, of_query: float) -> float:
    """The part of a stored length's error that doesn't shrink with the length."""
    return precision.per_query * of_query + precision.absolute


@helper
def filter_limit(precision: Precision, radius: float, error: float) -> float:
    """A value that the filter stays under for every point within `radius`."""
    length = as_length(precision.metric, radius) * precision.scale
    return as_tile_value(precision.metric, (length + error) * (1 + precision.relative))


@helper
def encode(
    blocks: Blocks, X: np.ndarray, row: int, rows: np.ndarray, lanes: np.ndarray, lane: int
) -> float:
    """Store `X[row]` in `rows[lane]` and in `lanes[:, lane]`. Returns its error length."""
    precision = blocks.precision
    norm = 0.0
    for column in range(X.shape[1]):
        value = (X[row, column] - blocks.centre[column]) * precision.scale
        value = min(max(value, -blocks.clip), blocks.clip)
        rows[lane, column] = lanes[column, lane] = value
        norm = add_to_norm(precision.metric, norm, value)
    return error_length(precision, finish_norm(precision.metric, norm))


@kernel
def fill_leaves(blocks: Blocks, tree: Tree, points: np.ndarray, first: int, last: int) -> None:
    """Write the blocks and boxes of a range of leaves."""
    values, boxes, centre, scale = (
        blocks.values,
        blocks.boxes,
        blocks.centre,
        blocks.precision.scale,
    )
    for leaf in range(first, last):
        start, size = tree.starts[leaf], tree.starts[leaf + 1] - tree.starts[leaf]
        for column in range(points.shape[1]):
            low, high = np.inf, -np.inf
            for lane in range(size):
                value = (points[tree.order[start + lane], column] - centre[column]) * scale
                value = min(max(value, -blocks.clip), blocks.clip)
                values[leaf, column, lane] = value
                low, high = min(low, value), max(high, value)
            for lane in range(size, LANES):
                values[leaf, column, lane] = np.inf
            boxes[2 * leaf, 0, column], boxes[2 * leaf, 1, column] = low, high


@kernel
def splits_from_below(tree: Tree) -> np.ndarray:
    """The inner nodes, each after its children."""
    nodes = np.empty(len(tree.children) // 2, np.int64)
    stack = np.empty(MAX_DEPTH, np.int64)
    stack[0], top, left = tree.root, 1, len(nodes)
    while top > 0:
        top -= 1
        node = stack[top]
        if node & 1:
            left -= 1
            nodes[left] = node
            stack[top], stack[top + 1] = tree.children[node, 0], tree.children[node, 1]
            top += 2
    return nodes


@kernel
def enclose(boxes: np.ndarray, children: np.ndarray, nodes: np.ndarray) -> None:
    """Give each of `nodes`, in turn, the box around its children's."""
    for node in nodes:
        left, right = children[node, 0], children[node, 1]
        for column in range(boxes.shape[2]):
            boxes[node, 0, column] = min(boxes[left, 0, column], boxes[right, 0, column])
            boxes[node, 1, column] = max(boxes[left, 1, column], boxes[right, 1, column])
