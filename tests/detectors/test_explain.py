import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import fastoutlier
from fastoutlier import KNN, LOF, AutoDetector
from fastoutlier._names import DETECTORS
from tests import naive, naive_auto

pytestmark = pytest.mark.filterwarnings("ignore:n_neighbors=.* needs more")
every_detector = pytest.mark.parametrize(
    "make", [getattr(fastoutlier, name) for name in DETECTORS.values()]
)
# SLOM gives no share to the columns of its place.
over_all_columns = pytest.mark.parametrize(
    "make", [getattr(fastoutlier, name) for name in DETECTORS.values() if name != "SLOM"]
)


def gaussian(rows, columns=4, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


def assert_matches_the_definition(X, Q, k, metric):
    shares, neighbors, distances = LOF(k, metric=metric).fit(X).explain(Q, n_neighbors=3)
    assert_allclose(shares, naive_auto.shares(X, Q, k, metric), atol=1e-12)
    apart = naive.distances(Q, X, metric)
    apart[apart == 0] = np.inf
    count = neighbors.shape[1]
    assert_array_equal(neighbors, np.argsort(apart, axis=1, kind="stable")[:, :count])
    assert_allclose(distances, np.sort(apart, axis=1)[:, :count])


@pytest.mark.parametrize("metric", naive.METRICS)
def test_matches_the_definition(metric):
    X = gaussian(60)[np.arange(80) % 60]
    assert_matches_the_definition(X, np.vstack([X, gaussian(20, seed=1)]), 6, metric)


@given(
    arrays(np.int8, (20, 3), elements=st.integers(0, 3)),
    st.integers(1, 4),
    st.sampled_from(["manhattan", "chebyshev"]),
)
def test_matches_the_definition_among_ties_and_copies(Q, k, metric):
    assume(len(np.unique(Q[:14], axis=0)) > k + 1)
    assert_matches_the_definition(Q[:14].astype(float), Q.astype(float), k, metric)


def test_a_worked_example():
    explanation = KNN(2).fit([[0, 0], [0, 2], [9, 9]]).explain([[3, 0]], n_neighbors=2)
    assert_allclose(explanation.shares, [[18 / 22, 4 / 22]])
    assert explanation.neighbors.tolist() == [[0, 1]]
    assert_allclose(explanation.distances, [[3, 13**0.5]])


@over_all_columns
def test_ranks_a_corrupted_column_first(make):
    rng = np.random.default_rng(0)
    X = gaussian(1200, 10) + 3 * gaussian(4, 10, seed=1)[rng.integers(4, size=1200)]
    rows, corrupted = X[1000:].copy(), rng.integers(10, size=200)
    rows[np.arange(200), corrupted] += rng.choice([-6, 6], 200) * X.std(axis=0)[corrupted]
    shares = make().fit(X[:1000]).explain(rows).shares
    assert_allclose(shares.sum(axis=1), 1)
    assert (shares.idxmax(axis=1) == corrupted).mean() >= 0.95


@over_all_columns
def test_keeps_a_frames_names_and_index(make):
    frame = pd.DataFrame(gaussian(100, 3), index=range(500, 600), columns=["a", "b", "c"])
    frame.loc[507, "b"] = 30
    shares, neighbors, distances = make().fit(frame).explain(frame.loc[[507, 520]])
    assert shares.index.tolist() == [507, 520]
    assert shares.idxmax(axis=1)[507] == "b"
    assert neighbors.shape == distances.shape == (2, 5)
    assert 7 not in neighbors[0]


@every_detector
def test_equal_rows_have_nothing_to_explain(make):
    shares, neighbors, _ = make().fit(np.ones((9, 2))).explain([[1, 1], [1, 4]])
    assert_allclose(shares, [[0, 0], [0, 1]])
    assert neighbors.shape == (2, 0)


@pytest.mark.parametrize("unit", [1e-300, 1e280])
def test_shares_have_no_unit(unit):
    X = gaussian(50)
    assert_allclose(LOF().fit(X * unit).explain(X * unit).shares, LOF().fit(X).explain(X).shares)


def test_auto_explains_in_its_own_scale():
    X = gaussian(500) * [1e6, 1, 1e-6, 1]
    X[0, 2] = 9e-6
    assert AutoDetector().fit(X).explain(X[:1]).shares.idxmax(axis=1)[0] == 2


def test_auto_explains_a_whole_group_of_outliers():
    X = gaussian(3000, 6)
    X[:100, 4] += 15
    assert (AutoDetector().fit(X).explain(X[:100]).shares.idxmax(axis=1) == 4).mean() >= 0.95


def test_names_what_is_wrong():
    with pytest.raises(NotFittedError):
        LOF().explain(gaussian(5))
    detector = LOF().fit(gaussian(50))
    with pytest.raises(ValueError, match="3 features"):
        detector.explain(gaussian(5, 3))
    with pytest.raises(ValueError, match="n_neighbors must be"):
        detector.explain(gaussian(5), n_neighbors=0)


@every_detector
@pytest.mark.parametrize("wrap", [np.asarray, lambda X: pd.DataFrame(X, columns=list("abcd"))])
def test_data_without_outliers_has_an_empty_explanation(make, wrap):
    X = wrap(gaussian(60))
    detector = make(threshold=1e9).fit(X)
    shares, neighbors, distances = detector.explain(X[detector.labels_ == -1])
    assert (shares.shape, neighbors.shape, distances.shape) == ((0, 4), (0, 5), (0, 5))
    assert shares.columns.equals(detector.explain(X[:1]).shares.columns)
    assert neighbors.dtype == np.int64
