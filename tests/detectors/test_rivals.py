"""ODIN, ABOD and FeatureBagging, and the contract that they share with AutoDetector."""

import pickle

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import check_estimator

from fastoutlier import ABOD, KNN, LOF, ODIN, PCOD, AutoDetector, FeatureBagging, knn_graph
from tests import naive, naive_auto

pytestmark = pytest.mark.filterwarnings("ignore:n_neighbors=.* needs more")
every_detector = pytest.mark.parametrize("make", [ODIN, ABOD, FeatureBagging, AutoDetector])


def table(rows=80, columns=4, seed=0):
    """Gaussian rows, some of them copies."""
    X = np.random.default_rng(seed).normal(size=(rows, columns))
    X[-8:] = X[[0, 0, 0, 0, 0, 1, 2, 2]]
    return X


def elki(folder, name):
    fields = np.genfromtxt(folder / "elki" / f"{name}.ascii", str)
    return fields[:, :-1].astype(float), fields[:, -1] == "Noise"


@every_detector
@pytest.mark.filterwarnings("ignore")
def test_is_a_scikit_learn_estimator(make):
    check_estimator(make())


@every_detector
def test_keeps_the_contract(make):
    X, new = table(300), table(20, seed=1)
    detector = make().fit(X)
    scores, order = detector.outlier_scores_, np.random.default_rng(0).permutation(len(X))
    assert_array_equal(-detector.score_samples(X), scores)
    assert_allclose(make(n_jobs=1).fit(X[order] + 100).outlier_scores_, scores[order], rtol=1e-6)
    assert_allclose(make().fit(knn_graph(X, 30)).outlier_scores_, scores, rtol=1e-12)
    one_by_one = [detector.score_samples([row])[0] for row in new]
    X[:] = 0  # the model has its own copy
    assert_array_equal(pickle.loads(pickle.dumps(detector)).score_samples(new), one_by_one)


@every_detector
@pytest.mark.parametrize("columns", [2, 20, 128])
def test_flags_little_clean_data(make, columns):
    X = np.random.default_rng(0).normal(size=(2000, columns))
    assert (make().fit_predict(X) == -1).mean() <= 0.03


@every_detector
def test_flags_a_far_row(make):
    X = np.random.default_rng(0).normal(size=(1000, 6))
    X[0] = 20
    assert make().fit_predict(X)[0] == -1


@every_detector
@pytest.mark.parametrize(
    "X",
    [np.ones((30, 3)), np.eye(2), np.eye(3).repeat(40, axis=0), table() * 1e-310, table() * 1e289],
)
def test_scores_are_finite(make, X):
    detector = make().fit(X)
    far = np.full((2, X.shape[1]), 1e290) * [[1], [-1e-300]]
    assert np.isfinite([*detector.outlier_scores_, *detector.score_samples(far)]).all()


@pytest.mark.parametrize("metric", naive.METRICS)
def test_odin_counts_reverse_neighbors(metric):
    X, new = table().round(1), table(20, seed=1)
    model, detector = naive.Model(X, 6, metric), ODIN(6, metric=metric).fit(X)
    assert_array_equal(detector.reverse_counts_, model.reverse_counts)
    assert_allclose(detector.outlier_scores_, 1 / (1 + model.reverse_counts))
    counts = (naive.distances(new, X, metric) <= model.kdist * naive.TIE).sum(axis=1)
    assert_allclose(-detector.score_samples(new), 1 / (1 + counts))


@pytest.mark.parametrize("metric", naive.METRICS)
def test_abod_matches_the_definition(metric):
    X = table()
    Q = np.vstack([X, table(20, seed=1)])
    scores = -ABOD(7, metric=metric).fit(X).score_samples(Q)
    assert_allclose(scores, naive_auto.abod(X, Q, 7, metric), rtol=1e-9)


def test_abod_matches_the_definition_over_long_lists():
    X = np.random.default_rng(0).normal(size=(50, 5))[np.arange(60) % 50]
    assert_allclose(ABOD(37).fit(X).outlier_scores_, naive_auto.abod(X, X, 37), rtol=1e-9)


@given(arrays(np.int8, (16, 2), elements=st.integers(0, 4)), st.integers(2, 6))
def test_abod_matches_the_definition_among_ties_and_copies(X, k):
    assume(len(np.unique(X, axis=0)) > k + 1)
    X = X.astype(float)
    scores, expected = ABOD(k).fit(X).outlier_scores_, naive_auto.abod(X, X, k)
    varies = np.isfinite(expected)
    assert_allclose(scores[varies], expected[varies], rtol=1e-9)
    assert np.isfinite(scores).all() and (scores[~varies] > scores[varies].max(initial=0)).all()


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_abod_is_a_length(unit):
    scores = ABOD().fit(table()).outlier_scores_
    assert_allclose(ABOD().fit(table() * unit).outlier_scores_ / unit, scores, rtol=1e-9)


def test_abod_thins_a_crowd_of_ties_whatever_the_row_order():
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 400)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    forward, backward = (-ABOD().fit(X).score_samples([[0, 0]]) for X in (circle, circle[::-1]))
    assert_allclose(forward, backward, rtol=1e-12)
    assert_allclose(
        forward, 0.5**-0.25, rtol=0.01
    )  # the cosine of a uniform angle has variance 1/2


