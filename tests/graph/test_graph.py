import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import LocalOutlierFactor

from fastoutlier import LOF, knn_graph
from tests import awkward, naive


@pytest.fixture
def lattice():
    return np.random.default_rng(0).integers(0, 6, (400, 3))


@pytest.mark.parametrize("k", [1, 2, 7, 40])
@pytest.mark.parametrize("metric", naive.METRICS[:3])
def test_kneighbors_breaks_ties_by_index(lattice, k, metric):
    distances, indices = knn_graph(lattice, k, metric=metric).kneighbors()
    expected = naive.Model(lattice, k, metric).kneighbors()
    assert_array_equal(distances, expected[0])
    assert_array_equal(indices, expected[1])


def test_sparse_export_with_ties_is_the_neighbourhoods(lattice):
    matrix, model = knn_graph(lattice, 4).to_sparse(ties=True).tocoo(), naive.Model(lattice, 4)
    assert sorted(zip(matrix.row, matrix.col, strict=True)) == list(
        zip(*model.N.nonzero(), strict=True)
    )
    assert_array_equal(matrix.data, model.D[matrix.row, matrix.col])


def test_sparse_export_is_kneighbors(lattice):
    matrix, expected = knn_graph(lattice, 4).to_sparse(), naive.Model(lattice, 4).kneighbors()
    assert_array_equal(matrix.data.reshape(-1, 4), expected[0])
    assert_array_equal(matrix.indices.reshape(-1, 4), expected[1])


def test_sparse_export_feeds_scikit_learn():
    X = np.random.default_rng(1).normal(size=(300, 4))
    theirs = LocalOutlierFactor(10, metric="precomputed").fit(
        knn_graph(X, 10).to_sparse(include_self=True)
    )
    assert_allclose(-theirs.negative_outlier_factor_, LOF(10).fit(X).outlier_scores_, rtol=1e-7)


@pytest.mark.parametrize("name", awkward.DETECTORS)
def test_one_graph_serves_every_smaller_k(lattice, name):
    graph = pickle.loads(pickle.dumps(knn_graph(lattice, 30, metric="manhattan")))
    for k in (1, 9, 30):
        shared = awkward.DETECTORS[name](k).fit(graph)
        alone = awkward.DETECTORS[name](k, metric="manhattan").fit(lattice)
        assert_array_equal(shared.outlier_scores_, alone.outlier_scores_)
        assert_array_equal(shared.score_samples(lattice + 0.3), alone.score_samples(lattice + 0.3))


def test_a_graph_that_cannot_serve_is_refused(lattice):
    graph = knn_graph(lattice, 5)
    with pytest.raises(ValueError, match=r"knn_graph\(X, n_neighbors=6\)"):
        LOF(6).fit(graph)
    with pytest.raises(ValueError, match="built with 'euclidean'"):
        LOF(5, metric="cosine").fit(graph)


def test_signed_zeros_are_copies():
    assert_array_equal(knn_graph([[0.0], [-0.0], [2.0]], 1).k_distances, [2, 2, 2])


@pytest.mark.parametrize("columns", [3, 700])
def test_multiples_of_a_row_are_copies_under_cosine(columns):
    rng = np.random.default_rng(2)
    X = np.tile(rng.normal(size=(40, columns)), (25, 1)) * rng.lognormal(0, 9, (1000, 1))
    graph = knn_graph(X, 5, metric="cosine")
    assert len(graph.training.points) == 40
    detector = LOF(5).fit(graph)
    assert_array_equal(detector.score_samples(X * 0.3), -detector.outlier_scores_)


def test_k_of_a_narrow_integer_type_does_not_overflow(lattice):
    graph = knn_graph(lattice, 140)
    assert_array_equal(
        LOF(np.int8(127)).fit(graph).outlier_scores_, LOF(127).fit(graph).outlier_scores_
    )
