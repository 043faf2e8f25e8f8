"""The exact index: chooses a search, and hands what it leaves unsettled to a finer one."""

from typing import Any, NamedTuple

import numpy as np

from fastoutlier._kernels.distance import CHEBYSHEV, COSINE, MANHATTAN, TIE
from fastoutlier._kernels.lists import Lists
from fastoutlier._kernels.settle import BLURRED, CROWDED, Found, Job
from fastoutlier._kernels.shortlist import WIDTH, depth_for
from fastoutlier._kernels.tile import LANES
from fastoutlier._kernels.tree import Tree
from fastoutlier._kernels.within import RadiusJob, Reach
from fastoutlier._memory import require_memory
from fastoutlier._parallel import SERIAL, Workers
from fastoutlier.neighbors.build import spaced, tree_over
from fastoutlier.neighbors.flat_search import FlatSearch, Frame
from fastoutlier.neighbors.metrics import METRICS
from fastoutlier.neighbors.tree_search import ENTRY_BYTES, TreeSearch

_TOO_MANY_TIES = "Very many rows tie for the k-th place: add columns that tell them apart."
_SPARE = 3
_PROBES = 32
# Below this many multiplications for all pairs, probing would cost more than it can save.
_WORTH_PROBING = 2 * 10**7


class Plan(NamedTuple):
    """What a probe of the data found."""

    capacity: int  # of a shortlist
    walk_cost: float = 0.0  # in units of a scan of every point
    frame: Frame | None = None
    margin: float = 1.0


