import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors
from sklearn.cluster import DBSCAN
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from fastoutlier import KNeighborsTransformer

NAMES = ["euclidean", "manhattan", "chebyshev", "cosine", "l1", "l2", "cityblock", "infinity", "p"]
SETTINGS = [{}, {"p": 1}, {"p": np.inf}, *({"metric": name} for name in NAMES)]
SETTINGS += [{"p": 3}, {"metric": "canberra"}, {"metric": "correlation"}]


def assert_same(ours, theirs):
    assert ours.shape == theirs.shape
    assert_array_equal(ours.indptr, theirs.indptr)
    assert_array_equal(ours.indices, theirs.indices)
    assert_allclose(ours.data, theirs.data, atol=1e-12)


def test_it_is_a_scikit_learn_estimator():
    check_estimator(KNeighborsTransformer(), on_skip=None)


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_it_equals_scikit_learns_without_ties(mode, settings):
    X, new = np.random.default_rng(0).normal(size=(2, 150, 4))
    ours = KNeighborsTransformer(mode=mode, **settings)
    theirs = neighbors.KNeighborsTransformer(mode=mode, **settings)
    assert_same(ours.fit_transform(X), theirs.fit_transform(X))
    assert_same(ours.transform(new[:40]), theirs.transform(new[:40]))
    assert_same(ours.kneighbors_graph(None, 9, mode), theirs.kneighbors_graph(None, 9, mode))
    assert_array_equal(ours.kneighbors(new, 2, False), theirs.kneighbors(new, 2, False))
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    assert ours.n_samples_fit_ == theirs.n_samples_fit_


@pytest.mark.parametrize("values", [1, 2, 6])
def test_fit_transform_is_transform_among_copies_and_ties(values):
    X, model = np.random.default_rng(0).integers(0, values, (200, 2)), KNeighborsTransformer()
    assert_same(model.fit_transform(X), model.transform(X))
    assert (model.kneighbors()[1] != np.arange(200)[:, None]).all()


def test_it_feeds_dbscan():
    X = np.random.default_rng(0).normal(size=(300, 2))
    steps = KNeighborsTransformer(n_neighbors=40), DBSCAN(0.2, metric="precomputed")
    labels = make_pipeline(*steps).fit_predict(X)
    assert labels.max() > 0
    assert_array_equal(labels, DBSCAN(0.2).fit_predict(X))


@pytest.mark.parametrize(
    "settings",
    [{"metric": "haming"}, {"p": 0}, {"metric_params": {"w": 1}}, {"mode": "x"}],
)
def test_other_settings_are_refused_by_name(settings):
    with pytest.raises(ValueError, match=f"^{next(iter(settings))} "):
        KNeighborsTransformer(**settings).fit(np.eye(8))
