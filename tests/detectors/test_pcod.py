import _thread
import pickle
import threading
import time
import tracemalloc

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator

from fastoutlier import PCOD, _memory, _parallel, knn_graph
from fastoutlier.graph import proximity
from fastoutlier.graph.neighbor_graph import NeighborGraph
from tests.naive_pcod import by_every_subset, join_levels, pcod

METRICS = ["euclidean", "manhattan", "chebyshev", "cosine"]


def normal(n, columns, seed=0):
    return np.random.default_rng(seed).normal(size=(n, columns))


def lattice(n, columns, seed=0):
    """Rows with many copies and ties."""
    return np.random.default_rng(seed).integers(1, 5, (n, columns)).astype(float)


def assert_as_defined(X, size, new, least=None, **options):
    detector = PCOD(size, **options).fit(X)
    if least:
        options["least"] = least
    np.testing.assert_allclose(detector.outlier_scores_, pcod(X, size, **options), rtol=1e-9)
    np.testing.assert_allclose(-detector.score_samples(new), pcod(X, size, new, **options), 1e-9)
    np.testing.assert_array_equal(-detector.score_samples(X), detector.outlier_scores_)


def test_worked_cases(cases):
    for case in cases["pcod"]:
        scores = PCOD(case["min_clique_size"]).fit(case["X"]).outlier_scores_
        np.testing.assert_allclose(scores, case["scores"], atol=1e-9)


@given(
    st.sampled_from([normal, lattice]),
    st.integers(8, 14),
    st.integers(2, 5),
    st.sampled_from(METRICS),
    st.booleans(),
    st.integers(0, 1000),
)
def test_against_every_subset(make, n, size, metric, relative, seed):
    new = normal(4, 2, seed + 1) * 3
    assert_as_defined(
        make(n, 2, seed), size, new, by_every_subset, metric=metric, relative=relative
    )


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("size", [2, 3, 4, 5])
@pytest.mark.parametrize(("make", "columns"), [(normal, 30), (lattice, 4)])
def test_beyond_the_nearest_points(make, columns, size, metric):
    new = normal(9, columns, 1) * np.repeat([1, 3, 100], 3)[:, None]
    assert_as_defined(make(130, columns), size, new, metric=metric)


@pytest.mark.parametrize("size", [10, 16])
def test_large_sizes(size):
    X = normal(size + 4, 5)
    assert_as_defined(np.vstack([X, X[:1]]), size, normal(2, 5, 1), by_every_subset)


@pytest.mark.parametrize("size", [3, 4])
def test_the_centre_of_a_shell_is_near_to_every_row(size):
    X = normal(200, 24)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    assert_as_defined(np.vstack([X, np.zeros(24)]), size, normal(2, 24, 1) / 100, relative=False)


def test_pausing_and_measuring_again_change_nothing(monkeypatch):
    X = normal(150, 30)
    expected = PCOD(5).fit(X).outlier_scores_
    monkeypatch.setattr(proximity, "_WORK_BETWEEN_PAUSES", 500)
    monkeypatch.setattr(proximity, "_REMEMBERED_OFFERS", 3)
    monkeypatch.setattr(proximity, "_TASK_OFFERS", 400)
    np.testing.assert_array_equal(PCOD(5, n_jobs=3).fit(X).outlier_scores_, expected)


def test_larger_cliques_catch_outliers_that_vouch_for_each_other():
    X = np.vstack([normal(500, 3), 20 + normal(3, 3) / 100])
    assert (PCOD(3).fit_predict(X)[-3:] == 1).all()
    assert (PCOD(4).fit_predict(X)[-3:] == -1).all()


@pytest.mark.parametrize("size", [2, 4])
@pytest.mark.parametrize(("unit", "shift"), [(1e-200, 0), (1e200, 0), (1, 1e6)])
def test_order_unit_and_origin_change_nothing(size, unit, shift):
    X, order = normal(300, 12), np.random.default_rng(0).permutation(300)
    moved = PCOD(size).fit(X[order] * unit + shift).outlier_scores_
    np.testing.assert_allclose(moved, PCOD(size).fit(X).outlier_scores_[order], rtol=1e-8)


