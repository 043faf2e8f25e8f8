import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.neighbors import VALID_METRICS, LocalOutlierFactor

import fastoutlier as fo
from tests import awkward, naive

BOOLEAN = {
    "dice",
    "jaccard",
    "rogerstanimoto",
    "russellrao",
    "sokalmichener",
    "sokalsneath",
    "yule",
}
TIED = BOOLEAN | {"hamming"}
NAMES = sorted({name for names in VALID_METRICS.values() for name in names} - {"precomputed"})
COVARIANCE = np.cov(np.random.default_rng(9).normal(size=(5, 12)))
PARAMS = {
    "seuclidean": {"V": np.diag(COVARIANCE).copy()},
    "mahalanobis": {"VI": np.linalg.inv(COVARIANCE)},
    "pyfunc": {"func": lambda a, b: np.abs(a - b).sum() ** 0.5},
}
WEIGHTS = {"w": np.array([1, 2, 0.5, 3, 0])}
SETTINGS = [
    {"metric": name, "metric_params": PARAMS.get(name)} for name in NAMES if name not in TIED
]
SETTINGS += [{"p": p} for p in (1, 1.5, 3, np.inf)] + [{"metric": PARAMS["pyfunc"]["func"]}]
SETTINGS += [{"metric": "minkowski", "p": p, "metric_params": WEIGHTS} for p in (1, 2, 3)]
SETTINGS += [
    {"metric": "euclidean", "p": 1},
    {"metric": "mahalanobis", "metric_params": {"V": COVARIANCE}},
]


def rows(n=150, seed=0, columns=5):
    return np.random.default_rng(seed).uniform(0.1, 1.2, (n, columns))


def scipy_model(monkeypatch, X, k, metric, **params):
    def distances(A, B, _):
        return np.where((A[:, None] == B).all(axis=2), 0, cdist(A, B, metric, **params))

    monkeypatch.setattr(naive, "distances", distances)
    return naive.Model(X, k)


@pytest.mark.parametrize("settings", SETTINGS)
def test_lof_equals_scikit_learns_without_ties(settings):
    columns = 2 if settings.get("metric") == "haversine" else 5
    X, new = rows(columns=columns), rows(30, 1, columns)
    ours = fo.LOF(8, **settings).fit(X)
    theirs = LocalOutlierFactor(8, novelty=True, **settings).fit(X)
    assert_allclose(ours.outlier_scores_, -theirs.negative_outlier_factor_, rtol=1e-6)
    assert_allclose(ours.score_samples(new), theirs.score_samples(new), rtol=1e-6)
    assert_array_equal(ours.score_samples(X[7:9]), -ours.outlier_scores_[7:9])
    assert_allclose(ours.explain(new).shares.sum(axis=1), 1)


@pytest.mark.parametrize("name", awkward.DETECTORS)
@pytest.mark.parametrize("metric", [*sorted(TIED - {"sokalmichener"}), "canberra"])
def test_ties_and_copies_follow_the_definitions(metric, name, monkeypatch):
    X = np.random.default_rng(2).random((130, 9)) < 0.5
    X[:, :2], X[100:110] = [True, False], X[3]
    if metric == "yule":  # it puts a row at 0 from its subsets, so all get as many ones
        X = np.argsort(np.random.default_rng(2).random((130, 9)), axis=1) < 4
    model = scipy_model(monkeypatch, X[:110], 6, metric)
    fitted = awkward.DETECTORS[name](6, metric=metric).fit(X[:110])
    assert_allclose(fitted.outlier_scores_, model.scores(name), atol=1e-12)
    assert_allclose(-fitted.score_samples(X[105:]), model.new_scores(name, X[105:]), atol=1e-12)


def test_rows_that_a_callable_puts_at_zero_are_copies():
    X = np.random.default_rng(3).integers(0, 30, (90, 2))
    blind = fo.LOF(4, metric=lambda a, b: abs(a[0] - b[0])).fit(X)
    assert_allclose(blind.outlier_scores_, naive.Model(X[:, :1], 4).scores("LOF"))


def test_nan_euclidean_takes_gaps(tmp_path):
    X = rows()
    X[np.arange(0, 150, 7), np.arange(22) % 5] = np.nan
    fo.save(fo.LOF(metric="nan_euclidean").fit(X), tmp_path / "model.fo")
    theirs = LocalOutlierFactor(metric="nan_euclidean").fit(X).negative_outlier_factor_
    assert_allclose(fo.load(tmp_path / "model.fo").score_samples(X), theirs, rtol=1e-6)


