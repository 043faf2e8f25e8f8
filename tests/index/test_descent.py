import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastoutlier import FINFLO, INFLO, KNN, LOF, knn_graph
from fastoutlier._kernels.search.distance import EUCLIDEAN
from fastoutlier._parallel import SERIAL
from fastoutlier.index import descent
from tests import naive
from tests.test_runtime import OTHER_PACKAGE, python

K = 10


@pytest.fixture(scope="module")
def X():
    rng = np.random.default_rng(0)
    flat = rng.standard_normal((1500, 6)) + 4 * rng.integers(2, size=(1500, 6))
    return flat @ rng.standard_normal((6, 24)) + 0.1 * rng.standard_normal((1500, 24))


@pytest.fixture(autouse=True)
def without_cells(monkeypatch):
    monkeypatch.setattr("fastoutlier.index.cells._LEAST_COLUMNS", 10**6)


@pytest.fixture
def spoil(monkeypatch):
    """Stands in for NN-descent: true float32 neighbours, then `change(candidates)`."""

    def install(change=lambda candidates: None):
        def descend(singles, metric, width, random, workers):
            D = naive.distances(singles, singles, metric)
            candidates = np.argsort(D, axis=1)[:, :width].astype(np.int32)
            change(candidates)
            return candidates

        monkeypatch.setattr(descent, "_descend", descend)

    return install


def recall_of(graph, X, metric="euclidean"):
    true = np.sort(naive.distances(X, X, metric), axis=1)[:, K]
    return (graph.kneighbors()[0] <= true[:, None] * naive.TIE).mean()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_nn_descent_finds_the_neighbours_at_exact_distances(X, metric):
    X = X + 1e9 * (metric == "euclidean")  # float32 alone would round every row to one point
    graph = knn_graph(X, K, metric=metric, search="approximate")
    distances, indices = graph.kneighbors()
    true = np.take_along_axis(naive.distances(X, X, metric), indices, axis=1)
    assert_allclose(distances, true, rtol=1e-9)
    assert (indices != np.arange(len(X))[:, None]).all()
    assert recall_of(graph, X, metric) > 0.99
    assert graph.estimated_recall > 0.99


def test_a_few_large_rows_do_not_blur_the_other_wide_ones():
    rng = np.random.default_rng(1)
    X = rng.standard_normal((2000, 10)) @ rng.standard_normal((10, 512))
    assert descent._suits_codes(descent._as_float32(X, EUCLIDEAN, SERIAL)[0])
    X[::200] *= 1000
    assert knn_graph(X, K, search="approximate").estimated_recall > 0.99


def test_a_seed_repeats_a_fit_even_among_concurrent_callers():
    noise = np.random.default_rng(0).standard_normal((2000, 200))

    def fit(seed):
        return FINFLO(K, search="approximate", random_state=seed).fit(noise).outlier_scores_

    with pytest.warns(UserWarning, match="found only about"):
        first, other = fit(1), fit(2)
        with ThreadPoolExecutor(2) as pool:
            repeats = list(pool.map(fit, [1, 1]))
    assert_array_equal(repeats, [first, first])
    assert (first != other).any()


def _search_in_child(X):
    return knn_graph(X, K, search="approximate").estimated_recall


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_child_is_not_killed(X):
    recall = _search_in_child(X)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        result = pool.apply_async(_search_in_child, (X,))
        if numba.threading_layer() == "omp":
            with pytest.raises(RuntimeError, match="spawn"):
                result.get(120)
        else:
            assert result.get(120) == recall


@pytest.mark.parametrize("metric", naive.METRICS)
def test_perfect_candidates_give_the_exact_scores_with_copies(X, spoil, metric):
    spoil()
    X = np.vstack([X[:1100], X[:60], X[:5]])
    detector = FINFLO(K, metric=metric, search="approximate").fit(X)
    assert_allclose(detector.outlier_scores_, naive.Model(X, K, metric).scores("FINFLO"))
    assert detector.estimated_recall_ == 1


def test_gaps_are_mended_and_self_is_dropped_wherever_it_stands(X, spoil):
    def change(candidates):
        candidates[::7, 3:] = -1
        candidates[::11] = -1
        candidates[::5, 0] = -1
        candidates[1::2] = candidates[1::2, ::-1].copy()

    spoil(change)
    distances, indices = knn_graph(X, K, search="approximate").kneighbors()
    true_distances, true_indices = naive.Model(X, K).kneighbors()
    assert_array_equal(indices, true_indices)
    assert_allclose(distances, true_distances)


@pytest.mark.parametrize(
    "strain",
    [
        lambda X: X + 1e10 * (np.arange(len(X)) % 3)[:, None],
        lambda X: np.vstack([X * 1e-30, X[:30] * 1e200]),
        lambda X: np.vstack([X, X[:100] * 1e-40]),
        lambda X: X * 1e-200,
    ],
    ids=["far clusters", "huge rows", "a tiny cluster", "a tiny unit"],
)
def test_what_float32_cannot_hold_is_searched_exactly(X, spoil, strain):
    spoil()
    X = strain(X[:1100])
    assert recall_of(knn_graph(X, K, search="approximate"), X) == 1


