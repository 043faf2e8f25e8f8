import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from fastoutlier import KNNFS, kl_neighbors
from fastoutlier._kernels.flows.divergence_logs import fill_logs
from fastoutlier._kernels.jit import compiled
from tests import naive_flows

KINDS = {
    "even": lambda rng, shape: rng.random(shape) + 1e-9,
    "sparse": lambda rng, shape: rng.gamma(0.05, size=shape) + 1e-300,
    "tied": lambda rng, shape: rng.integers(1, 3, shape),
    "nearly equal": lambda rng, shape: 1 + 1e-5 * rng.random(shape),
    "far clusters": lambda rng, shape: (
        (1 + 1e-4 * rng.random(shape))
        * (rng.random((2, shape[1])) ** 8)[rng.integers(2, size=shape[0])]
    ),
}


def assert_nearest(queries, library, k, smoothing=3e-7, symmetric=False):
    found, indices = kl_neighbors(queries, library, k, smoothing, symmetric=symmetric)
    table = naive_flows.divergences(queries, library, smoothing, symmetric)
    assert_allclose(found, np.sort(table)[:, :k], rtol=1e-10, atol=1e-14)
    assert_allclose(found, np.take_along_axis(table, indices, 1), rtol=1e-10, atol=1e-14)
    assert (found >= 0).all()
    assert all(len(set(row)) == k for row in indices)


@given(
    st.sampled_from(list(KINDS)),
    st.integers(1, 200),
    st.integers(1, 70),
    st.integers(1, 40),
    st.sampled_from([1e-100, 1e-6, 0.5]),
    st.booleans(),
)
def test_matches_the_naive_search(kind, n_rows, n_bins, k, smoothing, symmetric):
    rows = KINDS[kind](np.random.default_rng(n_rows), (n_rows + 9, n_bins))
    for n_queries in 2, 9:  # too few to pack the library for, and enough
        assert_nearest(rows[:n_queries], rows[9:], min(k, n_rows), smoothing, symmetric)


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_long_lists_are_exact_however_their_ends_are_guessed(kind, symmetric):
    rows = KINDS[kind](np.random.default_rng(0), (1240, 4))
    rows[40::10] = rows[0]  # a sample of every tenth row holds nothing else
    assert_nearest(rows[:40], rows[40:], 100, symmetric=symmetric)
    assert_nearest(rows[:40], rows[41:], 200, symmetric=symmetric)
    together = kl_neighbors(rows[:40], rows[40:], 100, symmetric=symmetric)
    alone = kl_neighbors(rows[3:4], rows[40:], 100, symmetric=symmetric)
    assert_array_equal(np.array(together)[:, 3:4], alone)


def test_logarithms_are_good_to_the_last_place():
    rng = np.random.default_rng(0)
    values = np.r_[10 ** rng.uniform(-307, 0, 9000), rng.random(9000), 1 - 0.5 ** np.arange(1, 60)]
    compiled()(lambda a, b: fill_logs(a, b))(values, logs := np.empty(len(values)))
    assert_allclose(logs, np.log(values), rtol=3e-16, atol=0)


def test_a_fitted_library_answers_like_kl_neighbors_as_it_grows():
    rows = np.random.default_rng(0).random((320, 5))
    model = KNNFS(3, 100.0).fit(rows[:200])
    for size in 200, 300:
        for query in rows[300:, None]:
            assert_array_equal(model.kneighbors(query), kl_neighbors(query, rows[:size], 3))
        model.update(rows[size : size + 100][: 300 - size])
    model.symmetric = True
    expected = kl_neighbors(rows[300:], rows[:300], 7, symmetric=True)
    assert_array_equal(pickle.loads(pickle.dumps(model)).kneighbors(rows[300:], 7), expected)
    assert_array_equal(model.kneighbors(rows[300:], 7), expected)
    with pytest.raises(NotFittedError):
        KNNFS().kneighbors([[1, 2]])


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_the_filter_loses_nothing_where_neighbours_are_close(kind, symmetric):
    rows = KINDS[kind](np.random.default_rng(0), (3300, 3))
    assert_nearest(rows[:300], rows[300:], 5, symmetric=symmetric)


