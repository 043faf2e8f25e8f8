"""Weights against the repeated rows that they stand for."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastoutlier as fo
from fastoutlier.cli.main import commands

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
MODELS = {
    "lof": fo.LOF(4),
    "knn": fo.KNN(6, contamination=0.1),
    "finflo": fo.FINFLO(4),
    "loop": fo.LoOP(4),
    "loci": fo.LOCI(30),
    "slom": fo.SLOM(4),
    "pcod": fo.PCOD(),
    "learnt": fo.LOF(4, metric="seuclidean"),
    "bagging": fo.FeatureBagging(fo.LOF(4), n_estimators=2),
    "auto": fo.AutoDetector(),
    "table": fo.TableModel(fo.LOF(4)),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("seed", range(3))
def test_weights_stand_for_repeated_rows(name, seed, tmp_path):
    rng, model = np.random.default_rng(seed), MODELS[name]
    X, new = rng.integers(0, 4 + 3 * seed, (2, 60, 3)).astype(float)
    counts = rng.integers(0, 5, 60)
    if name == "table":
        X, new = (pd.DataFrame(a, columns=[*"abc"]).astype({"c": str}) for a in (X, new))
    model.fit(X.take(np.repeat(np.arange(60), counts), axis=0))
    scores, cuts = -model.score_samples(X), (model.threshold_, model.clear_threshold_)
    new_scores, rarity = model.score_samples(new), model.p_values(new)
    labels = model.fit_predict(X, sample_weight=counts)
    fo.save(model, tmp_path / "m.fo")
    for kept in model, fo.load(tmp_path / "m.fo"), pickle.loads(pickle.dumps(model)):
        assert_allclose(kept.outlier_scores_, scores)
        assert_allclose((kept.threshold_, kept.clear_threshold_), cuts)
        assert_allclose(kept.score_samples(new), new_scores)
        assert_allclose(kept.p_values(new), rarity)
        assert_array_equal(kept.labels_, labels)
    assert counts[model.explain(new).neighbors].all()


def test_large_counts_are_never_repeated():
    X = np.random.default_rng(0).normal(size=(50, 2))
    model = fo.KNN(5).fit(X, sample_weight=[1] + [4 * 10**7] * 49)
    assert np.flatnonzero(model.labels_ < 0).tolist() == [0]
    assert model.p_values(X[:1]) == 2 / (2 + 49 * 4 * 10**7)


@pytest.mark.parametrize("bad", [[1, 0.5, 1], [1, -1, 3], [1, np.nan, 1], [0] * 3, [1, 1], "abc"])
def test_other_weights_are_refused(bad):
    with pytest.raises(ValueError, match="sample_weight"):
        fo.LOF().fit(np.eye(3), sample_weight=bad)


def test_the_command_takes_weights_and_groups(tmp_path):
    rng, (given, out) = np.random.default_rng(0), (str(tmp_path / n) for n in ("a.csv", "b.csv"))
    frame = pd.DataFrame({"shop": [*"ab"] * 30, "x": rng.normal(size=60), "n": [0, 1, 3] * 20})
    frame.to_csv(given, index=False)
    options = ["--by", "shop", "--weight", "n", "-d", "lof", "-o", out]
    commands(["score", given, *options], standalone_mode=False)
    model = fo.TableModel(fo.LOF(), by="shop").fit(frame[["shop", "x"]], sample_weight=frame.n)
    assert_allclose(pd.read_csv(out).outlier_score, model.outlier_scores_)