def test_new_rows_are_scored_alone_also_after_pickling():
    detector, new = PCOD(4).fit(normal(400, 20)), normal(40, 20, 1)
    together = detector.score_samples(new)
    restored = pickle.loads(pickle.dumps(detector))
    np.testing.assert_array_equal([restored.score_samples([row])[0] for row in new], together)


@pytest.mark.parametrize("n_neighbors", [1, 60])
def test_any_ready_graph_gives_the_same_scores(n_neighbors):
    X = lattice(300, 5)
    from_graph = PCOD(5).fit(knn_graph(X, n_neighbors, metric="manhattan")).outlier_scores_
    np.testing.assert_array_equal(from_graph, PCOD(5, metric="manhattan").fit(X).outlier_scores_)


def test_an_approximate_search_is_refused():
    with pytest.raises(ValueError, match="PCOD cannot use search='approximate'"):
        PCOD(search="approximate").fit(np.eye(5))


def test_an_approximate_graph_is_searched_again():
    X = normal(100, 3)
    exact = knn_graph(X, 6)
    others = exact.neighborhoods.lists
    # Each list has lost its nearest point.
    others.points[others.starts] = np.arange(100)
    others.distances[others.starts] = 0
    flawed = NeighborGraph(exact.training, others, 5, estimated_recall=0.8)
    np.testing.assert_allclose(PCOD(3).fit(flawed).outlier_scores_, pcod(X, 3))


def test_equal_rows_score_zero_and_any_other_one():
    detector = PCOD(3).fit(np.ones((5, 2)))
    assert detector.outlier_scores_.tolist() == [0] * 5
    assert (-detector.score_samples([[1, 1], [4, 5]])).tolist() == [0, 1]
    assert PCOD(relative=False).fit(np.ones((5, 2))).score_samples([[4, 5]]) == [-5]
    assert [clique.tolist() for clique in detector.cliques()] == [[0, 1, 2, 3, 4]]


def test_where_nearest_and_farthest_agree_the_spread_is_the_farthest():
    np.testing.assert_allclose(PCOD().fit([[0.0], [3.0]]).outlier_scores_, 1)
    np.testing.assert_allclose(PCOD(3).fit(np.eye(40)).outlier_scores_, 1)


def test_scores_stay_finite():
    detector = PCOD(3).fit(normal(50, 2) * 1e-200)
    assert detector.score_samples([[1e280, 0]]) == [-np.finfo(float).max]


def test_the_size_shrinks_to_the_rows():
    X = normal(4, 2)
    with pytest.warns(UserWarning, match="using 4"):
        detector = PCOD(9).fit(X)
    np.testing.assert_allclose(detector.outlier_scores_, pcod(X, 4))


@pytest.mark.parametrize("size", [2, 5])
@pytest.mark.parametrize("columns", [2, 20, 128])
def test_the_default_threshold_flags_little_clean_data(columns, size):
    X = normal(2000, columns)
    assert (PCOD(size).fit_predict(X) == -1).mean() <= 0.03
    assert PCOD(size).fit_predict(np.vstack([X, np.full(columns, 8)]))[-1] == -1


def test_the_default_threshold_withstands_many_outliers():
    labels = PCOD().fit_predict(np.vstack([normal(850, 10), 100 * normal(150, 10, 1)]))
    assert (labels[850:] == -1).all()
    assert (labels[:850] == -1).mean() <= 0.03


