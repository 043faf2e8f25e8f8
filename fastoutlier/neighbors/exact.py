"""The exact index: chooses a search, and hands what it leaves unsettled to a finer one."""

from typing import Any

import numpy as np

from fastoutlier._kernels.search.distance import TIE
from fastoutlier._kernels.search.lists import Lists, ranked_distances
from fastoutlier._kernels.search.settle import BLURRED, CROWDED, Job, NeighborTable
from fastoutlier._kernels.search.tree import Tree
from fastoutlier._kernels.search.within import RadiusJob, Reach
from fastoutlier._memory import TooLargeError, require_memory
from fastoutlier._parallel import SERIAL, Workers
from fastoutlier.neighbors.build import spaced, tree_over
from fastoutlier.neighbors.code_search import CodeSearch
from fastoutlier.neighbors.flat_search import FlatSearch
from fastoutlier.neighbors.metrics import METRICS
from fastoutlier.neighbors.plan import SearchPlan, make_plan
from fastoutlier.neighbors.tree_search import (
    ENTRY_BYTES,
    TOO_MANY_TIES,
    TreeSearch,
    require_entries,
)

# A shortlist's cost grows with the square of its length, so longer lists come from radii.
_LONGEST_SHORTLIST = 512
_GUIDE_RANK = 96
_FORECAST_ROWS = 16
# Lists that hold most points tell rows apart too little to be worth minutes and gigabytes.
_MOST_IDLE_TIES = 2 * 10**8
# Past this size the tree's blocks make way for the scores. New rows soon build them again.
_MOST_IDLE_VALUES = 2 * 10**7


