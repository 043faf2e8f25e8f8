import copy
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastoutlier
from fastoutlier import ABOD, FINFLO, INFLO, KNN, LOF, LoOP, SlidingWindow
from tests import awkward, naive
from tests.round_off_cases import ROUND_OFF_CASES

pytestmark = pytest.mark.filterwarnings("ignore:n_neighbors=", "ignore:::tests.naive")

DETECTORS = {name: make for name, make in awkward.DETECTORS.items() if name != "LoOP"}


def stream(kind, rng, n):
    normal = rng.standard_normal((n, 3))
    return {
        "normal": lambda: normal,
        "lattice": lambda: rng.integers(1, 5, (n, 3)) * 0.1,
        "binary": lambda: rng.integers(2, size=(n, 9)) + np.eye(9)[0],
        "one-hot": lambda: np.eye(60)[rng.integers(60, size=n)],
        "bursts": lambda: np.repeat(normal, rng.geometric(0.15, n), axis=0)[:n],
        "multiples": lambda: normal[rng.integers(min(n, 25), size=n)] * rng.random((n, 1)),
        "drift": lambda: normal * 0.01 + 0.97 ** np.arange(n)[:, None] * [1, 5, 9],
        "far rows": lambda: normal * np.where(rng.random((n, 1)) < 0.03, 1e15, 1),
        "huge": lambda: normal * 1e200,
        "tiny": lambda: normal * 1e-200,
    }[kind]()


KINDS = "normal,lattice,binary,one-hot,bursts,multiples,drift,far rows,huge,tiny".split(",")  # noqa: SIM905


def last_rows(X, row, size):
    return X[max(0, row + 1 - size) : row + 1]


@given(
    name=st.sampled_from(list(DETECTORS)),
    metric=st.sampled_from(naive.METRICS),
    kind=st.sampled_from(KINDS),
    k=st.integers(1, 12),
    size=st.integers(2, 50),
    seed=st.integers(0, 10**6),
)
def test_every_score_is_that_of_the_definition(name, metric, kind, k, size, seed):
    rng = np.random.default_rng(seed)
    X = stream(kind, rng, 120)
    window = SlidingWindow(DETECTORS[name](k, metric=metric, threshold=1.0), size)
    batches = np.split(X, np.sort(rng.integers(len(X), size=4)))
    scores = np.concatenate([window.update(batch) for batch in batches])
    expected = [
        naive.Model(last_rows(X, row, size), k, metric).scores(name)[-1] for row in range(len(X))
    ]
    assert_allclose(scores, expected, rtol=1e-7)
    assert_array_equal(window.rows_, X[-size:])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["LOF", "FINFLO", "COF"])
def test_a_long_stream_matches_refitting(name, kind):
    X, size = stream(kind, np.random.default_rng(1), 4000), 1100
    X = X[:900] if kind == "drift" else X
    detector = DETECTORS[name](6, threshold=1.0)
    scores = SlidingWindow(detector, size).update(X)
    for row in range(5, len(X), 97):
        expected = detector.fit(last_rows(X, row, size)).outlier_scores_[-1]
        assert scores[row] == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize(("name", "score"), [("LOF", 1), ("INFLO", 1), ("FINFLO", 1), ("KNN", 0)])
def test_the_first_row_and_equal_rows_are_inliers(name, score):
    window = SlidingWindow(DETECTORS[name](3), 5)
    assert_array_equal(window.update([[2.0, 3.0]] * 8), [score] * 8)
    assert_array_equal(window.labels_, [1] * 8)


@pytest.mark.parametrize("kind", ["normal", "bursts", "lattice", "far rows"])
def test_abod_matches_refitting(kind):
    X, detector = stream(kind, np.random.default_rng(1), 500), ABOD(6, threshold=1.0)
    X[299] = 1e14  # ties with more rows than a score uses
    scores = SlidingWindow(detector, 200).update(X)
    for row in range(19, len(X), 20):
        expected = detector.fit(last_rows(X, row, 200)).outlier_scores_[-1]
        assert scores[row] == pytest.approx(expected, rel=1e-7)


