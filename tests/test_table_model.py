"""Frames as they come, for AutoDetector and for TableModel around another detector."""

import pickle
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

import fastoutlier
from fastoutlier import KNN, LOF, AutoDetector, FeatureBagging, TableModel, load, save
from fastoutlier.persistence import ModelFileError
from fastoutlier.persistence.container import read_tree, write_tree

each_model = pytest.mark.parametrize(
    "make", [AutoDetector, lambda: TableModel(KNN(5))], ids=["auto", "knn"]
)


@pytest.fixture
def orders():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "order_id": random.integers(1000, 1100, 300),
            "day": pd.date_range("2024-01-01", periods=300),
            "amount": random.normal(85, 5, 300).round(2),
            "city": random.choice(["Köln", "Oslo", None], 300, p=[0.1, 0.8, 0.1]),
            "gift": random.random(300) < 0.3,
        }
    )
    frame.loc[::9, "amount"] = np.nan
    frame.loc[7, ["amount", "city", "gift"]] = 1499, "Oslo", False
    return frame


@each_model
def test_a_messy_frame_is_scored_and_explained(make, orders):
    model = make().fit(orders)
    is_auto = isinstance(model, AutoDetector)
    assert model.columns_ == {
        "order_id": "left out: identifier",
        "day": "date" if is_auto else "left out: dates",
        "amount": "number",
        "city": "category of 2 values",
        "gift": "category of 2 values",
    }
    assert (model.outlier_scores_.argmax(), model.labels_[7]) == (7, -1)
    assert_array_equal(model.score_samples(orders), -model.outlier_scores_)
    why = pickle.loads(pickle.dumps(model.explain(orders.loc[[7]])))
    shares, _, _ = why
    assert shares.idxmax(axis=1)[7] == "amount"
    assert why.expected.loc[7].tolist()[is_auto:] == [pytest.approx(90, abs=12), "Oslo", False]
    assert model.explain(orders[:0]).expected.shape == (0, 3 + is_auto)


@each_model
@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.RecordBatch.from_pandas,
        lambda f: pa.concat_tables([pa.table(f)[:100], pa.table(f)[100:]]),
        lambda f: pa.table(f.astype({"city": "category"})),
        lambda f: pl.from_pandas(f).cast({"city": pl.Categorical}),
        lambda f: pl.from_pandas(f).cast({"city": pl.Enum(["Rome", "Oslo", "Köln"])}),
        lambda f: f.convert_dtypes(),
        lambda f: f.astype(object),
        lambda f: f.assign(gift=f["gift"].astype(str), city=f["city"].fillna(" ")),
        lambda f: f.assign(amount=[Decimal(str(x)) for x in f["amount"]]),
    ],
)
def test_every_form_of_a_table_gives_the_same_scores(make, convert, orders):
    model, other = make().fit(orders), convert(orders)
    assert_allclose(make().fit(other).outlier_scores_, model.outlier_scores_)
    assert_allclose(model.score_samples(other), -model.outlier_scores_)


@each_model
def test_columns_match_by_name_and_rows_in_any_order(make, orders):
    model = make().fit(orders)
    swapped = pa.RecordBatch.from_pandas(orders[["gift", "day", "city", "amount"]])
    assert_array_equal(model.score_samples(swapped), -model.outlier_scores_)
    assert_allclose(make().fit(orders[::-1]).outlier_scores_[::-1], model.outlier_scores_)
    with pytest.raises(ValueError, match="has no column 'city'"):
        model.predict(orders.drop(columns="city"))


@each_model
def test_other_kinds_of_column_and_label(make):
    frame = pd.DataFrame(
        {
            0: np.arange(40) / 7,
            1: pd.Categorical([10, 20] * 20),
            "mixed": [1, "x", 2.5, None] * 10,
            "band": pd.cut(np.arange(40), 2),
            "token": [str(uuid.uuid5(uuid.NAMESPACE_OID, str(n))) for n in range(40)],
        }
    )
    model = make().fit(frame)
    assert list(model.columns_.values()) == [
        "number",
        *(f"category of {count} values" for count in (2, 3, 2)),
        "left out: identifier",
    ]
    expected = model.explain(frame.iloc[:, ::-1]).expected
    assert list(expected.columns) == [0, 1, "mixed", "band"]
    assert set(expected[1]) <= {10, 20}


