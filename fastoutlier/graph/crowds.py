"""The ties of a sparse row that its list leaves out: points that share no column with it.

Their distance depends on their norm alone, and points lie in order of norm. So a crowd is the
first so many points, less a few. Sums over it then cost no more than a list does.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastoutlier._kernels.search.distance import MANHATTAN, TIE
from fastoutlier._kernels.search.lists import Lists, empty_lists
from fastoutlier._kernels.sparse.rows import as_value
from fastoutlier._memory import require_memory
from fastoutlier.index.inverted import InvertedIndex
from fastoutlier.index.protocol import TOO_MANY_TIES
from fastoutlier.space.training import TrainingSet


class Crowds(NamedTuple):
    """The crowd of `subjects[i]` is the points before `ends[i]` that line i of `apart` lacks."""

    subjects: np.ndarray
    distances: np.ndarray
    ends: np.ndarray
    apart: csr_array
    all_ends: np.ndarray  # also of those without a crowd

    def totals(self, of_points: np.ndarray) -> np.ndarray:
        return np.append(0, np.cumsum(of_points))[self.ends] - self.apart @ of_points

    def reaches(self, weights: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The weighted total of the points' lengths, or of the crowd's distance where greater."""
        out = np.empty(len(self.ends))
        for end in np.unique(self.ends):
            order, own = lengths[:end].argsort(), self.ends == end
            shorter = lengths[order].searchsorted(self.distances[own])
            below, above = (np.append(0, np.cumsum(a[order])) for a in (weights, weights * lengths))
            out[own] = below[shorter] * self.distances[own] + above[-1] - above[shorter]
        lines, points = self.apart.nonzero()
        terms = weights[points] * np.maximum(lengths[points], self.distances[lines])
        return out - np.bincount(lines, terms, len(out))

    def reverse_totals(self, of_points: np.ndarray, one_way: bool) -> np.ndarray:
        """For each training point, the total over the subjects whose crowd holds it.

        With `one_way`, only over those outside its own neighbourhood.
        """
        out, values = np.zeros(len(self.all_ends)), of_points[self.subjects]
        firsts = self.all_ends * one_way
        for end in np.unique(self.ends):
            from_here = np.append(np.cumsum(values[own := self.ends == end][::-1])[::-1], 0)
            out[:end] += from_here[self.subjects[own].searchsorted(firsts[:end])]
        lines, points = self.apart.nonzero()
        counted = self.subjects[lines] >= firsts[points]
        return out - np.bincount(points[counted], values[lines[counted]], len(out))

    def listed(self, lists: Lists) -> Lists:
        """The lists with every tie in them, which may take the square of the rows."""
        sizes = self.ends - np.diff(self.apart.indptr)
        require_memory(40 * sizes.sum(), "Listing every tie", TOO_MANY_TIES)
        members = (
            np.setdiff1d(np.arange(end), apart, True)
            for end, apart in zip(
                self.ends, np.split(self.apart.indices, self.apart.indptr[1:-1]), strict=True
            )
        )
        more = empty_lists(sizes)
        more.points[:], more.distances[:] = np.concatenate([*members]), self.distances.repeat(sizes)
        return lists.extended(self.subjects, more)


def find_crowds(
    training: TrainingSet, queries: Any, lists: Lists, k_distances: np.ndarray
) -> Crowds | None:
    """None if the lists hold every tie. A training point's list must hold the point itself."""
    if not training.metric.is_sparse:
        return None
    metric: Any = training.metric
    rows, points = InvertedIndex(training).built()[0].rows, training.stored
    norms = rows.norms if queries is points else metric.rows_of(queries).norms
    all_ends = rows.norms.searchsorted(as_value(rows.metric, k_distances * TIE) - norms, "right")
    subjects = np.flatnonzero(all_ends)
    lists, shape = lists.select(subjects).compact(), (len(subjects), training.n_points)
    apart = csr_array((np.ones(len(lists.points)), lists.points, np.append(0, lists.stops)), shape)
    if (
        rows.metric != MANHATTAN
        and min(rows.values.min(initial=0), queries.data.min(initial=0)) < 0
    ):
        # Values of opposite signs put a point farther away than no overlap would.
        own = queries[subjects]
        apart = apart + (own > 0) @ (points < 0).T + (own < 0) @ (points > 0).T
    lines, columns = apart.nonzero()
    is_early = columns < all_ends[subjects[lines]]
    apart = csr_array((np.ones(is_early.sum()), (lines[is_early], columns[is_early])), shape)
    if not len(kept := np.flatnonzero(all_ends[subjects] > np.diff(apart.indptr))):
        return None
    subjects = subjects[kept]
    return Crowds(subjects, k_distances[subjects], all_ends[subjects], apart[kept], all_ends)
