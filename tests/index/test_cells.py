import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import fastoutlier as fo
from fastoutlier._kernels.search.code_cells import lowest_columns
from fastoutlier.index import approximate
from fastoutlier.index.search import nearest
from fastoutlier.space import collapse
from tests import awkward, naive

K = 10


def clustered(n=4000, columns=100, seed=0):
    rng = np.random.default_rng(seed)
    flat = rng.normal(size=(n, 14)) + 3 * rng.normal(size=(30, 14))[rng.integers(30, size=n)]
    return (flat @ rng.normal(size=(14, columns)) + rng.normal(size=(n, columns))).astype("f4")


@pytest.fixture
def everything_is_large(monkeypatch):
    monkeypatch.setattr(collapse, "_WIDE_WORK", 0)
    monkeypatch.setattr(approximate, "_WORTH_BOUNDING", 0)


@given(
    st.integers(0, 99), st.integers(1, 700), st.integers(1, 99), st.sampled_from([2, 50, 30_000])
)
def test_the_lowest_columns_are_low_and_distinct(seed, width, count, most):
    table = np.random.default_rng(seed).integers(-1, most, (3, width + 5), dtype=np.int16)
    lowest_columns(table, width, out := np.empty((3, count := min(count, width)), np.int16))
    for line, columns in zip(table[:, :width], out, strict=True):
        assert len(set(columns)) == count
        slack = max(np.ptp(line) / 50, 0) * (most > 50)
        assert line[columns].max() <= np.sort(line)[count - 1] + slack


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.usefixtures("everything_is_large")
def test_cells_find_the_neighbours_at_exact_distances_on_any_threads(metric):
    X = clustered()
    X[-50:] = X[:50]
    graph = fo.knn_graph(X, K, metric=metric, search="approximate", n_jobs=3)
    (distances, indices), true = graph.kneighbors(), cdist(X[::9], X, metric)
    assert graph.training.cells
    assert_allclose(distances[::9], np.take_along_axis(true, indices[::9], 1), atol=1e-12)
    recall = np.mean(distances[::9] <= np.sort(true)[:, K, None] + 1e-12)
    assert recall > 0.99
    assert graph.estimated_recall == pytest.approx(recall, abs=0.01)
    alone = fo.knn_graph(X, K, metric=metric, search="approximate", n_jobs=1)
    assert_array_equal(alone.kneighbors(), graph.kneighbors())


def test_harder_rows_get_more_effort():
    easy = fo.knn_graph(clustered(6000), K, search="approximate").training.cells
    noise = np.random.default_rng(0).normal(size=(6000, 100))
    graph = fo.knn_graph(noise, K, search="approximate")
    assert easy.n_probes < graph.training.cells.n_probes
    assert graph.estimated_recall > 0.9


@pytest.mark.parametrize("Detector", [fo.LOF, fo.INFLO])
def test_new_rows_score_alike_in_any_batch_and_after_a_load(Detector, tmp_path):
    X, new = np.split(clustered(4100), [4000])
    new[:3] *= [[3], [1e3], [1e9]]
    scores = (fitted := Detector(K, search="approximate").fit(X)).score_samples(new)
    assert_allclose(scores, Detector(K).fit(X).score_samples(new), rtol=0.03)
    assert_array_equal(fitted.score_samples(X[:500]), -fitted.outlier_scores_[:500])
    fo.save(fitted, tmp_path / "model.fo")
    for loaded in fo.load(tmp_path / "model.fo"), pickle.loads(pickle.dumps(fitted)):
        assert loaded._state.training.cells
        assert_array_equal(loaded.score_samples(new[:20]), scores[:20])
        assert_array_equal(loaded.score_samples(new), scores)


@pytest.mark.parametrize("dtype", ["f4", "f2", "u1", "f8"])
@pytest.mark.usefixtures("everything_is_large")
def test_wide_rows_of_any_type_keep_their_scores(dtype):
    X, new = np.split((clustered(640) * 2 + 128).clip(0, 255).astype(dtype), [600])
    X[100:130] = X[:30]
    model, fitted = naive.Model(X, K), fo.INFLO(K).fit(X)
    assert_allclose(fitted.outlier_scores_, model.scores("INFLO"), rtol=1e-12)
    assert_allclose(-fitted.score_samples(new), model.new_scores("INFLO", new), rtol=1e-12)


@settings(max_examples=25)
@given(
    st.integers(0, 999),
    st.sampled_from([*awkward.WIDE_KINDS, awkward.lattice, awkward.copies, awkward.heavy_tails]),
    st.sampled_from([1, 7, 100, 3000]),
    st.sampled_from(["kth", "mean"]),
)
@pytest.mark.filterwarnings("ignore:n_neighbors=")
def test_the_top_is_exact_with_ties_by_row(seed, kind, n, method):
    X = kind(np.random.default_rng(seed), (2400, 40))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(approximate, "_WORTH_BOUNDING", 0)
        scores, rows = fo.top_outliers(X, n, n_neighbors=5, method=method)
    true = fo.KNN(5, method=method).fit(X).outlier_scores_
    assert_array_equal(rows, np.argsort(-true, kind="stable")[:n])
    assert_array_equal(scores, true[rows])


@pytest.mark.usefixtures("everything_is_large")
def test_the_top_needs_few_exact_searches(monkeypatch):
    X, searched = clustered(), []

    def counted(training, rows, *rest):
        searched.append(len(rows))
        return nearest(training, rows, *rest)

    monkeypatch.setattr("fastoutlier.top.nearest", counted)
    scores, rows = fo.top_outliers(X, 20, n_neighbors=K)
    assert 0 < sum(searched) < len(X) / 8
    assert_allclose(scores, np.sort(np.sort(cdist(X, X))[:, K])[:-21:-1])
    assert_allclose(scores, np.sort(cdist(X[rows], X))[:, K])
