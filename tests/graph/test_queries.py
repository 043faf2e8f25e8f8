import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from fastoutlier import knn_graph
from fastoutlier.space import training


@pytest.mark.parametrize("k", [None, 1, 30, 200])
def test_new_rows_count_copies_and_break_ties_by_index(k, monkeypatch):
    monkeypatch.setattr(training, "_BATCH_ENTRIES", 1000)
    random = np.random.default_rng(0)
    X, new = random.integers(0, 5, (200, 3)), random.integers(-1, 6, (60, 3))
    distances, indices = knn_graph(X, 4, metric="manhattan").kneighbors(new, k)
    true = cdist(new, X, "cityblock")
    assert_array_equal(indices, np.argsort(true, kind="stable")[:, : k or 4])
    assert_array_equal(distances, np.sort(true)[:, : k or 4])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_copy_finds_its_row_at_zero(metric):
    X = np.random.default_rng(0).normal(size=(100, 4))
    graph = knn_graph(X, 5, metric=metric)
    distances, indices = graph.kneighbors(X * (3.7 if metric == "cosine" else 1), 4)
    assert not distances[:, 0].any()
    own = graph.kneighbors(n_neighbors=3)
    assert_array_equal(indices, np.c_[np.arange(100), own[1]])
    assert_allclose(distances[:, 1:], own[0])


def test_bad_queries_are_refused():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"])
    graph = knn_graph(X, 5)
    with pytest.raises(TypeError, match="n_neighbors=5"):
        graph.kneighbors(5)
    for arguments, message in [
        ((X[["b", "a"]],), "feature names"),
        ((X * np.nan,), "NaN"),
        ((X, 0), "at least 1"),
        ((X, 31), "training rows"),
        ((None, 6), "more than the graph holds"),
    ]:
        with pytest.raises(ValueError, match=message):
            graph.kneighbors(*arguments)
    with pytest.warns(UserWarning, match="names"), pytest.raises(ValueError, match="3 features"):
        graph.kneighbors(np.ones((2, 3)))
