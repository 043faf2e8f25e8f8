"""How the scaled columns of a sample vary together."""

import math

import numpy as np

from fastoutlier._kernels.auto.linear import LowRank, fill_gaps

_LEAST_NOISE, _CONCEALED_NOISE = 0.0005, 0.2
_ROWS_PER_FREEDOM = 45
_ROUNDS_WITH_GAPS = 4
_LEAST_RIDGE = 0.2
# The widest axis often runs between clusters, and they must not be pressed into one.
_LEAST_FACTOR = 0.2
# Once ties conceal this share of its variance, a column has this much of a usual one's weight.
_FILLED, _FILLED_WEIGHT = 0.65, 0.27


def learn_precision(sample: np.ndarray, concealed: np.ndarray) -> LowRank:
    """The inverse covariance of centred rows with gaps. Some of what ties conceal is noise."""
    gaps, noise = np.isnan(sample), _CONCEALED_NOISE * concealed + _LEAST_NOISE
    filled = np.where(gaps, 0.0, sample)
    for _ in range(_ROUNDS_WITH_GAPS if gaps.any() else 1):
        variances, axes = _principal_axes(filled / np.sqrt(noise))
        ridge = _ridge(variances, 1.0, len(sample) / _ROWS_PER_FREEDOM)
        base = 1 / (ridge * noise)
        precision = LowRank.of(base, axes * np.sqrt(base), -variances / (variances + ridge))
        fill_gaps(filled := sample.copy(), precision)
    return precision


def learn_whitening(sample: np.ndarray, concealed: np.ndarray) -> LowRank:
    """Evens out the variances along the principal axes of the central half of the rows."""
    sizes = np.abs(sample - np.median(sample, axis=0)).sum(axis=1)
    central = sample[sizes <= np.median(sizes) * (1 + 1e-6)]
    variances, axes = _principal_axes(central - central.mean(axis=0))
    varying = max(int((np.ptp(sample, axis=0) > 1e-6).sum()), 1)
    # Scaled columns have no unit, so this is no absolute size.
    variances *= varying / variances.sum() if variances.sum() > 1e-12 else 0
    ridge = _ridge(variances, _LEAST_RIDGE, len(central) / (4 * math.sqrt(varying)))
    factors = np.maximum(np.sqrt(ridge / (variances + ridge)), _LEAST_FACTOR)
    # The central rows never vary in a column that one value fills, so nothing would shrink it, and
    # all its other values would be remote.
    usual = math.sqrt(ridge / (1 + ridge))
    weights = 1 + (usual * _FILLED_WEIGHT - 1) * np.minimum(concealed / _FILLED, 1) ** 2
    return LowRank.of(weights, axes * np.sqrt(weights), factors - 1)


def _principal_axes(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if len(rows) > rows.shape[1]:
        variances, axes = np.linalg.eigh(rows.T @ rows / len(rows))
        return np.maximum(variances, 0), axes.T
    _, singular_values, axes = np.linalg.svd(rows, full_matrices=False)
    return singular_values**2 / len(rows), axes


def _ridge(variances: np.ndarray, least: float, most_freedom: float) -> float:
    """A close fit to few rows would draw them together, and make every new row look odd."""
    while (variances / (variances + least)).sum() > most_freedom:
        least *= 1.25
    return least
