"""The default score, on feeds so plain that it can be worked out by hand.

The root of a Poisson count has a spread of 1/2, and two normal curves that lie d spreads apart
have a divergence of d^2 / 2.
"""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastoutlier import FlowDetector
from tests.flows import traffic

ROOTS = np.array([30.0, 31.0, 33.0, 32.0])  # of the flows in each window
TUESDAY = 22


def detect(shifts, **options):
    """(days, windows) results of a feed without noise, moved by (days, windows) spreads."""
    counts = ((ROOTS + shifts[..., None] / 2) ** 2).ravel()
    times = pd.date_range("2024-01-01", periods=len(counts), freq="90min")
    result = FlowDetector("6h", "90min", "14D", **options).detect(times, counts)
    return {name: result[name].to_numpy().reshape(shifts.shape) for name in result}


def around_an_event(*shifts, **options):
    """The scores of a day whose first windows are moved."""
    days = np.zeros((TUESDAY + 1, 4))
    days[-1, : len(shifts)] = shifts
    return detect(days, **options)["score"][-1]


def test_a_feed_that_repeats_itself_scores_zero_and_is_expected():
    result = detect(np.zeros((40, 4)))
    assert_allclose(result["score"][14:], 0, atol=1e-9)
    assert_allclose(result["expected"][14:], (ROOTS**2).sum(), rtol=1e-3)


@pytest.mark.parametrize("shift", [-1.5, -1, 0.5, 1, 1.5])
def test_a_lasting_shift_scores_as_two_normal_curves(shift):
    scores = around_an_event(shift, shift, shift, threshold=np.inf)
    assert scores[2] == pytest.approx(shift**2 / 2, rel=0.08)
    assert scores[2] == pytest.approx(around_an_event(*[-shift] * 3, threshold=np.inf)[2], 1e-3)


def test_a_window_shares_its_divergence_with_the_next_and_keeps_the_most():
    whole = around_an_event(0.01, 2, 2, threshold=np.inf)[2]
    _, own, after, later = around_an_event(0.01, 2, threshold=np.inf)
    assert own + after == pytest.approx(whole, rel=1e-3)
    assert own > after > 100 * later


def test_a_large_event_does_not_flag_the_window_after_it():
    _, own, after, _ = around_an_event(0.01, 40, threshold=1)
    assert own > 1 > after > 0.1


@pytest.mark.parametrize(("n_days", "is_usual"), [(4, False), (6, True)])
def test_an_event_is_usual_once_it_comes_on_most_days(n_days, is_usual):
    days = np.zeros((30, 4))
    weekdays = [day for day in range(30) if day % 7 < 5]
    days[weekdays[-1 - n_days :], 1] = 3
    scores = detect(days, threshold=np.inf, library_size=10, adapt=False)["score"]
    assert (scores[weekdays[-1], 1] < 0.01) == is_usual


def test_libraries_keep_times_of_day_and_weekends_apart():
    days = np.arange(4.0) * 10 - 20 * (np.arange(40) % 7 >= 5)[:, None]
    assert_allclose(detect(days)["score"][14:], 0, atol=1e-9)


@pytest.mark.parametrize("factor", [0.5, 2])
def test_the_expected_flow_follows_a_lasting_change_of_volume(factor):
    data = traffic.counts(70, 600, factor=lambda times: np.where(times >= "2024-02-12", factor, 1))
    days = FlowDetector().detect(*data).set_index("start").resample("D")
    ratios = days["observed"].sum() / days["expected"].sum()
    assert ratios["2024-02-12"] == pytest.approx(factor, rel=0.05)
    assert_allclose(ratios["2024-02-26":], 1, rtol=0.05)


def test_missing_steps_are_left_out_of_the_score_and_the_expected_flow():
    counts = np.tile(ROOTS**2, 4 * (TUESDAY + 1))
    times = pd.date_range("2024-01-01", periods=len(counts), freq="90min")
    counts[-1] = np.nan
    last = FlowDetector("6h", "90min", "14D").detect(times, counts).iloc[-1]
    assert last["score"] == pytest.approx(0, abs=1e-9)
    assert last["expected"] == pytest.approx((ROOTS[:3] ** 2).sum(), rel=1e-3)


def test_a_spread_borrows_from_the_next_times_of_day_and_from_the_whole_location():
    def score(noisier):
        days = np.random.default_rng(0).normal(0, 2, (44, 4))
        days[noisier] *= 4
        days[-1, :2] = 0, 8
        return detect(days, threshold=np.inf, adapt=False)["score"][-1, 1]

    alone, weekends = score(np.s_[:0]), np.arange(44) % 7 >= 5
    assert score(np.s_[:, 2]) < 0.7 * min(alone, score(np.s_[:, 3]))
    assert score(weekends) < 0.7 * alone
