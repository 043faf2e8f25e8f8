"""Exact searches of a training set. Queries are rows that its metric has prepared."""

import numpy as np

from fastoutlier._kernels.search.distance import COSINE
from fastoutlier._kernels.search.lists import Lists, ranked_distances, shortened_stops
from fastoutlier._parallel import SERIAL, Workers
from fastoutlier.index.choice import LONGEST_SHORTLIST, indexes_for, radius_index_for
from fastoutlier.index.protocol import ENTRY_BYTES, Request, require_graph
from fastoutlier.index.tree import drop_tree_searches
from fastoutlier.space.sampling import spaced
from fastoutlier.space.training import TrainingSet

_GUIDE_RANK = 96
# Past this size the tree's blocks make way for the scores. New rows soon build them again.
_MOST_IDLE_VALUES = 2 * 10**7


def nearest(
    training: TrainingSet, queries: np.ndarray, rank: int, workers: Workers = SERIAL
) -> Lists:
    """Each query's `rank` nearest points (at most all), and all that tie with the last."""
    is_dense_cosine = training.metric.code == COSINE and isinstance(queries, np.ndarray)
    if is_dense_cosine and len(zero := np.flatnonzero(~queries.any(axis=1))) > 1:
        # A zero row ties with every point, so all of them share one list.
        stand_ins = np.arange(len(queries))
        stand_ins[zero] = zero[0]
        kept, places = np.unique(stand_ins, return_inverse=True)
        return _search(training, Request(queries[kept], rank), workers).select(places)
    return _search(training, Request(queries, rank), workers)


def nearest_to_own(training: TrainingSet, rank: int, workers: Workers = SERIAL) -> Lists:
    """`nearest` of the points themselves, but faster. Each is first in its own list."""
    lists = _search(training, Request(training.compact, rank, own=True), workers)
    if training.n_points * training.width > _MOST_IDLE_VALUES:
        drop_tree_searches(training)
    return lists


def reaching(
    training: TrainingSet, queries: np.ndarray, reaches: np.ndarray, workers: Workers = SERIAL
) -> Lists:
    """For each query, the points that have it within their reach.

    `reaches` is prepared once, for as long as the same unchanged array is passed.
    """
    return radius_index_for(training, queries).within(queries, reaches, workers)


def _search(training: TrainingSet, request: Request, workers: Workers) -> Lists:
    if not training.has_zero_row or request.rank >= training.n_points:
        return _search_indexes(training, request, workers)
    # The zero row may take the place of a point that is truly nearer.
    lists = _search_indexes(training, request._replace(rank=request.rank + 1), workers)
    return lists._replace(stops=shortened_stops(lists, request.rank))


def _search_indexes(training: TrainingSet, request: Request, workers: Workers) -> Lists:
    queries, rank = request.queries, request.rank
    if rank > LONGEST_SHORTLIST and training.metric.is_compiled:
        require_graph(request, rank * 2 * ENTRY_BYTES)
        request = request._replace(queries=training.points if request.own else queries)
        request = request._replace(radii=_guessed_radii(training, request, workers))
    indexes = indexes_for(training, request, workers)
    answer = next(indexes).nearest(request, workers)
    while len(answer.left):
        if (taken := (index := next(indexes)).takes(answer)).any():
            rest = Request(
                queries[answer.left[taken]].astype(float), rank, radii=answer.radii[taken]
            )
            answer = answer.completed(taken, index.nearest(rest, workers))
    return answer.lists


def _guessed_radii(training: TrainingSet, request: Request, workers: Workers) -> np.ndarray:
    """Radii from a sample of the points, wide enough that few lists fall short."""
    n = training.n_points
    guides = spaced(n, max(_GUIDE_RANK, int(n * _GUIDE_RANK / (1.3 * request.rank))))
    guide = TrainingSet(training.metric, training.stored[training.tree(workers).order[guides]])
    return ranked_distances(nearest(guide, request.queries, _GUIDE_RANK, workers), _GUIDE_RANK)