def test_round_off_changes_no_score_and_a_far_cluster_stays_one():
    X = np.random.default_rng(0).normal(5, 1, (1500, 3)).round(1)
    X[30::3] = X[0]
    noisy = np.where(np.random.default_rng(1).random(X.shape) < 0.5, np.nextafter(X, 0), X)
    assert_allclose(*(SlidingWindow(LOF(), 500).update(rows) for rows in (noisy, X)), rtol=1e-8)
    X[-100:] = 1e6 + 1e-6 * X[-100:]
    expected = LOF().fit(X[-500:]).outlier_scores_[-1]
    assert SlidingWindow(LOF(), 500).update(X)[-1] == pytest.approx(expected)


@pytest.mark.parametrize("X", ROUND_OFF_CASES.values(), ids=ROUND_OFF_CASES)
@pytest.mark.parametrize("detector", [KNN(5), LOF(5)], ids=repr)
def test_round_off_is_judged_as_in_a_fit(detector, X, tmp_path):
    window = SlidingWindow(detector, len(X))
    window.update(X[:-1])
    fastoutlier.save(window, tmp_path / "window.fo")
    expected = detector.fit(X).outlier_scores_[-1]
    for same in fastoutlier.load(tmp_path / "window.fo"), window:
        assert same.update(X[-1:])[0] == pytest.approx(expected, rel=1e-3)


def test_worked_example():
    window = SlidingWindow(KNN(1, threshold=2), 3)
    assert_array_equal(window.update([[0], [1], [10], [0], [0]]), [0, 1, 9, 1, 0])
    assert_array_equal(window.labels_, [1, 1, -1, 1, 1])
    assert window.n_seen_ == 5


@pytest.mark.parametrize("detector", [LOF(3), KNN(3), INFLO(3, contamination=0.2)], ids=repr)
def test_labels_in_a_small_window_are_those_of_a_refit(detector):
    X = np.random.default_rng(0).standard_t(2, (80, 2))
    window = SlidingWindow(detector, 14)
    window.update(X)
    with warnings.catch_warnings(action="ignore"):
        expected = [detector.fit(last_rows(X, row, 14)).labels_[-1] for row in range(1, len(X))]
    assert_array_equal(window.labels_, [1, *expected])
    assert -1 in expected


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", list(DETECTORS))
def test_a_renewed_threshold_is_that_of_a_refit(name, kind):
    X, size = stream(kind, np.random.default_rng(3), 150), 40
    metric = naive.METRICS[len(name + kind) % len(naive.METRICS)]
    detector = DETECTORS[name](5, metric=metric, contamination=0.2)
    window, seen = SlidingWindow(detector, size), 0
    while (review := window._next_review) <= len(X):
        window.update(X[seen:review])
        with warnings.catch_warnings(action="ignore"):
            expected = detector.fit(window.rows_).threshold_
        assert window.threshold_ == pytest.approx(expected, rel=1e-7)
        seen = review


def test_a_fitted_threshold_follows_the_stream_however_it_is_batched():
    X = np.random.default_rng(0).standard_normal((3000, 2))
    X[1500:] *= 100
    whole, pieces = (SlidingWindow(KNN(5, contamination=0.1), 300) for _ in range(2))
    whole.update(X)
    labels = []
    for batch in np.array_split(X, 170):
        pieces.update(batch)
        labels.extend(pieces.labels_)
    assert_array_equal(labels, whole.labels_)
    assert (whole.labels_[:1500] == -1).mean() == pytest.approx(0.1, abs=0.03)
    assert (whole.labels_[1900:] == -1).mean() == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize("stop", [0, 1, 30, 170])
@pytest.mark.parametrize("name", list(DETECTORS))
def test_a_resumed_window_carries_on_alike(name, stop):
    X = stream("bursts", np.random.default_rng(2), 260)
    window = SlidingWindow(DETECTORS[name](4), 100)
    window.update(X[:stop])
    resumed = [pickle.loads(pickle.dumps(window)), copy.copy(window)]
    expected = window.update(X[stop:])
    for other in resumed:
        assert_array_equal(other.update(X[stop:]), expected)
        assert_array_equal(other.labels_, window.labels_)


