import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import fastoutlier as fo
from tests import awkward, naive

METRICS = ["euclidean", "manhattan", "cosine"]


def documents(seed, n, kind, width=60):
    """Words of falling frequency, with empty rows and copies."""
    rng = np.random.default_rng(seed)
    chances = rng.choice([0.1, 0.6, 2]) / np.arange(1, width + 1) ** rng.choice([0.4, 1])
    X = (rng.random((n, width)) < chances) * rng.integers(1, 2 if kind == "ones" else 4, (n, width))
    X = X * {"weighted": np.log(2 + 1 / chances), "signed": rng.choice([-1, 1], X.shape)}.get(
        kind, 1.0
    )
    if kind == "weighted":
        X /= np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1e-9)
    X[rng.integers(n, size=n // 9)] = X[0]
    X[rng.integers(n, size=2)] = 0
    return X


def distances(A, B, metric):
    with np.errstate(all="ignore"):
        table = cdist(A, B, metric.replace("manhattan", "cityblock"))
    if metric == "cosine":
        table[np.isnan(table)] = 1
        table[np.outer(~A.any(axis=1), ~B.any(axis=1))] = 0
    return np.where(table < 1e-12, 0, table)


@pytest.mark.parametrize("metric", METRICS)
@settings(max_examples=40)
@given(
    st.integers(0, 9999),
    st.sampled_from([3, 9, 70, 260]),
    st.sampled_from([1, 3, 12]),
    st.sampled_from(["ones", "counts", "weighted", "signed"]),
)
@pytest.mark.filterwarnings("ignore:n_neighbors=")
def test_sparse_rows_score_as_the_definitions_say(metric, seed, n, k, kind):
    X, new = np.split(documents(seed, n + 15, kind), [n])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(naive, "distances", distances)
        model = naive.Model(X, k, metric)
        graph = fo.knn_graph(sparse.csr_matrix(X), k + seed % 3, metric=metric)
        for name in [*awkward.DETECTORS][seed % 2 :: 2] if model.k else ():
            fitted = awkward.DETECTORS[name](k).fit(graph)
            assert_allclose(fitted.outlier_scores_, model.scores(name), 1e-8, 1e-8, err_msg=name)
            scores = -fitted.score_samples(sparse.coo_array(new))
            assert_allclose(scores, model.new_scores(name, new), 1e-8, 1e-8, err_msg=name)


def test_rows_that_tie_with_all_others_get_short_lists():
    graph = fo.knn_graph(sparse.eye(30_000), metric="cosine")
    assert len(graph.neighborhoods.lists.points) < 30 * 30_000
    assert_array_equal(graph.reverse_counts, 29_999)
    assert_allclose(fo.INFLO().fit(graph).outlier_scores_, 1)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr"])
def test_any_format_gives_what_dense_rows_do(form, metric, tmp_path):
    X, new = np.split(documents(4, 160, "counts"), [150])
    dense = fo.LOF(5, metric=metric).fit(X)
    fo.save(fo.LOF(5, metric=metric).fit(sparse.csr_array(X).asformat(form)), tmp_path / "model.fo")
    for model in fo.load(tmp_path / "model.fo"), dense:
        for rows in new, sparse.csr_array(new).asformat(form):
            assert_allclose(model.score_samples(rows), dense.score_samples(new))
            assert_allclose(model.explain(rows).shares, dense.explain(new).shares, atol=1e-12)
            assert_allclose(model.explain(rows).distances, dense.explain(new).distances)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("metric", METRICS)
def test_rows_that_differ_in_a_last_bit_are_copies(metric, dtype):
    X = np.tile(documents(1, 40, "weighted").astype(dtype), (30, 1))
    X = np.where(np.random.default_rng(0).random(X.shape) < 0.3, np.nextafter(X, 0), X)
    scores = fo.LOF(5, metric=metric).fit(sparse.csr_array(X)).outlier_scores_
    assert_array_equal(scores, np.tile(scores[:40], 30))
    assert scores.max() < 10


def test_a_matrix_of_two_billion_columns_is_never_made_dense():
    X = sparse.csr_array(documents(2, 200, "counts"))
    wide = sparse.csr_array((X.data, X.indices * 30_000_000, X.indptr), (200, 2 * 10**9))
    assert_array_equal(
        fo.LOF().fit(wide).score_samples(2 * wide), fo.LOF().fit(X).score_samples(2 * X)
    )


@pytest.mark.parametrize(
    "detector", [fo.PCOD(), fo.ABOD(), fo.FeatureBagging(), fo.LOF(p=3)], ids=repr
)
def test_what_takes_no_sparse_rows_says_so(detector):
    with pytest.raises(TypeError, match=r"[sS]parse"):
        detector.fit(sparse.eye(30))
