"""Round-off counts as equality, and what is real stays apart."""

import numpy as np
import pytest
from sklearn.base import clone

from fastoutlier import (
    KNN,
    LOF,
    PCOD,
    AutoDetector,
    FeatureBagging,
    TableModel,
    knn_graph,
    load,
    save,
)
from fastoutlier._round_off import find_round_off, snap

RNG = np.random.default_rng(0)
CLEAN = RNG.normal(5, 1, (3500, 3)).round(1)
CLEAN[RNG.random(len(CLEAN)) < 0.3] = CLEAN[0]
NOISE = RNG.standard_normal(CLEAN.shape)
LEVELS = RNG.integers(3, size=CLEAN.shape)


def from_totals(X):
    return np.diff(np.cumsum(X, axis=0), axis=0, prepend=0)


NOISY = {
    "totals": from_totals(CLEAN),
    "units": np.where(LEVELS == 0, (CLEAN * 1.8 + 32 - 32) / 1.8, CLEAN),
    "added": CLEAN + 1e-13 * NOISE,
}
MODELS = [LOF(), PCOD(), FeatureBagging(n_estimators=2), AutoDetector(), TableModel(LOF())]


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("kind", NOISY)
def test_noisy_rows_get_the_clean_scores(model, kind, tmp_path):
    X = NOISY[kind]
    clean, noisy = clone(model).fit(CLEAN[:3000]), clone(model).fit(X[:3000])
    np.testing.assert_allclose(noisy.outlier_scores_, clean.outlier_scores_, rtol=1e-8)
    np.testing.assert_allclose(noisy.score_samples(X), clean.score_samples(CLEAN), rtol=1e-8)
    save(noisy, tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").score_samples(X), noisy.score_samples(X))


def test_a_graph_stays_exact_and_its_detector_merges():
    graph, clean = knn_graph(NOISY["totals"]), LOF().fit(CLEAN)
    np.testing.assert_allclose(LOF().fit(graph).outlier_scores_, clean.outlier_scores_)
    distances = graph.kneighbors()[0]
    assert 0 < distances[distances > 0].min() < 1e-11


def test_a_clean_fit_knows_its_rows_under_round_off():
    fitted = LOF().fit(CLEAN)
    np.testing.assert_array_equal(-fitted.score_samples(NOISY["added"]), fitted.outlier_scores_)


@pytest.mark.parametrize("model", [AutoDetector(), TableModel(KNN())], ids=repr)
@pytest.mark.parametrize("column", [np.full(3500, 0.3), from_totals(np.full(3500, 0.3))])
def test_a_constant_equals_its_float32_form(model, column):
    fitted = clone(model).fit(np.c_[NOISE, column])
    scores = [fitted.score_samples([[0, 0, 0, value]]) for value in (0.3, np.float32(0.3), 0.6)]
    assert scores[0] == scores[1] > scores[2]
    assert fitted.predict([[0, 0, 0, np.float32(0.3)]]) == 1


@pytest.mark.parametrize(
    ("X", "count"),
    [
        (np.array([0.3, 0.1 + 0.2, 0.7])[LEVELS], 2),
        (np.array([0, 5e-17, 1])[LEVELS], 2),
        (np.array([0.3, 0.1 + 0.2, 0.3])[LEVELS], 1),
        (from_totals(0.1 * LEVELS), 3),
        (NOISY["totals"][:, :1] * 1e-200, len(np.unique(CLEAN[:, 0]))),
    ],
)
def test_round_off_is_merged_in_any_order(X, count):
    merged = snap(X, find_round_off(X))
    assert len(np.unique(merged[:, 0])) == count
    np.testing.assert_array_equal(snap(X, find_round_off(X[::-1])), merged)


@pytest.mark.parametrize(
    "X",
    [
        1.7e9 + 1e-3 * NOISE,
        1.7e9 + 1e-3 * LEVELS,
        np.where(LEVELS == 0, 1e6 + 1e-6 * NOISE, NOISE),
        1e12 * LEVELS + NOISE,
        1e12 * LEVELS + CLEAN,
        1e15 + LEVELS,
        np.where(NOISE > 0, 1e15 + LEVELS, 0),
        np.where(NOISE > 1, 1e20, CLEAN),
        1e-200 * NOISE,
        1e-200 * CLEAN,
    ],
)
def test_what_is_real_is_not_blurred(X):
    assert find_round_off(X) == ()


def test_a_long_table_is_merged_only_where_it_holds_round_off():
    rng = np.random.default_rng(1)
    clean = np.c_[rng.standard_normal(50_000), rng.standard_normal(50_000).round(1)]
    X = np.c_[clean[:, 0], from_totals(clean[:, 1])]
    np.testing.assert_array_equal(snap(X, find_round_off(X)), clean)
