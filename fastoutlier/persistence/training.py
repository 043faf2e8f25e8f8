"""What is saved of a training set and its metric, and of a graph over it."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastoutlier._kernels.search.lists import Lists
from fastoutlier._validation import LARGEST_VALUE, largest_magnitude
from fastoutlier.graph.neighbor_graph import NeighborGraph
from fastoutlier.persistence.cells import pack_search_cells, unpack_search_cells
from fastoutlier.persistence.record import Record, Tree
from fastoutlier.persistence.round_off import pack_round_off, unpack_round_off, unpack_slack
from fastoutlier.space.metric import Metric
from fastoutlier.space.metrics import METRICS, metric_for
from fastoutlier.space.narrowing import EXACT_TYPES, narrowed
from fastoutlier.space.sparse import Sparse
from fastoutlier.space.sparse_rows import SparseRows, check_sparse
from fastoutlier.space.training import TrainingSet

_HASHED_COLUMNS = 8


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
    if metric.is_sparse:
        points: Any = training.stored
        values = narrowed(points.data[:, None])[:, 0] if points.nnz else points.data
        arrays = {"values": values, "columns": points.indices.astype(np.int32, copy=False)}
        return tree | {"sparse": arrays | {"starts": points.indptr.astype(np.int64)}}
    if training.sources is not None:
        return tree | {"sources": training.sources, "box": np.stack(training.box)}
    return tree | ({"points": narrowed(training.stored)} if metric.has_coordinates else {})


def unpack_training(saved: Record, width: int) -> TrainingSet:
    metric = _unpack_metric(saved)
    point_of_row = saved.array("point_of_row", np.int32, (None,), 0)
    saved.require(
        point_of_row.max(initial=0) < len(point_of_row) > 1, "is out of range", "point_of_row"
    )
    prepared = not (metric.keeps_sources and saved.has("sources"))
    name = "points" if prepared else "sources"
    if saved.has("sparse"):
        metric, prepared = Sparse.like(metric), True
        points = _unpack_sparse(saved.record("sparse"), width)
    elif metric.has_coordinates:
        points = saved.typed_array(name, EXACT_TYPES, (None, width + metric.added_columns))
        saved.require(len(points) and _are_distinct(points), "is empty or holds copies", name)
    else:
        points = SparseRows((point_of_row.max() + 1, len(point_of_row)))
        saved.require(width == len(point_of_row), "has the wrong length", "point_of_row")
    rest = unpack_round_off(saved, width), unpack_slack(saved), prepared
    training = TrainingSet(metric, points, point_of_row, *rest)
    if prepared:
        # A first answer needs the box anyway, and a norm sets no bounds but on single values.
        is_norm = metric.is_compiled and metric.keeps_rows
        in_range = metric.could_prepare(np.stack(training.box) if is_norm else points)
    else:
        in_range = largest_magnitude(points) <= LARGEST_VALUE
        metric.check_sources(points)
        low, high = saved.array("box", np.float64, (2, width), -LARGEST_VALUE, LARGEST_VALUE)
        training.box = low, high
    saved.require(in_range, "is out of range for the metric", name)
    is_whole = len(training.weights) == len(points) and training.weights.all()
    saved.require(is_whole, "leaves a point out, or is out of range", "point_of_row")
    training.cells = unpack_search_cells(saved, training)
    return training


def _unpack_sparse(saved: Record, width: int) -> Any:
    values = saved.typed_array("values", EXACT_TYPES, (None,)).astype(np.float64)
    columns = saved.array("columns", np.int32, values.shape, 0, width - 1)
    starts = saved.array("starts", np.int64, (None,), 0, len(values))
    saved.require(len(starts) > 1 and (np.diff(starts) >= 0).all(), "is out of order", "starts")
    return check_sparse(SparseRows((values, columns, starts), (len(starts) - 1, width)), 1)


def _unpack_metric(saved: Record) -> Metric:
    params, learned = (
        saved.record(name).numbers() if saved.has(name) else {}
        for name in ("metric_params", "learned")
    )
    saved.require(all(map(np.ndim, learned.values())), "is not all arrays", "learned")
    return replace(metric_for(saved.text("metric", METRICS), 2, params), learned=learned)


def _are_distinct(points: np.ndarray) -> bool:
    # Sorting whole rows is slow, so only rows that share a hash are compared. A few columns
    # tell most rows apart.
    middle = max(points.shape[1] - _HASHED_COLUMNS, 0) // 2
    for columns in slice(middle, middle + _HASHED_COLUMNS), slice(None):
        words = np.add(points[:, columns], 0.0, dtype=np.float64).view(np.uint64)
        factors = np.random.default_rng(0).integers(0, 2**63, words.shape[1], np.uint64)
        hashes = words.byteswap(inplace=True) @ (factors | np.uint64(1))
        hashes = hashes.view(np.int64)  # NumPy 2.0's isin overflows on unsigned ones
        rising = np.sort(hashes)
        points = points[np.isin(hashes, rising[1:][rising[1:] == rising[:-1]])]
    return not len(points) or len(np.unique(points, axis=0)) == len(points)


def unpack_names(saved: Record, width: int) -> np.ndarray | None:
    if not saved.has("feature_names"):
        return None
    names = saved.texts("feature_names", distinct=False)
    saved.require(len(names) == width, "has the wrong length", "feature_names")
    return np.array(names, dtype=object)


def pack_graph(graph: NeighborGraph) -> Tree:
    lists, names = graph.neighborhoods.lists.compact(), graph.feature_names
    return pack_training(graph.training) | {
        "n_features": graph.training.n_features,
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
