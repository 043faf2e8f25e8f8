"""The graph scores against known values, scikit-learn and the naive references."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import erfinv
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor

from fastoutlier import COF, FINFLO, INFLO, KNN, LOF, LoOP, knn_graph
from tests import awkward, naive

each_detector = pytest.mark.parametrize("name", awkward.DETECTORS)
small_lattices = st.tuples(st.integers(2, 40), st.integers(1, 3)).flatmap(
    lambda shape: arrays(np.int64, shape, elements=st.integers(-3, 3))
)


def test_worked_cases(cases):
    for case in cases["density"]:
        for name, expected in case["scores"].items():
            detector = awkward.DETECTORS[name](case["n_neighbors"], metric=case["metric"])
            assert_allclose(detector.fit(case["X"]).outlier_scores_, expected, atol=1e-9)
            assert_allclose(
                -detector.score_samples(case["new"]), case["new_scores"][name], atol=1e-9
            )


@pytest.mark.parametrize("metric", naive.METRICS)
def test_lof_is_scikit_learns_without_ties(metric):
    X, new = np.split(np.random.default_rng(0).normal(size=(1200, 6)), [1000])
    ours, theirs = LOF(metric=metric).fit(X), LocalOutlierFactor(metric=metric, novelty=True).fit(X)
    # scikit-learn adds 1e-10 to every mean reach.
    assert_allclose(ours.outlier_scores_, -theirs.negative_outlier_factor_, rtol=1e-7)
    assert_allclose(ours.score_samples(new), theirs.score_samples(new), rtol=1e-7)


@pytest.mark.parametrize("metric", naive.METRICS)
@pytest.mark.parametrize("kind", ["normal", "lattice", "huge"])
def test_cof_matches_the_definition_over_long_lists(kind, metric):
    X = np.random.default_rng(0).normal(5, 1, (70, 4))
    X = {"normal": X, "lattice": X.round(), "huge": X * 1e200}[kind]
    expected = naive.Model(X, 37, metric).scores("COF")
    assert_allclose(COF(37, metric=metric).fit(X).outlier_scores_, expected, rtol=1e-9)


def read_elki(folder, name):
    table = np.genfromtxt(folder / "elki" / f"outlier-{name}.ascii", dtype=str)
    return table[:, :-1].astype(float), table[:, -1] == "Noise"


@pytest.mark.parametrize(
    ("name", "detector", "row", "score", "auc"),
    [
        ("axis-subspaces-6d", LOF(10), 1292, 1.1945314199, 0.892168),
        ("3d-3clusters", INFLO(30), 944, 1.3285178998, 0.962426),
        ("axis-subspaces-6d", COF(10), 1292, 1.2867794690, 0.869681),
        ("3d-3clusters", LoOP(14), 944, 0.3980545786, 0.944380),
        ("3d-3clusters", KNN(1), 944, 0.4793554700, 0.991463),
        ("3d-3clusters", KNN(4, method="mean"), 944, 2.3841172610 / 4, 0.991278),
    ],
)
def test_elki_values(data_folder, name, detector, row, score, auc):
    X, noise = read_elki(data_folder, name)
    scores = detector.fit(X).outlier_scores_
    assert scores[row] == pytest.approx(score, abs=1e-9)
    assert roc_auc_score(noise, scores) == pytest.approx(auc, abs=1e-4)


def test_elki_reverse_counts(data_folder):
    X, noise = read_elki(data_folder, "3d-3clusters")
    counts = knn_graph(X, 10).reverse_counts
    assert counts[944] == 7
    assert roc_auc_score(noise, -counts) == pytest.approx(0.914204, abs=1e-4)


def test_elki_lof_with_ties(data_folder):
    X = np.load(data_folder / "tabular" / "wbc.npz")["X"]
    expected = np.loadtxt(data_folder / "elki" / "wbc_lof_k10_elki071.txt")
    assert_allclose(LOF(10).fit(X).outlier_scores_, expected, rtol=1e-9)


@pytest.mark.filterwarnings("ignore:n_neighbors=")
@given(small_lattices, st.integers(1, 8), st.sampled_from(naive.METRICS[:3]))
def test_ties_and_copies_match_the_reference(X, k, metric):
    model, new = naive.Model(X, k, metric), np.vstack([X[:2], X[:5] + 0.5])
    for name, detector in awkward.DETECTORS.items():
        fitted = detector(k, metric=metric).fit(X)
        assert_allclose(fitted.outlier_scores_, model.scores(name), rtol=1e-12, atol=1e-13)
        assert_allclose(
            -fitted.score_samples(new), model.new_scores(name, new), rtol=1e-12, atol=1e-13
        )


@each_detector
def test_row_order_and_threads_change_nothing(name):
    rng = np.random.default_rng(1)
    X, order = np.round(rng.normal(size=(20_000, 3)), 1), rng.permutation(20_000)
    scores = awkward.DETECTORS[name](n_jobs=1).fit(X).outlier_scores_
    assert_array_equal(awkward.DETECTORS[name](n_jobs=5).fit(X).outlier_scores_, scores)
    assert_allclose(
        awkward.DETECTORS[name]().fit(X[order]).outlier_scores_,
        scores[order],
        rtol=1e-12,
        atol=1e-13,
    )


@pytest.mark.parametrize("detector", [LOF, INFLO, COF, LoOP])
@pytest.mark.parametrize("scale", [1e-12, 1e-250, 1e250])
def test_ratios_ignore_the_unit(detector, scale):
    X = np.random.default_rng(2).normal(size=(500, 4))
    assert_allclose(detector().fit(X * scale).outlier_scores_, detector().fit(X).outlier_scores_)


@each_detector
def test_rounded_transactions_score_finitely_and_search_few_points(name):
    rng = np.random.default_rng(3)
    X = np.column_stack([rng.lognormal(2, 0.5, 50_000).round(), rng.integers(1, 4, 50_000)])
    X[0] = 5000, 1
    graph = knn_graph(X)
    assert len(graph.training.points) == len(np.unique(X, axis=0)) < 200
    scores = awkward.DETECTORS[name]().fit(graph).outlier_scores_
    assert np.isfinite(scores).all()
    assert scores[0] == scores.max()


@each_detector
def test_equal_rows(name):
    with pytest.warns(UserWarning, match="n_neighbors=20 needs more"):
        detector = awkward.DETECTORS[name]().fit(np.full((9, 2), 3.0))
    assert_array_equal(detector.outlier_scores_, 1 / 9 if name == "ODIN" else name in naive.RATIOS)
    assert_array_equal(detector.predict([[3, 3], [3, 4]]), [1, -1])


def test_knn_counts_rows_however_few_are_distinct():
    X = np.repeat([[0.0], [7.0]], [100, 3], axis=0)
    assert_array_equal(KNN(20).fit(X).outlier_scores_, X[:, 0])


def test_cof_by_hand():
    # From 10 the links are 7 and 2; from 3 they are 2 and 1; from 1, 1 and 2; from 0, 1 and 2.
    chains = np.array([4, 4, 5, 16]) / 3
    expected = chains / [(4 + 5) / 6, (4 + 5) / 6, (4 + 4) / 6, (5 + 4) / 6]
    assert_allclose(COF(2).fit([[0], [1], [3], [10]]).outlier_scores_, expected)


def test_loop_takes_an_extent():
    X = np.random.default_rng(4).normal(size=(200, 3))
    usual, wide = (erfinv(LoOP(extent=extent).fit(X).outlier_scores_) for extent in (2, 3))
    assert_allclose(usual, 1.5 * wide, rtol=1e-6)
    for extent in (0, -1, np.inf, np.nan, "2", True):
        with pytest.raises(ValueError, match="extent must be"):
            LoOP(extent=extent).fit(X)


def test_finflos_attributes_cover_copies_and_follow_a_refit():
    X = np.random.default_rng(0).normal(size=(60, 2))
    detector = FINFLO(5)
    assert not hasattr(detector, "pruned_")
    for rows in X, np.vstack([X[:30], X[:5]]):
        model = naive.Model(rows, 5, "euclidean")
        assert_array_equal(detector.fit(rows).reverse_counts_, model.reverse_counts)
        assert_array_equal(detector.pruned_, detector.centroid_factors_ >= 1)
        assert len(detector.pruned_) == len(rows)


def test_finflo_takes_no_density_ratio_of_a_pruned_row():
    X = np.random.default_rng(4).normal(size=(400, 3))
    detector, model = FINFLO(10).fit(X), naive.Model(X, 10)
    pruned = detector.pruned_
    assert 0 < pruned.sum() < len(X)
    assert_array_equal(detector.outlier_scores_[pruned], 1 / detector.centroid_factors_[pruned])
    assert_allclose(detector.centroid_factors_, naive.mean(model.kdist, model.N) / model.kdist)
    assert_array_equal(detector.pruned_, detector.centroid_factors_ >= 1)
    assert_array_equal(detector.reverse_counts_, model.reverse_counts)


@each_detector
def test_new_rows_score_alike_in_any_batch(name, monkeypatch):
    X, new = np.split(np.random.default_rng(5).normal(size=(3300, 4)).round(1), [3000])
    detector = awkward.DETECTORS[name]().fit(X)
    whole = detector.score_samples(new)
    assert_array_equal([detector.score_samples(row[None])[0] for row in new[:40]], whole[:40])
    monkeypatch.setattr("fastoutlier.space.training._BATCH_ENTRIES", 1000)
    assert_array_equal(detector.score_samples(new), whole)
    assert_array_equal(detector.score_samples(X), -detector.outlier_scores_)
