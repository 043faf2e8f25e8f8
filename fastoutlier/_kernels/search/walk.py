"""Nearest neighbours by tree walk: up to LANES queries go down the tree together."""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.bits import lowest_bit, unsigned
from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.search.blocks import Blocks, Precision, encode, new_blocks
from fastoutlier._kernels.search.settle import Job, NeighborTable, settle
from fastoutlier._kernels.search.shortlist import WIDTH, admission_bound, offer, place
from fastoutlier._kernels.search.tile import (
    LANES,
    ROWS,
    any_below,
    below,
    distance_tiles,
    reaching_box,
)
from fastoutlier._kernels.search.tree import MAX_DEPTH, Tree

# Candidates this close to the k-th stay listed, so that the exact check can tell them apart.
_MARGIN = 1 + 2.0**-9


class Groups(NamedTuple):
    """Group g is the queries `order[starts[g]:starts[g + 1]]`, which lie near each other."""

    order: np.ndarray
    starts: np.ndarray
    homes: np.ndarray  # the leaf that each entry of `order` falls in


class WalkScratch(NamedTuple):
    """Scratch space of the group that is walking."""

    rows: np.ndarray  # (LANES, columns)
    lanes: np.ndarray  # (columns, LANES)
    errors: np.ndarray
    bounds: np.ndarray
    active: np.ndarray  # the lanes that the last tiles were for
    values: np.ndarray  # those tiles
    stack: np.ndarray


@kernel
def new_scratch(blocks: Blocks) -> WalkScratch:
    columns, dtype = blocks.values.shape[1], blocks.values.dtype
    return WalkScratch(
        np.empty((LANES, columns), dtype),
        np.empty((columns, LANES), dtype),
        np.empty(LANES),
        np.empty(LANES, dtype),
        np.empty(LANES + ROWS, np.int64),
        np.empty((LANES + ROWS, LANES), dtype),
        np.empty(MAX_DEPTH, np.int64),
    )


@helper
def gather(
    scratch: WalkScratch, blocks: Blocks, queries: np.ndarray, groups: Groups, group: int
) -> int:
    """Load a group, and return its size. Spare lanes get a bound that nothing is under."""
    start, size = groups.starts[group], groups.starts[group + 1] - groups.starts[group]
    for lane in range(size):
        query = groups.order[start + lane]
        scratch.errors[lane] = encode(blocks, queries, query, scratch.rows, scratch.lanes, lane)
        scratch.bounds[lane] = np.inf
    for lane in range(size, LANES):
        scratch.bounds[lane] = -np.inf
        for column in range(queries.shape[1]):
            scratch.lanes[column, lane] = 0
    return size


@helper
def measure_leaf(scratch: WalkScratch, blocks: Blocks, leaf: int, mask: int) -> int:
    """Run the tiles of the lanes in `mask`, and return how many there are."""
    rows, active, metric = scratch.rows, scratch.active, blocks.precision.metric
    count = 0
    while mask:
        active[count] = lowest_bit(mask)
        mask &= mask - 1
        count += 1
    for spare in range(ROWS - 1):
        active[count + spare] = active[0]
    return distance_tiles(metric, rows, active, count, blocks.values, leaf, scratch.values)


@helper
def push_sides(stack: np.ndarray, top: int, tree: Tree, node: int, X: np.ndarray, row: int) -> int:
    """Stack a split's children, with the one that holds `X[row]` on top. Returns the new top."""
    side = np.int64(X[row, tree.axes[node >> 1]] >= tree.cuts[node >> 1])
    stack[top], stack[top + 1] = tree.children[node, 1 - side], tree.children[node, side]
    return top + 2


@kernel
def walk(job: Job, tree: Tree, blocks: Blocks, groups: Groups, first: int, last: int) -> int:
    """Search for a range of groups. Returns how many (query, leaf) pairs were measured."""
    scratch = new_scratch(blocks)
    bounds, stack = scratch.bounds, scratch.stack
    lists = np.empty((LANES, job.capacity // WIDTH, WIDTH))
    kth = place(lists, job.rank)
    candidates = np.empty(job.capacity, np.int32), np.empty(job.capacity)
    measured = 0
    for group in range(first, last):
        start = groups.starts[group]
        size = gather(scratch, blocks, job.queries, groups, group)
        lists.fill(np.inf)
        stack[0], top, warmed = tree.root, min(size, 1), 0
        while top > 0:
            if warmed < size:
                # Each query starts in its own leaf, for a bound that already prunes.
                leaf, mask = groups.homes[start + warmed], 0
                while warmed < size and groups.homes[start + warmed] == leaf:
                    mask |= 1 << warmed
                    warmed += 1
            else:
                top -= 1
                node = stack[top]
                mask = reaching_box(
                    blocks.precision.metric, scratch.lanes, bounds, blocks.boxes, node
                )
                if mask == 0:
                    continue
                if node & 1:
                    query = groups.order[start + lowest_bit(mask)]
                    top = push_sides(stack, top, tree, node, job.queries, query)
                    continue
                leaf = node >> 1
                if groups.homes[start] <= leaf <= groups.homes[start + size - 1]:
                    for lane in range(size):
                        mask &= ~(int(groups.homes[start + lane] == leaf) << lane)
                    if mask == 0:
                        continue
            count = measure_leaf(scratch, blocks, leaf, mask)
            measured += count
            hits = 0
            for i in range(count):
                hits |= any_below(scratch.values, i, bounds[unsigned(scratch.active[i])]) << i
            first_member = tree.starts[leaf]
            while hits:
                i = lowest_bit(hits)
                hits &= hits - 1
                lane = unsigned(scratch.active[i])
                mask = below(scratch.values, i, bounds[lane])
                while mask:
                    member = lowest_bit(mask)
                    mask &= mask - 1
                    point = tree.order[unsigned(first_member + member)]
                    offer(lists, lane, scratch.values[i, member], point)
                bounds[lane] = admission_bound(lists, lane, kth, _MARGIN)
        for lane in range(size):
            query, error = groups.order[start + lane], scratch.errors[lane]
            settle(job, query, lists, lane, bounds[lane], blocks.precision, error, candidates)
    return measured


def rehearse_walk() -> None:
    """Walk for no queries, with the types of a fit's first search."""
    table, numbers, links = np.empty((2, 2)), np.empty(2, np.int64), np.empty((2, 2), np.int32)
    job = Job(table, table, 1, WIDTH, NeighborTable(numbers, links, table))
    tree = Tree(numbers, numbers, numbers, table[0], links, 0)
    blocks = new_blocks(1, 1, table[0], np.float32, Precision(0, 1.0, 0.0, 0.0, 0.0))
    walk(job, tree, blocks, Groups(numbers, numbers, links[0]), 0, 0)
