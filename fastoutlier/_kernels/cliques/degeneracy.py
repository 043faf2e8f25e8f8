"""Renumbers a graph so that every vertex has few neighbours before it."""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.jit import kernel


class OrderedGraph(NamedTuple):
    """A graph in reverse degeneracy order: its densest core comes first.

    Vertex v's neighbours, ascending, are `neighbors[starts[v]:starts[v + 1]]`. The first
    `n_earlier[v]` of them precede v, and that count never passes the graph's degeneracy.
    """

    starts: np.ndarray
    neighbors: np.ndarray
    n_earlier: np.ndarray
    labels: np.ndarray  # each vertex's number in the caller's graph


@kernel
def removal_order(starts: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """The vertices as they go when one of least degree is removed again and again."""
    n = len(starts) - 1
    degrees = np.empty(n, np.int32)
    bucket_starts = np.zeros(n + 1, np.int32)
    for vertex in range(n):
        degrees[vertex] = starts[vertex + 1] - starts[vertex]
        bucket_starts[degrees[vertex]] += 1
    for degree in range(n):
        bucket_starts[degree + 1] += bucket_starts[degree]
    order = np.empty(n, np.int32)
    places = np.empty(n, np.int32)
    for vertex in range(n):
        bucket_starts[degrees[vertex]] -= 1
        places[vertex] = bucket_starts[degrees[vertex]]
        order[places[vertex]] = vertex

    for removed in range(n):
        for edge in range(starts[order[removed]], starts[order[removed] + 1]):
            neighbor = neighbors[edge]
            place = places[neighbor]
            if place > removed:
                # Swap it to the front of its bucket, then leave it to the bucket before.
                front = max(bucket_starts[degrees[neighbor]], removed + 1)
                displaced = order[front]
                order[front], order[place] = neighbor, displaced
                places[displaced], places[neighbor] = place, front
                bucket_starts[degrees[neighbor]] = front + 1
                degrees[neighbor] -= 1
    return order


@kernel
def renumber(
    starts: np.ndarray, neighbors: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The fields of the OrderedGraph in which vertex `labels[v]` has become v."""
    n = len(labels)
    new_starts = np.zeros(n + 1, np.int64)
    next_free = np.empty(n, np.int64)
    for vertex, label in enumerate(labels):
        next_free[label] = new_starts[vertex]
        new_starts[vertex + 1] = new_starts[vertex] + starts[label + 1] - starts[label]
    new_neighbors = np.empty(len(neighbors), np.int32)
    n_earlier = np.empty(n, np.int32)
    # Each vertex in turn enters its neighbours' lists, which therefore come out sorted.
    for vertex, label in enumerate(labels):
        n_earlier[vertex] = next_free[label] - new_starts[vertex]
        for edge in range(starts[label], starts[label + 1]):
            new_neighbors[next_free[neighbors[edge]]] = vertex
            next_free[neighbors[edge]] += 1
    return new_starts, new_neighbors, n_earlier, labels
