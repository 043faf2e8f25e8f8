import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from fastoutlier import AutoDetector, knn_graph
from fastoutlier.neighbors.sampling import sample_by_value
from tests import naive_auto

small_tables = arrays(
    np.int8, st.tuples(st.integers(2, 40), st.integers(1, 5)), elements=st.integers(-3, 3)
)


def scores_of(X, **settings):
    return AutoDetector(**settings).fit(X).outlier_scores_


def mixed_table(rows, seed=0):
    """Correlated, skewed, binary and coarse columns, with copies."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(rows, 4))
    columns = z[:, 0].round(), z[:, 0] + z[:, 1] / 3, np.exp(z[:, 2]), z[:, 3] > 1, z[:, 3] > 2.6
    X = np.column_stack(columns)
    X[: rows // 10] = X[-1]
    return X


@pytest.mark.parametrize(("rows", "count"), [(300, 300), (1500, 1024), (100_001, 512)])
def test_matches_the_definition(rows, count):
    X, new = mixed_table(rows), mixed_table(40, seed=1) * 1.5
    references = X[sample_by_value(X, count, np.random.RandomState(0))]
    expected = naive_auto.auto_scores(X, np.vstack([X[:: rows // 100], new]), references)
    detector = AutoDetector().fit(X)
    assert_allclose(detector.outlier_scores_[:: rows // 100], expected[:-40], rtol=1e-9)
    assert_allclose(-detector.score_samples(new), expected[-40:], rtol=1e-9)


def test_matches_the_definition_with_more_columns_than_rows():
    X, new = np.split(np.random.default_rng(0).normal(size=(40, 70)), [30])
    scores = -AutoDetector().fit(X).score_samples(new)
    assert_allclose(scores, naive_auto.auto_scores(X, new), rtol=1e-9)


@given(small_tables)
def test_matches_the_definition_among_ties_and_copies(X):
    assume(np.ptp(X, axis=0).all())
    expected = naive_auto.auto_scores(X.astype(float), X.astype(float))
    assert_allclose(scores_of(X), expected, rtol=1e-7, atol=1e-12)


def test_ignores_row_order_threads_and_batches_to_the_bit():
    X, order = mixed_table(9000), np.random.default_rng(0).permutation(9000)
    detector = AutoDetector(n_jobs=1).fit(X)
    assert_array_equal(scores_of(X[order], n_jobs=3), detector.outlier_scores_[order])
    for rows in ([7], order[:21]):
        assert_array_equal(-detector.score_samples(X[rows]), detector.outlier_scores_[rows])


def test_ignores_each_columns_unit_and_origin():
    X = mixed_table(3000)
    moved = (X + np.array([5, -40, 0, 1000, 2])) * [1e-200, 3, 1e200, 0.1, 7]
    assert_allclose(scores_of(moved), scores_of(X), rtol=1e-9)


def test_the_seed_matters_only_where_rows_are_sampled():
    X = mixed_table(3000)
    assert not np.allclose(scores_of(X), scores_of(X, random_state=1))
    assert_array_equal(scores_of(X[:1024]), scores_of(X[:1024], random_state=None))


def test_a_constant_column_counts_only_when_a_new_row_leaves_it():
    X = mixed_table(500)
    wider = np.column_stack([X, np.where(np.arange(500) % 2, 0.3, 0.1 + 0.2)])
    detector = AutoDetector().fit(wider)
    assert_allclose(detector.outlier_scores_, scores_of(X), rtol=1e-9)
    assert detector.predict([[*X[0], 0.3], [*X[0], 0.31]]).tolist() == [1, -1]


def test_one_huge_value_hides_no_other_outlier():
    X = np.random.default_rng(0).normal(size=(1000, 4))
    X[0, 0], X[1, 0] = 1e280, 12
    assert np.argsort(-scores_of(X))[:2].tolist() == [0, 1]


def test_a_few_odd_rows_among_copies_are_the_outliers():
    X = np.zeros((20_000, 3))
    X[:3] = np.eye(3)
    assert np.flatnonzero(AutoDetector().fit_predict(X) < 0).tolist() == [0, 1, 2]


@pytest.mark.parametrize("rows", [400, 10_000])
@pytest.mark.parametrize("columns", [2, 5, 20])
def test_finds_a_lone_row_beside_a_tight_cluster(rows, columns):
    X = np.random.default_rng(0).normal(size=(rows, columns))
    X[::2] *= 0.1
    X[1::2] = 2 * X[1::2] + 10
    X[0] = np.resize([1.0, -1.0], columns)  # nearer to its cluster than the loose rows to theirs
    detector = AutoDetector().fit(X)
    assert detector.outlier_scores_.argmax() == 0
    assert detector.labels_[0] == -1


def test_finds_a_tight_group_of_outliers():
    X = np.random.default_rng(0).normal(size=(4000, 6))
    X[:160] = X[:160] * 0.01 + 6
    labels = AutoDetector().fit_predict(X)
    assert (labels[:160] == -1).all()
    assert (labels[160:] == -1).mean() < 0.01


def test_finds_a_row_that_breaks_a_correlation():
    X = np.random.default_rng(0).normal(size=(2000, 6))
    X[:, 1] = X[:, 0] + X[:, 1] / 20
    X[0, :2] = 2, -2
    assert scores_of(X).argmax() == 0


def test_few_rows_of_many_columns_make_new_rows_look_no_stranger():
    X, new = np.split(np.random.default_rng(0).normal(size=(300, 500)), [100])
    assert (AutoDetector().fit(X).predict(new) == -1).mean() < 0.1


def test_refuses_a_cosine_graph():
    with pytest.raises(TypeError, match="needs the rows themselves"):
        AutoDetector().fit(knn_graph(mixed_table(50), metric="cosine"))
