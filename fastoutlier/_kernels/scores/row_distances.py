"""KNN's distances, in which every copy counts as a neighbour."""

from fastoutlier._kernels.jit import helper
from fastoutlier._kernels.scores.view import View


@helper
def _last_and_total(view: View, p: int) -> tuple[float, float]:
    lists, missing = view.near.lists, view.k - view.near.copies[p]
    total = last = 0.0
    entry = lists.starts[p]
    while missing > 0 and entry < lists.stops[p]:
        taken, last = min(missing, view.weights[lists.points[entry]]), lists.distances[entry]
        total += taken * last
        missing -= taken
        entry += 1
    return last, total


@helper
def kth_distance(view: View, p: int) -> float:
    return _last_and_total(view, p)[0]


@helper
def mean_distance(view: View, p: int) -> float:
    return _last_and_total(view, p)[1] / view.k
