"""Finds the lists of a graph."""

from typing import Any

import numpy as np
from scipy.sparse import coo_array
from sklearn.utils import check_random_state

from fastoutlier._kernels.search.lists import Lists, ranked_distances
from fastoutlier._parallel import Workers
from fastoutlier._validation import check_choice
from fastoutlier.index.approximate import approximate_lists, bounding_lists, worth_approximating
from fastoutlier.index.search import nearest_to_own
from fastoutlier.space.training import TrainingSet

SEARCHES = ("exact", "approximate")
BOUNDS: Any = object()  # in place of a search: the cheapest lists, with an unknown recall


def search_own(
    training: TrainingSet, k: int, search: str, workers: Workers, random_state: Any = 0
) -> tuple[TrainingSet, Lists, float | None]:
    """The points that a graph keeps, their lists, and the recall of an approximate search."""
    rank = min(k + 1, training.n_points)
    if search is not BOUNDS:
        check_choice("search", search, SEARCHES)
    elif bounds := bounding_lists(training, rank, workers):
        return training, bounds, 0.0
    if search == "approximate":
        random = check_random_state(random_state)
        if worth_approximating(training, rank):
            return training, *approximate_lists(training, rank, random, workers)
    lists = nearest_to_own(training, rank, workers)
    if not training.metric.is_compiled and rank > 1 and not ranked_distances(lists, 2).all():
        return search_own(_merged(training, lists), k, search, workers)
    return training.to_keep(), lists, None


def _merged(training: TrainingSet, lists: Lists) -> TrainingSet:
    """Rows that differ are copies all the same where the metric puts them at 0."""
    from scipy.sparse.csgraph import connected_components

    lists, n = lists.compact(), training.n_points
    entries = np.flatnonzero(lists.distances == 0)
    pairs = lists.stops.searchsorted(entries, "right"), lists.points[entries]
    _, groups = connected_components(coo_array((np.ones(len(entries)), pairs), (n, n)), False)
    firsts = np.unique(groups, return_index=True)[1]
    points, point_of_row = training.points[firsts], groups[training.point_of_row]
    return TrainingSet(training.metric, points, point_of_row, slack=training.slack)
