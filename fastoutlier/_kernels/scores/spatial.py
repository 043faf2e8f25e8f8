"""The two passes of SLOM. Its lists name places, and a place may hold several points."""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.jit import kernel
from fastoutlier._kernels.search.distance import EUCLIDEAN, TIE, distance
from fastoutlier._kernels.search.lists import Lists


class Residents(NamedTuple):
    """The training points. Those at place i are `points[starts[i]:starts[i + 1]]`."""

    points: np.ndarray
    starts: np.ndarray
    weights: np.ndarray
    values: np.ndarray  # the columns that are not the place


@kernel
def trimmed_distances(
    residents: Residents, lists: Lists, values: np.ndarray, selves: np.ndarray, out: np.ndarray
) -> None:
    """The mean distance to N(p) without the largest, unless that is the only one.

    `selves` has the point that each subject is, or -1.
    """
    for p in range(len(out)):
        total = largest = 0.0
        rows = 0
        for entry in range(lists.starts[p], lists.stops[p]):
            place = lists.points[entry]
            for at in range(residents.starts[place], residents.starts[place + 1]):
                o = residents.points[at]
                weight = residents.weights[o] - (o == selves[p])
                apart = distance(EUCLIDEAN, values, p, residents.values, o)
                if weight:  # the largest is kept aside, as taking it off would cost digits
                    total += (weight - 1) * apart + min(apart, largest)
                    largest = max(apart, largest)
                    rows += weight
        out[p] = total / (rows - 1) if rows > 1 else largest


@kernel
def spatial_measures(
    residents: Residents,
    lists: Lists,
    known: np.ndarray,
    own: np.ndarray,
    selves: np.ndarray,
    out: np.ndarray,
) -> None:
    """The scores, from the trimmed distances of the points, `known`, and of the subjects."""
    for p in range(len(out)):
        total, rows = 0.0, 0
        for entry in range(lists.starts[p], lists.stops[p]):
            place = lists.points[entry]
            for at in range(residents.starts[place], residents.starts[place + 1]):
                o = residents.points[at]
                weight = residents.weights[o] - (o == selves[p])
                total += weight * known[o]
                rows += weight
        mean = (total + own[p]) / (rows + 1)
        high, low = mean * TIE, mean / TIE
        lead = int(own[p] > high) - int(own[p] < low)
        for entry in range(lists.starts[p], lists.stops[p]):
            place = lists.points[entry]
            for at in range(residents.starts[place], residents.starts[place + 1]):
                o = residents.points[at]
                weight = residents.weights[o] - (o == selves[p])
                lead += weight * (int(known[o] > high) - int(known[o] < low))
        out[p] = own[p] * max(abs(lead), 1) / max(rows - 1, 1) / (1 + total / max(rows, 1))
