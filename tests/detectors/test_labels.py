"""Default labels, moving the cut-off, and p-values, for every detector."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import fastoutlier
from fastoutlier import KNN, LOF, ODIN, PCOD, SlidingWindow, TableModel, load, save
from fastoutlier._names import DETECTORS
from tests.detectors.clean_data import KINDS

pytestmark = pytest.mark.filterwarnings("ignore:n_neighbors=")
every_detector = pytest.mark.parametrize(
    "make", [getattr(fastoutlier, name) for name in DETECTORS.values()]
)


def gaussian(rows, columns=3, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


@every_detector
@settings(max_examples=12)
@given(
    kind=st.sampled_from(list(KINDS)),
    columns=st.sampled_from([2, 3, 5, 10, 20, 50, 100]),
    rows=st.sampled_from([1000, 1400]),
    copies=st.integers(1, 2),
    seed=st.integers(0, 10**6),
)
def test_the_default_spares_clean_rows_and_flags_far_ones(make, kind, columns, rows, copies, seed):
    X = KINDS[kind](np.random.default_rng(seed), (rows, columns)).astype(float)
    assert (make().fit_predict(X) == -1).mean() <= 0.03
    copies = 1 if make is PCOD else copies
    X[:copies] = X.max() + 100 * X.std()
    model = make().fit(X)
    is_tied = (model.outlier_scores_ >= model.outlier_scores_[0]).mean() > 0.03
    assert (model.labels_[:copies] == -1).all() or (make is ODIN and is_tied)


@every_detector
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.poisson(1, (5000, 5)),
        lambda rng: rng.normal(size=(5000, 5)).round(),
        lambda rng: rng.random((5000, 20)) < 0.1,
    ],
)
def test_clean_discrete_data_is_spared(make, draw):
    assert (make().fit_predict(draw(np.random.default_rng(0))) == -1).mean() <= 0.03


@every_detector
@pytest.mark.parametrize(
    ("draw", "far"),
    [
        (lambda rng: rng.integers(2, size=(1000, 2)), 150),
        (lambda rng: rng.poisson(3, (1000, 2)), 200),
    ],
)
def test_a_far_row_among_few_values_is_first_and_flagged(make, draw, far):
    X = draw(np.random.default_rng(0))
    X[-1] = far
    detector = make().fit(X)
    assert (detector.outlier_scores_[-1], detector.labels_[-1]) == (
        detector.outlier_scores_.max(),
        -1,
    )


@pytest.mark.parametrize("make", [LOF, fastoutlier.INFLO, fastoutlier.FINFLO, ODIN])
def test_a_window_flags_a_far_row_among_few_values(make):
    window = SlidingWindow(make(), 400)
    window.update(np.random.default_rng(0).integers(2, size=(600, 2)))
    window.update([[150, 150], [1, 0]])
    assert window.labels_.tolist() == [-1, 1]


def test_a_window_spares_clean_discrete_data():
    window = SlidingWindow(fastoutlier.INFLO(), 5000)
    window.update(np.random.default_rng(0).random((8000, 20)) < 0.1)
    assert (window.labels_[5000:] == -1).mean() <= 0.035


def test_a_tie_for_the_one_outlier_asked_for_warns():
    X = gaussian(100)
    X[:2] = 50
    with pytest.warns(UserWarning, match="about 1 outlier.*leave 0"):
        KNN(5, contamination=0.01).fit(X)


def assign(name, sign):
    return lambda model, cut: setattr(model, name, sign * cut)


@pytest.mark.parametrize("make", [LOF, fastoutlier.AutoDetector, lambda: TableModel(LOF())])
@pytest.mark.parametrize(
    "move",
    [assign("threshold_", 1), assign("offset_", -1), lambda m, cut: m.set_threshold(threshold=cut)],
)
def test_everything_follows_the_cut_off(make, move, tmp_path):
    model = make().fit(X := gaussian(1000))
    flagged = model.outlier_scores_ > 1.1
    assert flagged.sum() > (model.labels_ == -1).sum()
    move(model, 1.1)
    save(model, tmp_path / "model.fo")
    for same in model, load(tmp_path / "model.fo"), pickle.loads(pickle.dumps(model)):
        assert (same.threshold_, same.offset_) == (1.1, -1.1)
        for found in same.labels_, same.predict(X), same.decision_function(X):
            assert_array_equal(found < 0, flagged)


@pytest.mark.parametrize("make", [LOF, ODIN, fastoutlier.FeatureBagging, lambda: TableModel(KNN())])
@pytest.mark.filterwarnings("ignore:contamination=")
def test_set_threshold_equals_a_refit(make):
    model = make().fit(X := gaussian(500))
    default, scores = model.threshold_, model.outlier_scores_
    assert model.set_threshold(contamination=0.1) is model
    assert model.outlier_scores_ is scores
    assert model.threshold_ == clone(model).fit(X).threshold_ < default
    assert model.set_threshold().threshold_ == default


def test_a_bad_cut_off_changes_nothing():
    with pytest.raises(NotFittedError):
        LOF().set_threshold(threshold=2)
    model = LOF(threshold=2).fit(gaussian(100))
    for wrong in (
        {"threshold": np.nan},
        {"contamination": 0.9},
        {"threshold": 1, "contamination": 0.1},
    ):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            model.set_threshold(**wrong)
    with pytest.raises(ValueError, match="finite number"):
        model.offset_ = None
    assert (model.threshold, model.threshold_) == (2, 2)


def test_p_values_by_hand():
    model = KNN(1).fit([[0], [1], [2], [4], [9]])  # scores 1, 1, 1, 2 and 5
    assert_allclose(model.p_values([[0.5], [1], [4], [12], [99]]), np.array([6, 6, 3, 2, 1]) / 6)


@every_detector
@pytest.mark.parametrize("columns", [3, 30])
def test_p_values_give_the_false_alarm_rate(make, columns):
    model = make().fit(gaussian(4000, columns))
    share = (model.p_values(gaussian(8000, columns, seed=1)) <= 0.01).mean()
    assert (0 if make is ODIN else 0.005) <= share <= 0.016  # ODIN's scores tie
