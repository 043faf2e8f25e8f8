"""Recognises an embedding among plain columns of numbers."""

import numpy as np

from fastoutlier._kernels.tallies import tally_columns
from fastoutlier._validation import as_kernel_array

FEWEST_DIMENSIONS = 64
# So many columns of one size are one thing even without signs or fractions, as pixels are.
_SURE_DIMENSIONS = 512
# In powers of two: how far a dimension's size may lie from the usual one, and a dead one's below.
_ALIKE, _DEAD = 2.0, 8.0
_NEARLY_ALL, _MOST, _RAREST_SIGN = 0.9, 0.75, 0.01


def find_embeddings(cells: np.ndarray, is_number: np.ndarray) -> list[tuple[int, int]]:
    """The start and stop of each long run of columns that hold fractions of one size around 0.

    A column's size is the geometric mean of its magnitudes, which a few wild rows hardly move.
    """
    if np.count_nonzero(is_number) < FEWEST_DIMENSIONS:
        return []
    positive, negative, fractions, exponents = tally_columns(as_kernel_array(cells))
    counts = positive + negative
    sizes = exponents / np.maximum(counts, 1)
    is_centred = np.minimum(positive, negative) > _RAREST_SIGN * counts
    is_fractional = is_number & (2 * fractions >= counts)
    found = _find_runs(is_fractional, sizes, is_centred, FEWEST_DIMENSIONS)
    return found or _find_runs(is_number, sizes, is_number, _SURE_DIMENSIONS)


def _find_runs(
    may_belong: np.ndarray, sizes: np.ndarray, is_centred: np.ndarray, fewest: int
) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(may_belong, prepend=False, append=False)).reshape(-1, 2)
    found = []
    for start, stop in edges[edges[:, 1] - edges[:, 0] >= fewest].tolist():
        offsets = sizes[start:stop] - np.quantile(sizes[start:stop], 0.5, method="higher")
        is_alike, is_dead = np.abs(offsets) <= _ALIKE, offsets < -_DEAD
        # Columns of another size at either end are the embedding's neighbours.
        first, last = np.flatnonzero(is_alike | is_dead)[[0, -1]].tolist()
        run = slice(first, last + 1)
        is_live = ~is_dead[run]
        if (
            len(is_live) >= fewest
            and is_live.mean() >= _MOST
            and is_alike[run][is_live].mean() >= _NEARLY_ALL
            and is_centred[start:stop][run][is_live].mean() >= _MOST
        ):
            found.append((start + first, start + last + 1))
    return found
