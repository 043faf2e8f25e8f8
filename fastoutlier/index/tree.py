"""Searches by tree walk, through a float32 or a float64 filter."""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.search.blocks import (
    Precision,
    enclose,
    fill_leaves,
    new_blocks,
    splits_from_below,
)
from fastoutlier._kernels.search.lists import Lists, group_by
from fastoutlier._kernels.search.settle import BLURRED, Job
from fastoutlier._kernels.search.tile import LANES
from fastoutlier._kernels.search.tree import Tree
from fastoutlier._kernels.search.walk import Groups, walk
from fastoutlier._kernels.search.within import RadiusJob, Reach, fill_reach, within
from fastoutlier._parallel import Workers
from fastoutlier.index.protocol import (
    Answer,
    Request,
    Shortlists,
    by_shortlists,
    require_entries,
)
from fastoutlier.space.collapse import leaves_of
from fastoutlier.space.sampling import bulk_scale, sampled_centre
from fastoutlier.space.training import TrainingSet

# Multiplications per task if nothing is pruned: about half a second.
_TASK_WORK = 10**10
_SMALL_WORK = 3 * 10**7


class TreeSearch:
    """A tree, with its points in blocks of one precision."""

    def __init__(
        self, points: np.ndarray, metric: int, tree: Tree, dtype: type, workers: Workers
    ) -> None:
        self.points, self.tree = points, tree
        columns, n_leaves = points.shape[1], len(tree.axes)
        relative = (columns + 8) * float(np.finfo(dtype).eps)
        # The scales leave room above for far queries, and below for squares of small lengths.
        if dtype is np.float32:
            centre = sampled_centre(points)
            exponent, per_norm, underflow = 40, 2.0**-23 * (1 + relative), 1e-18
        else:
            centre = np.zeros(columns)
            exponent, per_norm, underflow = 480, 0.0, 1e-140
        scale = bulk_scale(points, centre, exponent)
        precision = Precision(metric, scale, relative, per_norm, underflow * columns)
        self.blocks = new_blocks(n_leaves, len(tree.children), centre, dtype, precision)
        workers.over_ranges(
            lambda a, b: fill_leaves(self.blocks, tree, points, a, b), n_leaves, 1 + 8192 // columns
        )
        self.splits = splits_from_below(tree)
        enclose(self.blocks.boxes, tree.children, self.splits)
        self.no_reach = Reach(np.empty(0), np.empty(0, dtype), np.empty((0, 2, 1), dtype))
        self._reach = self.no_reach

    def own_groups(self) -> Groups:
        """The tree's points as queries: each leaf is a group."""
        tree = self.tree
        homes = np.arange(len(tree.axes), dtype=np.int32).repeat(tree.starts[1:] - tree.starts[:-1])
        return Groups(tree.order, tree.starts, homes)

    def groups(
        self, queries: np.ndarray, which: np.ndarray | None, workers: Workers, size: int = LANES
    ) -> Groups:
        """Queries (all, or `which`) in groups of neighbours."""
        homes = leaves_of(self.tree, queries if which is None else queries[which], workers)
        n_leaves = len(self.tree.axes)
        few = 8 * len(homes) < n_leaves
        order = homes.argsort() if few else group_by(homes, n_leaves)[0]
        starts = np.arange(0, len(order) + size, size)
        starts[-1] = len(order)
        return Groups(order if which is None else which[order], starts, homes[order])

    def _groups_per_task(self, groups: Groups, rank: int, workers: Workers) -> int:
        listing = LANES * 4000 * (rank + 1)
        work = LANES * self.points.size + listing
        balanced = max(len(groups.starts) // (16 * workers.threads), _SMALL_WORK // work)
        return max(1, min(balanced, _TASK_WORK // work))

    def nearest(self, job: Job, groups: Groups, workers: Workers) -> int:
        """Fill in `job.found` for the groups. Returns how many (query, leaf) pairs that took."""
        return sum(
            workers.over_ranges(
                lambda first, last: walk(job, self.tree, self.blocks, groups, first, last),
                len(groups.starts) - 1,
                self._groups_per_task(groups, job.rank, workers),
                "Searching",
            )
        )

    def reach(self, radii: np.ndarray) -> Reach:
        """The points' own radii, prepared for `within`. The latest are remembered."""
        if (reach := self._reach).radii is radii:
            return reach
        dtype = self.blocks.values.dtype
        reach = Reach(
            radii,
            np.zeros(len(self.tree.axes) * LANES, dtype),
            np.zeros((len(self.tree.children), 2, 1), dtype),
        )
        fill_reach(reach, self.tree, self.blocks, self.points)
        enclose(reach.node_limits, self.tree.children, self.splits)
        self._reach = reach
        return reach

    def within(self, job: RadiusJob, groups: Groups, workers: Workers, remedy: str) -> Lists:
        """One list for each of `job.queries`; empty for those outside the groups."""
        sizes = np.zeros(len(job.queries), np.int64)
        totals = [0]

        def search(first: int, last: int) -> list[tuple[np.ndarray, np.ndarray]]:
            pieces = []
            room = (groups.starts[last] - groups.starts[first]) * (2 * job.rank + LANES)
            while first < last:
                require_entries(room + sum(totals), workers, remedy)
                out = np.empty(room, np.int32), np.empty(room)
                first, end, needed = within(
                    job, self.tree, self.blocks, groups, first, last, sizes, *out
                )
                pieces.append((out[0][:end].copy(), out[1][:end].copy()))
                totals.append(end)
                room = max(room, 2 * needed)
            return pieces

        tasks = workers.over_ranges(
            search,
            len(groups.starts) - 1,
            self._groups_per_task(groups, job.rank, workers),
            "Radius search",
        )
        points, distances = zip(*(piece for task in tasks for piece in task), strict=True)
        stops = np.zeros(len(sizes), np.int64)
        stops[groups.order] = sizes[groups.order].cumsum()
        return Lists(stops - sizes, stops, np.concatenate(points), np.concatenate(distances))


def tree_search(training: TrainingSet, workers: Workers, dtype: type = np.float32) -> TreeSearch:
    points, code = training.points, training.metric.code
    return training.built(
        dtype, lambda: TreeSearch(points, code, training.tree(workers), dtype, workers)
    )


def drop_tree_searches(training: TrainingSet) -> None:
    """Free the blocks, which are as large as the points."""
    for dtype in np.float32, np.float64:
        training.structures.pop(dtype, None)


class TreeIndex(NamedTuple):
    training: TrainingSet
    shortlists: Shortlists
    dtype: type

    def takes(self, answer: Answer) -> np.ndarray:
        return answer.reasons == BLURRED

    def nearest(self, request: Request, workers: Workers) -> Answer:
        search = tree_search(self.training, workers, self.dtype)

        def run(job: Job) -> None:
            own = request.own
            groups = search.own_groups() if own else search.groups(job.queries, None, workers)
            search.nearest(job, groups, workers)

        request = request._replace(queries=search.points) if request.own else request
        return by_shortlists(request, search.points, self.shortlists, run)
