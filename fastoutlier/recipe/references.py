"""The reference rows, and how they lie among themselves."""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.auto.references import References, reference_distances
from fastoutlier._kernels.auto.small_tiles import pad_points, to_blocks

_NEAR, _NEAR_WHEN_CLEAN = 16, 4
_WIDE_DIVISOR = 10
_CENTRAL_SHARE = 0.9


class ReferenceRows(NamedTuple):
    points: np.ndarray  # whitened, in float32
    near: int
    wide: int
    spacings: np.ndarray
    is_central: np.ndarray

    def laid_out(self) -> References:
        barred = np.where(self.is_central, 0, np.inf)
        lines = (
            pad_points(line.astype(np.float32)[:, None], filler).reshape(1, -1)
            for line, filler in ((self.spacings, 0), (barred, np.inf))
        )
        return References(to_blocks(self.points, np.inf), self.near, self.wide, *lines)


def learn_references(rows: np.ndarray, clean_history: bool) -> ReferenceRows:
    """Unless history is clean, remoteness goes by many references, and not by the most remote."""
    near = min(_NEAR_WHEN_CLEAN if clean_history else _NEAR, max(len(rows) // 3, 1))
    wide = near if clean_history else max(len(rows) // _WIDE_DIVISOR, near)
    references = _plain(rows, near, wide)
    # A spacing is among distinct points: copies are no cluster.
    points, point_of_row = np.unique(rows, axis=0, return_inverse=True)
    if k := min(near, len(points) - 1):
        spacings = reference_distances(points, _plain(points, k, k).laid_out())[0]
        references.spacings[:] = spacings[point_of_row.ravel()]
    if not clean_history:
        remoteness = reference_distances(rows, references.laid_out())[0]
        limit = np.quantile(remoteness, _CENTRAL_SHARE, method="higher") * (1 + 1e-5)
        references.is_central[:] = remoteness <= limit
    return references


def _plain(rows: np.ndarray, near: int, wide: int) -> ReferenceRows:
    n = len(rows)
    return ReferenceRows(rows.astype(np.float32), near, wide, np.zeros(n), np.ones(n, bool))
