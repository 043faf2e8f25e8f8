"""Groups on their own terms, and frames in a window."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastoutlier as fo

each_model = pytest.mark.parametrize(
    "model", [fo.AutoDetector(by="shop"), fo.TableModel(fo.KNN(5), by="shop")], ids=["auto", "knn"]
)


def shops(seed):
    rng = np.random.default_rng(seed)
    shop = np.repeat(np.arange(5), [200, 90, 60, 30, 30])
    x, y = rng.integers(-20, 20, (2, len(shop))).astype(float)
    x[0], y[5] = 200, np.nan
    return pd.DataFrame({"x": x, "shop": shop, "y": y})


@each_model
@pytest.mark.parametrize("seed", range(2))
def test_a_groups_level_and_scale_change_no_score(model, seed, tmp_path):
    frame = shops(seed)
    scores = model.fit(frame).outlier_scores_
    frame["x"] = frame.x * 2.0**frame.shop + 4096 * (1 + frame.shop)
    fo.save(model.fit(frame), tmp_path / "m.fo")
    for kept in model, fo.load(tmp_path / "m.fo"):
        assert_allclose(kept.outlier_scores_, scores)
        assert_allclose(-kept.score_samples(frame), scores)
        why = kept.explain(frame[:1])
        assert scores.argmax() == 0 and why.shares.idxmax(axis=1)[0] == "x"
        assert abs(why.expected.x[0] - 4096) < 40 and why.expected.shop[0] == 0
    assert_allclose(
        model.__class__(**{**model.get_params(False), "by": 1}).fit(frame.values).outlier_scores_,
        scores,
    )


@each_model
def test_small_and_unseen_groups_fall_back_on_all_rows(model):
    frame = shops(0)
    frame.loc[1:3, "shop"] = 9
    with pytest.warns(UserWarning, match="against all rows"):
        model.fit(frame)
    with pytest.warns(UserWarning, match="against all rows"):
        unseen = -model.score_samples(frame[1:4].assign(shop=77))
    assert_allclose(unseen, model.outlier_scores_[1:4])


def test_a_window_takes_frames_through_a_table_model(tmp_path):
    frame = shops(0).sample(frac=1, random_state=0).astype({"shop": str})
    frame["shop"] = "s" + frame.shop
    model = fo.TableModel(fo.KNN(3), scale="none").fit(frame)
    window = fo.SlidingWindow(model, 50)
    assert np.isfinite(window.update(frame)).all()
    whole = frame.dropna()[:80]
    window.update(whole[:60])
    fo.save(window, tmp_path / "w.fo")
    X = pd.get_dummies(whole).to_numpy(float)
    naive = [np.sort(np.linalg.norm(X[i - 49 : i] - X[i], axis=1))[2] for i in range(60, 80)]
    for kept in window, fo.load(tmp_path / "w.fo"):
        assert_allclose(kept.update(whole[60:]), naive)


@each_model
def test_a_group_keeps_its_own_relation_between_columns(model, tmp_path):
    rng, shop = np.random.default_rng(0), np.repeat(np.arange(10), 150)
    x = rng.normal(size=len(shop))
    x[::300], slopes = 1.2, np.where(shop % 4, 1.0, -1.0)
    slopes[::300] *= -1  # which would be usual in other shops
    frame = pd.DataFrame({"x": x, "shop": shop, "y": slopes * x + 0.1 * rng.normal(size=len(x))})
    fo.save(model.fit(frame), tmp_path / "m.fo")
    scores = -fo.load(tmp_path / "m.fo").score_samples(frame)
    assert_allclose(scores, model.outlier_scores_)
    assert set(np.argsort(scores)[-8:]) >= set(range(0, 1500, 300))
