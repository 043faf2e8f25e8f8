"""The lists of the distinct points, and what follows from them."""

from functools import cached_property, reduce
from numbers import Number
from operator import iadd
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from fastoutlier._kernels.scores.reverse import (
    add_reverse_counts,
    count_entries,
    listed_rows,
    one_way_entries,
    push_entries,
)
from fastoutlier._kernels.scores.view import Neighborhoods
from fastoutlier._kernels.search.lists import Lists, empty_lists, ranked_distances, shortened_stops
from fastoutlier._memory import require_memory
from fastoutlier._parallel import SERIAL, Workers
from fastoutlier._validation import check_count
from fastoutlier.graph.crowds import Crowds, find_crowds
from fastoutlier.graph.given import matrix_of_lists
from fastoutlier.graph.queries import check_queries, nearest_to_new, require_neighbor_memory
from fastoutlier.graph.searching import search_own
from fastoutlier.index.approximate import searched_exactly
from fastoutlier.space.metrics import METRICS
from fastoutlier.space.training import TrainingSet

CHUNK = 1 << 15


class NeighborGraph:
    """The k nearest distinct points of every row, with all ties. `knn_graph` builds it.

    Attributes
    ----------
    n_neighbors : the k that was asked for.
    k : the k in use, which is smaller if there are too few distinct points.
    estimated_recall : the share of true neighbours that an approximate search found; else None.
    """

    def __init__(
        self,
        training: TrainingSet,
        lists: Lists,
        n_neighbors: int,
        feature_names: np.ndarray | None = None,
        estimated_recall: float | None = None,
    ) -> None:
        """`lists` holds each distinct point's neighbours, after the point itself."""
        self.training, self.n_neighbors, self.feature_names = training, n_neighbors, feature_names
        self.k = min(n_neighbors, training.n_points - 1)
        self._others = lists._replace(starts=lists.starts + 1)
        self.estimated_recall = estimated_recall

    @classmethod
    def from_lists(cls, distances: Any, indices: Any) -> "NeighborGraph":
        """The graph of another library's neighbour lists, with a line for each row in both arrays.

        A list may hold its own row, be in any order, and have gaps marked -1. The graph's k is
        that of the shortest. Its metric is "precomputed". Take the root of squared distances first.
        """
        matrix, k = matrix_of_lists(distances, indices)
        metric, workers = METRICS["precomputed"], Workers.from_n_jobs(-1)
        training = TrainingSet.of(metric.check(matrix, 2), metric, workers)
        return cls(*search_own(training, k, "exact", workers)[:2], k)

    @property
    def _lists(self) -> Lists:
        return self._others._replace(starts=self._others.starts - 1)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (
            self.training,
            self._lists.compact(),
            self.n_neighbors,
            self.feature_names,
            self.estimated_recall,
        )

    def __repr__(self) -> str:
        rows, points = len(self.training.point_of_row), self.training.n_points
        return f"<NeighborGraph: {rows:,} rows, {points:,} distinct, k={self.k}, {self.metric}>"

    @property
    def metric(self) -> Any:
        """Its usual name, or the callable."""
        return self.training.metric.name

    @property
    def k_distances(self) -> np.ndarray:
        """Each row's distance to its k-th nearest distinct point."""
        return self.neighborhoods.k_distances[self.training.point_of_row]

    @property
    def reverse_counts(self) -> np.ndarray:
        """For each row, how many rows have it as a neighbour."""
        return self.count_reverse(SERIAL)[self.training.point_of_row]

    def with_neighbors(self, n_neighbors: int) -> "NeighborGraph":
        """The graph at a smaller k. It shares this one's memory."""
        n_neighbors = check_count("n_neighbors", n_neighbors)
        if n_neighbors == self.n_neighbors:
            return self
        if n_neighbors > self.n_neighbors:
            remedy = f"Build it with knn_graph(X, n_neighbors={n_neighbors})."
            raise ValueError(
                f"n_neighbors={n_neighbors} is more than the graph holds ({self.n_neighbors}). "
                + (remedy if self.training.metric.has_coordinates else "Its lists are too short.")
            )
        stops = shortened_stops(lists := self._lists, min(n_neighbors, self.k) + 1)
        return self._with_lists(lists._replace(stops=stops), n_neighbors)

    def with_exact_lists(self, points: np.ndarray, workers: Workers) -> "NeighborGraph":
        """A copy of an approximate graph, with the true neighbours of these distinct points."""
        lists = searched_exactly(self.training, self._lists, points, self.k + 1, workers)
        return self._with_lists(lists, self.n_neighbors)

    def _with_lists(self, lists: Lists, n_neighbors: int) -> "NeighborGraph":
        return NeighborGraph(
            self.training, lists, n_neighbors, self.feature_names, self.estimated_recall
        )

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, *, n_jobs: int | None = -1
    ) -> tuple[np.ndarray, np.ndarray]:
        """`(distances, indices)` of the nearest training rows, with ties by index.

        Without X, they are each training row's nearest other rows, at up to the graph's k.
        Rows of X are searched exactly, at any k, and a copy of a training row finds it at 0.
        """
        if isinstance(X, Number):
            raise TypeError(
                f"The first argument is X, the new rows. Write kneighbors(n_neighbors={X})."
            )
        workers, point_of_row = Workers.from_n_jobs(n_jobs), self.training.point_of_row
        n = len(point_of_row)
        if X is not None:
            queries = check_queries(X, self.training, self.feature_names, type(self).__name__)
            k = min(self.n_neighbors, n) if n_neighbors is None else n_neighbors
            return nearest_to_new(self.training, queries, k, workers)
        if n_neighbors is not None:
            return self.with_neighbors(n_neighbors).kneighbors(n_jobs=n_jobs)
        k = min(self.n_neighbors, n - 1)
        require_neighbor_memory(n, k)
        distances, rows = self.training.nearest_rows(
            self._lists.select(point_of_row), k + 1, workers
        )
        others = rows != np.arange(n)[:, None]
        others[others.all(axis=1), -1] = False  # a late copy isn't among its point's first rows
        return distances[others].reshape(n, k), rows[others].reshape(n, k)

    def to_sparse(self, *, ties: bool = False, include_self: bool = False) -> csr_matrix:
        """Distances from each row to its neighbours, with a stored zero for a copy.

        Each row has the k entries of `kneighbors()`, nearest first, or with `ties` its whole
        neighbourhood. scikit-learn's `metric="precomputed"` needs `include_self`.
        """
        point_of_row, weights = self.training.point_of_row, self.training.weights
        n = len(point_of_row)
        if not ties:
            distances, rows = self.kneighbors()
            if include_self:
                distances, rows = np.c_[np.zeros(n), distances], np.c_[np.arange(n), rows]
            starts = np.arange(n + 1) * rows.shape[1]
            return csr_matrix((distances.ravel(), rows.ravel(), starts), shape=(n, n))
        lists = self.crowds.listed(self._lists) if self.crowds else self._lists
        entries = float(listed_rows(lists, weights) @ weights.astype(float))
        require_memory(48 * entries, "Every pair of neighbouring rows", "Leave `ties` off.")
        lists = lists.compact()
        # Entry numbers stand in for distances, since indexing would drop a zero.
        numbers = np.arange(1, len(lists.points) + 1), lists.points, np.append(0, lists.stops)
        by_row = csr_matrix(numbers, shape=(len(weights),) * 2)[point_of_row][:, point_of_row]
        if not include_self:
            by_row.setdiag(0)
            by_row.eliminate_zeros()
        return csr_matrix(
            (lists.distances[by_row.data - 1], by_row.indices, by_row.indptr), shape=(n, n)
        )

    @cached_property
    def neighborhoods(self) -> Neighborhoods:
        """N(p) of each distinct point."""
        weights = self.training.weights
        # Zeros that nobody writes take no memory.
        distinct = len(weights) == self.training.n_counted
        copies = np.zeros(len(weights), np.int64) if distinct else weights - 1
        return Neighborhoods(self._others, ranked_distances(self._others, self.k), copies)

    @cached_property
    def crowds(self) -> Crowds | None:
        """The ties that the lists of sparse rows leave out."""
        if not self.training.metric.is_sparse:
            return None
        return find_crowds(
            self.training, self.training.stored, self._lists, self.neighborhoods.k_distances
        )

    def count_reverse(self, workers: Workers) -> np.ndarray:
        """The size of R(p) for each distinct point."""
        lists, weights = self.neighborhoods.lists, self.training.weights

        def count(first: int, last: int) -> np.ndarray:
            counts = np.zeros(len(weights), np.int32)  # holds MAX_ROWS
            for start in range(first, last, CHUNK):
                chunk = slice(start, min(start + CHUNK, last))
                add_reverse_counts(lists.select(chunk), weights[chunk], counts)
            return counts

        # Each part has counts of its own, so there are only a few.
        size = max(CHUNK, 1 + len(weights) // min(workers.threads, 4))
        counts = reduce(iadd, workers.over_ranges(count, len(weights), size), weights - 1)
        if self.crowds:
            counts += np.rint(self.crowds.reverse_totals(weights, one_way=False)).astype(np.int64)
        return counts

    def reverse_lists(self, workers: Workers, wanted: np.ndarray) -> Lists:
        """The points of R(p) outside N(p), for each distinct point that is `wanted`."""
        lists = self.neighborhoods.lists
        radii = np.where(wanted, self.neighborhoods.k_distances, np.inf)
        pieces = workers.over_ranges(
            lambda a, b: one_way_entries(lists.select(slice(a, b)), radii, a),
            len(radii),
            CHUNK // 4,
        )
        sizes = np.zeros(len(radii), np.int64)
        for targets, _, _ in pieces:
            count_entries(targets, sizes)
        reverse = empty_lists(sizes)
        reverse.stops[:] = reverse.starts
        for piece in pieces:
            push_entries(*piece, reverse)
        return reverse
