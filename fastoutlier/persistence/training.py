"""What is saved of a training set and its metric, and of a graph over it."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastoutlier._kernels.search.lists import Lists
from fastoutlier._validation import LARGEST_VALUE
from fastoutlier.graph.neighbor_graph import NeighborGraph
from fastoutlier.persistence.cells import pack_search_cells, unpack_search_cells
from fastoutlier.persistence.record import Record, Tree
from fastoutlier.persistence.round_off import pack_round_off, unpack_round_off, unpack_slack
from fastoutlier.space.metric import Metric
from fastoutlier.space.metrics import METRICS, metric_for
from fastoutlier.space.sparse_rows import SparseRows
from fastoutlier.space.training import TrainingSet


def pack_metric_params(params: dict[str, Any]) -> Tree:
    if any(map(callable, params.values())):
        raise TypeError("A callable metric can't be saved, as a file holds no code. Pickle it.")
    return {name: np.asarray(v, float) if np.ndim(v) else v for name, v in params.items()}


def pack_training(training: TrainingSet) -> Tree:
    metric, rows = training.metric, training.point_of_row.astype(np.int32, copy=False)
    tree = pack_metric_params({"metric": metric.name}) | {"learned": metric.learned}
    tree |= {"metric_params": pack_metric_params(metric.params), "point_of_row": rows}
    tree |= pack_search_cells(training)
    tree |= {"slack": training.slack, **pack_round_off(training.round_off or ())}
    return tree | ({"points": training.points} if metric.has_coordinates else {})


def unpack_training(saved: Record, width: int) -> TrainingSet:
    metric = _unpack_metric(saved)
    point_of_row = saved.array("point_of_row", np.int32, (None,), 0)
    saved.require(
        point_of_row.max(initial=0) < len(point_of_row) > 1, "is out of range", "point_of_row"
    )
    if metric.has_coordinates:
        points = saved.array("points", np.float64, (None, width), gaps=True)
        saved.require(len(points) and _are_distinct(points), "is empty or holds copies", "points")
    else:
        points = SparseRows((point_of_row.max() + 1, len(point_of_row)))
        saved.require(width == len(point_of_row), "has the wrong length", "point_of_row")
    saved.require(metric.could_prepare(points), "is out of range for the metric", "points")
    round_off = unpack_round_off(saved, width)
    training = TrainingSet(metric, points, point_of_row, round_off, unpack_slack(saved))
    is_whole = len(training.weights) == len(points) and training.weights.all()
    saved.require(is_whole, "leaves a point out, or is out of range", "point_of_row")
    training.cells = unpack_search_cells(saved, training)
    return training


def _unpack_metric(saved: Record) -> Metric:
    params, learned = (
        saved.record(name).numbers() if saved.has(name) else {}
        for name in ("metric_params", "learned")
    )
    saved.require(all(map(np.ndim, learned.values())), "is not all arrays", "learned")
    return replace(metric_for(saved.text("metric", METRICS), 2, params), learned=learned)


def _are_distinct(points: np.ndarray) -> bool:
    # Sorting whole rows is slow, so only rows that share a hash are compared.
    factors = np.random.default_rng(0).integers(0, 2**63, points.shape[1], np.uint64) | np.uint64(1)
    hashes = (points + 0.0).view(np.uint64).byteswap(inplace=True) @ factors
    _, group, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
    suspects = points[sizes[group] > 1]
    return len(np.unique(suspects, axis=0)) == len(suspects)


def unpack_names(saved: Record, width: int) -> np.ndarray | None:
    if not saved.has("feature_names"):
        return None
    names = saved.texts("feature_names", distinct=False)
    saved.require(len(names) == width, "has the wrong length", "feature_names")
    return np.array(names, dtype=object)


def pack_graph(graph: NeighborGraph) -> Tree:
    lists, names = graph.neighborhoods.lists.compact(), graph.feature_names
    return pack_training(graph.training) | {
        "n_features": graph.training.width,
        "feature_names": None if names is None else list(names),
        "n_neighbors": graph.n_neighbors,
        "estimated_recall": graph.estimated_recall,
        "sizes": lists.stops - lists.starts,
        "neighbors": lists.points,
        "distances": lists.distances,
    }


def unpack_graph(saved: Record) -> NeighborGraph:
    training = unpack_training(saved, width := saved.integer("n_features", 1))
    training.round_off = None  # a detector's fit looks for it
    n, k = training.n_points, saved.integer("n_neighbors", 1)
    # Only given lists may fall short, where they hold copies.
    least = min(k if training.metric.has_coordinates else 1, n - 1)
    sizes = saved.array("sizes", np.int64, (n,), least, n - 1)
    starts, shape = np.cumsum(sizes) - sizes, (int(sizes.sum()),)
    others = saved.array("neighbors", np.int32, shape, 0, n - 1)
    distances = saved.array("distances", np.float64, shape, 5e-324, width * 4 * LARGEST_VALUE)
    points, distances = np.insert(others, starts, np.arange(n)), np.insert(distances, starts, 0.0)
    is_sorted = (np.diff(distances) >= 0) | (distances[1:] == 0)
    is_own = others == np.repeat(np.arange(n), sizes)
    saved.require(is_sorted.all() and not is_own.any(), "is no set of sorted lists", "neighbors")
    lists = Lists(starts := starts + np.arange(n), starts + sizes + 1, points, distances)
    is_approximate = saved.has("estimated_recall") and training.metric.is_compiled
    recall = saved.number("estimated_recall", 0, 1) if is_approximate else None
    return NeighborGraph(training, lists, k, unpack_names(saved, width), recall)
