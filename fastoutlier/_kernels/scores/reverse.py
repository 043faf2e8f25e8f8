"""Reverse neighbours: R(p) is the rows o that have p in N(o)."""

import numpy as np

from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.scores.view import View
from fastoutlier._kernels.search.distance import TIE
from fastoutlier._kernels.search.lists import Lists


@helper
def always(view: View, p: int) -> bool:
    return True


@helper
def reverse_count(view: View, p: int) -> float:
    return view.reverse_counts[p]


@helper
def odin(view: View, p: int) -> float:
    return 1 / (1 + view.reverse_counts[p])


@kernel
def add_reverse_counts(lists: Lists, weights: np.ndarray, counts: np.ndarray) -> None:
    """Add the weight of each list's owner to the count of every point that it lists."""
    for o in range(len(weights)):
        for entry in range(lists.starts[o], lists.stops[o]):
            counts[np.uint32(lists.points[np.uint64(entry)])] += weights[o]


@kernel
def listed_rows(lists: Lists, weights: np.ndarray) -> np.ndarray:
    """How many rows each list stands for."""
    rows = np.empty(len(lists.starts), np.int64)
    for p in range(len(rows)):
        rows[p] = 0
        for entry in range(lists.starts[p], lists.stops[p]):
            rows[p] += weights[lists.points[entry]]
    return rows


@kernel
def one_way_entries(
    lists: Lists, k_distances: np.ndarray, first: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The (p, o, distance) where o, numbered from `first`, lists p but lies outside N(p)."""
    most = 1
    for o in range(len(lists.starts)):
        most += lists.stops[o] - lists.starts[o]
    targets, sources, distances = np.empty(most, np.int32), np.empty(most, np.int32), np.empty(most)
    count = np.uint64(0)
    for o in range(len(lists.starts)):
        for entry in range(lists.starts[o], lists.stops[o]):
            p, distance = (
                np.uint32(lists.points[np.uint64(entry)]),
                lists.distances[np.uint64(entry)],
            )
            targets[count], sources[count], distances[count] = p, first + o, distance
            count += np.uint64(distance > k_distances[p] * TIE)
    return targets[:count].copy(), sources[:count].copy(), distances[:count].copy()


@kernel
def count_entries(targets: np.ndarray, sizes: np.ndarray) -> None:
    for p in targets:
        sizes[p] += 1


@kernel
def push_entries(
    targets: np.ndarray, sources: np.ndarray, distances: np.ndarray, out: Lists
) -> None:
    """Append each source to its target's list."""
    for i in range(len(targets)):
        end = out.stops[targets[i]]
        out.points[end], out.distances[end] = sources[i], distances[i]
        out.stops[targets[i]] = end + 1
