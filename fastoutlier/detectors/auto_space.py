"""The space in which AutoDetector measures: columns scaled, softened, then decorrelated."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from fastoutlier._kernels.auto.references import ROUNDING, embed
from fastoutlier._kernels.auto.small_tiles import pad_points, to_blocks
from fastoutlier._kernels.search.distance import TIE
from fastoutlier._parallel import SERIAL, Workers
from fastoutlier._validation import LARGEST_VALUE, as_kernel_array
from fastoutlier.detectors.state import Within

# Far beyond any value in this space, and far short of an overflow in its sums.
FARTHEST = 1e30
_CLIPPED_SHARE = 0.01
_CENTRAL_SHARE = 0.75
_LEAST_RIDGE = 0.1
# The widest axis often runs between clusters, and they must not be pressed into one.
_LEAST_FACTOR = 0.2
_VALUES_PER_TASK = 1 << 17


class Space(NamedTuple):
    """A row becomes z, its softened deviations, and then `z + (z @ axes.T * shrinks) @ axes`."""

    centres: Annotated[np.ndarray, Within(-LARGEST_VALUE, LARGEST_VALUE, ("columns",))]
    scales: Annotated[np.ndarray, Within(shape=("columns",))]  # zero for a constant column
    surprise: Annotated[float, Within(0, FARTHEST)]  # the scaled size of any other value there
    axes: Annotated[np.ndarray, Within(-2, 2, ("axes", "columns"))]
    shrinks: Annotated[np.ndarray, Within(-1, 0, ("axes",))]

    @classmethod
    def of(cls, X: np.ndarray, sample: np.ndarray, workers: Workers) -> "Space":
        """Scales come from all the checked rows X, and correlations from a sample of them."""
        step = max(1, _VALUES_PER_TASK // len(X))
        parts = workers.over_ranges(lambda a, b: _center_and_scale(X[:, a:b]), X.shape[1], step)
        centers, scales = np.concatenate(parts, axis=1)
        # One differing row among n would have a scaled size of about n / 2.
        plain = cls(centers, scales, len(X) / 2, np.zeros((1, X.shape[1])), np.zeros(1))
        axes, shrinks = _decorrelation(plain.embed(sample, SERIAL), int((scales > 0).sum()))
        return plain._replace(axes=axes, shrinks=shrinks)

    def embed(self, X: np.ndarray, workers: Workers) -> np.ndarray:
        """Checked rows, in this space."""
        onto_axes = to_blocks(self.axes * self.shrinks[:, None])
        from_axes, out = to_blocks(pad_points(self.axes).T), np.empty(X.shape)
        columns = as_kernel_array(self.centres), as_kernel_array(self.scales), float(self.surprise)
        workers.over_ranges(
            lambda a, b: embed(as_kernel_array(X[a:b]), *columns, onto_axes, from_axes, out[a:b]),
            len(X),
            max(16, _VALUES_PER_TASK // X.shape[1]),
        )
        return out


def _center_and_scale(X: np.ndarray) -> np.ndarray:
    """Each column's median, and its mean absolute deviation once the extremes are clipped."""
    values = np.array(X.T, np.float64, order="C")
    values.sort(axis=1)  # which also frees the sums from the order of the rows
    n = len(X)
    centers = (values[:, (n - 1) // 2] + values[:, n // 2]) / 2
    values -= centers[:, None]
    noise, clipped = 2 * ROUNDING * np.abs(centers), math.ceil(_CLIPPED_SHARE * n)
    constant = values[:, -1] - values[:, 0] <= noise / 2
    # A rare value is all the spread that some columns have, so those keep their extremes.
    spread = values[:, -1 - clipped] - values[:, clipped] > noise
    values[spread, :clipped] = values[spread, clipped, None]
    values[spread, -clipped:] = values[spread, -1 - clipped, None]
    values -= values.mean(axis=1, keepdims=True)
    return np.array([centers, np.where(constant, 0, np.abs(values, out=values).mean(axis=1))])


def _decorrelation(sample: np.ndarray, varying: int) -> tuple[np.ndarray, np.ndarray]:
    """The principal axes of the central rows, and the shrinks that even out their variances."""
    sizes = np.abs(sample).sum(axis=1)
    central = sample[sizes <= np.quantile(sizes, _CENTRAL_SHARE) * TIE]
    central = central - central[0]  # equal rows must leave exact zeros
    _, singular_values, axes = np.linalg.svd(central - central.mean(axis=0), full_matrices=False)
    variances = singular_values**2
    if variances.sum() <= ROUNDING:  # scaled columns have no unit, so this is no absolute size
        return axes, np.zeros(len(axes))
    variances *= varying / variances.sum()
    # A close fit to few rows would draw them together, and make every other row look remote.
    ridge, most_freedom = _LEAST_RIDGE, len(central) / (4 * math.sqrt(varying))
    while (variances / (variances + ridge)).sum() > most_freedom:
        ridge *= 1.25
    return axes, np.maximum(np.sqrt(ridge / (variances + ridge)), _LEAST_FACTOR) - 1
