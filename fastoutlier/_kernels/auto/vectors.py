"""Puts vectors around their centre, on one scale for all dimensions."""

import math

import numpy as np

from fastoutlier._kernels.jit import kernel

_FARTHEST = 1e6  # in scales; a stray word lies there too


@kernel
def centre_vectors(
    cells: np.ndarray, centre: np.ndarray, scale: float, widths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The points, and two lines: their lengths, and their greatest sizes in `widths`.

    A gap lies at the centre. Points are rounded to float32, as the references are.
    """
    points, sizes = np.empty(cells.shape), np.empty((2, len(cells)))
    factor, narrowness = 1 / scale, 1 / widths
    for i in range(len(cells)):
        for c in range(len(centre)):
            offset = (cells[i, c] - centre[c]) * factor
            offset = min(max(offset, -_FARTHEST), _FARTHEST) if offset == offset else 0.0
            points[i, c] = np.float32(offset) + 0.0
        squares, widest = 0.0, 0.0
        for c in range(len(centre)):
            squares += points[i, c] ** 2
            widest = max(widest, abs(points[i, c]) * narrowness[c])
        sizes[0, i], sizes[1, i] = math.sqrt(squares), widest
    return points, sizes