class ExactIndex:
    """Exact searches over distinct points.

    `points` and all queries come from `to_metric_space`. The search structures are built on first
    use and never pickled. `strategy` ("tree" or "scan") overrides the probe, to test and time each.
    """

    strategy: str | None = None

    def __init__(self, points: np.ndarray, metric: str, tree: Tree | None = None) -> None:
        self.points, self.metric, self._tree = points, metric, tree
        self._searches: dict[type, TreeSearch] = {}
        self._plans: dict[int, Plan] = {}
        self._flat: FlatSearch | None = None
        self._reach: Reach | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.points, self.metric)

    def tree_search(self, workers: Workers, dtype: type = np.float32) -> TreeSearch:
        if self._tree is None:
            self._tree = tree_over(self.points, workers._replace(progress=False))
        if dtype not in self._searches:
            code = METRICS[self.metric]
            self._searches[dtype] = TreeSearch(self.points, code, self._tree, dtype, workers)
        return self._searches[dtype]

    def nearest(self, queries: np.ndarray, rank: int, workers: Workers = SERIAL) -> Lists:
        """Each query's `rank` nearest points (at most all of them), and all that tie with the last.

        Passing `self.points` itself is faster, and lists each point first among its own.
        """
        search, own, n = self.tree_search(workers), queries is self.points, len(queries)
        plan = self._plan(rank, workers)
        use_scan = plan.frame is not None and plan.walk_cost > (0.5 if own else 1.0)
        capacity = plan.capacity
        require_memory(
            n * capacity * (ENTRY_BYTES + 8 * use_scan),
            f"A graph of {n:,} points with {rank - own:,} neighbours each",
            "Lower n_neighbors, or fit on a sample and score the other rows with score_samples.",
        )
        # Spare room for long lists costs nothing until it is touched.
        room = n * capacity
        points, distances = np.empty(room + room // 4, np.int32), np.empty(room + room // 4)
        found = Found(
            np.empty(n, np.int64), points[:room].reshape(n, -1), distances[:room].reshape(n, -1)
        )
        job = Job(queries, self.points, rank, found)
        if use_scan:
            self._flat_search(plan, workers).nearest(job, plan.margin, workers)
            if len(blurred := np.flatnonzero(found.sizes == BLURRED)):
                search.nearest(job, search.groups(queries, blurred, workers), workers)
        else:
            groups = search.own_groups() if own else search.groups(queries, None, workers)
            search.nearest(job, groups, workers)
        starts = np.arange(0, room, capacity)
        lists = Lists(starts, starts + found.sizes, points, distances)
        return lists if found.sizes.min() > 0 else self._finish(job, lists, workers)

    def _finish(self, job: Job, lists: Lists, workers: Workers) -> Lists:
        """Complete the lists that a shortlist could not settle."""
        sizes, end = job.found.sizes, job.found.points.size
        blurred = np.flatnonzero(sizes == BLURRED)
        unsettled: dict[type, np.ndarray] = {np.float32: np.flatnonzero(sizes == CROWDED)}
        if len(blurred):
            search = self.tree_search(workers, np.float64)
            search.nearest(job, search.groups(job.queries, blurred, workers), workers)
            lists.stops[blurred] = lists.starts[blurred] + sizes[blurred]
            unsettled[np.float64] = blurred[sizes[blurred] < 0]
        for dtype, which in unsettled.items():
            if not len(which):
                continue
            search, queries = self.tree_search(workers, dtype), job.queries[which]
            radii = job.found.distances[which, job.rank - 1] * TIE
            radius_job = RadiusJob(queries, radii, self.points, search.no_reach, job.rank)
            long = search.within(
                radius_job, search.groups(queries, None, workers), workers, _TOO_MANY_TIES
            )
            lists.starts[which], lists.stops[which] = end + long.starts, end + long.stops
            lists = _append(lists, end, long)
            end += len(long.points)
        return lists

    def within(
        self,
        queries: np.ndarray,
        radii: np.ndarray | None = None,
        point_radii: np.ndarray | None = None,
        workers: Workers = SERIAL,
        remedy: str = "Use a smaller radius.",
    ) -> Lists:
        """For each query, the points at a distance of at most its radius, or at most their own.

        `point_radii` is prepared once, for as long as the same unchanged array is passed.
        """
        search = self.tree_search(workers)
        reach = search.no_reach if point_radii is None else self._reach
        if point_radii is not None and (reach is None or reach.radii is not point_radii):
            reach = self._reach = search.reach(point_radii)
        assert reach is not None
        radii = np.zeros(len(queries)) if radii is None else radii
        groups = (
            search.own_groups() if queries is self.points else search.groups(queries, None, workers)
        )
        return search.within(
            RadiusJob(queries, radii, self.points, reach, 0), groups, workers, remedy
        )

    def _flat_search(self, plan: Plan, workers: Workers) -> FlatSearch:
        assert plan.frame is not None
        if self._flat is None:
            order = self.tree_search(workers).tree.order
            self._flat = FlatSearch(self.points, order, plan.frame, workers)
        return self._flat

    def _plan(self, rank: int, workers: Workers) -> Plan:
        if rank not in self._plans:
            self._plans[rank] = self._probe(rank, workers._replace(progress=False))
        return self._plans[rank]

    def _probe(self, rank: int, workers: Workers) -> Plan:
        """Walk the tree for a few points, to see how well it prunes and how many ties there are."""
        (n, columns), least = self.points.shape, WIDTH * depth_for(rank + _SPARE)
        if self.strategy == "tree" or (not self.strategy and n * n * columns < _WORTH_PROBING):
            return Plan(least)
        search = self.tree_search(workers)
        sample = self.points[search.tree.order[spaced(n, _PROBES)]]
        found = Found(
            np.empty(len(sample), np.int64),
            np.empty((len(sample), least), np.int32),
            np.empty((len(sample), least)),
        )
        groups = search.groups(sample, None, workers)
        leaves = search.nearest(Job(sample, self.points, rank, found), groups, workers) / len(
            sample
        )
        walk_cost = (
            leaves * (columns + 8) * 3 / (n / LANES * (columns + 6))
            if not self.strategy
            else np.inf
        )
        if walk_cost <= 0.5:
            return Plan(least)

        code = METRICS[self.metric]
        frame = Frame.around(self.points, code)
        radii = found.distances[:, rank - 1]
        lengths = np.sqrt(2 * radii) if code == COSINE else radii
        widened = lengths + frame.typical_error()
        with np.errstate(divide="ignore", over="ignore"):
            blur = min(float(np.sort(widened / lengths)[-1 - len(sample) // 8]), 2.0)
        if blur > 1.02 and not self.strategy:
            return Plan(least)
        crowds = self.within(sample, (widened**2 / 2 if code == COSINE else widened) * TIE)
        crowd = int(np.sort(crowds.stops - crowds.starts)[-1 - len(sample) // 16])
        capacity = WIDTH * depth_for(min(crowd + _SPARE, 8 * rank + 64))
        margin = (2 * blur - 1) ** (1 if code in (MANHATTAN, CHEBYSHEV) else 2)
        return Plan(max(least, capacity), walk_cost, frame, margin)


def _append(lists: Lists, end: int, more: Lists) -> Lists:
    """`lists` with the entries of `more` from position `end` on."""
    stop = end + len(more.points)
    if stop > len(lists.points):
        require_memory(ENTRY_BYTES * stop, "Listing the neighbours", _TOO_MANY_TIES)
        return lists._replace(
            points=np.concatenate([lists.points[:end], more.points]),
            distances=np.concatenate([lists.distances[:end], more.distances]),
        )
    lists.points[end:stop], lists.distances[end:stop] = more.points, more.distances
    return lists
