"""Builds the graph of rows."""

import warnings
from typing import Any

import numpy as np

from fastoutlier._kernels.search.lists import ranked_distances
from fastoutlier._parallel import Workers
from fastoutlier._round_off import round_off_between, snap
from fastoutlier._validation import (
    check_count,
    check_training_size,
    column_names,
)
from fastoutlier.graph.neighbor_graph import NeighborGraph
from fastoutlier.graph.searching import search_own
from fastoutlier.space.metric import Metric
from fastoutlier.space.metrics import DEFAULT_METRIC, metric_for
from fastoutlier.space.training import TrainingSet


def knn_graph(
    X: Any,
    n_neighbors: int = 20,
    *,
    metric: Any = DEFAULT_METRIC,
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    search: str = "exact",
    random_state: Any = 0,
    n_jobs: int | None = -1,
    progress: bool = False,
) -> NeighborGraph:
    """Find every row's neighbours once, for any detector to fit on at any k up to `n_neighbors`.

    Parameters
    ----------
    X : array or frame of shape (rows, columns), with at least two rows.
    n_neighbors : how many distinct points each neighbourhood reaches.
    metric, p, metric_params : as in scikit-learn: one of its names, a callable or "precomputed".
    search : "exact", or "approximate", which suits very many wide rows.
    random_state : the seed of an approximate search.
    n_jobs : threads; -1 uses every core.
    progress : whether to show a progress bar on standard error.
    """
    workers = Workers.from_n_jobs(n_jobs, progress)
    check_training_size(X)
    measure = metric_for(metric, p, metric_params)
    graph = build_graph(measure.check(X, 2), n_neighbors, measure, search, workers, random_state)
    graph.feature_names = column_names(X)
    warn_if_shrunk(n_neighbors, graph.k, graph.k + 1, "distinct points")
    return graph


def build_graph(
    X: np.ndarray,
    n_neighbors: int,
    metric: Metric,
    search: str,
    workers: Workers,
    random_state: Any = 0,
) -> NeighborGraph:
    """`knn_graph` for rows that are already checked."""
    n_neighbors = check_count("n_neighbors", n_neighbors)
    training = TrainingSet.of(X, metric, workers)
    training, lists, recall = search_own(training, n_neighbors, search, workers, random_state)
    return NeighborGraph(training, lists, n_neighbors, estimated_recall=recall)


def detector_graph(
    X: np.ndarray,
    n_neighbors: int,
    metric: Metric,
    search: str,
    workers: Workers,
    random_state: Any = 0,
) -> NeighborGraph:
    """The graph of checked rows, up to round-off."""
    graph = build_graph(X, n_neighbors, metric, search, workers, random_state)
    return without_round_off(graph, workers, random_state, X, search)


def without_round_off(
    graph: NeighborGraph,
    workers: Workers,
    random_state: Any = 0,
    X: np.ndarray | None = None,
    search: str | None = None,
) -> NeighborGraph:
    """The graph that detectors score: the given one, unless round-off parts some of its rows.

    Where the metric changes them, only the rows themselves, `X`, can show that.
    """
    training, keeps_rows = graph.training, graph.training.metric.keeps_rows
    if training.round_off is not None or not graph.k or (X is None and not keeps_rows):
        return graph
    # Such rows are each other's close neighbours, so the search has found them.
    slack = training.slack
    is_close = ranked_distances(graph.neighborhoods.lists, 1) <= training.widest_round_off
    if not is_close.any():
        return graph
    close = (
        training.take(is_close) if X is None or keeps_rows else X[is_close[training.point_of_row]]
    )
    if not (round_off := round_off_between(close, slack)):
        return graph
    rows = training.take(training.point_of_row) if X is None else X
    search = search or ("exact" if graph.estimated_recall is None else "approximate")
    settings = graph.n_neighbors, training.metric, search, workers, random_state
    graph = build_graph(snap(rows, round_off), *settings)
    graph.training.round_off, graph.training.slack = round_off, slack
    return graph


def warn_if_shrunk(n_neighbors: int, k: int, count: int, unit: str) -> None:
    if k < n_neighbors:
        warnings.warn(
            f"n_neighbors={n_neighbors} needs more {unit} than the {count} in X; using {k}.",
            stacklevel=3,
        )
