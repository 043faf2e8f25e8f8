"""What an index is asked, and how it answers."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastoutlier._kernels.search.lists import Lists
from fastoutlier._kernels.search.settle import Job, NeighborTable
from fastoutlier._memory import TooLargeError, require_memory
from fastoutlier._parallel import Workers

ENTRY_BYTES = 12
TOO_MANY_TIES = (
    "Very many rows tie for the k-th place: add columns, or choose a metric, that tell them apart."
)
_NONE = np.empty(0, np.int64)


class Request(NamedTuple):
    """Each query's `rank` nearest points (at most all), and all that tie with the last."""

    queries: np.ndarray
    rank: int
    own: bool = False  # the queries are the points themselves, each first in its own list
    radii: np.ndarray = np.empty(0)  # where an earlier index gave up, its guess at each list's end


class Answer(NamedTuple):
    """A list for each query but those `left`, which have a reason (see `settle`) and a radius."""

    lists: Lists
    used: int  # entries of the lists' arrays; the rest is spare room
    left: np.ndarray = _NONE
    reasons: np.ndarray = _NONE
    radii: np.ndarray = np.empty(0)

    def completed(self, taken: np.ndarray, more: "Answer") -> "Answer":
        """With the answer for some of those left. This one is used up."""
        lists, which, start = self.lists, self.left[taken], self.used
        stop = start + more.used
        if stop > len(lists.points):
            require_memory(ENTRY_BYTES * stop, "Listing the neighbours", TOO_MANY_TIES)
            lists = lists.replaced(which, more.lists, start)
        else:
            starts, stops, points, distances = more.lists
            lists.starts[which], lists.stops[which] = start + starts, start + stops
            lists.points[start:stop] = points[: more.used]
            lists.distances[start:stop] = distances[: more.used]
        still = zip(self[2:], (which[more.left], more.reasons, more.radii), strict=True)
        return Answer(lists, stop, *(np.append(old[~taken], new) for old, new in still))


class Index(Protocol):
    def takes(self, answer: Answer) -> np.ndarray:
        """Which of the queries that are left this index should try."""

    def nearest(self, request: Request, workers: Workers) -> Answer: ...


class RadiusSearch(Protocol):
    def within(self, queries: np.ndarray, reaches: np.ndarray, workers: Workers) -> Lists:
        """For each query, the points that have it within their own reach."""


class Shortlists(NamedTuple):
    capacity: int
    has_ties: bool = True  # else the finished lists need no room for any


class SpecialIndex(Index, RadiusSearch, Protocol):
    """Settles everything, for the metrics and queries that it serves."""

    def serves(self, queries: np.ndarray) -> bool: ...


def require_entries(entries: float, workers: Workers, remedy: str) -> None:
    """Raise TooLargeError unless a search has the room, and the leave, to list so many."""
    if entries > workers.most_entries:
        raise TooLargeError(f"Listing {entries:,.0f} neighbours at once is too many. {remedy}")
    require_memory(ENTRY_BYTES * entries, "Listing the neighbours", remedy)


def require_graph(request: Request, bytes_each: int) -> None:
    n, neighbours = len(request.queries), request.rank - request.own
    require_memory(
        n * bytes_each,
        f"A graph of {n:,} points with {neighbours:,} neighbours each",
        "Lower n_neighbors, or fit on a sample and score the rest with score_samples.",
    )


def by_shortlists(
    request: Request, points: np.ndarray, sizing: Shortlists, search: Callable[[Job], Any]
) -> Answer:
    """The answer of a search that fills a shortlist for each query, and settles it."""
    n, (capacity, has_ties) = len(request.queries), sizing
    width = capacity if has_ties else request.rank
    require_graph(request, width * ENTRY_BYTES)
    # Spare room for long lists costs nothing until it is touched.
    room = n * width
    listed, distances = np.empty(room + room // 4, np.int32), np.empty(room + room // 4)
    sizes, tables = np.empty(n, np.int64), (a[:room].reshape(n, -1) for a in (listed, distances))
    found = NeighborTable(sizes, *tables)
    search(Job(request.queries, points, request.rank, capacity, found))
    starts, left = np.arange(0, room, width), _NONE if sizes.min() > 0 else (sizes < 0).nonzero()[0]
    unsettled = left, sizes[left], found.distances[left, request.rank - 1]
    lists = Lists(starts, np.add(starts, sizes, out=sizes), listed, distances)
    return Answer(lists, room, *unsettled)