@pytest.mark.parametrize("metric", naive.METRICS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_window_gives_the_scores_of_the_definition(kind, metric):
    X, size = stream(kind, np.random.default_rng(4), 330), 150
    for stop in 100, 220:
        window = SlidingWindow(FINFLO(4, metric=metric, threshold=1.0), size)
        window.update(X[:stop])
        scores = copy.copy(window).update(X[stop:])
        assert_allclose(scores, window.update(X[stop:]), rtol=1e-9)
    expected = naive.Model(X[-size:], 4, metric).scores("FINFLO")[-1]
    assert scores[-1] == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rows": np.full((10, 2), np.nan)}, "NaN"),
        ({"rows": np.ones((11, 2))}, "cannot hold"),
        ({"next_review": 3}, "next_review"),
    ],
)
def test_a_damaged_state_is_refused(change, message):
    window = SlidingWindow(KNN(2), 10)
    window.update(np.random.default_rng(0).random((20, 2)))
    with pytest.raises(ValueError, match=message):
        SlidingWindow.__new__(SlidingWindow).__setstate__(window.__getstate__() | change)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1, 2], [np.nan, 1]], "NaN at row 1"),
        ([[1, 2], [np.inf, 1]], "infinity"),
        ([[1, 2, 3]], "3 features"),
        ([1, 2], "2D array"),
        ([["1", "two"]], "two"),
        (pd.DataFrame({"b": [1], "a": [2]}), "same order"),
    ],
)
def test_a_bad_row_is_refused_and_changes_nothing(rows, message):
    X = pd.DataFrame(np.random.default_rng(0).standard_normal((60, 2)), columns=["a", "b"])
    window, untouched = (SlidingWindow(LOF(4, metric="cosine"), 20) for _ in range(2))
    window.update(X[:30])
    before = pickle.dumps(window)
    with pytest.raises(ValueError, match=message):
        window.update(rows)
    assert pickle.dumps(window) == before
    assert_array_equal(window.update(X[30:]), untouched.update(X)[30:])


def test_an_interrupted_update_takes_in_nothing(monkeypatch):
    X = np.random.default_rng(0).standard_normal((90, 2))
    window = SlidingWindow(FINFLO(4), 25)
    window.update(X[:40])
    advance = window._graph._advance

    def interrupted(state, rows, scores):
        advance(state, rows[:9], scores)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(window._graph, "_advance", interrupted)
        window.update(X[40:] + 50)
    assert_array_equal(window.update(X[40:]), SlidingWindow(FINFLO(4), 25).update(X)[40:])


def test_far_rows_that_tie_with_everything_do_not_grow_the_lists_for_ever():
    window, rng, sizes = SlidingWindow(LOF(3), 200), np.random.default_rng(0), []
    for n in [1] + [2000] * 12:
        X = rng.standard_normal((n, 2))
        X[::150] *= 1e15
        window.update(X)
        sizes.append(len(window._graph._window.graph.near.lists.points))
    assert sizes[0] < max(sizes) < 2 * sizes[0]


def test_concurrent_updates_take_turns():
    batches = np.random.default_rng(0).standard_normal((8, 500, 3))
    window = SlidingWindow(LOF(5), 500)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(window.update, batches))
    assert window.n_seen_ == 4000
    assert any(np.array_equal(window.rows_, batch) for batch in batches)


def test_input_is_neither_kept_nor_changed():
    X = np.random.default_rng(0).integers(50, size=(40, 2)).astype(np.uint8)
    expected = SlidingWindow(LOF(3), 10).update(X.astype(float))
    window, buffer, scores = SlidingWindow(LOF(3), 10), np.empty((1, 2)), []
    for buffer[0] in X:
        scores.extend(window.update(buffer))
    assert_array_equal(scores, expected)
    assert_array_equal(SlidingWindow(LOF(3), 10).update(X), expected)


@pytest.mark.parametrize(
    ("detector", "size", "error", "message"),
    [
        (LOF, 50, TypeError, "an instance of LOF"),
        (LOF(search="approximate"), 50, ValueError, "searches exactly"),
        (LoOP(), 50, TypeError, "would cost a refit"),
        (LOF(0), 50, ValueError, "n_neighbors"),
        (LOF(metric="l3"), 50, ValueError, "metric"),
        (KNN(method="median"), 50, ValueError, "method"),
        (LOF(threshold=2, contamination=0.1), 50, ValueError, "not both"),
        (LOF(), 1, ValueError, "size"),
        (LOF(), 50.0, ValueError, "size"),
        (LOF(), 10**12, ValueError, "limit"),
        (LOF(10**5), 10**9, MemoryError, "Lower size"),
    ],
)
def test_bad_settings_are_refused(detector, size, error, message):
    with pytest.raises(error, match=message):
        SlidingWindow(detector, size).update([[1.0]])


def test_a_window_too_small_for_k_warns():
    with pytest.warns(UserWarning, match="using 9"):
        SlidingWindow(LOF(20), 10)
