import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from fastoutlier import LOF, _memory, knn_graph
from fastoutlier._kernels.search.settle import Job, NeighborTable
from fastoutlier._parallel import SERIAL
from fastoutlier.index import plan
from fastoutlier.index.scan import _tournament
from fastoutlier.index.search import nearest, reaching
from fastoutlier.index.tree import tree_search
from fastoutlier.space.metrics import METRICS
from fastoutlier.space.training import TrainingSet
from tests import awkward, naive


@pytest.mark.parametrize("seed", range(100))
def test_awkward_inputs(seed):
    awkward.check(seed)


def offset_column(rng):
    return rng.normal(size=(4000, 16)) + np.eye(16)[3] * 1.7e9


def tiny_values(rng):
    return rng.normal(size=(4000, 16)) * 1e-12


def far_tight_clusters(rng):
    return rng.normal(size=(4000, 16)) * 1e-3 + 1e6 * rng.integers(2, size=(4000, 1))


def tight_core(rng):
    return rng.normal(size=(4000, 40)) * np.where(rng.random((4000, 1)) < 0.05, 1e-7, 1)


def binary_columns(rng):
    return np.unique(rng.integers(2, size=(4000, 24)), axis=0)


@pytest.mark.parametrize("strategy", [None, "tree", "scan", "pruned scan", "coded scan"])
@pytest.mark.parametrize(
    "make", [offset_column, tiny_values, far_tight_clusters, tight_core, binary_columns]
)
def test_true_neighbours_across_buckets_and_bands(make, strategy, monkeypatch):
    monkeypatch.setattr(plan, "STRATEGY", strategy)
    X = make(np.random.default_rng(0))
    distances, indices = knn_graph(X, 10, n_jobs=4).kneighbors()
    sample = np.arange(0, len(X), 9)
    true = cdist(X[sample], X)
    assert_array_equal(indices[sample], true.argsort(axis=1, kind="stable")[:, 1:11])
    assert_allclose(distances[sample], np.sort(true)[:, 1:11], rtol=1e-14)


@pytest.mark.parametrize(("columns", "scans"), [(2, False), (64, True)])
def test_the_probe_scans_only_where_boxes_prune_little(columns, scans):
    training = knn_graph(np.random.default_rng(1).normal(size=(6000, columns))).training
    assert ("scan" in training.structures) == scans


@pytest.mark.parametrize("huge", [3.4e38, -3.4e38, 1e289])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_huge_row_adds_no_work_for_the_others(huge, dtype):
    def walk(X):
        search = tree_search(TrainingSet(METRICS["euclidean"], X), SERIAL, dtype)
        shape = len(X), 16
        found = NeighborTable(np.empty(len(X), int), np.empty(shape, np.int32), np.empty(shape))
        leaves = search.nearest(Job(X, X, 11, shape[1], found), search.own_groups(), SERIAL)
        return leaves, np.count_nonzero(found.sizes < 0)

    X = np.random.default_rng(5).normal(size=(3000, 4))
    plain, _ = walk(X)
    X[0] = huge
    leaves, unsettled = walk(X)
    assert leaves < 1.5 * plain
    assert unsettled == 1


@pytest.mark.parametrize("metric", naive.METRICS[:3])
@pytest.mark.parametrize("huge", [1e17, 3.4e38, 1e200])
def test_clipped_points_keep_their_true_neighbours(huge, metric):
    rng = np.random.default_rng(6)
    X = rng.normal(size=(500, 3))
    X[:100] *= huge
    true = np.sort(naive.distances(X, X, metric), axis=1)[:, 1:6]
    assert_allclose(knn_graph(X, 5, metric=metric).kneighbors()[0], true, rtol=1e-14)


@pytest.mark.parametrize("kind", [awkward.gaussian, awkward.lattice, awkward.far_clusters])
@pytest.mark.parametrize("k", [600, 1400])
@pytest.mark.filterwarnings("ignore:n_neighbors=")
def test_very_long_lists(kind, k):
    X = kind(np.random.default_rng(2), (1500, 9))
    graph, model = knn_graph(X, k), naive.Model(X, k)
    assert_allclose(graph.k_distances, model.kdist, rtol=1e-14)
    assert_array_equal(graph.reverse_counts, model.reverse_counts)


@pytest.mark.parametrize("metric", naive.METRICS[:3])
def test_radius_search(metric):
    rng = np.random.default_rng(3)
    points, queries = rng.normal(size=(900, 4)), rng.normal(size=(70, 4))
    reaches = rng.exponential(1.0, 900)
    lists = reaching(TrainingSet(METRICS[metric], points), queries, reaches)
    for q, true in enumerate(naive.distances(queries, points, metric)):
        expected = np.flatnonzero(true <= reaches)
        assert_array_equal(lists.points[lists.starts[q] : lists.stops[q]], expected)


@pytest.mark.parametrize("bands", range(1, 12))
def test_each_pair_of_bands_is_scanned_once(bands):
    pairs = sorted(map(sorted, _tournament(bands)))
    assert pairs == [[a, b] for a in range(bands) for b in range(a, bands)]


def test_a_graph_past_memory_is_refused():
    with pytest.raises(MemoryError, match=r"GB of memory.*Lower n_neighbors"):
        knn_graph(np.arange(2e6)[:, None], 1_500_000)


def test_far_rows_that_tie_with_everything_are_scored_in_smaller_batches(monkeypatch):
    detector = LOF().fit(np.random.default_rng(4).normal(size=(2000, 2)))
    far = np.full((64, 2), 1e30)
    expected = detector.score_samples(far)
    monkeypatch.setattr(_memory, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(_memory, "available_bytes", lambda: 500_000)
    assert_array_equal(detector.score_samples(far), expected)
    with pytest.raises(MemoryError, match="tie for the k-th place"):
        nearest(detector._state.training, far, 20)


def test_ties_past_memory_are_refused_before_they_are_listed(monkeypatch):
    monkeypatch.setattr(_memory, "available_bytes", lambda: 100_000_000)
    X = np.random.default_rng(7).integers(2, size=(3000, 40))
    with pytest.raises(MemoryError, match=r"about 3,000 neighbours for each of 3,000 rows.*metric"):
        knn_graph(X, metric="chebyshev")


def test_many_rows_that_all_tie_are_refused_whatever_the_memory(monkeypatch):
    monkeypatch.setattr(_memory, "available_bytes", lambda: 10**15)
    X = np.random.default_rng(8).integers(2, size=(15_000, 24))
    with pytest.raises(ValueError, match=r"too slow to be of use.*tie for the k-th place"):
        knn_graph(X, metric="chebyshev")
