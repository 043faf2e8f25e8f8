import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist
from sklearn.utils.estimator_checks import check_estimator

from fastoutlier import LOCI, SLOM, SlidingWindow, TableModel, load, save
from tests import naive_lists

pytestmark = pytest.mark.filterwarnings("ignore:n_neighbors=")
each = pytest.mark.parametrize("make", [LOCI, SLOM])


def drawn(seed, n, columns):
    """Rows with copies, and for most seeds with ties. The last ten are not for the fit."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(n, columns)) if seed % 3 == 0 else rng.integers(0, 6, (n, columns)) / 5
    return np.vstack([rows[rng.integers(0, n, n)], rows[:5] + 0.1, rows[:5]])


@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(2, 60), st.integers(1, 3), st.integers(1, 70))
def test_loci_matches_the_definition(seed, n, columns, k):
    X = (Q := drawn(seed, n, columns))[:n]
    fitted = LOCI(k).fit(X)
    assert_allclose(-fitted.score_samples(Q), naive_lists.loci(X, k, Q), atol=1e-9)
    assert_array_equal(-fitted.score_samples(X), fitted.outlier_scores_)


def test_loci_keeps_a_small_deviation_of_large_counts():
    X = np.repeat([0.0, 1], [n := 500_003, n + 1])[:, None]
    counts = np.repeat([n, n + 1], [n, n + 1])
    assert_allclose(LOCI(1).fit(X).outlier_scores_[0], (counts.mean() - n) / counts.std())


def test_loci_takes_given_distances():
    X = (Q := drawn(0, 80, 2))[:80]
    fitted = LOCI(30, metric="precomputed").fit(cdist(X, X))
    assert_allclose(fitted.score_samples(cdist(Q, X)), LOCI(30).fit(X).score_samples(Q))


@settings(max_examples=20)
@given(
    st.integers(0, 999),
    st.integers(2, 60),
    st.integers(1, 9),
    st.sampled_from(["euclidean", "haversine"]),
)
def test_slom_matches_the_definition(seed, n, k, metric):
    X = (Q := drawn(seed, n, 4) / 4)[:n]
    fitted = SLOM(k, metric=metric).fit(X)
    expected = naive_lists.slom(X, fitted.n_neighbors_ or 1, Q, metric)
    assert_allclose(-fitted.score_samples(Q), expected, atol=1e-12)


def test_slom_finds_its_place_in_a_table(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(0, 60, (400, 3)), columns=["heat", "lat", "lon"])
    frame["heat"] = frame["lat"]
    frame.loc[7, "heat"] = (frame["lat"][7] + 30) % 60
    named = SLOM(spatial=("lat", "lon"))
    for model in named, TableModel(named), TableModel(SLOM()):
        save(model.fit(frame), tmp_path / "model.fo")
        assert model.outlier_scores_.argmax() == 7
        assert model.explain(frame[7:8]).shares["heat"][7] == 1
        new = frame + 0.5
        assert_array_equal(load(tmp_path / "model.fo").score_samples(new), model.score_samples(new))
    for spatial in ["depth"], [3], [1, "lat"], [0, 1, 2], [], 1.5:
        with pytest.raises(ValueError, match="spatial"):
            SLOM(spatial=spatial).fit(frame)


@each
@pytest.mark.filterwarnings("ignore")
def test_check_estimator(make):
    check_estimator(make())


@each
def test_refusals_name_the_detector(make):
    with pytest.raises(TypeError, match=f"can't take {make.__name__}"):
        SlidingWindow(make(), 200)
    with pytest.raises(TypeError, match=f"{make.__name__} takes no sparse"):
        make().fit(csr_matrix(np.eye(5)))
