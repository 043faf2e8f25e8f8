"""Exact distances to the farthest point of an index."""

from weakref import WeakKeyDictionary

import numpy as np

from fastoutlier._kernels.pcod.farthest import UNDECIDED, Shells, fill_shells, find_farthest
from fastoutlier._kernels.search.blocks import Precision, new_blocks
from fastoutlier._kernels.search.distance import COSINE, EUCLIDEAN, paired_distances
from fastoutlier._kernels.search.lists import group_by
from fastoutlier._kernels.search.tile import LANES
from fastoutlier._parallel import Workers
from fastoutlier.neighbors.build import spaced, unit_scale
from fastoutlier.neighbors.exact import ExactIndex
from fastoutlier.neighbors.metrics import METRICS

# Exact distances that float32 may ask for, before a query is handed to float64.
_PATIENCE = 200
# Multiplications per task if nothing is pruned.
_TASK_WORK = 10**10

# Built on first use, and no part of a saved model.
_shells_of: WeakKeyDictionary[ExactIndex, dict[type, Shells]] = WeakKeyDictionary()


def farthest_distances(index: ExactIndex, queries: np.ndarray, workers: Workers) -> np.ndarray:
    """Each query's distance to its farthest point. Fastest when close queries are adjacent."""
    distances = _search(index, queries, np.float32, _PATIENCE, workers)
    if len(tied := np.flatnonzero(distances == UNDECIDED)):
        distances[tied] = _search(index, queries[tied], np.float64, 2**62, workers)
    return distances


def _search(
    index: ExactIndex, queries: np.ndarray, dtype: type, patience: int, workers: Workers
) -> np.ndarray:
    built, points = _shells_of.setdefault(index, {}), index.points
    if dtype not in built:
        built[dtype] = _build_shells(points, METRICS[index.metric], dtype)
    out = np.empty(len(queries))
    workers.over_ranges(
        lambda a, b: find_farthest(built[dtype], points, queries[a:b], patience, out[a:b]),
        len(queries),
        LANES * min(1 + _TASK_WORK // (LANES * points.size), 128),
        "Farthest rows",
    )
    return out


def _build_shells(points: np.ndarray, metric: int, dtype: type) -> Shells:
    n, columns = points.shape
    sample = np.sort(points[spaced(n, 1023)], axis=0)
    centre = sample[len(sample) // 2].copy()
    length_metric = EUCLIDEAN if metric == COSINE else metric
    radii = paired_distances(length_metric, points, np.arange(n), centre[None], np.zeros(n, int))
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
