"""The steps of AutoDetector's recipe, by their properties."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from fastoutlier import AutoDetector
from fastoutlier._kernels.auto.lookups import (
    FOLDS,
)
from fastoutlier.recipe.boosting import Coded, boost
from fastoutlier.recipe.bulk import bulk_of, is_group_of_a_label
from fastoutlier.recipe.clocks import learn_clocks, unwound, wound
from fastoutlier.recipe.references import learn_references
from tests import naive
from tests.kernels.test_auto_parts import draw_codes, rngs, with_gaps


@pytest.mark.parametrize("row", range(4))
def test_a_row_has_no_say_in_its_own_fold(row):
    rng, sizes = np.random.default_rng(row), np.array([2])
    codes, folds = draw_codes(rng, sizes, 200), draw_codes(rng, [FOLDS], 200)[0]
    rows, targets = Coded(codes, sizes, folds, folds, 200), codes[0] - rng.uniform(0.3, 0.7, 200)
    moved = targets + 0.1 * (np.arange(200) == row)
    before, after = (boost(rows, own, np.arange(1), [0.5, 0.5]) for own in (targets, moved))
    assert len(before.tables) == 2
    is_same = (np.array(before.tables) == after.tables).all(axis=(0, 1))
    assert_array_equal(is_same, np.arange(FOLDS) == folds[row])
    assert after.residuals[row] - before.residuals[row] == pytest.approx(0.1, abs=1e-6)


@given(
    arrays(np.int8, st.tuples(st.integers(2, 70), st.integers(1, 4)), elements=st.integers(-2, 2))
)
def test_spacings_are_among_distinct_points(points):
    assume(np.ptp(points, axis=0).any())
    references = learn_references(points := points.astype(float), False)
    apart = np.sort(naive.distances(points, np.unique(points, axis=0), "manhattan"), axis=1)
    assert_allclose(references.spacings, apart[:, 1 : references.near + 1].mean(axis=1), rtol=1e-5)


def never(low, high):
    return False


@given(rngs, st.integers(100, 6000), st.floats(0.01, 0.2), st.booleans(), st.floats(1e-6, 1e6))
def test_a_far_group_is_outside_the_bulk_unless_explained(rng, n, share, is_above, unit):
    count, far = int(share * n), 999 if is_above else -999
    values = unit * np.sort(np.append(rng.uniform(40, 60, n - count), np.full(count, far)))
    bulk = values[bulk_of(values, never)]
    assert far * unit not in bulk and len(bulk) >= 0.98 * (n - count)
    assert len(values[bulk_of(values, lambda low, high: low <= far * unit <= high)]) == n


@pytest.mark.parametrize(
    "values",
    [[3], [3, 9], [3] * 50, range(500), [0] * 90 + [1] * 10, [*range(60), *range(900, 940)]],
)
def test_constants_flags_and_large_groups_are_all_bulk(values):
    values = np.array(values, float)
    assert_array_equal(values[bulk_of(values, never)], values)


def test_a_group_is_explained_by_the_label_that_it_fills():
    store, other = np.arange(600.0) // 60, np.arange(600.0) % 7
    column, unknown = np.where(store == 4, 1000.0, 10.0), np.where(store == 4, np.nan, store)
    assert is_group_of_a_label(column, np.c_[other, store], 500, np.inf)
    for labels in np.c_[other], np.c_[unknown], np.empty((600, 0)):
        assert not is_group_of_a_label(column, labels, 500, np.inf)


SPELLINGS = {
    "hhmm": lambda minutes: minutes // 60 * 100 + minutes % 60,
    "typed": lambda minutes: [datetime.time(*divmod(int(m), 60)) for m in minutes],
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_midnight_is_no_edge_of_a_night_shift(spelling):
    def frame(minutes, load):
        return pd.DataFrame({"at": SPELLINGS[spelling](np.array(minutes) % 1440), "load": load})

    rng = np.random.default_rng(0)
    minutes = rng.integers(-240, 240, 1500)  # from midnight
    model = AutoDetector().fit(frame(minutes, minutes + rng.normal(0, 10, 1500)))
    # 00:05 has the load of 23:55, and the reverse. The last two rows are hours off.
    rows = frame([5, -5, 180, -180], [-5.0, 5.0, -120.0, 120.0])
    scores = np.abs(model.score_samples(rows))
    assert scores[:2].max() < np.quantile(model.outlier_scores_, 0.95)
    assert scores[2:].min() > model.outlier_scores_.max()
    expected = model.explain(rows).expected["at"][2:]
    if spelling == "hhmm":
        assert_allclose(expected, [2200, 200], atol=70)
    else:
        assert_allclose([at.hour + at.minute / 60 for at in expected], [22, 2], atol=0.5)


def test_expected_hhmm_numbers_are_clock_readings():
    rng = np.random.default_rng(0)
    minutes = rng.integers(-240, 240, 1500)
    at, load = SPELLINGS["hhmm"](minutes % 1440), minutes + rng.normal(0, 10, 1500)
    frame = pd.DataFrame({"at": at, "load": load})
    expected = AutoDetector().fit(frame).explain(frame).expected["at"]
    assert expected.between(0, 2400).all() and (expected % 100 < 60).all()


@given(rngs)
def test_only_clocks_are_unwound(rng):
    minutes = rng.integers(-240, 240, 400) % 1440
    hhmm = SPELLINGS["hhmm"](minutes)
    plain = [minutes, minutes * 5 // 3, hhmm + 0.5, hhmm // 100 * 100, hhmm - 3000]
    numbers = with_gaps(np.column_stack([hhmm, 60 * minutes, *plain]), rng, 0.05)
    clocks = learn_clocks(numbers, np.arange(7) == 1)
    straight = unwound(numbers, clocks)
    assert_array_equal(straight[:, 2:], numbers[:, 2:])
    assert_array_equal(wound(straight, clocks), numbers)
    for column in straight.T[:2]:
        assert np.nanmax(column[minutes > 720]) < np.nanmin(column[minutes < 720])


@pytest.mark.parametrize("error", [2350, 2435, 9999])
def test_one_large_error_makes_no_clock_of_small_numbers(error):
    ages = np.append(np.random.default_rng(0).integers(18, 56, 2000), float(error))[:, None]
    assert_array_equal(unwound(ages, learn_clocks(ages, np.array([False]))), ages)
