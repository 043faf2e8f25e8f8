import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import fastoutlier as fo
from fastoutlier import KNN, LOF, NeighborGraph
from tests import awkward, naive

ON_LISTS = [name for name in awkward.DETECTORS if name != "COF"]
X, NEW = np.split(np.random.default_rng(0).normal(size=(140, 3)), [120])


def lists(rows=X, width=11):
    table = cdist(rows, rows)
    indices = table.argsort(axis=1, kind="stable")[:, :width]
    return np.take_along_axis(table, indices, 1), indices


@given(st.integers(0, 999), st.integers(3, 60), st.integers(1, 9), st.sampled_from(ON_LISTS))
@pytest.mark.filterwarnings("ignore:n_neighbors=")
def test_a_square_matrix_gives_the_scores_of_its_rows(seed, n, k, name):
    rows, new = np.split(np.random.default_rng(seed).integers(0, 5, (n + 9, 2)), [n])
    fitted = awkward.DETECTORS[name](k, metric="precomputed").fit(cdist(rows, rows))
    model = naive.Model(rows, k)
    assert_allclose(fitted.outlier_scores_, model.scores(name), atol=1e-12)
    if model.k:
        scores = -fitted.score_samples(cdist(new, rows))
        assert_allclose(scores, model.new_scores(name, new), atol=1e-12)


@pytest.mark.parametrize("Transformer", [neighbors.KNeighborsTransformer, fo.KNeighborsTransformer])
def test_a_sparse_graph_serves_in_a_pipeline(Transformer):
    pipeline = make_pipeline(Transformer(n_neighbors=10), LOF(10, metric="precomputed")).fit(X)
    model = naive.Model(X, 10)
    assert_allclose(pipeline[-1].outlier_scores_, model.scores("LOF"))
    assert_allclose(-pipeline.score_samples(NEW), model.new_scores("LOF", NEW))
    with pytest.raises(ValueError, match=r"Row 0 lists only 10 neighbour.* 11 are needed"):
        pipeline.set_params(lof__n_neighbors=11).fit(X)


def test_cross_validation_cuts_a_matrix_both_ways():
    found = cross_val_predict(KNN(5, metric="precomputed"), cdist(X, X), cv=3)
    assert_array_equal(found, cross_val_predict(KNN(5), X, cv=3))
    check_estimator(fo.KNeighborsTransformer(metric="precomputed"), on_skip=None)


def test_a_users_matrix_is_left_as_it_was():
    matrix = neighbors.kneighbors_graph(X, 20, mode="distance")
    before = matrix.indices.copy()
    LOF(metric="precomputed").fit(matrix)
    assert_array_equal(matrix.indices, before)


@pytest.mark.parametrize("name", ON_LISTS)
@pytest.mark.parametrize("form", ["with self", "without", "shuffled", "padded", "unsigned"])
@pytest.mark.filterwarnings("ignore:The list of row")
def test_lists_in_any_form_give_the_same_scores(name, form):
    distances, indices = lists()
    if form == "without":
        distances, indices = distances[:, 1:], indices[:, 1:]
    elif form == "shuffled":
        order = np.random.default_rng(1).random(indices.shape).argsort(axis=1)
        distances, indices = (np.take_along_axis(a, order, 1) for a in (distances, indices))
    elif form != "with self":
        distances = np.c_[distances, distances[:, 3], np.full(len(X), np.inf)]
        indices = np.c_[indices, indices[:, 3], np.full(len(X), -1)]
        indices = indices.astype(np.uint32 if form == "unsigned" else np.int64)
    fitted, model = awkward.DETECTORS[name](7), naive.Model(X, 7)
    fitted.fit(NeighborGraph.from_lists(distances, indices))
    assert_allclose(fitted.outlier_scores_, model.scores(name), atol=1e-12)
    assert_allclose(-fitted.score_samples(cdist(NEW, X)), model.new_scores(name, NEW), atol=1e-12)


@pytest.mark.parametrize("copies", [2, 9, 10, 11, 40])
def test_copies_in_lists_keep_scores_moderate(copies):
    rows = np.r_[X, np.repeat(X[[np.abs(X).sum(axis=1).argmin()]], copies, axis=0), [[30, 0, 0]]]
    graph = NeighborGraph.from_lists(*lists(rows))
    scores = LOF(10).fit(graph).outlier_scores_
    assert scores[:-1].max() < 5 < scores[-1]
    assert len(set(scores[len(X) : -1])) == 1
    assert_allclose(graph.kneighbors()[0], lists(rows)[0][:, 1:])


@pytest.mark.parametrize(
    ("which", "place", "value", "message"),
    [
        (1, (5, 2), 120, "row 5 holds an index out of range"),
        (1, (5, 2), -2, "row 5 holds an index out of range"),
        (0, (6, 2), np.nan, "row 6 holds a NaN"),
        (0, (7, 2), -0.5, "Negative .* row 7"),
        (1, (8, slice(1, None)), -1, "row 8 is too short"),
    ],
)
def test_bad_lists_are_refused_by_name(which, place, value, message):
    arrays = lists()
    arrays[which][place] = value
    with pytest.raises(ValueError, match=message):
        NeighborGraph.from_lists(*arrays)


def test_other_mistakes_are_named():
    distances, indices = lists()
    with pytest.raises(ValueError, match="distances first"):
        NeighborGraph.from_lists(indices, distances)
    with pytest.raises(ValueError, match="similarities"):
        NeighborGraph.from_lists(np.exp(-distances), indices)
    with pytest.raises(ValueError, match="square"):
        LOF(metric="precomputed").fit(cdist(NEW, X))
    with pytest.raises(ValueError, match="Row 120 lists only copies"):
        NeighborGraph.from_lists(*lists(np.r_[X, np.full((20, 3), 99)]))
    indices[4, 6:] = -1
    with pytest.warns(UserWarning, match="row 4 holds only 5"):
        graph = NeighborGraph.from_lists(distances, indices)
    with pytest.raises(ValueError, match="too short"):
        LOF(6).fit(graph)


@pytest.mark.parametrize("name", ["COF", "ABOD", "PCOD", "FeatureBagging", "AutoDetector"])
def test_a_detector_that_needs_coordinates_says_so(name):
    graph = NeighborGraph.from_lists(*lists(width=21))
    with pytest.raises((TypeError, ValueError), match="coordinates"):
        getattr(fo, name)().fit(graph)
    with pytest.raises(ValueError, match="explain needs the rows' coordinates"):
        LOF().fit(graph).explain(cdist(NEW, X))


@pytest.mark.parametrize(
    "metric", ["euclidean", "cosine", "mahalanobis", "canberra", "precomputed"]
)
def test_graphs_and_their_detectors_are_saved(metric, tmp_path):
    rows, new = np.r_[X, X[:9]], NEW
    if metric == "precomputed":
        rows, new = cdist(rows, rows), cdist(new, rows)
    fo.save(graph := fo.knn_graph(rows, 9, metric=metric), tmp_path / "graph.fo")
    loaded = fo.load(tmp_path / "graph.fo")
    assert repr(loaded) == repr(graph)
    assert_array_equal(loaded.kneighbors(), graph.kneighbors())
    assert_array_equal(loaded.kneighbors(new), graph.kneighbors(new))
    fo.save(fo.INFLO(5).fit(loaded), tmp_path / "model.fo")
    scores = fo.INFLO(5).fit(graph).score_samples(new)
    assert_array_equal(fo.load(tmp_path / "model.fo").score_samples(new), scores)
