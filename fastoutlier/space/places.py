"""Places on a sphere: search their unit vectors by chord, and report the arc."""

import numpy as np

from fastoutlier._kernels.search.copies import SAME_CHORD
from fastoutlier._validation import as_kernel_array
from fastoutlier.space.angles import are_units, equalize_units
from fastoutlier.space.metric import Metric

# The largest latitude and longitude, with room for the rounding of float32.
_LIMITS = np.array([np.pi / 2, 2 * np.pi]) * (1 + 1e-6)


def unit_vectors(latitudes: np.ndarray, longitudes: np.ndarray) -> np.ndarray:
    """Of places in radians. The axes point to longitude 0, to 90 degrees east, and north."""
    ring = np.maximum(np.cos(latitudes), 0)  # a rounded pole may lie just past the true one
    return np.stack([ring * np.cos(longitudes), ring * np.sin(longitudes), np.sin(latitudes)], 1)


class Haversine(Metric):
    """The angle between two rows of latitude and longitude, all in radians."""

    keeps_rows = stands_for_rows = has_unit = False
    least_columns, added_columns = 2, 1
    copy_distance = SAME_CHORD

    def prepare(self, X: np.ndarray, first_row: int = 0) -> np.ndarray:
        if X.shape[1] != 2:
            raise ValueError(
                f"haversine takes two columns, latitude and longitude, but X has {X.shape[1]}."
            )
        if (beyond := np.abs(X := as_kernel_array(X)) > _LIMITS).any():
            row, column = divmod(int(beyond.argmax()), 2)
            raise ValueError(
                f"Row {first_row + row} of X has a {('latitude', 'longitude')[column]} of "
                f"{X[row, column]:g}, which can only be degrees. haversine takes latitude and "
                "then longitude, in radians: pass np.radians(X)."
            )
        return unit_vectors(X[:, 0], X[:, 1])

    def restore(self, points: np.ndarray, X: np.ndarray) -> np.ndarray:
        x, y, z = points.T
        longitudes = np.arctan2(y, x)
        longitudes = np.where(X[:, 1] > np.pi, longitudes % (2 * np.pi), longitudes)
        return np.stack([np.arctan2(z, np.hypot(x, y)), longitudes], axis=1)

    def along_columns(self, queries: np.ndarray, points: np.ndarray) -> np.ndarray:
        # The squared chord is the sum of the two terms of the haversine formula.
        rings = np.hypot(queries[:, 0], queries[:, 1]), np.hypot(points[:, 0], points[:, 1])
        north = np.hypot(rings[0] - rings[1], queries[:, 2] - points[:, 2])
        east = np.sqrt(np.maximum(np.square(queries - points).sum(axis=1) - north**2, 0))
        return np.stack([north, east], axis=1)

    def equalize(self, points: np.ndarray) -> None:
        equalize_units(points)

    def widest_round_off(self, points: np.ndarray, slack: float) -> float:
        return slack * float(_LIMITS.sum())

    def could_prepare(self, points: np.ndarray) -> bool:
        return points.shape[1] == 3 and bool(are_units(points).all())