def test_threads_change_nothing():
    rows = np.random.default_rng(0).poisson(2, (2500, 32))
    serial, threaded = (kl_neighbors(rows[:500], rows[500:], 4, n_jobs=n) for n in (1, 3))
    assert_array_equal(serial, threaded)


def test_equal_rows_are_at_zero_and_ties_go_to_the_lower_index():
    found, indices = kl_neighbors([[2, 4]], [[5, 1], [1, 2]] * 100, 3)
    assert found.tolist() == [[0, 0, 0]]
    assert indices.tolist() == [[1, 3, 5]]


def test_extreme_counts_and_no_queries():
    library = np.array([[1.0, 3], [1, 1]])
    for scale in (1e308, 1e-310):
        assert kl_neighbors([[scale, scale]], library, 1)[1] == 1
    assert kl_neighbors(np.empty((0, 2)), library, 2)[0].shape == (0, 2)


@pytest.mark.parametrize(
    ("queries", "options", "message"),
    [
        ([[1, 1], [1, -1]], {}, "Row 1 of queries holds a negative"),
        ([[1, np.nan]], {}, "Row 0 of queries holds NaN"),
        ([[1, np.inf]], {}, "must be finite"),
        (np.ma.masked_equal([[1, 9]], 9), {}, "Row 0 of queries holds NaN"),
        ([[0, 0]], {}, "all zero"),
        ([[1, 2, 3]], {}, "3 bins, but the library has 2"),
        ([[1, 2], [3]], {}, "equally many bins"),
        ([[1j, 2]], {}, "real numbers"),
        ([1, 2], {}, "shape"),
        ([[1, 2]], {"n_neighbors": 3}, "library has 2 rows"),
        ([[1, 2]], {"n_neighbors": 0}, "n_neighbors"),
        ([[1, 2]], {"smoothing": 0}, "smoothing"),
    ],
)
def test_bad_input_is_named(queries, options, message):
    with pytest.raises(ValueError, match=message):
        kl_neighbors(queries, [[1, 2], [2, 1]], **{"n_neighbors": 1, **options})


def test_knnfs_worked_example(cases):
    case = cases["knnfs"]
    model = KNNFS(case["n_neighbors"], case["threshold"]).fit(case["library"])
    assert_allclose(model.update(case["stream"]), case["scores"], atol=1e-9)
    assert len(model.library_) == 5


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("batch", [1, 40, 700])
def test_knnfs_matches_the_naive_algorithm(batch, symmetric):
    rows = np.random.default_rng(0).random((720, 5))
    expected, size = naive_flows.knnfs(rows[:20], rows[20:], 3, 0.06, 1e-3, symmetric)
    model = KNNFS(3, 0.06, smoothing=1e-3, symmetric=symmetric).fit(rows[:20])
    scores = [model.update(rows[first : first + batch]) for first in range(20, 720, batch)]
    assert_allclose(np.concatenate(scores), expected, atol=1e-13)
    assert 100 < len(model.library_) == size < 700


def test_knnfs_admits_a_row_at_the_threshold_and_seldom_moves_its_library():
    model = KNNFS(1, 0.0).fit([[1, 2]])
    moves = 0
    for _ in range(500):
        before = model.library_
        model.update([[2, 4]])
        moves += not np.shares_memory(before, model.library_)
    assert len(model.library_) == 501
    assert moves < 15


def test_knnfs_survives_a_failed_update_and_pickling():
    with pytest.raises(NotFittedError):
        KNNFS().update([[1, 2]])
    model = KNNFS(1, 1.0).fit([[1, 2]])
    with pytest.raises(ValueError, match="Row 1"):
        model.update([[1, 3], [0, 0]])
    assert len(model.library_) == 1
    assert pickle.loads(pickle.dumps(model)).update([[1, 3]]) == model.update([[1, 3]]) > 0
