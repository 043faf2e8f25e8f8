"""Neighbour lists, each sorted by distance and then by point."""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.search.distance import TIE


class Lists(NamedTuple):
    """List i is `points[starts[i]:stops[i]]`, at `distances`. There may be gaps between lists."""

    starts: np.ndarray  # int64
    stops: np.ndarray  # int64
    points: np.ndarray  # int32
    distances: np.ndarray  # float64

    def select(self, which: np.ndarray | slice) -> "Lists":
        return self._replace(starts=self.starts[which], stops=self.stops[which])

    def compact(self) -> "Lists":
        """A copy without gaps."""
        sizes = self.stops - self.starts
        stops = np.cumsum(sizes)
        entries = np.repeat(self.stops - stops, sizes) + np.arange(sizes.sum())
        return Lists(stops - sizes, stops, self.points[entries], self.distances[entries])

    def extended(self, which: np.ndarray, more: "Lists") -> "Lists":
        """A copy in which each of `which` goes on with one of the gapless `more`."""
        own, added = self.select(which).compact(), more.stops - more.starts
        places, moves = own.stops.repeat(added), np.cumsum(added)
        points, distances = (np.insert(own[at], places, more[at]) for at in (2, 3))
        longer = Lists(own.starts + moves - added, own.stops + moves, points, distances)
        return self.replaced(which, longer, len(self.points))

    def replaced(self, which: np.ndarray, more: "Lists", end: int) -> "Lists":
        """A copy with `more` in place of the lists `which`, stored from position `end`."""
        starts, stops = self.starts.copy(), self.stops.copy()
        starts[which], stops[which] = end + more.starts, end + more.stops
        points = np.concatenate([self.points[:end], more.points])
        return Lists(starts, stops, points, np.concatenate([self.distances[:end], more.distances]))


def empty_lists(sizes: np.ndarray) -> Lists:
    """Unfilled lists of these sizes, end to end."""
    stops, total = np.cumsum(sizes), sizes.sum()
    return Lists(stops - sizes, stops, np.empty(total, np.int32), np.empty(total))


NO_LISTS = empty_lists(np.empty(0, np.int64))


@helper
def sort_entries(
    points: np.ndarray, distances: np.ndarray, start: int, stop: int, gap: int
) -> None:
    """Shell sort from `gap` down. A gap of 1 suits entries that are nearly in order."""
    while True:
        for i in range(start + gap, stop):
            point, distance = points[i], distances[i]
            j = i - gap
            while j >= start and (
                distances[j] > distance or (distances[j] == distance and points[j] > point)
            ):
                points[j + gap], distances[j + gap] = points[j], distances[j]
                j -= gap
            points[j + gap], distances[j + gap] = point, distance
        if gap == 1:
            return
        gap = (gap // 3) | 1


@helper
def end_of_ties(distances: np.ndarray, start: int, stop: int, rank: int) -> int:
    """Where a sorted list ends if it keeps `rank` entries and all that tie with the last."""
    end = start + rank
    reach = distances[end - 1] * TIE
    while end < stop and distances[end] <= reach:
        end += 1
    return end


@kernel
def shortened_stops(lists: Lists, rank: int) -> np.ndarray:
    """The stops that cut every list down to `rank` entries and their ties."""
    stops = np.empty(len(lists.stops), np.int64)
    for i in range(len(stops)):
        start, stop = lists.starts[i], lists.stops[i]
        stops[i] = end_of_ties(lists.distances, start, stop, min(rank, stop - start))
    return stops


def ranked_distances(lists: Lists, rank: int) -> np.ndarray:
    """The `rank`-th distance of each list, counting from 1, or the last of a shorter one."""
    return lists.distances[np.minimum(lists.starts + (rank - 1), lists.stops - 1)]


@kernel
def group_by(labels: np.ndarray, n_labels: int) -> tuple[np.ndarray, np.ndarray]:
    """A stable counting sort: label l has the positions `order[starts[l]:starts[l + 1]]`."""
    starts = np.empty(n_labels + 2, np.int64)
    for label in range(n_labels + 2):
        starts[label] = 0
    for label in labels:
        starts[label + 2] += 1
    for label in range(2, n_labels + 2):
        starts[label] += starts[label - 1]
    order = np.empty(len(labels), np.int64)
    for position in range(len(labels)):
        order[starts[labels[position] + 1]] = position
        starts[labels[position] + 1] += 1
    return order, starts[:-1]
