"""Turns a filter's shortlist into an exact neighbour list, or says why it cannot."""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.jit import helper
from fastoutlier._kernels.search.blocks import Precision, filter_limit
from fastoutlier._kernels.search.distance import TIE, fill_distances
from fastoutlier._kernels.search.lists import end_of_ties, sort_entries
from fastoutlier._kernels.search.shortlist import WIDTH, key_id, key_value

# In place of a size. CROWDED: more ties or near-ties than there is room for, so a radius search
# must finish the list. BLURRED: the filter is too coarse here, so a finer one must start again.
CROWDED, BLURRED = -1, -2
_BLUR = 0.02


class NeighborTable(NamedTuple):
    """Query q's neighbours are the first `sizes[q]` entries of row q."""

    sizes: np.ndarray
    points: np.ndarray  # (queries, width), with room for at least the job's rank
    distances: np.ndarray


class Job(NamedTuple):
    """Find, for queries, the `rank` nearest of `points` and their ties."""

    queries: np.ndarray
    points: np.ndarray
    rank: int
    capacity: int  # of a shortlist
    found: NeighborTable


@helper
def settle(
    job: Job,
    query: int,
    lists: np.ndarray,
    slot: int,
    bound: float,
    precision: Precision,
    error: float,
    candidates: tuple[np.ndarray, np.ndarray],
) -> None:
    """Measure `lists[slot]` exactly. Every point outside it has a filter value of `bound` or more.

    `candidates` is scratch: room for a shortlist's points and distances.
    Whatever the outcome, the `rank`-th distance written is no less than the true one.
    """
    found, rank = job.found, job.rank
    points, distances = candidates
    count = 0
    for lane in range(WIDTH):
        for level in range(lists.shape[1]):
            key = lists[slot, level, lane]
            if key < np.inf and (count < rank or key_value(key) < bound):
                points[count] = key_id(key)
                count += 1
    if count < rank:  # it met only some of the points
        found.sizes[query], found.distances[query, rank - 1] = BLURRED, np.inf
        return
    fill_distances(precision.metric, job.queries, query, job.points, points, count, distances)
    sort_entries(points, distances, 0, count, 1)
    width = found.points.shape[1]
    found_points, found_distances = found.points[query], found.distances[query]
    for i in range(min(count, width)):
        found_points[i] = points[i]
    for i in range(min(count, width)):
        found_distances[i] = distances[i]
    radius = distances[rank - 1]
    limit = filter_limit(precision, radius * TIE, error)
    if limit < bound or radius == 0 or count == len(job.points):
        size = end_of_ties(distances, 0, count, rank)
        found.sizes[query] = size if size <= width else CROWDED
    else:
        # Either the error is large beside the bound, or clipping made far points look near.
        blurred = filter_limit(precision, 0.0, error / _BLUR) > bound or limit > 1.2 * bound
        found.sizes[query] = BLURRED if blurred else CROWDED
