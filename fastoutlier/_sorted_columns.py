"""Visit each column's sorted values, a few columns at a time so that the copies stay small."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from fastoutlier._parallel import Workers

T = TypeVar("T")
_VALUES_PER_TASK = 1 << 17


def over_sorted_columns(
    visit: Callable[[int, np.ndarray], T], X: np.ndarray, workers: Workers
) -> list[T]:
    """`visit(position, rising float64 values)` for each column of X, which has rows."""

    def visit_part(start: int, stop: int) -> list[T]:
        columns = np.array(X[:, start:stop].T, np.float64, order="C")
        columns.sort()
        return [
            visit(at, values[: values.searchsorted(np.inf)])  # stray words and gaps come last
            for at, values in enumerate(columns, start)
        ]

    width = X.shape[1]
    size = max(min(4, width // (2 * workers.threads)), 1, _VALUES_PER_TASK // len(X))
    return [one for part in workers.over_ranges(visit_part, width, size) for one in part]
