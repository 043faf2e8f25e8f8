"""The default rule's two tiers."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fastoutlier
from fastoutlier import INFLO, KNN, LOF, ODIN, AutoDetector, SlidingWindow, TableModel, load, save
from fastoutlier.detectors.thresholds import Verdict, choose_threshold
from tests.detectors.drawn_tables import draw
from tests.detectors.sweep import NAMES, SEE_GROUPS, mean_outcomes, outcomes
from tests.persistence.samples import FIXTURES

pytestmark = pytest.mark.filterwarnings("ignore:n_neighbors=")


def rng():
    return np.random.default_rng(0)


def cuts(scores):
    threshold = choose_threshold(scores, None, "auto")
    return threshold, Verdict(scores, threshold).clear_threshold


def test_a_slice_of_the_sweep():
    results = [outcomes(draw(seed, most_rows=2000, most_columns=100)) for seed in range(72)]
    for name, means in mean_outcomes(results).items():
        assert means.flagged <= 0.02 and means.clear <= 0.005, name
        assert means.is_flood <= 1 / 72 and means.others_beside_far_row <= 0.025, name
        assert name == "ODIN" or means.misses_far_row == 0, name  # ODIN's counts tie
        assert name not in SEE_GROUPS or means.misses_gross_rows <= 0.04, name


def sparse_lognormal(r):
    return r.lognormal(size=(1000, 20)) * (r.random((1000, 20)) < 0.2)


def noisy_line(r):
    return r.random((3000, 1)) * [1, 2] + r.normal(0, 0.01, (3000, 2))


@pytest.mark.parametrize(
    ("model", "make"),
    [
        (LOF(), lambda r: r.lognormal(size=(100, 3))),
        (LOF(), sparse_lognormal),
        (AutoDetector(), lambda r: r.normal(size=(3000, 1))),
        (AutoDetector(), noisy_line),
        (TableModel(LOF()), lambda r: pd.DataFrame(r.random((2000, 10)) < 0.03)),
        (ODIN(), lambda r: np.vstack([r.normal(size=(999, 100)), np.full(100, 1e6)])),
    ],
)
def test_clean_rows_are_not_flooded(model, make):
    assert (model.fit_predict(make(rng())) == -1).mean() <= 0.04


@pytest.mark.parametrize("make", [AutoDetector, KNN])
@pytest.mark.parametrize("count", [1, 10, 30, 100, 150])
@pytest.mark.parametrize("factor", [10, 100, 1e6])
def test_every_row_in_the_wrong_unit_is_clear(make, count, factor):
    X = rng().normal(85, 10, (1000, 3))
    X[:count, 0] *= factor
    model = make().fit(X)
    is_apart = model.outlier_scores_[:count].min() > 4 * np.quantile(
        model.outlier_scores_[count:], 0.98
    )
    assert is_apart or (make is KNN and factor == 10)  # such rows are each other's neighbours
    assert not is_apart or (model.outlier_scores_[:count] > model.clear_threshold_).all()
    assert (model.labels_[count:] == -1).mean() <= 0.03


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("n", [12, 16, 20, 21, 22, 40])
def test_one_far_row_in_a_small_table(name, n):
    X = np.vstack([rng().normal(size=(n - 1, 2)), [1e6, 1e6]])
    assert np.flatnonzero(getattr(fastoutlier, name)().fit_predict(X) == -1).tolist() == [n - 1]


@pytest.mark.parametrize("make", [LOF, INFLO, KNN])
def test_random_vectors_stand_out_from_wide_rows_whose_ratios_crowd_near_one(make):
    r = rng()
    X = r.normal(size=(40, 384))[r.integers(40, size=3000)] + 1.5 * r.normal(size=(3000, 384))
    X, strange = (
        A / np.linalg.norm(A, axis=1, keepdims=True) for A in (X, r.normal(size=(200, 384)))
    )
    model = make().fit(X[:2500])
    assert (model.predict(strange) == -1).mean() >= 0.9
    assert (model.predict(X[2500:]) == -1).mean() <= 0.04


def test_more_rows_are_flagged_by_degrees_as_errors_grow():
    X, noise = rng().normal(size=(2, 2000, 5))
    counts = []
    for size in np.geomspace(0.3, 100, 30):
        spoilt = X + size * noise[::-1] * (np.arange(2000) < 200)[:, None]
        counts.append((KNN().fit_predict(spoilt)[:200] == -1).sum())
    assert counts[0] < 15 and counts[-1] == 200
    assert np.diff(counts).min() >= -5


@given(
    st.lists(st.sampled_from([0, 5e-324, 1, 1.5, 1e300, 1.7e308]) | st.floats(0, 1e3), min_size=2)
)
def test_the_tiers_are_finite_and_in_order(scores):
    threshold, clear = cuts(scores := np.array(scores, float))
    assert 0 <= threshold <= clear < np.inf
    assert ((scores > threshold) & (scores <= clear)).sum() <= max(0.03 * len(scores), 1)
    assert cuts(scores[::-1]) == (threshold, clear)


def test_the_tiers_follow_the_unit():
    scores = rng().lognormal(size=500)
    assert cuts(scores * 2.0**-300) == tuple(cut * 2.0**-300 for cut in cuts(scores))


@pytest.mark.parametrize("make", [LOF, AutoDetector, lambda **k: TableModel(KNN(), **k)])
@pytest.mark.filterwarnings("error")
def test_no_contamination_flags_no_training_row(make):
    model = make(contamination=0).fit(X := rng().lognormal(size=(500, 3)))
    assert (model.predict(X) == 1).all() and model.predict([[1e6, 0, 0]]) == -1
    assert model.clear_threshold_ >= model.threshold_ == model.outlier_scores_.max()


@pytest.mark.parametrize("make", [LOF, lambda: TableModel(KNN())])
def test_the_clear_tier_is_saved_and_never_under_the_cut_off(make, tmp_path):
    model = make().fit(rng().normal(size=(500, 3)))
    assert (clear := model.clear_threshold_) > model.threshold_
    assert model.set_threshold(contamination=0.2).clear_threshold_ == clear
    save(model, tmp_path / "model.fo")
    assert (loaded := load(tmp_path / "model.fo")).clear_threshold_ == clear
    assert loaded.set_threshold(threshold=2 * clear).clear_threshold_ == 2 * clear


@pytest.mark.parametrize("version", ["version1", "version2"])
def test_a_stored_model_keeps_its_threshold(version):
    model = load(FIXTURES.with_name(version) / "lof.fo")
    assert model.clear_threshold_ >= model.threshold_ == 1.5


def test_a_window_has_the_tiers_of_a_fit(tmp_path):
    window, X = SlidingWindow(LOF(), 200), rng().normal(size=(1000, 3))
    for row in X:
        before = window.threshold_
        window.update([row])
        if window.n_seen_ > 400 and window.threshold_ != before:
            break
    fit = LOF().fit(window.rows_)
    save(window, tmp_path / "window.fo")
    for same in window, load(tmp_path / "window.fo"):
        assert_array_equal(
            np.round([same.threshold_, same.clear_threshold_], 9),
            np.round([fit.threshold_, fit.clear_threshold_], 9),
        )


@pytest.mark.parametrize("n_rows", [100, 5000])
@pytest.mark.parametrize("share", [0.1, 0.16, 0.18, 0.2, 0.22])
def test_a_gross_fifth_of_the_rows_is_clear(n_rows, share):
    X, n_gross = np.random.default_rng(0).normal(85, 10, (n_rows, 3)), int(share * n_rows)
    X[:n_gross, 0] *= 1000
    detector = fastoutlier.AutoDetector().fit(X)
    assert np.flatnonzero(detector.outlier_scores_ > detector.clear_threshold_).tolist() == [
        *range(n_gross)
    ]
