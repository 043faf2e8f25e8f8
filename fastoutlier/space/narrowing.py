"""Finds the smallest type that holds given rows exactly."""

import numpy as np

from fastoutlier.space.copies import CHUNK_VALUES

# By size. Float64 holds each of them exactly.
EXACT_TYPES = tuple(map(np.dtype, ("u1", "i1", "u2", "i2", "f2", "f4", "u4", "i4", "f8")))


def narrowest_type(rows: np.ndarray) -> np.dtype:
    return next((kind for kind in EXACT_TYPES[:-1] if _holds(kind, rows)), EXACT_TYPES[-1])


def narrowed(rows: np.ndarray) -> np.ndarray:
    return rows.astype(narrowest_type(rows), copy=False)


def _holds(kind: np.dtype, rows: np.ndarray) -> bool:
    size = 1 + CHUNK_VALUES // 16 // rows.shape[1]  # most types fail on the first part
    parts = (rows[start : start + size] for start in range(0, len(rows), size))
    with np.errstate(all="ignore"):
        return kind == rows.dtype or all(
            np.array_equal(part.astype(kind), part, equal_nan=True) for part in parts
        )