class ExactIndex:
    """Exact searches over distinct points.

    `points` and all queries come from `to_metric_space`. The search structures are built on first
    use and never pickled. `strategy` ("tree", "scan", "pruned scan" or "coded scan") overrides the
    probe, to test and time each.
    """

    strategy: str | None = None

    def __init__(self, points: np.ndarray, metric: str, tree: Tree | None = None) -> None:
        self.points, self.metric, self._tree = points, metric, tree
        self._searches: dict[type, TreeSearch] = {}
        self._plans: dict[int, SearchPlan] = {}
        self._flat: FlatSearch | None = None
        self._reach: Reach | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.points, self.metric)

    def tree_search(self, workers: Workers, dtype: type = np.float32) -> TreeSearch:
        if self._tree is None:
            self._tree = tree_over(self.points, workers._replace(progress=False))
        if (search := self._searches.get(dtype)) is None:
            search = TreeSearch(self.points, METRICS[self.metric], self._tree, dtype, workers)
            self._searches[dtype] = search
        return search

    def nearest(self, queries: np.ndarray, rank: int, workers: Workers = SERIAL) -> Lists:
        """Each query's `rank` nearest points (at most all), and all that tie with the last."""
        return self._nearest(queries, rank, workers, own=False)

    def nearest_to_own(self, rank: int, workers: Workers = SERIAL) -> Lists:
        """`nearest` of the index's own points, but faster. Each is first in its own list."""
        lists = self._nearest(self.points, rank, workers, own=True)
        if self.points.size > _MOST_IDLE_VALUES:
            self._searches.clear()
        return lists

    def _nearest(self, queries: np.ndarray, rank: int, workers: Workers, own: bool) -> Lists:
        if rank > _LONGEST_SHORTLIST:
            _require_graph(len(queries), rank - own, rank * 2 * ENTRY_BYTES)
            return self._nearest_by_radius(queries, rank, workers)
        if rank not in self._plans:
            self._plans[rank] = make_plan(self.tree_search(workers), rank, self.strategy, workers)
        return self._follow(self._plans[rank], queries, rank, workers, own)

    def _follow(
        self, plan: SearchPlan, queries: np.ndarray, rank: int, workers: Workers, own: bool
    ) -> Lists:
        n, width = len(queries), plan.capacity if plan.has_ties else rank
        use_scan = plan.frame is not None and (own or plan.scans_new_rows)
        _require_graph(n, rank - own, width * ENTRY_BYTES + plan.capacity * 8 * use_scan)
        # Spare room for long lists costs nothing until it is touched.
        room = n * width
        points, distances = np.empty(room + room // 4, np.int32), np.empty(room + room // 4)
        found = NeighborTable(
            np.empty(n, np.int64), points[:room].reshape(n, -1), distances[:room].reshape(n, -1)
        )
        job = Job(queries, self.points, rank, plan.capacity, found)
        if use_scan:
            self._flat_search(plan, workers).nearest(job, plan.margin, workers, mutual=own)
            if len(blurred := np.flatnonzero(found.sizes == BLURRED)):
                search = self.tree_search(workers)
                search.nearest(job, search.groups(queries, blurred, workers), workers)
        else:
            search = self.tree_search(workers)
            groups = search.own_groups() if own else search.groups(queries, None, workers)
            search.nearest(job, groups, workers)
        starts = np.arange(0, room, width)
        if found.sizes.min() > 0:
            return Lists(starts, np.add(starts, found.sizes, out=found.sizes), points, distances)
        lists = Lists(starts, starts + found.sizes, points, distances)
        return self._finish(plan, job, lists, workers)

    def _finish(self, plan: SearchPlan, job: Job, lists: Lists, workers: Workers) -> Lists:
        """Complete the lists that a shortlist could not settle."""
        sizes, end = job.found.sizes, job.found.points.size
        if plan.coding and not self._searches and np.mean(sizes < 0) <= 1 / 16:
            # A few rows are sooner scanned again than the tree's blocks are built again.
            which = np.flatnonzero(sizes < 0)
            again = plan.with_longer_lists(), job.queries[which], job.rank, workers
            return _replaced(lists, end, which, self._follow(*again, own=False))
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
            radii = job.found.distances[which, job.rank - 1]
            long = self._nearest_within(job.queries[which], radii, job.rank, dtype, workers)
            lists = _replaced(lists, end, which, long)
            end += len(long.points)
        return lists

    def _nearest_by_radius(self, queries: np.ndarray, rank: int, workers: Workers) -> Lists:
        """Take each radius from a sample of the points, wide enough that few lists fall short."""
        n = len(self.points)
        guides = spaced(n, max(_GUIDE_RANK, int(n * _GUIDE_RANK / (1.3 * rank))))
        guide = ExactIndex(self.points[self.tree_search(workers).tree.order[guides]], self.metric)
        radii = ranked_distances(guide.nearest(queries, _GUIDE_RANK, workers), _GUIDE_RANK)
        lists = self._nearest_within(queries, radii, rank, np.float64, workers)
        # A k-th distance past its radius is only tied with it, so its own ties may be missing.
        complete = lists.stops - lists.starts >= rank
        complete[complete] = ranked_distances(lists.select(complete), rank) <= radii[complete]
        if len(short := np.flatnonzero(~complete)):
            everything = np.full(len(short), np.inf)
            long = self._nearest_within(queries[short], everything, rank, np.float64, workers)
            lists = _replaced(lists, len(lists.points), short, long)
        return lists

    def _nearest_within(
        self, queries: np.ndarray, radii: np.ndarray, rank: int, dtype: type, workers: Workers
    ) -> Lists:
        """`nearest`, among the points within each radius or tied with it."""
        search = self.tree_search(workers, dtype)
        job = RadiusJob(queries, radii * TIE, self.points, search.no_reach, rank)
        if len(queries) > 16 * _FORECAST_ROWS:
            _forecast_ties(search, job, workers)
        return search.within(job, search.groups(queries, None, workers), workers, TOO_MANY_TIES)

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
        job = RadiusJob(queries, radii, self.points, reach, 0)
        return search.within(job, search.groups(queries, None, workers), workers, remedy)

    def _flat_search(self, plan: SearchPlan, workers: Workers) -> FlatSearch:
        assert plan.frame is not None
        if self._flat is None:
            tree = self.tree_search(workers).tree
            if plan.coding:
                self._searches.clear()  # the tree's blocks are large, and now seldom used
                self._flat = CodeSearch(self.points, tree, plan.frame, plan.coding, workers)
            else:
                self._flat = FlatSearch(self.points, tree, plan.frame, plan.prunes, workers)
        return self._flat


def _forecast_ties(search: TreeSearch, job: RadiusJob, workers: Workers) -> None:
    """Refuse now, not once the lists have filled the memory. Joining them takes a copy."""
    queries = job.queries
    sample = spaced(len(queries), _FORECAST_ROWS)
    groups = search.groups(queries, sample, SERIAL)
    lists = search.within(job, groups, SERIAL, TOO_MANY_TIES).select(sample)
    usual = int(np.median(lists.stops - lists.starts))
    what = f"Listing about {usual:,} neighbours for each of {len(queries):,} rows"
    if usual - job.rank > len(search.points) / 2 and usual * len(queries) > _MOST_IDLE_TIES:
        raise TooLargeError(f"{what} is too slow to be of use. {TOO_MANY_TIES}")
    require_memory(2 * ENTRY_BYTES * usual * len(queries), what, TOO_MANY_TIES)
    require_entries(usual * len(queries), workers, TOO_MANY_TIES)


def _require_graph(n: int, neighbours: int, bytes_each: int) -> None:
    require_memory(
        n * bytes_each,
        f"A graph of {n:,} points with {neighbours:,} neighbours each",
        "Lower n_neighbors, or fit on a sample and score the rest with score_samples.",
    )


def _replaced(lists: Lists, end: int, which: np.ndarray, more: Lists) -> Lists:
    """`lists`, which it may alter, with `more` in place of `which`, stored from position `end`."""
    stop = end + len(more.points)
    if stop > len(lists.points):
        require_memory(ENTRY_BYTES * stop, "Listing the neighbours", TOO_MANY_TIES)
        return lists.replaced(which, more, end)
    lists.starts[which], lists.stops[which] = end + more.starts, end + more.stops
    lists.points[end:stop], lists.distances[end:stop] = more.points, more.distances
    return lists
