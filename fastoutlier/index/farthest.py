"""Exact distances to the farthest training point."""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.pcod.farthest import UNDECIDED, Shells, fill_shells, find_farthest
from fastoutlier._kernels.search.blocks import Precision, new_blocks
from fastoutlier._kernels.search.distance import EUCLIDEAN, is_squared, paired_distances
from fastoutlier._kernels.search.lists import group_by
from fastoutlier._kernels.search.tile import LANES
from fastoutlier._parallel import Workers
from fastoutlier.index import plan
from fastoutlier.index.farthest_scan import scanned_distances
from fastoutlier.space.sampling import spaced, unit_scale
from fastoutlier.space.training import TrainingSet

# Exact distances that a filter may ask for, before a query is handed to float64.
_PATIENCE = 200
# Multiplications per task if nothing is pruned.
_TASK_WORK = 10**10
# A scan wins where the tree measures this share of the blocks, for enough rows to repay its grid.
_TREE_SHARE, _LEAST_SCANNED = 0.4, 2000


class _Layout(NamedTuple):
    centre: np.ndarray
    radii: np.ndarray  # the points' distances from it


def farthest_distances(training: TrainingSet, queries: np.ndarray, workers: Workers) -> np.ndarray:
    """Each query's distance to its farthest point. Fastest when close queries are adjacent."""
    if _should_scan(training, queries):
        metric, points = training.metric.code, training.points
        centre, own = _layout(training)
        radii = own, own if queries is points else _radii(metric, queries, centre)
        distances = scanned_distances(metric, points, queries, centre, radii, _PATIENCE, workers)
    else:
        distances = _search(training, queries, np.float32, _PATIENCE, workers)
    if len(tied := np.flatnonzero(distances == UNDECIDED)):
        distances[tied] = _search(training, queries[tied], np.float64, 2**62, workers)
    if training.has_zero_row:  # which may be the farthest, though the search took it as near
        np.maximum(distances, queries.any(axis=1), out=distances)
    return distances


def _should_scan(training: TrainingSet, queries: np.ndarray) -> bool:
    """Whether a few probes find that the tree measures too many of the blocks."""
    points = training.points
    if not is_squared(training.metric.code) or plan.STRATEGY == "tree":
        return False
    if plan.STRATEGY or len(queries) < _LEAST_SCANNED or len(queries) * points.size < 10**9:
        return bool(plan.STRATEGY)
    probes, shells = queries[spaced(len(queries), LANES)], _shells(training, np.float32)
    measured = find_farthest(shells, points, probes, _PATIENCE, np.empty(LANES))
    return measured / shells.order.size > _TREE_SHARE / (2 if queries is points else 1)


def _layout(training: TrainingSet) -> _Layout:
    def build() -> _Layout:
        sample = np.sort(training.points[spaced(training.n_points, 1023)], axis=0)
        centre = sample[len(sample) // 2].copy()
        return _Layout(centre, _radii(training.metric.code, training.points, centre))

    return training.built(_Layout, build)


def _shells(training: TrainingSet, dtype: type) -> Shells:
    arguments = training.points, training.metric.code, *_layout(training), dtype
    return training.built((Shells, dtype), lambda: _build_shells(*arguments))


def _radii(metric: int, X: np.ndarray, centre: np.ndarray) -> np.ndarray:
    metric = EUCLIDEAN if is_squared(metric) else metric
    return paired_distances(metric, X, np.arange(len(X)), centre[None], np.zeros(len(X), int))


def _search(
    training: TrainingSet, queries: np.ndarray, dtype: type, patience: int, workers: Workers
) -> np.ndarray:
    shells, points = _shells(training, dtype), training.points
    out = np.empty(len(queries))
    workers.over_ranges(
        lambda a, b: find_farthest(shells, points, queries[a:b], patience, out[a:b]),
        len(queries),
        LANES * min(1 + _TASK_WORK // (LANES * points.size), 128),
        "Farthest rows",
    )
    return out


def _build_shells(
    points: np.ndarray, metric: int, centre: np.ndarray, radii: np.ndarray, dtype: type
) -> Shells:
    n, columns = points.shape
    scale = unit_scale(radii.max())

    # Each shell is as large as all those outside it. Within one, points keep the index's order,
    # in which close points are adjacent.
    shell_of = np.empty(n, np.int32)
    shell_of[np.argsort(-radii)] = np.frexp(np.arange(n) // LANES)[1]
    order = group_by(shell_of, 32)[0]
    order = np.pad(order, (0, -n % LANES), "edge").reshape(-1, LANES)
    n_nodes = 2 << (len(order) - 1).bit_length()
    precision = Precision(metric, scale, relative=0.0, per_query=1.0, absolute=0.0)
    blocks = new_blocks(len(order), n_nodes, centre, dtype, precision)
    doubt = 1 - 4 * (columns + 8) * 2.0**-23 if dtype is np.float32 else 1.0
    shells = Shells(blocks, doubt, order, radii=np.full(n_nodes, -1.0))
    fill_shells(shells, points, radii * scale)
    return shells
