"""PCOD's joins: the *level* of two rows is the least split threshold at which they are joined.

A subject's *offers* are lists of points, each with the least level at which it could share a
clique with the subject. The levels stand where neighbour lists have distances.
"""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.bits import lowest_bit
from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.search.blocks import Blocks, filter_limit
from fastoutlier._kernels.search.distance import distance
from fastoutlier._kernels.search.lists import Lists
from fastoutlier._kernels.search.tile import LANES, below, reaching_box
from fastoutlier._kernels.search.tree import Tree
from fastoutlier._kernels.search.walk import Groups, gather, measure_leaf, new_scratch, push_sides

HIGHEST_LEVEL = float(np.finfo(np.float64).max)


class Members(NamedTuple):
    """The training points."""

    metric: int
    points: np.ndarray
    weights: np.ndarray
    spreads: np.ndarray
    floors: np.ndarray  # a point is in no large enough clique under this level


class Subjects(NamedTuple):
    """The rows that are being scored."""

    rows: np.ndarray
    spreads: np.ndarray
    own_points: np.ndarray  # left out of the offers; -1 for a new row
    needs: np.ndarray  # how many rows each needs besides its own copies
    levels: np.ndarray  # the best known so far: only lower offers matter

    def select(self, which: np.ndarray | slice) -> "Subjects":
        return Subjects(*(field[which] for field in self))


@helper
def join_level(separation: float, spread: float, other_spread: float) -> float:
    return min(separation / min(spread, other_spread), HIGHEST_LEVEL)


@kernel
def offers_from_neighbors(
    members: Members, subjects: Subjects, neighbors: Lists, offers: Lists, complete: np.ndarray
) -> None:
    """Fill `offers` from the nearest points. No offer under the level `complete` is missing."""
    for i in range(len(complete)):
        start, spread = neighbors.starts[i], subjects.spreads[i]
        size = min(neighbors.stops[i] - start, offers.stops[i] - offers.starts[i])
        end = offers.starts[i]
        for entry in range(start, start + size):
            point = neighbors.points[entry]
            level = join_level(neighbors.distances[entry], spread, members.spreads[point])
            offers.points[end], offers.distances[end] = point, max(level, members.floors[point])
            end += point != subjects.own_points[i]
        offers.stops[i] = end
        complete[i] = join_level(neighbors.distances[start + size - 1], spread, spread)
        if size == len(members.points):
            complete[i] = np.inf


@kernel
def widest_spreads(tree: Tree, splits: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """The greatest spread under each node. `splits` are the inner nodes, from below."""
    widest = np.empty(len(tree.children))
    for leaf in range(len(tree.starts) - 1):
        widest[2 * leaf] = 0.0
        for place in range(tree.starts[leaf], tree.starts[leaf + 1]):
            widest[2 * leaf] = max(widest[2 * leaf], spreads[tree.order[place]])
    for node in splits:
        widest[node] = max(widest[tree.children[node, 0]], widest[tree.children[node, 1]])
    return widest


@helper
def _keep_lowest(offers: Lists, subject: int, n_met: int, point: int, level: float) -> None:
    """Add to a max-heap; once it is full, in place of its highest offer."""
    start = offers.starts[subject]
    room = offers.stops[subject] - start
    points, levels = offers.points[start:], offers.distances[start:]
    if n_met < room:
        place = n_met
        while place and levels[(place - 1) >> 1] < level:
            parent = (place - 1) >> 1
            points[place], levels[place] = points[parent], levels[parent]
            place = parent
    else:
        place = 0
        while 2 * place + 1 < room:
            child = 2 * place + 1
            child += child + 1 < room and levels[child + 1] > levels[child]
            if levels[child] <= level:
                break
            points[place], levels[place] = points[child], levels[child]
            place = child
    points[place], levels[place] = point, level


@kernel
def search_offers(
    members: Members,
    subjects: Subjects,
    tree: Tree,
    blocks: Blocks,
    widest: np.ndarray,
    groups: Groups,
    offers: Lists,
    met: np.ndarray,
) -> None:
    """Fill each list with the lowest offers under the subject's level, highest first.

    `met[i]` gets the number of points and of rows that were offered. For a list without room,
    those are all that there are.
    """
    scratch, precision = new_scratch(blocks), blocks.precision
    bounds, stack = scratch.bounds, scratch.stack
    ceilings, spreads = np.empty(LANES), np.empty(LANES)
    for group in range(len(groups.starts) - 1):
        size = gather(scratch, blocks, subjects.rows, groups, group)
        ids = groups.order[groups.starts[group] :]
        for lane in range(size):
            ceilings[lane], spreads[lane] = subjects.levels[ids[lane]], subjects.spreads[ids[lane]]
            met[ids[lane], 0] = met[ids[lane], 1] = 0
        stack[0], top = tree.root, 1
        while top > 0:
            top -= 1
            node = stack[top]
            for lane in range(size):
                radius = ceilings[lane] * min(spreads[lane], widest[node])
                bounds[lane] = filter_limit(precision, radius, scratch.errors[lane])
            mask = reaching_box(members.metric, scratch.lanes, bounds, blocks.boxes, node)
            if mask and node & 1:
                top = push_sides(stack, top, tree, node, subjects.rows, ids[lowest_bit(mask)])
                continue
            for i in range(measure_leaf(scratch, blocks, node >> 1, mask) if mask else 0):
                lane = scratch.active[i]
                subject, near = ids[lane], below(scratch.values, i, bounds[lane])
                room = offers.stops[subject] - offers.starts[subject]
                while near:
                    point = tree.order[tree.starts[node >> 1] + lowest_bit(near)]
                    near &= near - 1
                    floor = members.floors[point]
                    if floor >= ceilings[lane] or point == subjects.own_points[subject]:
                        continue
                    apart = distance(members.metric, subjects.rows, subject, members.points, point)
                    level = max(join_level(apart, spreads[lane], members.spreads[point]), floor)
                    if level >= ceilings[lane]:
                        continue
                    if room:
                        _keep_lowest(offers, subject, met[subject, 0], point, level)
                    met[subject, 0] += 1
                    met[subject, 1] += members.weights[point]
                    if 0 < room <= met[subject, 0]:
                        ceilings[lane] = offers.distances[offers.starts[subject]]
