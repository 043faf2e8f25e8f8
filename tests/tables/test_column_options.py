"""Choosing columns from Python, and weights on a table with identifiers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastoutlier as fo

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "line": np.arange(60),
        "code": [f"k{at}x" for at in range(60)],
        "x": rng.normal(size=60),
        "y": rng.normal(size=60),
        "level": [10, 20, 50] * 20,
        "shop": [*"ab"] * 30,
    }
)


def table_model(**options):
    return fo.TableModel(fo.KNN(), **options)


def used(model):
    return [name for name, fate in model.columns_.items() if not fate.startswith("left out")]


@pytest.mark.parametrize("make", [fo.AutoDetector, table_model])
def test_options_work_with_groups_and_weights_and_are_saved(make, tmp_path):
    options = {"columns": FRAME.columns[2:4], "ignore": "y", "categorical": ("Level",)}
    model = make(by="shop", **options).fit(FRAME, sample_weight=[1, 2, 0, 3] * 15)
    assert used(model) == ["x", "level", "shop"]
    assert model.columns_["level"] == "category of 3 values"
    fo.save(model, tmp_path / "m.fo")
    loaded = fo.load(tmp_path / "m.fo")
    assert (loaded.columns, loaded.ignore, loaded.categorical) == (["x", "y"], ["y"], ["Level"])
    assert_allclose(loaded.score_samples(FRAME), model.score_samples(FRAME))


def test_a_chosen_identifier_is_used_and_a_detectors_own_options_apply():
    assert used(table_model(columns=["line", "x"]).fit(FRAME)) == ["line", "x"]
    assert "x" not in used(fo.TableModel(fo.AutoDetector(ignore="x")).fit(FRAME))


def test_an_array_takes_positions():
    X = FRAME[["x", "y", "level"]].to_numpy()
    model = table_model(ignore=0, categorical=[-1]).fit(X)
    same = table_model(categorical="level").fit(FRAME[["y", "level"]])
    assert_allclose(model.score_samples(X), same.score_samples(FRAME))
    with pytest.raises(ValueError, match="ignore: X has no column 3"):
        table_model(ignore=3).fit(X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ignore": "z"}, "no column 'z'"),
        ({"columns": []}, "columns is empty"),
        ({"categorical": [True, False]}, "categorical takes names"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        table_model(**options).fit(FRAME)


def test_weights_do_not_hide_identifiers():
    model = table_model().fit(FRAME, sample_weight=[3, 4] * 30)
    assert model.columns_["line"] == model.columns_["code"] == "left out: identifier"
    model = table_model().fit(FRAME, sample_weight=[3, 0, 4] * 20)
    assert model.columns_["line"] == model.columns_["code"] == "left out: identifier"