@each_model
def test_arrays_keep_every_column_and_may_have_gaps(make):
    X = np.column_stack([np.arange(50.0), np.arange(50) % 7, np.full(50, np.nan)])
    model = make().fit(X)
    assert set(model.columns_.values()) == {"number"}
    assert np.isfinite(model.outlier_scores_).all()
    X[17, 1] = np.inf
    for call in make().fit, model.predict:
        with pytest.raises(ValueError, match="infinity at row 17, column 1"):
            call(X)
    with pytest.raises(ValueError, match=r"row 17, column 'b'.*infinite"):
        make().fit(pd.DataFrame(X, columns=list("abc")))
    X[17, 1] = 1e300
    with pytest.raises(ValueError, match=r"row 17, column 'b'.*beyond the limit"):
        make().fit(pd.DataFrame(X, columns=list("abc")))


def test_integers_too_wide_for_arrow():
    frame = pl.DataFrame({"a": pl.Series([1, 2, 7], dtype=pl.Int128)})
    assert AutoDetector().fit(frame).columns_ == {"a": "number"}


@each_model
def test_copies_and_files_score_alike(make, orders, tmp_path):
    model, new = make().fit(orders), orders.assign(city="Rome")
    save(model, path := tmp_path / "model.fo")
    for copy in load(path), pickle.loads(pickle.dumps(model)), clone(model).fit(orders):
        assert_array_equal(copy.decision_function(new), model.decision_function(new))
        assert copy.explain(orders).expected.equals(model.explain(orders).expected)
    tree = read_tree(path)
    tree["model"]["cells"][0, -1] = 99
    with open(path, "wb") as file:
        write_tree(tree, file)
    with pytest.raises(ModelFileError, match="code of no category"):
        load(path)


@pytest.mark.filterwarnings("ignore")
def test_check_estimator():
    check_estimator(TableModel(LOF()))


def test_the_models_own_threshold_comes_first(orders):
    detector = KNN(5, threshold=2.5)
    assert TableModel(detector).fit(orders).threshold_ == 2.5
    assert (TableModel(detector, contamination=0.1).fit_predict(orders) == -1).sum() == 30
    assert not hasattr(detector, "threshold_")
    with pytest.raises(TypeError, match="must be a fastoutlier detector"):
        TableModel("lof").fit(orders)


def test_a_gap_is_filled_where_rows_lie():
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 1)) + random.normal(0, 0.05, (2000, 2))
    X[::10, 1] = np.nan
    flagged = TableModel(KNN(contamination=0.05)).fit_predict(X) == -1
    assert flagged[::10].mean() <= 0.08


def test_a_category_of_many_values_is_one_feature_by_rarity():
    random = np.random.default_rng(0)
    shops = [f"shop {n}" for n in random.zipf(1.5, 3000)]
    model = TableModel(KNN()).fit(pd.DataFrame({"x": random.normal(size=3000), "shop": shops}))
    assert model.detector_.n_features_in_ == 2
    new = pd.DataFrame({"x": [0, 0, 10], "shop": ["shop 1", "new", "shop 1"]})
    usual, unseen, gross = model.outlier_scores(new)
    assert usual < unseen < gross


def test_expected_is_the_median_with_copies_counted():
    X = [[1, 5], [1, 5], [2, 9], [50, 50], [60, 60]]
    assert KNN(3).fit(X).explain([[3, 9]], n_neighbors=1).expected.to_numpy().tolist() == [[1, 5]]


def test_an_ensemble_under_cosine_is_not_centred():
    X = np.random.default_rng(0).normal(5, 1, (60, 4))
    ensemble = FeatureBagging(LOF(metric="cosine"), n_estimators=2)
    scores = TableModel(ensemble).fit(X).outlier_scores_
    np.testing.assert_allclose(scores, ensemble.fit(X).outlier_scores_)


