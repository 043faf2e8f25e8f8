import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from fastoutlier import AutoDetector, knn_graph

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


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


def orders(rows=5000, seed=0):
    """An amount, and three skewed categories that have nothing to do with it."""
    rng = np.random.default_rng(seed)
    kinds = {name: np.char.add("v", rng.geometric(0.3, rows).astype(str)) for name in "abc"}
    return pd.DataFrame({"amount": rng.normal(100, 10, rows), **kinds})


@pytest.mark.parametrize("columns", [3, 50, 500])
def test_one_wrong_cell_ranks_first_however_many_columns_there_are(columns):
    X = np.random.default_rng(0).normal(size=(2000, columns))
    X[0, 2] = 25
    detector = AutoDetector().fit(X)
    assert (detector.outlier_scores_.argmax(), detector.labels_[0]) == (0, -1)
    assert detector.explain(X[:1]).shares.idxmax(axis=1)[0] == 2


@pytest.mark.parametrize("seed", range(5))
def test_a_wrong_amount_outranks_rare_and_unseen_categories(seed):
    frame = orders(seed=seed)
    frame.loc[0, "amount"] = 250
    detector = AutoDetector().fit(frame)
    assert (detector.outlier_scores_.argmax(), detector.labels_[0]) == (0, -1)
    unseen = -detector.score_samples(frame[1:50].assign(a="new", b="new", c="new"))
    assert detector.threshold_ < unseen.min() <= unseen.max() < detector.outlier_scores_[0]


def test_errors_on_a_real_road_outrank_its_holidays(data_folder):
    frame = pd.read_csv(data_folder / "traffic" / "i94.csv.gz")
    wrong = set(np.flatnonzero((frame.rain_1h > 9000) | (frame.temp == 0)))
    scores = np.array([scores_of(frame, random_state=seed) for seed in range(3)])
    tops = np.argsort(-scores)
    assert len(wrong) == 11
    assert all(wrong <= set(top[:25]) for top in tops)
    assert (scores.max(axis=0) < 2 * scores.min(axis=0))[[*wrong]].all()


@pytest.mark.parametrize("size", [lambda z: 1, np.abs, lambda z: 50 + 10 * z])
def test_the_other_values_of_a_mostly_zero_column_are_ordinary(size):
    X = np.random.default_rng(0).normal(size=(5000, 4))
    X[:, 0] = size(X[:, 0]) * (np.arange(5000) < 400)
    assert (AutoDetector().fit_predict(X)[:400] == -1).mean() < 0.2


def test_a_small_category_is_ordinary():
    frame = orders().assign(d=np.where(np.arange(5000) < 50, "small", "large"))
    assert (AutoDetector().fit_predict(frame)[:50] == -1).mean() < 0.3


def test_the_seed_does_not_decide_a_rare_values_score():
    X = np.random.default_rng(0).normal(size=(50_000, 4))
    X[:, 3] = np.arange(50_000) < 20
    scores = np.array([scores_of(X, random_state=seed) for seed in range(6)])
    assert ((np.argsort(-scores)[:, :20] < 20).sum(axis=1) >= 16).all()
    scores = scores[:, :20]
    assert (scores.max(axis=0) < 2 * scores.min(axis=0)).all()


def test_common_gaps_are_ordinary_and_hide_no_error():
    X = np.random.default_rng(0).normal(size=(5000, 5))
    X[:, 1] = X[:, 0] + X[:, 1] / 10
    X[:2200, 1], X[0, 3], X[1] = np.nan, 25, np.nan
    detector = AutoDetector().fit(X)
    assert detector.outlier_scores_.argmax() == 0
    assert detector.labels_[1] == 1
    assert (detector.labels_[:2200] == -1).mean() < 1.5 * (detector.labels_[2200:] == -1).mean()


