"""Flow distribution probabilities (FDPs) of windows, and the divergences between them."""

import numpy as np

from fastoutlier._kernels.jit import helper, kernel

BINS = 41
RAW_SMOOTHING = 1e-6
_BINS_PER_SPREAD = 2.0
_REACH = 8.0  # spreads; larger deviations are squeezed inside it, keeping their order

_GAUSSIANS = np.exp(-0.5 * (np.subtract.outer(range(BINS), range(BINS)) / _BINS_PER_SPREAD) ** 2)
_GAUSSIANS /= _GAUSSIANS.sum(axis=1, keepdims=True)


@kernel
def smoothed_fdp(
    flows: np.ndarray, profile: np.ndarray, spread: float, level: float, fdp: np.ndarray
) -> None:
    """Write the smoothed histogram of a window's standardised flows, and its logarithm.

    `fdp` is (2, BINS). NaN flows are left out.
    """
    root_level = np.sqrt(level)
    # The square root of a Poisson count has a spread of one half.
    inverse_spread = 1.0 / max(spread * root_level, 0.5)
    positions = np.empty(len(flows))
    for step in range(len(flows)):
        root = np.sqrt(np.float64(flows[step]))
        deviation = (root - root_level * profile[step]) * inverse_spread
        squeezed = deviation / np.sqrt(1.0 + (deviation / _REACH) ** 2)
        positions[step] = BINS // 2 + squeezed * _BINS_PER_SPREAD
    shares, weights = fdp[0], fdp[1]
    shares[:] = 0.0
    weights[:] = 0.0
    n_flows = 0
    for position in positions:
        if not np.isnan(position):
            below = int(position)
            weights[below] += below + 1 - position
            weights[below + 1] += position - below
            n_flows += 1
    for centre in range(BINS):
        if weights[centre]:
            weight = weights[centre] / n_flows
            for b in range(BINS):
                shares[b] += weight * _GAUSSIANS[centre, b]
    for b in range(BINS):
        fdp[1, b] = np.log(shares[b])


@helper
def _term(first: np.ndarray, second: np.ndarray, b: int) -> float:
    return (first[0, b] - second[0, b]) * (first[1, b] - second[1, b])


@helper
def smoothed_divergence(first: np.ndarray, second: np.ndarray) -> float:
    """The mean of both KL divergences between two results of `smoothed_fdp`."""
    # Four sums, since each addition to one must wait for the last.
    a, b, c, d = _term(first, second, 0), 0.0, 0.0, 0.0
    for i in range(1, BINS, 4):
        a, b = a + _term(first, second, i), b + _term(first, second, i + 1)
        c, d = c + _term(first, second, i + 2), d + _term(first, second, i + 3)
    return 0.5 * (a + b + c + d)


@kernel
def raw_fdp(flows: np.ndarray, fdp: np.ndarray) -> None:
    """Write a window's distinct whole flows, ascending and ended by infinity, and their shares.

    `fdp` is (2, steps + 1). Only occupied bins are kept, so no count is too large.
    """
    values, shares = fdp[0], fdp[1]
    values[:] = np.inf
    shares[:] = 0.0
    n_flows = n_values = 0
    for flow in flows:
        if np.isnan(flow):
            continue
        value = np.rint(flow)
        place = 0
        while values[place] < value:
            place += 1
        if values[place] != value:
            for later in range(n_values, place, -1):
                values[later], shares[later] = values[later - 1], shares[later - 1]
            values[place], shares[place] = value, 0.0
            n_values += 1
        shares[place] += 1.0
        n_flows += 1
    for place in range(n_values):
        shares[place] /= n_flows


@helper
def raw_divergence(query: np.ndarray, other: np.ndarray, n_bins: float) -> float:
    """KL(query || other) between two results of `raw_fdp`, as histograms of `n_bins` bins."""
    total = 0.0
    i = j = 0
    while query[0, i] < np.inf or other[0, j] < np.inf:
        value = min(query[0, i], other[0, j])
        p = q = RAW_SMOOTHING
        if query[0, i] == value:
            p += query[1, i]
            i += 1
        if other[0, j] == value:
            q += other[1, j]
            j += 1
        total += p * np.log(p / q)
    return max(total, 0.0) / (1.0 + RAW_SMOOTHING * n_bins)
