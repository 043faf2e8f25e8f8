"""Turns lists of distinct points back into lists of rows."""

import numpy as np

from fastoutlier._kernels.jit import kernel
from fastoutlier._kernels.search.lists import Lists, sort_entries


@kernel
def nearest_rows(
    lists: Lists,
    rows: np.ndarray,
    row_starts: np.ndarray,
    indices: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Fill each line of `indices` with the nearest rows of one list, ties by row number.

    Point o's rows are `rows[row_starts[o]:row_starts[o + 1]]`, in rising order.
    """
    wanted = indices.shape[1]
    best, best_distances = np.empty(2 * wanted, np.int64), np.empty(2 * wanted)
    for p in range(len(indices)):
        count = 0
        for entry in range(lists.starts[p], lists.stops[p]):
            o, distance = lists.points[entry], lists.distances[entry]
            if count == wanted and distance > best_distances[count - 1]:
                break
            tied_from = count
            while tied_from > 0 and best_distances[tied_from - 1] == distance:
                tied_from -= 1
            for i in range(row_starts[o], min(row_starts[o + 1], row_starts[o] + wanted)):
                best[count], best_distances[count] = rows[i], distance
                count += 1
            sort_entries(best, best_distances, tied_from, count, 1)
            count = min(count, wanted)
        for i in range(count, wanted):  # only a list that was given can fall short
            best[i], best_distances[i] = -1, np.inf
        for i in range(wanted):
            indices[p, i], distances[p, i] = best[i], best_distances[i]
