"""Carries points to a float32 search, and turns the candidates that it finds into lists."""

import numpy as np

from fastoutlier._kernels.jit import kernel
from fastoutlier._kernels.search.distance import add_to_norm, fill_distances, finish_norm
from fastoutlier._kernels.search.lists import Lists, end_of_ties, sort_entries

# Coordinates outside this range have squares that float32 cannot add up.
_TINY, _HUGE = 2.0**-50, 2.0**50


@kernel
def to_single(
    metric: int,
    points: np.ndarray,
    centre: np.ndarray,
    scale: float,
    out: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Write centred, scaled float32 points, and how far each may be off in the data's unit."""
    for p in range(len(points)):
        norm = 0.0
        for column in range(points.shape[1]):
            value = (points[p, column] - centre[column]) * scale
            out[p, column] = min(max(value, -_HUGE), _HUGE)
            norm = add_to_norm(metric, norm, value)
        norm = finish_norm(metric, norm)
        errors[p] = (norm * 2.0**-24 + _TINY) / scale if norm < _HUGE else np.inf


@kernel
def measure_candidates(
    metric: int, points: np.ndarray, candidates: np.ndarray, first: int, rank: int, out: Lists
) -> None:
    """List each point, numbered from `first`, and then its nearest candidates by exact distance.

    A candidate of -1 is a gap. A list with too many gaps comes out shorter than `rank`.
    """
    for i in range(len(candidates)):
        p = first + i
        start = out.starts[p]
        out.points[start], out.distances[start] = p, 0.0
        stop = start + 1
        for o in candidates[i]:
            if o >= 0 and o != p:
                out.points[stop] = o
                stop += 1
        others, lengths = out.points[start + 1 : stop], out.distances[start + 1 : stop]
        fill_distances(metric, points, p, points, others, len(others), lengths)
        sort_entries(out.points, out.distances, start, stop, 1)
        if stop - start >= rank:
            stop = end_of_ties(out.distances, start, stop, rank)
        out.stops[p] = stop
