"""Describes the fields of a fitted state, so that it can be saved, and checked when loaded."""

import sys
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np

FINITE, TINY = sys.float_info.max, 5e-324

# A function gets the fields before this one, the sizes that are known, and the `detector`.
Bound = float | Callable[[Any], float]


class Within(NamedTuple):
    """The range of a number, or of an array's values. It annotates the field.

    `shape` names an array's sizes: "columns", a training set's "rows" and "points", or any other
    word, which the first array that uses it settles.
    """

    low: Bound = 0
    high: Bound = FINITE
    shape: tuple[str, ...] = ()
    dtype: type = np.float64
    gaps: bool = False  # whether NaN may stand among the values
    by_point: bool = False  # whether the state holds it once for each point, and not for each row


PerPoint = Annotated[np.ndarray, Within(shape=("points",))]
