"""Radius search by tree walk, with a radius for each query or for each point."""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.bits import lowest_bit, popcount, unsigned
from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.search.blocks import Blocks, encode, filter_limit
from fastoutlier._kernels.search.distance import fill_distances
from fastoutlier._kernels.search.lists import end_of_ties, sort_entries
from fastoutlier._kernels.search.tile import LANES, below, below_each, reaching_box
from fastoutlier._kernels.search.tree import Tree
from fastoutlier._kernels.search.walk import Groups, WalkScratch, gather, measure_leaf, new_scratch


class Reach(NamedTuple):
    """The points' own radii, as given and as filter limits; empty where there are none."""

    radii: np.ndarray
    limits: np.ndarray  # LANES for each leaf
    node_limits: np.ndarray  # (nodes, 2, 1): the least and the greatest under each node


class RadiusJob(NamedTuple):
    """List the points with the query in their reach, or if they have none, within its radius.

    With a positive `rank`, keep that many of the nearest, and their ties. Without, a list is in
    order of point, which is how a walk mostly meets them.
    """

    queries: np.ndarray
    radii: np.ndarray
    points: np.ndarray
    reach: Reach
    rank: int


@kernel
def fill_reach(reach: Reach, tree: Tree, blocks: Blocks, points: np.ndarray) -> None:
    """Write the limits of every leaf, from `reach.radii`."""
    scratch = new_scratch(blocks)
    for leaf in range(len(tree.axes)):
        greatest = 0.0
        for lane in range(tree.starts[leaf + 1] - tree.starts[leaf]):
            point = tree.order[tree.starts[leaf] + lane]
            error = encode(blocks, points, point, scratch.rows, scratch.lanes, lane)
            reach.limits[leaf * LANES + lane] = filter_limit(
                blocks.precision, reach.radii[point], error
            )
            greatest = max(greatest, reach.limits[leaf * LANES + lane])
        reach.node_limits[2 * leaf, 1, 0] = greatest


@helper
def _mark_candidates(
    scratch: WalkScratch,
    reach: Reach,
    tree: Tree,
    blocks: Blocks,
    size: int,
    widened: np.ndarray,
    marks: np.ndarray,
    n_marks: np.ndarray,
) -> int:
    """List each query's leaves, as the leaf above a mask of its candidates. Counts those."""
    bounds, stack = scratch.bounds, scratch.stack
    for lane in range(LANES):
        n_marks[lane] = 0
    stack[0], top, bits = tree.root, 1, 0
    while top > 0:
        top -= 1
        node = stack[top]
        limit = reach.node_limits[node, 1, 0] if len(reach.radii) else bounds.dtype.type(0)
        for lane in range(LANES):
            widened[lane] = max(bounds[lane], limit)
        mask = reaching_box(blocks.precision.metric, scratch.lanes, widened, blocks.boxes, node)
        mask &= (1 << size) - 1
        if mask and node & 1:
            stack[top], stack[top + 1] = tree.children[node, 1], tree.children[node, 0]
            top += 2
        elif mask:
            leaf = node >> 1
            for i in range(measure_leaf(scratch, blocks, leaf, mask)):
                lane = unsigned(scratch.active[i])
                if len(reach.radii):
                    members = below_each(scratch.values, i, reach.limits, leaf)
                else:
                    members = below(scratch.values, i, bounds[lane])
                marks[lane, unsigned(n_marks[lane])] = leaf << LANES | members
                n_marks[lane] += members != 0
                bits += popcount(members)
    return bits


@kernel
def within(
    job: RadiusJob,
    tree: Tree,
    blocks: Blocks,
    groups: Groups,
    first: int,
    last: int,
    sizes: np.ndarray,
    points: np.ndarray,
    distances: np.ndarray,
) -> tuple[int, int, int]:
    """Write the lists of a range of groups end to end, until the next group might not fit.

    Returns that group, the entries written, and the room that the group needs.
    """
    scratch, precision, reach = new_scratch(blocks), blocks.precision, job.reach
    widened = np.empty(LANES, blocks.values.dtype)
    marks, n_marks = np.empty((LANES, len(blocks.values) + 1), np.int64), np.empty(LANES, np.int64)
    end = 0
    for group in range(first, last):
        size = gather(scratch, blocks, job.queries, groups, group)
        queries = groups.order[groups.starts[group] :]
        for lane in range(size):
            scratch.bounds[lane] = filter_limit(
                precision, job.radii[queries[lane]], scratch.errors[lane]
            )
        candidates = _mark_candidates(scratch, reach, tree, blocks, size, widened, marks, n_marks)
        if end + candidates > len(points):
            return group, end, candidates
        for lane in range(size):
            query, start, count = queries[lane], end, 0
            listed, measured = points[start:], distances[start:]
            for mark in marks[lane, : n_marks[lane]]:
                mask, first_member = mark & ((1 << LANES) - 1), tree.starts[mark >> LANES]
                while mask:
                    listed[unsigned(count)] = tree.order[unsigned(first_member + lowest_bit(mask))]
                    mask &= mask - 1
                    count += 1
            fill_distances(
                precision.metric, job.queries, query, job.points, listed, count, measured
            )
            in_order, previous = True, -1
            for i in range(count):
                point, between = listed[i], measured[i]
                in_order, previous = in_order & (point > previous), point
                points[unsigned(end)], distances[unsigned(end)] = point, between
                end += between <= (reach.radii[point] if len(reach.radii) else job.radii[query])
            gap = ((end - start) // 4) | 1
            if job.rank:
                sort_entries(points, distances, start, end, gap)
            elif not in_order:
                sort_entries(distances, points, start, end, gap)
            if 0 < job.rank <= end - start:
                end = end_of_ties(distances, start, end, job.rank)
            sizes[query] = end - start
    return last, end, 0
