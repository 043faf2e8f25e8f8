import json
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import fastoutlier
from fastoutlier import KNN, KNNFS, LOF, FlowDetector, SlidingWindow, load, save
from fastoutlier.detectors.base import Detector
from fastoutlier.persistence.detectors import KINDS
from tests.persistence.samples import COUNTS, FIXTURES, NEW, OLD, SAMPLES, TIMES, next_scores


@pytest.fixture(scope="module")
def reloaded(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "model.fo"

    def reloaded(model):
        save(model, path)
        return load(path)

    return reloaded


@pytest.mark.parametrize("name", SAMPLES)
def test_a_loaded_model_scores_bit_for_bit(reloaded, name):
    loaded = reloaded(model := SAMPLES[name]())
    assert type(loaded) is type(model)
    assert_array_equal(next_scores(loaded), next_scores(model), strict=True)


@pytest.mark.parametrize("name", [name for name in SAMPLES if name not in ("auto", "flows")])
def test_version_1_files_still_load(name):
    expected = np.array(json.loads((FIXTURES / f"{name}.json").read_text()), float)
    assert np.nanstd(expected) > 0
    assert_allclose(next_scores(load(FIXTURES / f"{name}.fo")), expected, rtol=1e-6)


def test_every_detector_has_a_format():
    public = {name: getattr(fastoutlier, name) for name in fastoutlier.__all__}
    detectors = {n for n, x in public.items() if isinstance(x, type) and issubclass(x, Detector)}
    assert detectors == {*KINDS, "TableModel"}


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=12)
@given(
    X=arrays(int, st.tuples(st.integers(2, 30), st.just(2)), elements=st.integers(1, 4)),
    unit=st.sampled_from([1, 1e-150, 1e150]),
    metric=st.sampled_from(["euclidean", "manhattan", "chebyshev", "cosine"]),
)
def test_the_whole_fitted_state_comes_back(reloaded, kind, X, unit, metric):
    detector = getattr(fastoutlier, kind)()
    if "metric" in detector.get_params():
        detector.set_params(metric=metric)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        detector.fit(pd.DataFrame(X * unit, columns=["a", "ü"]))
    loaded, new = reloaded(detector), pd.DataFrame(NEW[:, :2] * unit, columns=["a", "ü"])
    assert vars(loaded).keys() == vars(detector).keys()
    for name, value in vars(detector).items():
        if isinstance(value, np.ndarray | float | int | str | None):
            assert_array_equal(getattr(loaded, name), value, name, strict=True)
    assert_array_equal(loaded.score_samples(new), detector.score_samples(new))
    assert loaded.explain(new).shares.equals(detector.explain(new).shares)


def test_a_model_large_enough_for_a_deep_tree(reloaded):
    X, new = np.random.default_rng(0).normal(size=(2, 12_000, 3)).round(1)
    for detector in LOF().fit(X), fastoutlier.FINFLO().fit(X):
        assert_array_equal(reloaded(detector).score_samples(new), detector.score_samples(new))


def test_an_approximate_model_keeps_its_scores_and_recall(reloaded):
    exact = fastoutlier.knn_graph(OLD, 5)
    graph = fastoutlier.NeighborGraph(exact.training, exact._lists, 5, estimated_recall=0.97)
    loaded = reloaded(detector := LOF(5, search="approximate").fit(graph))
    assert (loaded.search, loaded.estimated_recall_) == ("approximate", 0.97)
    assert_array_equal(loaded.score_samples(NEW), detector.score_samples(NEW))


@pytest.mark.parametrize("random", [np.random.RandomState(1), np.random.default_rng(1)])
def test_parameters_set_after_the_fit_change_no_score(reloaded, random):
    detector = KNN(np.int64(4), random_state=random).fit(OLD)
    loaded = reloaded(detector.set_params(method="mean", metric="cosine", n_neighbors=9))
    assert loaded.get_params() == detector.get_params() | {"random_state": None}
    assert_array_equal(loaded.score_samples(NEW), detector.score_samples(NEW))


def test_streams_can_be_saved_before_their_first_row(reloaded):
    window = SlidingWindow(KNN(3), 16)
    assert_array_equal(reloaded(window).update(OLD), window.update(OLD))
    flows = FlowDetector("12h", "6h", "7D", threshold=np.inf)
    assert reloaded(flows).detect(TIMES, COUNTS).equals(flows.detect(TIMES, COUNTS))


@pytest.mark.parametrize("options", [{}, {"smooth": False, "seasonal": False, "max_delay": "1D"}])
@pytest.mark.parametrize("per_vehicle", [False, True])
def test_a_feed_can_be_saved_after_every_update(reloaded, options, per_vehicle):
    times, sites = TIMES.tz_localize(None), np.arange(120) // 50 * (np.arange(120) % 2)
    kept, saved = (FlowDetector("12h", "6h", "7D", **options) for _ in range(2))
    for part in np.split(np.arange(120), [1, 2, 30, 52, 53, 101]):
        rows = times[part], None if per_vehicle else COUNTS[part] * (part % 9 > 0), sites[part]
        assert saved.update(*rows).equals(kept.update(*rows))
        saved = reloaded(saved)
    assert saved.flush().equals(kept.flush())


def test_what_cannot_be_saved_leaves_the_old_file(tmp_path):
    class Custom(LOF):
        pass

    (path := tmp_path / "model.fo").write_text("old")
    for model, error in (
        (LOF(), ValueError),
        (KNNFS(), ValueError),
        (Custom(3).fit(OLD), TypeError),
        (make_pipeline(LOF(3)).fit(OLD), TypeError),
    ):
        with pytest.raises(error, match=r"Call fit|can't be saved"):
            save(model, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
