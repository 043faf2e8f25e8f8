"""FlowDetector's kernels, against textbook statistics or by their properties."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastoutlier._kernels.flows.histograms import BINS, smoothed_divergence, smoothed_fdp
from fastoutlier._kernels.flows.profiles import fit_profiles, select, updated_level, upper_fence
from tests import naive_flows

# BINS serves only as the size of arrays.
rngs = st.integers(0, 2**32 - 1).map(np.random.default_rng)


@numba.njit
def divergence(first, second):
    return smoothed_divergence(first, second)  # a helper has no entry from Python


def fitted(roots, weekdays, noise):
    profiles = np.empty((7, roots.shape[1]))
    variance = fit_profiles(roots.copy(), weekdays, noise, profiles)
    return profiles, variance


def fdp_of(flows, profile, spread=1.0, level=1.0):
    fdp = np.empty((2, BINS))
    smoothed_fdp(np.asarray(flows, np.float32), profile, spread, level, fdp)
    return fdp


@given(st.lists(st.integers(0, 9), min_size=1, max_size=30))
def test_select_finds_every_rank(values):
    assert [select(np.array(values, float), rank) for rank in range(len(values))] == sorted(values)


@given(rngs, st.integers(2, 70), st.integers(1, 13))
def test_a_profile_of_tame_windows_is_their_mean(rng, n, steps):
    roots = rng.uniform(10, 11, (n, steps))
    roots[1:][rng.random((n - 1, steps)) < 0.2] = np.nan
    profiles, variance = fitted(roots, np.zeros(n, np.int64), noise=1.0)
    means = np.nanmean(roots, axis=0)
    assert_allclose(profiles, np.tile(means, (7, 1)))
    assert variance == pytest.approx(np.nanmean((roots - means) ** 2) * n / (n - 1))


@given(rngs, st.integers(5, 70))
def test_wild_windows_count_for_little_while_they_are_under_half(rng, n):
    roots, weekdays = rng.uniform(10, 11, (n, 4)), np.zeros(n, np.int64)
    is_wild = rng.permutation(n)[:, None] < (n - 1) // 2
    near, far = (fitted(roots + size * is_wild, weekdays, 0.1) for size in (1e3, 1e6))
    assert_array_equal(near[0], far[0])
    assert near[0].max() < 15 and near[1] == far[1]


def test_a_weekday_gets_its_own_profile_only_if_it_differs():
    roots, weekdays = np.random.default_rng(0).normal(20, 0.5, (60, 50)), np.arange(60) % 5
    profiles, _ = fitted(roots, weekdays, 0.5)
    assert np.ptp(profiles, axis=0).max() < 0.1
    profiles, variance = fitted(roots + 6 * (weekdays == 4)[:, None], weekdays, 0.5)
    assert_allclose(profiles.mean(axis=1), [20, 20, 20, 20, 26, 20, 20], atol=0.25)
    assert variance == pytest.approx(0.5**2, rel=0.15)


@given(rngs, st.integers(1, 20))
def test_smoothed_histograms_and_their_divergence(rng, steps):
    profile = rng.uniform(0, 9, steps)
    first, second = (fdp_of(rng.exponential(size, steps), profile) for size in (30, 1e3))
    assert first[0].sum() == pytest.approx(1)
    expected = naive_flows.divergences(first[:1], second[:1], 0, symmetric=True).item()
    assert divergence(first, second) == pytest.approx(expected)


def test_a_histogram_is_of_deviations_in_spreads_at_the_level():
    profile, deviations = np.array([10.0, 20, 30]), np.array([-1, 0.5, 3])
    expected = fdp_of((profile + deviations) ** 2, profile)
    assert_allclose(fdp_of(4 * (profile + 3 * deviations) ** 2, profile, 3.0, 4.0), expected)


@pytest.mark.parametrize("ratio", [0.25, 1, 3])
def test_the_level_is_the_usual_ratio_of_observed_to_usual_flow(ratio):
    usual = np.linspace(1e5, 1e6, 99)
    observed = usual * np.tile([ratio, ratio, 50], 33)
    scores = np.zeros(99)
    assert updated_level(observed, usual, scores, 1.0, 2.0) == pytest.approx(ratio, rel=1e-4)
    assert updated_level(observed / 1e8, usual / 1e8, scores, 1.0, 2.0) == 2  # too few vehicles


def test_the_fence_is_tukeys_on_logarithms():
    logs = np.random.default_rng(0).normal(size=401)
    lower, upper = np.quantile(logs, [0.25, 0.75])
    assert upper_fence(np.exp(logs)) == pytest.approx(np.exp(upper + 1.5 * (upper - lower)))
    assert 1 < upper_fence(np.repeat([0.0, 1.0], 50)) < np.inf
