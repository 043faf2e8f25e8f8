"""Splits the distances from a row to its neighbours among the columns."""

import numpy as np

from fastoutlier._kernels.jit import kernel
from fastoutlier._kernels.search.distance import CHEBYSHEV, TIE, is_squared
from fastoutlier._kernels.search.lists import Lists


@kernel
def deviation_shares(
    metric: int,
    queries: np.ndarray,
    lists: Lists,
    points: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill each line of `out` with shares that sum to 1, or with zeros if its list is empty.

    A column carries its squared gaps where the metric sums squares, the gaps that set the
    distance under Chebyshev's, and otherwise its gaps.
    """
    columns = queries.shape[1]
    for p in range(len(out)):
        widest = total = 0.0
        for entry in range(lists.starts[p], lists.stops[p]):
            for column in range(columns):
                gap = abs(queries[p, column] - points[lists.points[entry], column])
                widest = gap if gap > widest else widest
        for column in range(columns):
            out[p, column] = 0.0
        for entry in range(lists.starts[p], lists.stops[p]):
            o = lists.points[entry]
            for column in range(columns):
                gap = abs(queries[p, column] - points[o, column])
                part = gap / widest if gap > 0 else 0.0  # keeps the squares in range, and NaN out
                if metric == CHEBYSHEV:
                    part *= gap * TIE >= lists.distances[entry]
                elif is_squared(metric):
                    part *= part
                out[p, column] += weights[o] * part
                total += weights[o] * part
        if total > 0:
            for column in range(columns):
                out[p, column] /= total
