import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from fastoutlier import KNN, LOF, knn_graph
from fastoutlier._kernels.search.byte_products import PRODUCTS
from fastoutlier._kernels.search.codes import project
from fastoutlier._kernels.search.distance import EUCLIDEAN
from fastoutlier.index import coded_scan, plan
from fastoutlier.index.coded_scan import CodeSearch
from fastoutlier.index.coding import best_coding
from fastoutlier.index.scan import Frame
from tests import awkward, naive

each_kind = pytest.mark.parametrize("kind", [*awkward.WIDE_KINDS, awkward.gaussian])


@each_kind
def test_a_projection_stretches_no_distance(kind):
    X = kind(np.random.default_rng(0), (300, 270))
    rows = Frame.around(X, EUCLIDEAN).rows(X)
    true = cdist(rows, rows)
    coding = best_coding(rows, rows[:8], np.sort(true[:8])[:, 5], 10**5, 5)
    projected = project(rows, coding.projection._replace(scale=1.0), coding.coordinates)
    assert (cdist(projected, projected) <= true + 0.01).all()


@each_kind
def test_true_neighbours_of_own_and_new_rows_across_bands(kind, monkeypatch):
    monkeypatch.setattr(plan, "STRATEGY", "coded scan")
    X, Q = np.split(kind(np.random.default_rng(1), (4200, 200)), [4000])
    graph = knn_graph(X, 10, n_jobs=3)
    assert isinstance(graph.training.structures["scan"], CodeSearch)
    assert_allclose(graph.k_distances[::20], np.sort(cdist(X[::20], X))[:, 10], rtol=1e-12)
    assert_allclose(-KNN(10).fit(graph).score_samples(Q), np.sort(cdist(Q, X))[:, 9], rtol=1e-12)


@pytest.mark.skipif(not PRODUCTS.instruction, reason="codes are chosen only where they are faster")
def test_the_probe_chooses_a_few_axes_for_a_decaying_spectrum(monkeypatch):
    X = np.random.default_rng(2).normal(size=(22_000, 400)) / np.arange(1, 401) ** 0.6
    graph = knn_graph(X)
    assert graph.training.structures["scan"].coding.coordinates < X.shape[1]
    monkeypatch.setattr(plan, "STRATEGY", "scan")
    assert_array_equal(LOF().fit(graph).outlier_scores_, LOF().fit(X).outlier_scores_)


@pytest.mark.parametrize("risk", [5e-5, 0.02, 0.9])
def test_a_bound_that_was_too_hopeful_loses_no_neighbour(risk, monkeypatch):
    monkeypatch.setattr(plan, "STRATEGY", "coded scan")
    monkeypatch.setattr(coded_scan, "_RISK", risk)
    X = np.random.default_rng(3).normal(size=(1500, 190))
    graph = knn_graph(X)
    assert graph.training.structures["scan"].coding.shuffles
    assert_allclose(graph.kneighbors()[0], np.sort(cdist(X, X))[:, 1:21], rtol=1e-12)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
@each_kind
def test_new_rows_at_any_distance_get_their_true_neighbours(kind, unit, dtype, monkeypatch):
    monkeypatch.setattr(plan, "STRATEGY", "coded scan")
    monkeypatch.setattr("fastoutlier.space.collapse._WIDE_WORK", 0)
    rng = np.random.default_rng(4)
    X = (kind(rng, (500, 100)) * unit).clip(-1e38, 1e38).astype(dtype)
    Q = rng.normal(size=(30, 100)) * unit * 10.0 ** rng.uniform(-2, 12, (30, 1))
    true = np.sort(naive.distances(Q, X))[:, :6]
    assert_allclose(knn_graph(X, 6).kneighbors(Q)[0], true, rtol=1e-12)
