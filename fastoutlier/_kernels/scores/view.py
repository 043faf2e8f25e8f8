"""How a graph score is declared, and what its steps may read.

A step is a helper, `step(view, p)`, that gives one number for the subject p. Subjects may be
training points or new rows; the points in their lists are always training points.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from fastoutlier._kernels.bits import unsigned
from fastoutlier._kernels.jit import kernel
from fastoutlier._kernels.scores.pairs import PAIR_LANES
from fastoutlier._kernels.search.lists import NO_LISTS, Lists
from fastoutlier._kernels.search.tile import aligned_zeros

# Stands for a ratio past float64's range, as against training rows that are all equal.
LARGEST_RATIO = 1e300
SMALLEST_LENGTH = 5e-324
# A far row ties with every training point, so `View.table` holds only this many more than k.
MOST_EXTRA_TIES = 128
# In a table of fewer rows, the default rule flags clear outliers only.
FEWEST_LABELLED = 12

_NO_VALUES, _NO_TABLE = np.empty(0), np.empty((0, 0))


class Neighborhoods(NamedTuple):
    """N(p) for each subject p: its own `copies`, and every copy of each point in its list."""

    lists: Lists
    k_distances: np.ndarray
    copies: np.ndarray

    def select(self, which: np.ndarray | slice) -> "Neighborhoods":
        return Neighborhoods(self.lists.select(which), self.k_distances[which], self.copies[which])


class View(NamedTuple):
    """What is known so far. A field that the score doesn't ask for may be empty."""

    metric: int
    k: int
    constant: float
    near: Neighborhoods
    # For each point that a list names:
    weights: np.ndarray
    points: np.ndarray = _NO_TABLE
    k_distances: np.ndarray = _NO_VALUES
    values: np.ndarray = _NO_VALUES
    # For each subject:
    queries: np.ndarray = _NO_TABLE
    own_values: np.ndarray = _NO_VALUES
    factors: np.ndarray = _NO_VALUES
    reverse_counts: np.ndarray = np.empty(0, np.int64)
    reverse: Lists = NO_LISTS  # R(p), or at least its part outside N(p)
    summary: float = 0.0
    # Working space:
    lines: np.ndarray = _NO_TABLE  # two, as long as any list
    table: np.ndarray = _NO_TABLE  # a `new_table`


Step = Callable[[View, int], float]


class Score(NamedTuple):
    """A graph score. Its steps run in the order of these fields, but `final` last of all."""

    final: Step
    value: Step | None = None  # a positive length, which p's neighbours read too
    factor: Step | None = None  # a number that only p reads
    term: Step | None = None  # its mean over the training rows is the summary
    # Whether `final` reads p's reverse list. A new row is asked while its count is still 0.
    wants_reverse: Step | None = None
    constant: float = 0.0  # a parameter of the detector
    counts_reverse: bool = False  # whether it reads `reverse_counts`
    reads_near: bool = True  # whether it reads N(p), which new rows must then search for
    # How a crowd of ties is pooled: whether k-distances count as at least the distance, and
    # whether values are averaged as their inverses.
    reads_reaches: bool = False
    reads_densities: bool = False
    geometric: bool = False  # whether it reads `points` and `queries`, and has working space
    measures_pairs: bool = False  # whether `value` reads them only for distances within N(p)
    counts_rows: bool = False  # whether k counts copies too


@register_jitable
def fitting_k(k: int, n_points: int) -> int:
    """k, unless it would make each point the neighbour of all, which hides even a far one."""
    return k if n_points > k + 1 else min(max((n_points - 1) // 2, 1), n_points - 1)


@register_jitable
def fitting_row_k(k: int, n_rows: int) -> int:
    """Likewise where k counts rows, but a table too small to label keeps any k that it can."""
    return k if k < n_rows < FEWEST_LABELLED else fitting_k(k, n_rows)


def new_table(k: int, columns: int) -> np.ndarray:
    """Each line fills an odd number of whole cache lines, so that they spread over the cache."""
    width = 8 * ((k + MOST_EXTRA_TIES + PAIR_LANES + 7) // 8 | 1)
    return aligned_zeros((columns + 2, width), np.float64)


@cache
def over_subjects(step: Step, value: Step | None, factor: Step | None) -> Callable[..., None]:
    """A kernel that fills `out` with the step's numbers, from the subject `first` on.

    Nobody reads a new row's value or factor but itself, so those can be found on the way.
    """

    @kernel
    def run(view: View, first: int, out: np.ndarray) -> None:
        for i in range(len(out)):
            p = unsigned(first + i)
            if value is not None:
                view.own_values[p] = value(view, p)
            if factor is not None:
                view.factors[p] = factor(view, p)
            out[i] = step(view, p)

    return run
