"""Runs a declared score over the training points, or over new rows."""

import numpy as np

from fastoutlier._kernels.scores.reverse import always, listed_rows
from fastoutlier._kernels.scores.view import (
    MOST_EXTRA_TIES,
    Score,
    Step,
    View,
    new_table,
    over_subjects,
)
from fastoutlier._memory import require_memory
from fastoutlier._parallel import SERIAL, Workers
from fastoutlier.graph.neighbor_graph import CHUNK, NeighborGraph
from fastoutlier.index.protocol import TOO_MANY_TIES
from fastoutlier.index.search import reaching
from fastoutlier.space.training import TrainingSet

_GEOMETRIC_WORK = 1 << 26  # multiplications per task
_TABLED_POINTS = 128


def run_step(
    score: Score, step: Step | None, view: View, workers: Workers = SERIAL, new: bool = False
) -> np.ndarray:
    """The step's number for each subject, if there is such a step. `new` rows first get theirs."""
    if step is None:
        return np.empty(0)
    kernel = over_subjects(step, *((score.value, score.factor) if new else (None, None)))
    out, size = np.empty(len(view.near.copies)), CHUNK
    if score.geometric:
        sizes = view.near.lists.stops - view.near.lists.starts
        columns, listed = view.points.shape[1], min(sizes.mean() + 1, view.k + MOST_EXTRA_TIES)
        size = 1 + int(_GEOMETRIC_WORK / (listed**2 * (columns + 8)))

    def run(start: int, stop: int) -> None:
        own = view
        if score.geometric:
            lines = np.empty((2, sizes[start:stop].max()))
            own = view._replace(lines=lines, table=new_table(view.k, columns))
        kernel(own, start, out[start:stop])

    workers.over_ranges(run, len(out), size, "Scoring" if score.geometric else None)
    return out


def _values(score: Score, view: View, training: TrainingSet, workers: Workers) -> np.ndarray:
    """The first step. Where kernels can't measure pairs, a few subjects at a time get a table."""
    if training.metric.is_compiled or not score.measures_pairs:
        return run_step(score, score.value, view, workers)

    def run(start: int, stop: int) -> np.ndarray:
        lists = (near := view.near.select(slice(start, stop))).lists.compact()
        members, places = np.unique(lists.points, return_inverse=True)
        require_memory(24 * len(members) ** 2, "Measuring a row's neighbours", TOO_MANY_TIES)
        table, points = np.empty((0, 0)), training.points[members]
        if len(members):
            table = np.ascontiguousarray(training.metric.distances(points, points, members))
        near = near._replace(lists=lists._replace(points=places.astype(np.int32)))
        return run_step(score, score.value, view._replace(near=near, points=table))

    size = 1 + _TABLED_POINTS // max(view.k, 1)
    return np.concatenate(workers.over_ranges(run, len(view.near.copies), size, "Scoring"))


def score_graph(
    score: Score, view: View, graph: NeighborGraph, workers: Workers
) -> tuple[np.ndarray, View]:
    """The score of each distinct point, and the view with all that the steps found."""
    values = _values(score, view, graph.training, workers)
    view = view._replace(own_values=values, values=values)
    if score.factor:
        view = view._replace(factors=run_step(score, score.factor, view, workers))
    if score.counts_reverse:
        view = view._replace(reverse_counts=graph.count_reverse(workers))
    if score.term:
        total = (run_step(score, score.term, view, workers) * view.weights).sum()
        view = view._replace(summary=float(total / graph.training.n_counted))
    if score.wants_reverse:
        wanted = run_step(score, score.wants_reverse, view, workers) > 0
        view = view._replace(reverse=graph.reverse_lists(workers, wanted))
    return run_step(score, score.final, view, workers), view


def score_new_rows(
    score: Score,
    view: View,
    queries: np.ndarray,
    training: TrainingSet,
    reaches: np.ndarray,
    workers: Workers,
) -> np.ndarray:
    """The scores of rows that are no copy of a point. A point's N ends at its reach."""
    n, reverse = len(queries), view.reverse
    if score.measures_pairs and not training.metric.is_compiled:
        view.own_values[:] = _values(score, view, training, workers)
        score = score._replace(value=None)
    wanted = np.arange(n if score.counts_reverse or score.wants_reverse else 0)
    if choosy := score.wants_reverse not in (None, always):
        wanted = run_step(score, score.wants_reverse, view, workers, new=True).nonzero()[0]
    if len(wanted):
        rows = queries if len(wanted) == n else queries[wanted]
        reverse = reaching(training, rows, reaches, workers)
        if len(wanted) < n:
            starts, stops = np.zeros((2, n), np.int64)
            starts[wanted], stops[wanted] = reverse.starts, reverse.stops
            reverse = reverse._replace(starts=starts, stops=stops)
        if score.counts_reverse:
            view.reverse_counts[:] = listed_rows(reverse, view.weights)
        view = view._replace(reverse=reverse)
    return run_step(score, score.final, view, workers, new=not choosy)