def test_a_model_around_the_default_detector_is_that_detector(orders):
    model, alone = TableModel(n_jobs=1).fit(orders), AutoDetector().fit(orders)
    assert (model.columns_, model.detector_.n_jobs) == (alone.columns_, -1)
    for call in "score_samples", "predict", "p_values":
        assert_array_equal(getattr(model, call)(orders), getattr(alone, call)(orders))
        assert_array_equal(getattr(model.detector_, call)(orders), getattr(alone, call)(orders))
    assert model.explain(orders[5:9]).expected.equals(alone.explain(orders[5:9]).expected)


@pytest.mark.parametrize(
    "inner", [None, KNN(3), FeatureBagging(TableModel(KNN(3)), n_estimators=2)]
)
def test_an_ensemble_of_table_models_can_be_saved(inner, tmp_path):
    X, new = np.random.default_rng(0).normal(0, [1, 10, 100, 5], (2, 60, 4))
    ensemble = FeatureBagging(TableModel(inner, scale="standard"), n_estimators=2).fit(X)
    save(ensemble, tmp_path / "model.fo")
    loaded = load(tmp_path / "model.fo")
    assert repr(loaded) == repr(ensemble)
    assert_array_equal(loaded.decision_function(new), ensemble.decision_function(new))
    assert loaded.explain(new).shares.equals(ensemble.explain(new).shares)
    assert_array_equal(loaded.fit(X).outlier_scores_, ensemble.outlier_scores_)


@pytest.mark.parametrize("n_strays", [3, 30, 120, 600])
@pytest.mark.parametrize("name", ["LOF", "KNN", "FINFLO", "COF", "PCOD", "FeatureBagging"])
def test_stray_words_do_not_vouch_for_each_other(name, n_strays, tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(4000, 3)), columns=[*"abc"])
    table = table.astype({"a": object})
    table.loc[: n_strays - 1, "a"] = [f"word{at}" for at in range(n_strays)]
    model = TableModel(getattr(fastoutlier, name)()).fit(table)
    assert (model.labels_[:n_strays] == -1).all()
    assert (model.labels_[n_strays:] == -1).mean() < 0.04
    assert set(model.explain(table[:2]).shares.idxmax(axis=1)) == {"a"}
    assert model.explain(table[:2]).neighbors.min() >= n_strays
    fastoutlier.save(model, tmp_path / "model.fo")
    loaded = fastoutlier.load(tmp_path / "model.fo")
    assert (loaded.predict(table) == model.labels_).all()
    assert (loaded.labels_ == model.labels_).all()
    for cut in model.set_threshold(contamination=0.2).labels_, model.fit(table).labels_:
        assert 799 <= (cut == -1).sum() <= 800  # two scores may tie at the cut


@pytest.mark.parametrize("as_frame", [False, True])
def test_float32_columns_keep_their_own_round_off(as_frame, tmp_path):
    rng = np.random.default_rng(0)
    clean = (1 + rng.integers(0, 6, (4000, 3)) / 10).astype(np.float32)
    clean[:200] = clean[0]
    noisy = clean
    for _ in range(3):
        noisy = np.where(rng.random(clean.shape) < 0.4, np.nextafter(noisy, np.float32(9)), noisy)
    if as_frame:
        clean, noisy = (pd.DataFrame(X, columns=[*"abc"]).assign(k="x") for X in (clean, noisy))
    expected, model = TableModel(LOF()).fit(clean).outlier_scores_, TableModel(LOF()).fit(noisy)
    np.testing.assert_allclose(model.outlier_scores_, expected, rtol=1e-4)
    fastoutlier.save(model, tmp_path / "model.fo")
    scores = fastoutlier.load(tmp_path / "model.fo").outlier_scores(noisy)
    np.testing.assert_array_equal(scores, model.outlier_scores_)