@pytest.mark.parametrize("count", [5, 500])
def test_finds_a_usual_price_of_another_product(count):
    rng = np.random.default_rng(0)
    prices, products = np.sort(rng.lognormal(3, 1, count)), rng.integers(count, size=10_000)
    products[0] = count // 4
    frame = pd.DataFrame(rng.normal(size=(10_000, 2)), columns=["x", "y"]).assign(
        product=pd.Categorical(products), price=prices[products] * rng.normal(1, 0.03, 10_000)
    )
    frame.loc[0, "price"] = prices[4 * count // 5]
    detector = AutoDetector().fit(frame)
    why = detector.explain(frame[:1])
    assert (detector.outlier_scores_.argmax(), why.shares.idxmax(axis=1)[0]) == (0, "price")
    assert why.expected.loc[0, "price"] == pytest.approx(prices[count // 4], rel=0.1)


def test_finds_a_city_in_the_wrong_country():
    cities = np.random.default_rng(0).integers(12, size=6000)
    frame = pd.DataFrame({"city": cities, "country": cities // 3})
    frame.loc[0, "country"] = (frame.country[0] + 1) % 4
    detector = AutoDetector().fit(frame.astype("category"))
    assert np.flatnonzero(detector.labels_ == -1).tolist() == [0]


def test_a_clean_history_vouches_for_its_small_groups():
    X = np.random.default_rng(0).normal(size=(1000, 3))
    X[:30] += 7
    new = X[:30] + 0.01
    assert (AutoDetector().fit(X).predict(new) == -1).all()
    assert (AutoDetector(clean_history=True).fit(X).predict(new) == -1).mean() < 0.5


@given(
    arrays(
        float,
        st.tuples(st.integers(2, 40), st.integers(1, 4)),
        elements=st.sampled_from([0, 0, 1, 2.5, -1e290, 1e-300, np.nan]),
    ),
    st.booleans(),
)
def test_any_table_gets_finite_scores_in_any_order(X, clean_history):
    detector = AutoDetector(clean_history=clean_history).fit(X)
    assert np.isfinite([*detector.outlier_scores_, *detector.score_samples(X[:, ::-1])]).all()
    assert_array_equal(
        scores_of(X[::-1], clean_history=clean_history)[::-1], detector.outlier_scores_
    )
    assert np.isfinite(detector.explain(X).shares).all(axis=None)


def test_ignores_row_order_threads_and_batches_to_the_bit():
    X, order = mixed_table(9000), np.random.default_rng(0).permutation(9000)
    detector = AutoDetector(n_jobs=1).fit(X)
    assert_array_equal(scores_of(X[order], n_jobs=3), detector.outlier_scores_[order])
    for rows in ([7], order[:21]):
        assert_array_equal(-detector.score_samples(X[rows]), detector.outlier_scores_[rows])
    frame = orders(9000).assign(amount=lambda frame: frame.amount.where(frame.a != "v2"))
    assert_array_equal(scores_of(frame.iloc[order], n_jobs=3), scores_of(frame, n_jobs=1)[order])


def test_ignores_each_columns_unit_and_origin():
    X = mixed_table(3000)
    moved = (X + np.array([5, -40, 0, 1000, 2])) * [1e-200, 3, 1e200, 0.1, 7]
    assert_allclose(scores_of(moved), scores_of(X), rtol=1e-5)


def test_the_seed_matters_only_where_rows_are_sampled():
    X = mixed_table(3000)
    assert not np.allclose(scores_of(X), scores_of(X, random_state=1))
    assert_array_equal(scores_of(X[:1024]), scores_of(X[:1024], random_state=None))


def test_a_constant_column_counts_only_when_a_new_row_leaves_it_grossly():
    X = mixed_table(500)
    wider = np.column_stack([X, np.where(np.arange(500) % 2, 0.3, 0.1 + 0.2)])
    detector = AutoDetector().fit(wider)
    assert_allclose(detector.outlier_scores_, scores_of(X), rtol=1e-5)
    assert detector.predict([[*X[0], new] for new in (0.3, 0.6, 30)]).tolist() == [1, 1, -1]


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
    assert 0 in np.argsort(-detector.outlier_scores_)[: max(rows // 1000, 10)]
    assert detector.labels_[0] == -1 or rows == 400  # few references measure a spacing coarsely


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
