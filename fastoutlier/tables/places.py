"""Finds the latitude and longitude of a place among a table's columns, and lays places out."""

import re
from collections.abc import Sequence

import numpy as np

from fastoutlier.space.places import unit_vectors
from fastoutlier.tables.identifiers import words_of

WEST, EAST = -180.0, 360.0  # longitudes run from -180 to 180, or from 0 to 360
_LATITUDE = re.compile(r"\blat(itude)?(?![a-z])|latitude")
_LONGITUDE = re.compile(r"\b(lon|long|lng|longitude)(?![a-z])|longitude")
_LEAST_IN_RANGE = 0.9


def named_places(names: Sequence[str]) -> list[tuple[int, int]]:
    """The positions of each two names that differ only in a word for latitude and for longitude."""
    likely = {at: words_of(name) for at, name in enumerate(names) if "l" in name.lower()}
    latitudes, longitudes = (
        {word.sub("*", name): at for at, name in likely.items() if len(word.findall(name)) == 1}
        for word in (_LATITUDE, _LONGITUDE)
    )
    return [(at, longitudes[rest]) for rest, at in latitudes.items() if rest in longitudes]


def places_in(cells: np.ndarray, named: np.ndarray) -> np.ndarray:
    """The named pairs of cells that hold degrees, a few slips aside."""

    def holds_degrees(pair: np.ndarray) -> bool:
        known = cells[:, pair][np.isfinite(cells[:, pair]).all(axis=1)]
        fits = (np.abs(known[:, 0]) <= 90) & is_longitude(known[:, 1])
        return len(known) > 0 and bool(fits.mean() >= _LEAST_IN_RANGE)

    return named[np.array([*map(holds_degrees, named)], bool)]


def is_longitude(values: np.ndarray) -> np.ndarray:
    return (values >= WEST) & (values <= EAST)


def centre_and_spread(degrees: np.ndarray) -> tuple[np.ndarray, float]:
    """The mean place, and the scale at which places vary as much as two other columns."""
    degrees = degrees[np.isfinite(degrees).all(axis=1)]
    degrees = degrees[np.lexsort(degrees.T)]  # which frees the sums from the order of the rows
    x, y, z = unit_vectors(*np.radians(degrees).T).mean(axis=0)
    centre = np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])
    offsets = on_globe(degrees, centre)
    offsets -= offsets[0].copy()  # so that equal places have no spread at all
    reach = np.abs(offsets).max() or 1.0  # dividing by it keeps the squares from overflowing
    return centre, float(reach * np.sqrt(np.var(offsets / reach, axis=0).sum() / 2)) or 1.0


def on_globe(degrees: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """How far north, east and down each place lies from the centre, in degrees of the equator.

    A value that no place can have lies off the globe by its excess, so it can't wrap out of sight.
    """
    valid = degrees.clip([-90, WEST], [90, EAST])
    x, y, z = unit_vectors(*np.radians(valid - [0, centre[1]]).T).T
    cosine, sine = np.cos(tilt := np.radians(centre[0])), np.sin(tilt)
    offsets = np.degrees(np.stack([z * cosine - x * sine, y, 1 - x * cosine - z * sine], axis=1))
    offsets[:, :2] += degrees - valid
    return offsets
