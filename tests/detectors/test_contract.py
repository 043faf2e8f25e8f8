"""What every graph detector promises about its input, its thresholds and scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from fastoutlier import COF, FINFLO, INFLO, KNN, LOF, LoOP, knn_graph

each_detector = pytest.mark.parametrize("detector", [LOF, INFLO, FINFLO, KNN, COF, LoOP])


@pytest.fixture
def X():
    return np.random.default_rng(0).normal(size=(300, 3))


@each_detector
@pytest.mark.filterwarnings("ignore")
def test_check_estimator(detector):
    check_estimator(detector())


@each_detector
def test_pickles_and_pipelines(detector, X):
    pipeline = make_pipeline(StandardScaler(), detector())
    assert_array_equal(pipeline.fit_predict(X), pipeline.predict(X))
    copy = pickle.loads(pickle.dumps(pipeline))
    assert_array_equal(copy.score_samples(X + 0.1), pipeline.score_samples(X + 0.1))


@pytest.mark.parametrize(
    "dtype", [np.uint8, np.int8, np.int16, np.uint64, np.float16, np.float32, ">f8", bool]
)
def test_any_real_dtype(dtype):
    integer = np.issubdtype(dtype, np.integer)
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if integer else (-1, 2)
    X = np.random.default_rng(1).uniform(low, high, (300, 8))
    X = X > 0.5 if dtype is bool else X.astype(dtype)
    assert_array_equal(LOF().fit(X).outlier_scores_, LOF().fit(X.astype(float)).outlier_scores_)


def test_any_layout_or_container(X, tmp_path):
    np.save(tmp_path / "X.npy", X)
    expected = LOF().fit(X)
    for form in (
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        X.tolist(),
        pd.DataFrame(X).astype("Float64"),
        pl.DataFrame(X),
    ):
        fitted = LOF().fit(form)
        assert_array_equal(fitted.outlier_scores_, expected.outlier_scores_)
        assert_array_equal(fitted.predict(form), expected.labels_)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("source", [lambda table: table, knn_graph])
def test_column_names_are_checked(X, frame, source):
    table = frame(dict(zip("abc", X.T, strict=True)))
    detector = LOF().fit(source(table))
    assert list(detector.feature_names_in_) == ["a", "b", "c"]
    with pytest.raises(ValueError, match="same order"):
        detector.predict(table[["c", "b", "a"]])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_model_and_the_input_are_independent(X, metric):
    original = X.copy()
    detector = LOF(metric=metric).fit(X)
    before = detector.score_samples(original + 0.1)
    assert_array_equal(X, original)
    X[:] = 0
    assert_array_equal(detector.score_samples(original + 0.1), before)


def test_a_failed_fit_keeps_the_model(X):
    detector = LOF(metric="correlation").fit(X)
    with pytest.raises(ValueError, match="Row 0 of X is constant"):
        detector.fit(np.zeros((50, 7)))
    assert_array_equal(detector.predict(X), detector.labels_)


@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e300, "1e.300")]
)
def test_bad_values_are_located(X, value, message):
    detector = LOF().fit(X)
    X[17, 2] = value
    for call in (LOF().fit, detector.predict, knn_graph):
        with pytest.raises(ValueError, match=f"{message} at row 17, column 2"):
            call(X)
    with pytest.raises(ValueError, match="row 17, column 'c'"):
        LOF().fit(pd.DataFrame(X, columns=list("abc")))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (sparse.eye(30) * np.nan, "row 0, column 0"),
        (np.empty((0, 3)), "0 sample"),
        (np.empty((30, 0)), "0 feature"),
        (np.ones((1, 3)), "minimum of 2"),
        (np.arange(30.0), "Reshape your data"),
        (np.ones((4, 4, 4)), "dim 3"),
        (np.ones((30, 2), complex), "Complex"),
        (np.ma.masked_equal(np.arange(60).reshape(30, 2), 7), "NaN at row 3, column 1"),
        (pd.DataFrame({"a": pd.array([1, None, 3], "Int64")}), "NaN at row 1"),
        (pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), "Column 'b' of X"),
        (pl.DataFrame({"a": [1, 2], "b": ["x", "y"]}), "Column 'b' of X"),
        (pd.DataFrame({"t": pd.to_datetime(["2024-01-01", None])}), "Column 't' of X"),
        (pl.DataFrame({"t": np.array(["2024-01-01", "2024-01-02"], "M8[D]")}), "Column 't' of X"),
        (np.array([["2024-01-01"], ["NaT"]], "M8[D]"), "dates"),
    ],
)
def test_bad_input_is_named(bad, message):
    with pytest.raises((ValueError, TypeError), match=message):
        LOF().fit(bad)


@pytest.mark.parametrize(
    "settings",
    [
        *({"n_neighbors": k} for k in (0, -1, 2.5, "5", True, None)),
        *({"contamination": share} for share in (-0.1, False, 0.6, "some", np.nan)),
        {"threshold": np.nan},
        {"threshold": 2, "contamination": 0.1},
        {"metric": "haming"},
        {"search": "fast"},
        {"method": "median"},
        {"n_jobs": 0},
    ],
)
def test_bad_settings_are_named(X, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        KNN(**settings).fit(X)


def test_thresholds(X):
    assert (LOF(contamination=0.1).fit_predict(X) == -1).sum() == 30
    top = np.sort(LOF().fit(X).outlier_scores_)[-3]
    assert (LOF(threshold=top).fit_predict(X) == -1).sum() == 2
    with pytest.warns(UserWarning, match="tied scores"):
        KNN(1, contamination=0.2).fit(np.arange(50)[:, None])


@pytest.mark.parametrize("columns", [2, 20, 128])
@pytest.mark.parametrize("settings", [{}, {"n_neighbors": 5, "method": "mean"}])
def test_the_fence_spares_clean_data_and_catches_a_far_row(columns, settings):
    X = np.random.default_rng(2).normal(size=(5000, columns))
    X[0] = 6
    labels = KNN(**settings).fit_predict(X)
    assert labels[0] == -1
    assert np.mean(labels == -1) <= 0.03


def test_the_fence_holds_when_a_tenth_of_the_rows_are_outliers():
    X = np.random.default_rng(3).normal(size=(2000, 10))
    X[:200] *= 30
    assert_array_equal(np.flatnonzero(KNN().fit_predict(X) == -1), np.arange(200))


def test_the_fence_on_tied_scores():
    copies = np.repeat([[0.0], [1.0], [9.0]], [100, 100, 1], axis=0)
    assert_array_equal(np.flatnonzero(KNN(5).fit_predict(copies) == -1), [200])
    line = np.append(np.arange(200) * 0.1, 50)[:, None]
    fitted = KNN(2).fit(line)
    assert_array_equal(np.flatnonzero(fitted.outlier_scores_ > fitted.clear_threshold_), [200])
