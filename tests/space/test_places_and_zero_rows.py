import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastoutlier as fo
from fastoutlier.index.farthest import farthest_distances
from tests import naive

pytestmark = pytest.mark.filterwarnings("ignore:n_neighbors=")


def places(rng, n):
    """Every 15 degrees, so with both poles and both spellings of the date line."""
    return np.radians(15.0 * np.c_[rng.integers(-6, 7, n), rng.integers(-12, 13, n)])


def some_zero(rng, n):
    """Wide enough that most rows lie farther from each other than from the origin."""
    return rng.normal(size=(n, 24)) * (rng.random((n, 1)) < 0.9)


DRAW = {"haversine": places, "cosine": some_zero}
each_metric = pytest.mark.parametrize("metric", DRAW)


@each_metric
@settings(max_examples=10)
@given(seed=st.integers(0, 999), n=st.integers(30, 150), k=st.integers(1, 9))
def test_scores_match_the_definition(metric, seed, n, k):
    X, new = np.split(DRAW[metric](np.random.default_rng(seed), n + 20), [n])
    model, graph = naive.Model(X, k, metric), fo.knn_graph(X, k, metric=metric)
    for name in "LOF", "INFLO", "COF":
        fitted = getattr(fo, name)(k).fit(graph)
        assert_allclose(fitted.outlier_scores_, model.scores(name), rtol=1e-7)
        assert_allclose(-fitted.score_samples(new), model.new_scores(name, new), rtol=1e-7)


@each_metric
def test_farthest_distances(metric):
    X = np.abs(DRAW[metric](np.random.default_rng(0), 200))
    training = fo.knn_graph(X, 3, metric=metric).training
    found = farthest_distances(training, training.metric.prepare(X), fo.LOF()._workers())
    assert_allclose(found, naive.distances(X, X, metric).max(axis=1), rtol=1e-7)


@each_metric
def test_every_driver_agrees(metric, tmp_path):
    X, detector = DRAW[metric](np.random.default_rng(0), 300), fo.LOF(5, metric=metric)
    latest = [
        fo.LOF(5, metric=metric).fit(X[i - 99 : i + 1]).outlier_scores_[-1] for i in range(250, 300)
    ]
    window = fo.SlidingWindow(detector, 100)
    window.update(X[:250])
    fo.save(window, tmp_path / "window.fo")
    for own in window, fo.load(tmp_path / "window.fo"):
        assert_allclose(own.update(X[250:]), latest)
    for model in detector.fit(X), fo.FeatureBagging(detector, n_estimators=2).fit(X):
        fo.save(model, tmp_path / "model.fo")
        loaded = fo.load(tmp_path / "model.fo")
        assert_array_equal(loaded.score_samples(X / 2), model.score_samples(X / 2))
    fo.save(fo.knn_graph(X, 5, metric=metric), tmp_path / "graph.fo")
    assert_allclose(fo.load(tmp_path / "graph.fo").kneighbors(X)[0][:, 0], 0)


def test_a_place_is_explained_in_its_two_columns():
    X = np.radians(np.random.default_rng(0).normal([50, 180], 0.1, (200, 2)))
    X[:, 1] = (X[:, 1] + np.pi) % (2 * np.pi) - np.pi
    found = fo.LOF(metric="haversine").fit(X).explain(np.radians([[55, 180], [50, -175]]))
    assert_allclose(found.shares, np.eye(2), atol=0.01)
    assert_allclose(np.abs(np.degrees(found.expected)), [[50, 180]] * 2, atol=0.4)


@pytest.mark.parametrize(
    ("row", "message"), [([48.9, 2.4], "degrees"), ([1, 104], "degrees"), ([0, 0, 0], "two col")]
)
def test_what_is_no_place_is_refused(row, message):
    with pytest.raises(ValueError, match=message):
        fo.LOF(metric="haversine").fit([row] * 3)