def test_the_default_threshold_spares_an_even_grid():
    grid = np.indices((20, 20)).reshape(2, -1).T
    assert (PCOD().fit_predict(grid) == 1).all()
    assert (PCOD(relative=False).fit_predict(grid / 10) == 1).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_clique_size": 17}, "limit is 16"),
        ({"min_clique_size": 1}, "at least 2"),
        ({"min_clique_size": 2.5}, "min_clique_size"),
        ({"relative": "no"}, "relative"),
        ({"search": "fast"}, "search"),
        ({"metric": "hamming"}, "metric"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        PCOD(**options).fit(normal(30, 2))


@pytest.mark.parametrize("size", [2, 3])
def test_scikit_learn_contract(size):
    check_estimator(PCOD(size), on_skip=None)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_every_thread(monkeypatch, n_jobs):
    X = normal(300, 3)
    PCOD(5).fit(X)  # compile before the signal
    monkeypatch.setattr(proximity, "_TASK_OFFERS", 400)
    calls = []

    # It asks again at each pause, since Python drops an interrupt that lands in a finaliser.
    def never_finishes(*_):
        calls.append(time.sleep(0.001))
        if len(calls) > 50 and threading.current_thread() is threading.main_thread():
            _thread.interrupt_main()
        assert len(calls) < 20_000

    monkeypatch.setattr(proximity, "lower_levels", never_finishes)
    with pytest.raises(KeyboardInterrupt):
        PCOD(5, n_jobs=n_jobs).fit(X)
    seen = len(calls)
    pool = _parallel._pool()
    all_idle = threading.Barrier(pool.size + 1)
    pool.submit(all_idle.wait, pool.size)
    all_idle.wait()
    assert len(calls) < seen + n_jobs  # another thread may be inside its last call


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("relative", [True, False])
@pytest.mark.parametrize("threshold", [-1, 0, 0.123, 1.01, 1e300])
def test_proximity_graph(metric, relative, threshold):
    X = np.vstack([lattice(100, 3), normal(100, 3)])
    graph = PCOD(metric=metric, relative=relative, threshold=threshold).fit(X).proximity_graph()
    expected = (join_levels(X, metric, relative) <= threshold) & ~np.eye(len(X), dtype=bool)
    np.testing.assert_array_equal(graph.toarray(), expected)
    assert graph.nnz == expected.sum()


@pytest.mark.parametrize("size", [2, 3, 5])
def test_outliers_are_the_rows_in_no_clique_even_at_the_threshold(size):
    X = np.vstack([lattice(40, 3), normal(120, 3)])
    threshold = np.sort(PCOD(size).fit(X).outlier_scores_)[120]
    detector = PCOD(size, threshold=threshold).fit(X)
    in_cliques = np.unique(np.concatenate(list(detector.cliques(min_size=size))))
    np.testing.assert_array_equal(in_cliques, np.flatnonzero(detector.labels_ == 1))
    expected = nx.find_cliques(nx.from_scipy_sparse_array(detector.proximity_graph()))
    assert sorted(clique.tolist() for clique in detector.cliques()) == sorted(map(sorted, expected))
    assert len(list(first := detector.cliques(limit=2))) == 2
    assert first.stopped_early


@pytest.mark.parametrize(
    ("X", "threshold"), [(normal(30_000, 2), 0.5), (np.repeat(normal(3, 2), 10_000, axis=0), 0)]
)
def test_a_dense_graph_is_refused_before_it_is_built(monkeypatch, X, threshold):
    PCOD().fit(X[::1000]).proximity_graph()
    detector = PCOD(threshold=threshold).fit(X)
    monkeypatch.setattr(_memory, "available_bytes", lambda: 10**9)
    tracemalloc.start()
    with pytest.raises(MemoryError, match="lower threshold"):
        detector.cliques()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


def test_the_graph_needs_a_fit():
    with pytest.raises(NotFittedError):
        PCOD().proximity_graph()


def test_the_papers_data(data_folder):
    ionosphere = np.load(data_folder / "tabular" / "odds_ionosphere.npz")
    flagged = ionosphere["y"][PCOD(threshold=0.25).fit_predict(ionosphere["X"]) == -1]
    assert (flagged.sum(), len(flagged) - flagged.sum()) == (110, 12)
    lympho = np.load(data_folder / "tabular" / "odds_lympho.npz")
    assert lympho["y"][np.argsort(-PCOD().fit(lympho["X"]).outlier_scores_)[:4]].sum() == 3
