"""The index that settles every list: a walk of the tree out to a radius."""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.search.distance import TIE
from fastoutlier._kernels.search.lists import Lists, ranked_distances
from fastoutlier._kernels.search.settle import CROWDED
from fastoutlier._kernels.search.within import RadiusJob
from fastoutlier._memory import TooLargeError, require_memory
from fastoutlier._parallel import SERIAL, Workers
from fastoutlier.index.protocol import ENTRY_BYTES, TOO_MANY_TIES, Answer, Request, require_entries
from fastoutlier.index.tree import TreeSearch, tree_search
from fastoutlier.space.sampling import spaced
from fastoutlier.space.training import TrainingSet

_FORECAST_ROWS = 16
# Lists that hold most points tell rows apart too little to be worth minutes and gigabytes.
_MOST_IDLE_TIES = 2 * 10**8


class RadiusIndex(NamedTuple):
    """It leaves only the queries whose radius was too short, and gives those an infinite one."""

    training: TrainingSet
    dtype: type

    def takes(self, answer: Answer) -> np.ndarray:
        return (answer.reasons == CROWDED) | (self.dtype is np.float64)

    def nearest(self, request: Request, workers: Workers) -> Answer:
        queries, rank, _, radii = request
        search = tree_search(self.training, workers, self.dtype)
        job = RadiusJob(queries, radii * TIE, search.points, search.no_reach, rank)
        if len(queries) > 16 * _FORECAST_ROWS:
            _forecast_ties(search, job, workers)
        lists = search.within(job, search.groups(queries, None, workers), workers, TOO_MANY_TIES)
        # A k-th distance past its radius is only tied with it, so its own ties may be missing.
        complete = lists.stops - lists.starts >= rank
        complete[complete] = ranked_distances(lists.select(complete), rank) <= radii[complete]
        n = len(left := np.flatnonzero(~complete))
        return Answer(lists, len(lists.points), left, np.full(n, CROWDED), np.full(n, np.inf))

    def within(self, queries: np.ndarray, reaches: np.ndarray, workers: Workers) -> Lists:
        search = tree_search(self.training, workers, self.dtype)
        job = RadiusJob(queries, np.zeros(len(queries)), search.points, search.reach(reaches), 0)
        groups = search.groups(queries, None, workers)
        return search.within(job, groups, workers, "Score fewer rows at once.")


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
