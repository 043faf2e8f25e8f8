"""Each query's exact distance to its farthest point.

Points sit in blocks, outermost shell first, under a complete binary tree: node 1 is the root, and
node i has the children 2i and 2i + 1. A node is skipped if its farthest corner, or its radius
about the centre plus the query's, cannot beat the best so far.

The centre is a median, so no point or query lies more than three farthest distances from it.
Every rounding error in a tile is therefore small in proportion to the answer.
"""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.bits import lowest_bit
from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.search.blocks import Blocks, encode
from fastoutlier._kernels.search.distance import as_tile_value, distance
from fastoutlier._kernels.search.tile import LANES, passing_box
from fastoutlier._kernels.search.walk import WalkScratch, measure_leaf, new_scratch

UNDECIDED = -1.0


class Shells(NamedTuple):
    """Points in one precision. Every point ties for a query far enough to be clipped."""

    blocks: Blocks  # with a precision under which a query's error length is its norm
    doubt: float  # a tile value under this share of the largest cannot be the farthest
    order: np.ndarray  # (blocks, LANES): the point in each lane
    radii: np.ndarray  # (nodes,); negative under a node without points


@kernel
def fill_shells(shells: Shells, points: np.ndarray, radii: np.ndarray) -> None:
    """Write the blocks, and every node's box and radius. `radii` are the points' own, scaled."""
    blocks, boxes, centre, _, precision = shells.blocks
    first_leaf = len(boxes) // 2
    for block in range(len(blocks)):
        leaf = first_leaf + block
        for lane in range(LANES):
            point = shells.order[block, lane]
            shells.radii[leaf] = max(shells.radii[leaf], radii[point])
            for column in range(points.shape[1]):
                offset = points[point, column] - centre[column]
                blocks[block, column, lane] = offset * precision.scale
        for column in range(points.shape[1]):
            low = high = blocks[block, column, 0]
            for lane in range(LANES):
                low = min(low, blocks[block, column, lane])
                high = max(high, blocks[block, column, lane])
            boxes[leaf, 0, column], boxes[leaf, 1, column] = low, high
    for node in range(first_leaf - 1, 0, -1):
        left = 2 * node
        right = left + (shells.radii[left + 1] >= 0)
        shells.radii[node] = max(shells.radii[left], shells.radii[right])
        for column in range(points.shape[1] if shells.radii[node] >= 0 else 0):
            boxes[node, 0, column] = min(boxes[left, 0, column], boxes[right, 0, column])
            boxes[node, 1, column] = max(boxes[left, 1, column], boxes[right, 1, column])


@helper
def _promising(shells: Shells, node: int, scratch: WalkScratch) -> int:
    """Mask of the queries for which a point under `node` might pass their bar."""
    metric, radius, in_ball = shells.blocks.precision.metric, shells.radii[node], 0
    for lane in range(LANES):
        reach = as_tile_value(metric, scratch.errors[lane] + radius)
        in_ball |= (reach > scratch.bounds[lane]) << lane
    if radius < 0 or not in_ball:
        return 0
    return in_ball & passing_box(metric, scratch.lanes, scratch.bounds, shells.blocks.boxes, node)


@helper
def _first_child(shells: Shells, node: int, rows: np.ndarray, lane: int) -> int:
    """Outer shells go first. Within a shell, the child that lies further from the query does."""
    left, right, boxes = 2 * node, 2 * node + 1, shells.blocks.boxes
    if node & (node - 1) == 0 or shells.radii[right] < 0:
        return left
    lead = 0.0
    for column in range(rows.shape[1]):
        to_left = boxes[left, 0, column] + boxes[left, 1, column] - 2 * rows[lane, column]
        to_right = boxes[right, 0, column] + boxes[right, 1, column] - 2 * rows[lane, column]
        lead += to_left * to_left - to_right * to_right
    return left if lead >= 0 else right


@kernel
def find_farthest(
    shells: Shells, points: np.ndarray, queries: np.ndarray, patience: int, out: np.ndarray
) -> int:
    """Fill `out`, with UNDECIDED where over `patience` points needed an exact distance.

    Returns how many (query, block) pairs were measured.
    """
    blocks, scratch = shells.blocks, new_scratch(shells.blocks)
    rows, lanes, norms, bars, active, values, stack = scratch
    checked, measured = np.empty(LANES, np.int64), 0
    metric, first_leaf = blocks.precision.metric, len(shells.radii) // 2
    for start in range(0, len(queries), LANES):
        for lane in range(LANES):
            query = min(start + lane, len(queries) - 1)
            norms[lane] = encode(blocks, queries, query, rows, lanes, lane)
            checked[lane], out[query] = 0, 0.0
            bars[lane] = -1.0 if query == start + lane else np.inf
        stack[0], top = 1, 1
        while top > 0:
            top -= 1
            node = stack[top]
            mask = _promising(shells, node, scratch)
            if not mask:
                continue
            if node < first_leaf:
                first = _first_child(shells, node, rows, lowest_bit(mask))
                stack[top], stack[top + 1] = first ^ 1, first
                top += 2
                continue
            block = node - first_leaf
            count = measure_leaf(scratch, blocks, block, mask)
            measured += count
            for i in range(count):
                lane, bar, n_above = active[i], bars[active[i]], 0
                for member in range(LANES):
                    n_above += values[i, member] > bar
                if not n_above:
                    continue
                largest = bar
                for member in range(LANES):
                    largest = max(largest, values[i, member])
                bars[lane] = bar = max(bar, largest * shells.doubt)
                query = start + lane
                for member in range(LANES):
                    if values[i, member] >= bar:
                        exact = distance(
                            metric, queries, query, points, shells.order[block, member]
                        )
                        out[query] = max(out[query], exact)
                        checked[lane] += 1
                if checked[lane] > patience:
                    out[query], bars[lane] = UNDECIDED, np.inf
    return measured
