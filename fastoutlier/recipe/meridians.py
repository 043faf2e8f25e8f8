"""Cuts the globe open where it is emptiest, so that a longitude of -179 follows 179."""

import numpy as np

from fastoutlier.tables.places import WEST, is_longitude


def learn_meridians(numbers: np.ndarray, longitudes: np.ndarray) -> np.ndarray:
    """For each column of longitudes, the cut and the least value of its spelling; else NaN."""
    meridians = np.full((2, numbers.shape[1]), np.nan)
    for at in longitudes:
        values = numbers[is_longitude(numbers[:, at]), at]
        if not len(values):
            continue
        around = np.sort(values % 360)
        gaps = np.diff(around, append=around[0] + 360)
        cut = around[widest := gaps.argmax()] + gaps[widest] / 2
        cut += 360 * np.floor((np.median(values) - cut) / 360)  # so that most keep their value
        meridians[:, at] = cut, 0 if values.min() >= 0 and values.max() > 180 else WEST
    return meridians


def joined(numbers: np.ndarray, meridians: np.ndarray) -> np.ndarray:
    """Longitudes in the turn that begins at the cut. Impossible ones stay as they are."""
    if not len(at := np.flatnonzero(~np.isnan(meridians[0]))):
        return numbers
    numbers, values = numbers.copy(), numbers[:, at]
    turns = np.where(is_longitude(values), np.floor((values - meridians[0, at]) / 360), 0)
    numbers[:, at] = values - 360 * turns
    return numbers


def spelt(numbers: np.ndarray, meridians: np.ndarray) -> np.ndarray:
    """Expected longitudes in the range that their column uses."""
    return numbers + 360.0 * (numbers < meridians[1]) - 360.0 * (numbers > meridians[1] + 360)