@pytest.mark.parametrize("Detector", [LOF, INFLO, FINFLO, KNN])
def test_badly_searched_rows_do_not_stay_on_top(X, spoil, Detector):
    def change(candidates):
        candidates[::50] = (candidates[::50] + len(X) // 2) % len(X)

    spoil(change)
    graph = knn_graph(X, K + 5, search="approximate")
    before = graph.k_distances
    scores = Detector(K).fit(graph).outlier_scores_
    assert recall_of(graph.with_neighbors(K), X) < 0.99
    assert_allclose(scores, naive.Model(X, K).scores(Detector.__name__))
    assert_array_equal(graph.k_distances, before)


def test_the_estimate_follows_the_true_recall(X, spoil):
    spoil(lambda candidates: candidates[:, 2:8:2].fill(-1))
    with pytest.warns(UserWarning, match="found only about 70%"):
        graph = knn_graph(X, K, search="approximate")
    assert graph.estimated_recall == pytest.approx(recall_of(graph, X))
    assert pickle.loads(pickle.dumps(graph)).estimated_recall == graph.estimated_recall
    assert LOF(K).fit(graph).estimated_recall_ == graph.estimated_recall


def test_new_rows_are_scored_alike_in_any_batch_and_after_pickling(X):
    detector, new = INFLO(K, search="approximate").fit(X), X[:40] + 0.3
    scores = detector.score_samples(new)
    assert_allclose(-scores, naive.Model(X, K).new_scores("INFLO", new), rtol=0.02)
    assert_array_equal(detector.score_samples(new[7:8]), scores[7:8])
    assert_array_equal(detector.predict(X), detector.labels_)
    saved = pickle.dumps(detector)
    assert b"pynndescent" not in saved
    assert_array_equal(pickle.loads(saved).score_samples(new), scores)


def test_pynndescent_is_loaded_only_when_asked_for_and_of_use():
    code = """
import sys, numpy, fastoutlier
X = numpy.random.default_rng(0).random((2000, 3))
assert fastoutlier.LOF().fit(X).estimated_recall_ == 1
assert fastoutlier.LOF(search="approximate").fit(X[:1000]).estimated_recall_ == 1
assert "pynndescent" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_pynndescent_loads_with_no_cache_folder_and_the_jit_disabled(tmp_path):
    # A stand-in, since pynndescent takes minutes to compile without a cache.
    search = "\nclass NNDescent:\n    def __init__(s, *_, **__): s.neighbor_graph = [[double(4)]]"
    (tmp_path / "pynndescent.py").write_text(OTHER_PACKAGE + search)
    code = f"""
import sys, numpy
sys.path.insert(0, {str(tmp_path)!r})
from fastoutlier.index.descent import Workers, _descend
print(_descend(numpy.ones((1, 2)), "euclidean", 1, None, Workers()))
print(type(sys.modules["pynndescent"].double).__name__)"""
    (blocker := tmp_path / "file").touch()
    folder = {"CACHE_DIR": str(blocker), "CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator"}
    settings = {f"NUMBA_{name}": value for name, value in folder.items()}
    assert python(code, NUMBA_DISABLE_JIT="1", **settings) == "[8]\nCPUDispatcher"


FORK = """
import os, sys, numba
def start_threads():
    numba.get_num_threads()
def search():
    from fastoutlier.index import descent
    sys.modules["pynndescent"] = None  # so that a search that may start ends at once
    try:
        descent._descend(None, "euclidean", 5, None, None)
    except (RuntimeError, ImportError) as error:
        print(type(error).__name__, flush=True)
{parent}
if not os.fork():
    {child}
    os._exit(0)
os.wait()"""


@pytest.mark.skipif(sys.platform != "linux", reason="only GNU's OpenMP fails after a fork")
@pytest.mark.parametrize(
    ("parent", "child", "refused"),
    [
        ("import fastoutlier.index.descent; start_threads()", "search()", True),
        ("start_threads()", "search()", True),
        ("", "start_threads(); search()", False),
    ],
    ids=["imported before", "imported after", "threads of its own"],
)
def test_a_child_is_refused_its_parents_openmp_threads(parent, child, refused):
    pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    printed = python(FORK.format(parent=parent, child=child), NUMBA_THREADING_LAYER="omp")
    assert printed == ("RuntimeError" if refused else "ModuleNotFoundError")


def test_a_bad_seed_is_refused(X):
    with pytest.raises(ValueError, match="seed"):
        LOF(search="approximate", random_state="seven").fit(X[:50])


def test_missed_ties_lower_the_recall():
    X = np.unique(np.random.default_rng(0).integers(0, 2, (1500, 20)), axis=0)
    with pytest.warns(UserWarning, match="true neighbours"):
        graph = knn_graph(X, search="approximate")
    found, true = (each.to_sparse(ties=True) != 0 for each in (graph, knn_graph(X)))
    shares = found.multiply(true).sum(axis=1) / true.sum(axis=1)
    assert graph.estimated_recall == pytest.approx(shares.mean(), abs=0.03)
