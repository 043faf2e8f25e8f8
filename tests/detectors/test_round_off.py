"""Round-off counts as equality, and what is real stays apart."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.neighbors import NearestNeighbors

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
from tests.round_off_cases import ROUND_OFF_CASES

RNG = np.random.default_rng(0)
CLEAN = RNG.normal(5, 1, (3500, 3)).round(1)
CLEAN[RNG.random(len(CLEAN)) < 0.3] = CLEAN[0]
NOISE = RNG.standard_normal(CLEAN.shape)
LEVELS = RNG.integers(3, size=CLEAN.shape)


def last_bits(X, dtype=float):
    X = X.astype(dtype)
    return np.choose(LEVELS[: len(X), : X.shape[1]], [np.nextafter(X, -9), X, np.nextafter(X, 99)])


NOISY = {"last bits": last_bits(CLEAN), "units": np.where(LEVELS == 0, CLEAN * 1.8 / 1.8, CLEAN)}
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
    graph, clean = knn_graph(NOISY["last bits"]), LOF().fit(CLEAN)
    np.testing.assert_allclose(LOF().fit(graph).outlier_scores_, clean.outlier_scores_)
    distances = graph.kneighbors()[0]
    assert 0 < distances[distances > 0].min() < 1e-11


def test_a_clean_fit_knows_its_rows_under_round_off():
    fitted = LOF().fit(CLEAN)
    np.testing.assert_array_equal(-fitted.score_samples(NOISY["last bits"]), fitted.outlier_scores_)


@pytest.mark.parametrize("model", [AutoDetector(), TableModel(KNN())], ids=repr)
@pytest.mark.parametrize("column", [np.full(3500, 0.3), last_bits(np.full((3500, 1), 0.3))])
def test_a_constant_equals_its_float32_form(model, column):
    fitted = clone(model).fit(np.c_[NOISE, column])
    scores = [fitted.score_samples([[0, 0, 0, value]]) for value in (0.3, np.float32(0.3), 0.6)]
    assert scores[0] == scores[1] > scores[2]
    assert fitted.predict([[0, 0, 0, np.float32(0.3)]]) == 1


@pytest.mark.parametrize(
    ("X", "count"),
    [
        (np.array([0.3, 0.1 + 0.2, 0.7])[LEVELS], 2),
        (np.array([0, 5e-17, 1])[LEVELS], 3),
        (np.array([0.3, 0.1 + 0.2, 0.3])[LEVELS], 1),
        (NOISY["last bits"][:, :1] * 2.0**-700, len(np.unique(CLEAN[:, 0]))),
    ],
)
def test_round_off_is_merged_in_any_order(X, count):
    merged = snap(X, find_round_off(X))
    assert len(np.unique(merged[:, 0])) == count
    np.testing.assert_array_equal(snap(X, find_round_off(X[::-1])), merged)


@pytest.mark.parametrize(
    "X",
    [
        1.7e9 + 1e-2 * CLEAN,
        1.7e9 + 1e-3 * LEVELS,
        np.where(LEVELS == 0, 1e6 + 1e-6 * CLEAN, NOISE),
        1e12 * LEVELS + CLEAN,
        4e15 + LEVELS,
        np.where(NOISE > 0, 1e15 + LEVELS, 0),
        np.where(NOISE > 1, 1e20, CLEAN),
        1e-200 * NOISE,
        1e-200 * CLEAN,
    ],
)
def test_what_is_real_is_not_blurred(X):
    assert find_round_off(X) == ()


@pytest.mark.parametrize("name", ["bursts", "nanoseconds", "placeholder"])
def test_what_else_a_column_holds_merges_nothing(name):
    X = ROUND_OFF_CASES[name]
    expected = NearestNeighbors(n_neighbors=5, algorithm="kd_tree").fit(X).kneighbors()[0][:, -1]
    np.testing.assert_allclose(KNN(5).fit(X).outlier_scores_, expected, rtol=1e-2)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("unit", [2.0**-60, 1, 2.0**60])
def test_float32_rows_that_differ_in_their_last_bit_are_copies(metric, unit, tmp_path):
    X = ROUND_OFF_CASES["last bit"] * np.float32(unit)
    clean = np.vstack([X[:-50], X[[0] * 50]])
    fitted = LOF(5, metric=metric).fit(X)
    expected = LOF(5, metric=metric).fit(clean).outlier_scores_
    np.testing.assert_allclose(fitted.outlier_scores_, expected, rtol=1e-3)
    save(fitted, tmp_path / "model")
    np.testing.assert_array_equal(
        -load(tmp_path / "model").score_samples(X), fitted.outlier_scores_
    )


def test_values_move_only_where_round_off_parts_whole_rows():
    X = np.random.default_rng(1).uniform(1, 1.01, (3000, 4)).astype(np.float32)
    assert (np.diff(np.sort(X[:, 0])) == np.spacing(X[0, 0])).any()
    np.testing.assert_array_equal(
        LOF().fit(X).outlier_scores_, LOF().fit(X.astype(float)).outlier_scores_
    )


def test_integers_have_no_round_off():
    X = 2**60 + 256 * np.arange(50)[:, None]
    np.testing.assert_array_equal(KNN(1).fit(X).outlier_scores_, 256)
