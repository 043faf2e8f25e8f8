"""A sample of rows that depends on neither their order nor the columns' units."""

import numpy as np

# Up to this many tied rows are sorted on all columns at once.
_FEW_ROWS = 256


def sample_by_value(X: np.ndarray, count: int, random: np.random.RandomState) -> np.ndarray:
    """Positions of up to `count` rows: one at random from each equal stretch of the sorted rows."""
    count = min(count, len(X))
    edges = np.arange(count + 1) * len(X) // count
    ranks = random.randint(edges[:-1], edges[1:])
    # Column by column, sort only those runs of tied rows that hold a wanted rank.
    order, runs = np.arange(len(X)), [(0, len(X), 0)]
    while runs:
        start, stop, column = runs.pop()
        rows = order[start:stop]
        if len(rows) <= _FEW_ROWS:
            rows[:] = rows[np.lexsort(X[rows, column:].T[::-1])]
            continue
        values = X[rows, column]
        by_value = values.argsort()
        rows[:], values = rows[by_value], values[by_value]
        if column + 1 < X.shape[1]:
            wanted = np.unique(values[ranks[slice(*ranks.searchsorted([start, stop]))] - start])
            starts, stops = (
                start + values.searchsorted(wanted, side) for side in ("left", "right")
            )
            tied = stops - starts > 1
            runs += [(a, b, column + 1) for a, b in zip(starts[tied], stops[tied], strict=True)]
    return order[ranks]
