import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import fastoutlier as fo
from tests import naive


@given(
    st.integers(0, 999),
    st.sampled_from([3, 33, 64, 400]),
    st.sampled_from([3, 12, 64, 65, 200]),
    st.sampled_from([0.02, 0.5]),
    st.sampled_from(["hamming", "jaccard"]),
    st.sampled_from([bool, np.uint8, float]),
)
@pytest.mark.filterwarnings("ignore:n_neighbors=")
def test_bits_score_as_the_definitions_say(seed, n, width, share, metric, dtype):
    rows = np.random.default_rng(seed).random((n + 20, width)) < share
    rows[1], rows[2] = False, True
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(naive, "distances", cdist)
        model = naive.Model(rows[:n], k := 1 + seed % 9, metric)
        fitted = fo.INFLO(k, metric=metric).fit(rows[:n].astype(dtype))
        assert_allclose(fitted.outlier_scores_, model.scores("INFLO"))
        assert_allclose(-fitted.score_samples(rows.astype(dtype)), model.new_scores("INFLO", rows))


def test_bands_and_threads_change_nothing(tmp_path):
    X = np.random.default_rng(0).random((4000, 130)) < 0.3
    graph = fo.knn_graph(X, metric="jaccard", n_jobs=4)
    true = cdist(X[::40], X, "jaccard")
    assert_array_equal(graph.kneighbors()[1][::40], true.argsort(axis=1, kind="stable")[:, 1:21])
    fo.save(fitted := fo.LOF().fit(graph), tmp_path / "model.fo")
    assert_array_equal(
        fo.load(tmp_path / "model.fo").score_samples(~X[:9]), fitted.score_samples(~X[:9])
    )


def test_a_new_row_of_other_values_is_measured_as_scipy_does():
    X = np.random.default_rng(1).integers(2, size=(90, 12))
    new = X[:5] * 2
    distances = fo.knn_graph(X, 3, metric="hamming").kneighbors(new)[0]
    assert_allclose(distances, np.sort(cdist(new, X, "hamming"))[:, :3])
