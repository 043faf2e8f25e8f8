"""How the scaled columns of a sample vary together."""

import numpy as np

from fastoutlier._kernels.auto.linear import LowRank, fill_gaps

_LEAST_NOISE, _CONCEALED_NOISE = 0.0005, 0.2
_ROWS_PER_FREEDOM = 45
_ROUNDS_WITH_GAPS = 4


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
