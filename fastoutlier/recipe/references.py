"""Chooses the reference rows, and learns how they lie among themselves."""

import numpy as np

from fastoutlier._kernels.auto.references import References, reference_distances
from fastoutlier._kernels.auto.small_tiles import pad_points, to_blocks

_NEAR, _NEAR_WHEN_CLEAN = 16, 4
_WIDE_DIVISOR = 10
_CENTRAL_SHARE = 0.9


def learn_references(rows: np.ndarray, columns: np.ndarray, clean_history: bool) -> References:
    """Unless history is clean, remoteness goes by many references, and not by the most remote."""
    near = min(_NEAR_WHEN_CLEAN if clean_history else _NEAR, max(len(rows) // 3, 1))
    wide = near if clean_history else max(len(rows) // _WIDE_DIVISOR, near)
    references = _plain(rows, columns, near, wide)
    # A spacing is among distinct points: copies are no cluster.
    points, point_of_row = np.unique(rows, axis=0, return_inverse=True)
    if k := min(near, len(points) - 1):
        spacings = reference_distances(points, _plain(points, columns, k, k))[0]
        references.spacings[0, : len(rows)] = spacings[point_of_row.ravel()]
    if not clean_history:
        remoteness = reference_distances(rows, references)[0]
        limit = np.quantile(remoteness, _CENTRAL_SHARE, method="higher") * (1 + 1e-5)
        references.barred[0, : len(rows)][remoteness > limit] = np.inf
    return references


def _plain(rows: np.ndarray, columns: np.ndarray, near: int, wide: int) -> References:
    zeros = np.zeros((len(rows), 1), np.float32)
    lines = (pad_points(zeros, filler).reshape(1, -1) for filler in (0, np.inf))
    return References(
        to_blocks(rows[:, columns].astype(np.float32), np.inf), columns, near, wide, *lines
    )