def test_elki_values(data_folder):
    X, y = elki(data_folder, "outlier-3d-3clusters")
    abod, odin = ABOD(5).fit(X).outlier_scores_, ODIN(10).fit(X).outlier_scores_
    assert abod[944] ** -4 == pytest.approx(0.498653289, abs=1e-9)
    assert roc_auc_score(y, abod) == pytest.approx(0.993814, abs=1e-4)
    assert odin[944] == 1 / 8
    assert roc_auc_score(y, odin) == pytest.approx(0.914204, abs=1e-4)


@pytest.mark.parametrize("name", ["outlier-3d-3clusters", "outlier-axis-subspaces-6d"])
def test_auto_matches_isolation_forest_on_elki_data(data_folder, name):
    X, y = elki(data_folder, name)
    forest = -IsolationForest(random_state=0).fit(X).score_samples(X)
    assert roc_auc_score(y, AutoDetector().fit(X).outlier_scores_) >= roc_auc_score(y, forest)


@pytest.mark.parametrize("combination", ["mean", "max"])
def test_bagging_combines_its_subsets(combination):
    X, new = table(columns=7), table(10, columns=7, seed=1)
    bag = FeatureBagging(n_neighbors=5, metric="manhattan", combination=combination).fit(X)
    subsets, combine = bag.estimators_features_, getattr(np, combination)
    assert len(subsets) == 10
    assert {len(set(columns)) for columns in subsets} <= {3, 4, 5, 6}
    assert len({tuple(columns) for columns in subsets}) > 5
    models = [(naive.Model(X[:, columns], 5, "manhattan"), columns) for columns in subsets]
    assert_allclose(bag.outlier_scores_, combine([m.scores("LOF") for m, _ in models], axis=0))
    expected = combine([m.new_scores("LOF", new[:, columns]) for m, columns in models], axis=0)
    assert_allclose(-bag.score_samples(new), expected)


@pytest.mark.parametrize("estimator", [KNN(3, threshold=9), ABOD(), PCOD(), AutoDetector()])
def test_bagging_takes_any_detector(estimator):
    X = table()
    bag = FeatureBagging(estimator, n_estimators=1).fit(X)
    assert not hasattr(estimator, "threshold_")
    alone = type(estimator)(**estimator.get_params()).fit(X[:, bag.estimators_features_[0]])
    assert_array_equal(bag.outlier_scores_, alone.outlier_scores_)


@pytest.mark.parametrize(
    ("name", "own", "usual"),
    [
        ("n_neighbors", 50, 20),
        ("metric", "manhattan", "euclidean"),
        ("search", "approximate", "exact"),
    ],
)
def test_bagging_passes_on_any_value_that_is_given(name, own, usual):
    for settings, expected in ({}, own), ({name: usual}, usual):
        bag = FeatureBagging(LOF(**{name: own}), n_estimators=1, **settings).fit(table())
        assert getattr(bag.estimators_[0], name) == expected


def test_nested_bagging_has_its_innermost_metric():
    inner = FeatureBagging(LOF(metric="chebyshev"), n_estimators=1)
    bag = FeatureBagging(inner, n_estimators=1)
    assert bag.fit(table())._state.training.metric.name == "chebyshev"
    with pytest.raises(ValueError, match="built with 'manhattan'"):
        bag.fit(knn_graph(table(), metric="manhattan"))


def test_bagging_of_one_column_is_its_detector():
    X = table(columns=1)
    assert_allclose(FeatureBagging().fit(X).outlier_scores_, LOF().fit(X).outlier_scores_)


def test_bagging_takes_a_graphs_metric():
    graph = knn_graph(table(), metric="manhattan")
    expected = FeatureBagging(metric="manhattan").fit(table()).outlier_scores_
    assert_allclose(FeatureBagging().fit(graph).outlier_scores_, expected)
    with pytest.raises(ValueError, match="built with 'manhattan'"):
        FeatureBagging(metric="chebyshev").fit(graph)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimator": IsolationForest()}, "must be a fastoutlier detector"),
        ({"estimator": PCOD(), "n_neighbors": 5}, "n_neighbors"),
        ({"n_estimators": 0}, "n_estimators must be"),
        ({"combination": "sum"}, "combination must be"),
        ({"metric": "correlation"}, "is constant"),
    ],
)
def test_bagging_names_what_is_wrong(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        FeatureBagging(**settings).fit(np.eye(4))


@pytest.mark.parametrize("columns", [2, 3])
def test_cosine_subsets_keep_an_angle(columns):
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 9, (80, 1)) * rng.normal(1, 0.01, (80, columns))
    X[0] = [1, 9, 4][:columns]
    detector = FeatureBagging(metric="cosine").fit(X)
    assert {len(subset) for subset in detector.estimators_features_} == {2}
    assert detector.labels_[0] == -1


def test_feature_bagging_reports_its_lowest_recall():
    assert not hasattr(FeatureBagging(), "estimated_recall_")
    detector = FeatureBagging(n_estimators=3).fit(table())
    assert detector.estimated_recall_ == 1
    detector.estimators_[1].estimated_recall_ = 0.9
    assert detector.estimated_recall_ == 0.9
