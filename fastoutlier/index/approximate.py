"""Approximate search: cells or NN-descent propose neighbours, and exact searches audit them."""

import warnings

import numpy as np

from fastoutlier._kernels.search.distance import TIE
from fastoutlier._kernels.search.lists import Lists, ranked_distances
from fastoutlier._parallel import Workers
from fastoutlier.index.cells import Audit, CellIndex, cell_search, nearest_in_cells, plan_cells
from fastoutlier.index.descent import descend
from fastoutlier.index.protocol import Answer, Request
from fastoutlier.index.search import nearest
from fastoutlier.space.training import TrainingSet

AUDITED_POINTS = 500
POOR_RECALL = 0.9
# Under this many multiplications for all pairs, an exact search is as cheap as any bound.
_WORTH_BOUNDING = 10**11


def worth_approximating(training: TrainingSet, rank: int) -> bool:
    """False where the audit and the repairs would search most points exactly anyway."""
    return training.metric.is_compiled and training.n_points > max(2 * AUDITED_POINTS, 4 * rank)


def approximate_lists(
    training: TrainingSet, rank: int, random: np.random.RandomState, workers: Workers
) -> tuple[Lists, float]:
    """Each point and about its `rank - 1` nearest others, and the share of them that are right."""
    if plan := plan_cells(training, rank, workers):
        cell_search(training, plan, workers)  # before the audit would build cells of its own
    audited = np.unique(random.randint(training.n_points, size=AUDITED_POINTS))
    exact = nearest(training, training.take(audited), rank, workers._replace(progress=False))
    if plan:
        answer, training.cells = nearest_in_cells(
            training, plan, rank, Audit(audited, exact), workers
        )
    else:
        answer = descend(training, rank, random, workers)
    lists = _mended(training, answer, rank, workers)
    if (recall := _recall(lists.select(audited), exact, rank)) < POOR_RECALL:
        warnings.warn(
            f"The approximate search found only about {recall:.0%} of the true neighbours, so "
            "scores may be far off. Use search='exact', or reduce X to fewer columns first.",
            stacklevel=2,
        )
    return lists, recall


def bounding_lists(training: TrainingSet, rank: int, workers: Workers) -> Lists | None:
    """The cheapest lists that cells give, if they serve. No distance is under that of the truth."""
    if training.n_points**2 * training.width < _WORTH_BOUNDING:
        return None
    if not (plan := plan_cells(training, rank, workers)):
        return None
    return _mended(
        training, nearest_in_cells(training, plan, rank, None, workers)[0], rank, workers
    )


def nearest_as_fitted(
    training: TrainingSet, queries: np.ndarray, rank: int, workers: Workers
) -> Lists:
    """`nearest`, but by the cells where the training points were searched by those."""
    if training.cells is None:
        return nearest(training, queries, rank, workers)
    return CellIndex(training, training.cells).nearest(Request(queries, rank), workers).lists


def _mended(training: TrainingSet, answer: Answer, rank: int, workers: Workers) -> Lists:
    if not len(answer.left):
        return answer.lists
    exact = nearest(training, training.take(answer.left), rank, workers).compact()
    return answer.completed(np.ones(len(answer.left), bool), Answer(exact, len(exact.points))).lists


def _recall(found: Lists, exact: Lists, rank: int) -> float:
    """The mean share of a true neighbourhood that was found. Ties count, as they do in scores."""
    reaches = ranked_distances(exact, rank) * TIE
    right = [
        np.count_nonzero(found.distances[start + 1 : stop] <= reach)
        for start, stop, reach in zip(found.starts, found.stops, reaches, strict=True)
    ]
    return float(np.mean(right / (exact.stops - exact.starts - 1)))


def searched_exactly(
    training: TrainingSet, lists: Lists, which: np.ndarray, rank: int, workers: Workers
) -> Lists:
    """A copy of `lists` in which the points `which` have their true neighbours."""
    if not len(which):
        return lists
    exact = nearest(training, training.take(which), rank, workers).compact()
    return lists.replaced(which, exact, len(lists.points))