@pytest.mark.parametrize("metric", ["mahalanobis", "seuclidean"])
@pytest.mark.parametrize("Detector", [fo.LOF, fo.COF, fo.PCOD])
def test_a_learned_stretch_ignores_units_and_offsets(metric, Detector):
    X = np.round(rows() * 2**20)
    moved = X * 2.0 ** np.array([-300, 0, 10, 300, 0]) + [0, 2.0**50, 0, 0, 0]
    scores = [Detector(metric=metric).fit(each).outlier_scores_ for each in (X, moved)]
    assert_allclose(*scores, rtol=1e-9)
    true = np.sort(
        cdist(
            X,
            X,
            metric,
            **{"VI": np.linalg.inv(np.cov(X.T))}
            if metric[0] == "m"
            else {"V": X.var(axis=0, ddof=1)},
        )
    )
    assert_allclose(fo.knn_graph(moved, 3, metric=metric).k_distances, true[:, 3])


@pytest.mark.parametrize("metric", ["mahalanobis", "seuclidean", "correlation", "canberra"])
def test_expected_values_are_in_the_rows_own_units(metric):
    X = np.linspace(1, 2, 300)[:, None] ** [1, 2, 3, 4] * [1, 10, 100, 1000] + rows(300, 0, 4) / 99
    expected = fo.LOF(5, metric=metric).fit(X).explain(X[100:110]).expected
    assert_allclose(expected, X[100:110], rtol=0.2, atol=0.5)


@pytest.mark.parametrize("settings", SETTINGS)
def test_a_saved_model_keeps_its_metric(settings, tmp_path):
    columns = 2 if settings.get("metric") == "haversine" else 5
    X, new = rows(60, 0, columns), rows(9, 1, columns)
    fitted = fo.INFLO(**settings).fit(X)
    if callable(settings.get("metric")) or settings.get("metric") == "pyfunc":
        with pytest.raises(TypeError, match="callable metric can't be saved"):
            fo.save(fitted, tmp_path / "model.fo")
        return
    fo.save(fitted, tmp_path / "model.fo")
    loaded = fo.load(tmp_path / "model.fo")
    assert_array_equal(loaded.score_samples(new), fitted.score_samples(new))
    assert_array_equal(loaded.fit(X).outlier_scores_, fitted.outlier_scores_)


@pytest.mark.parametrize("metric", ["mahalanobis", "correlation"])
def test_a_window_takes_a_change_of_coordinates(metric):
    detector, X = fo.LOF(5, metric=metric, metric_params=PARAMS.get(metric)), rows()
    scores = fo.SlidingWindow(detector, 60).update(X)
    assert scores[-1] == pytest.approx(detector.fit(X[-60:]).outlier_scores_[-1])


@pytest.mark.parametrize("Detector", [fo.LOF, fo.PCOD, fo.FeatureBagging])
def test_a_chosen_metric_must_be_the_graphs(Detector, tmp_path):
    graph = fo.knn_graph(rows(), metric="cosine")
    fo.save(Detector().fit(rows()), tmp_path / "model.fo")
    default = Detector()
    for same in (
        default,
        clone(default),
        pickle.loads(pickle.dumps(default)),
        fo.load(tmp_path / "model.fo"),
    ):
        assert_array_equal(same.fit(graph).labels_, Detector(metric="cosine").fit(graph).labels_)
    for other in {"metric": "euclidean"}, {"metric": "l1"}, {"p": 1}:
        with pytest.raises(ValueError, match="built with 'cosine'"):
            pickle.loads(pickle.dumps(Detector(**other))).fit(graph)
    with pytest.raises(ValueError, match="other metric_params or p"):
        Detector(p=4).fit(fo.knn_graph(rows(), p=3))


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda X: fo.LOF(p=0).fit(X), "p must be a positive"),
        (lambda X: fo.LOF(metric_params={"V": 1}).fit(X), "holds 'V'"),
        (lambda X: fo.LOF(metric="seuclidean", metric_params={"V": [1, 2]}).fit(X), "2 columns"),
        (lambda X: fo.LOF(metric="seuclidean").fit(X * [1, 0, 1, 1, 1]), "Column 1 .* constant"),
        (lambda X: fo.LOF(metric="mahalanobis").fit(X[:, [0, 1, 1]]), "follow from the others"),
        (
            lambda X: fo.LOF(metric="mahalanobis", metric_params={"VI": -np.eye(5)}).fit(X),
            "definite",
        ),
        (
            lambda X: fo.LOF(metric="correlation").fit(np.r_[X, np.ones((1, 5))]),
            "Row 40 .* constant",
        ),
        (lambda X: fo.LOF(metric=lambda a, b: np.nan).fit(X), "NaN"),
        (lambda X: fo.LOF(metric=lambda a, b: -1).fit(X), "negative"),
        (lambda X: fo.PCOD(metric="canberra").fit(X), "PCOD measures rows in compiled code"),
        (lambda X: fo.SlidingWindow(fo.LOF(p=3), 30), "SlidingWindow measures rows"),
        (lambda X: fo.SlidingWindow(fo.LOF(metric="mahalanobis"), 30), "needs metric_params"),
    ],
)
def test_what_cannot_be_measured_is_refused_by_name(run, message):
    with pytest.raises(ValueError, match=message):
        run(rows(40))
