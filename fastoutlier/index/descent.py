"""The approximate index for what cells don't serve: NN-descent, from pynndescent."""

import os
import threading
import warnings

import numba
import numpy as np

from fastoutlier._kernels.jit import like_our_kernels
from fastoutlier._kernels.search.candidates import measure_candidates, to_single
from fastoutlier._kernels.search.distance import CHEBYSHEV, MANHATTAN, as_length
from fastoutlier._kernels.search.lists import Lists, ranked_distances
from fastoutlier._kernels.search.settle import BLURRED
from fastoutlier._memory import require_memory
from fastoutlier._parallel import Workers
from fastoutlier.index.openmp import require_threads
from fastoutlier.index.protocol import Answer
from fastoutlier.space.sampling import sampled_centre, spaced, unit_scale
from fastoutlier.space.training import TrainingSet

# Narrower graphs leave NN-descent too few paths to follow.
_LEAST_WIDTH = 21
# A point's float32 rounding may be this share of its k-distance before it needs an exact search.
_BLUR = 0.01
# Past this multiple of a usual row's extent, 8 bits per column no longer tell usual rows apart.
_WIDEST_FOR_CODES = 8
_CHUNK = 4096
_NORMS = {MANHATTAN: "manhattan", CHEBYSHEV: "chebyshev"}  # other points rank as Euclidean ones

# Numba's "workqueue" threads abort the process under concurrent callers.
_descent_lock = threading.Lock()


def _after_fork() -> None:
    global _descent_lock
    _descent_lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def descend(
    training: TrainingSet, rank: int, random: np.random.RandomState, workers: Workers
) -> Answer:
    """Lists for the points themselves, but those with too few or too coarse candidates."""
    points, code = training.points, training.metric.code
    n, width = len(points), max(rank, _LEAST_WIDTH)
    require_memory(
        10 * points.size + 60 * n * width,
        f"An approximate graph of {n:,} points with {rank - 1:,} neighbours each",
        "Lower n_neighbors, or fit on a sample and score the other rows with score_samples.",
    )
    singles, errors = _as_float32(points, code, workers)
    candidates = _descend(singles, _NORMS.get(code, "euclidean"), width, random, workers)
    del singles

    starts = np.arange(n) * (width + 1)
    room = n * (width + 1)
    lists = Lists(starts, np.empty(n, np.int64), np.empty(room, np.int32), np.zeros(room))
    workers.over_ranges(
        lambda a, b: measure_candidates(code, points, candidates[a:b], a, rank, lists), n, _CHUNK
    )
    radii = ranked_distances(lists, rank)
    lengths = as_length(code, radii)
    unsound = (lists.stops - starts < rank) | (errors > _BLUR * lengths)
    n_left = len(left := np.flatnonzero(unsound))
    return Answer(lists, room, left, np.full(n_left, BLURRED), np.full(n_left, np.inf))


def _as_float32(points: np.ndarray, code: int, workers: Workers) -> tuple[np.ndarray, np.ndarray]:
    """Points with their bulk around the origin at unit size, and each one's rounding error."""
    centre = sampled_centre(points)
    extents = np.abs(points[spaced(len(points), 256)] - centre).max(axis=1)
    scale = unit_scale(float(np.median(extents)))
    singles, errors = np.empty(points.shape, np.float32), np.empty(len(points))
    workers.over_ranges(
        lambda a, b: to_single(code, points[a:b], centre, scale, singles[a:b], errors[a:b]),
        len(points),
        _CHUNK,
    )
    return singles, errors


def _suits_codes(singles: np.ndarray) -> bool:
    """Whether NN-descent may start on 8-bit codes, which span each column's whole range."""
    return bool(max(singles.max(), -singles.min()) <= _WIDEST_FOR_CODES)


def _descend(
    singles: np.ndarray, metric: str, width: int, random: np.random.RandomState, workers: Workers
) -> np.ndarray:
    """`width` candidates for each point, which may include itself, and -1 for a gap."""
    require_threads()
    with _descent_lock, like_our_kernels(), warnings.catch_warnings():
        from pynndescent import NNDescent  # takes seconds, so only those who use it pay

        warnings.filterwarnings("ignore", "Failed to correctly find n_neighbors")
        descent = NNDescent(
            singles,
            metric=metric,
            n_neighbors=width,
            random_state=random,
            progressive_build="auto" if _suits_codes(singles) else False,
            n_jobs=min(workers.threads, numba.config.NUMBA_NUM_THREADS),
        )
        return np.array(descent.neighbor_graph[0], np.int32, order="C")
