"""A saved recipe is used as it is, so loading must check all of it."""

import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fastoutlier import AutoDetector, load, save
from fastoutlier.persistence import ModelFileError
from fastoutlier.persistence.container import read_tree, write_tree
from tests.persistence.test_bad_files import arrays_in, changed


def frame(seed, n=400):
    rng = np.random.default_rng(seed)
    store, x = rng.integers(3, size=n), rng.normal(size=n)
    start = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(700, size=n), unit="D")
    return pd.DataFrame(
        {
            "x": np.where(rng.random(n) < 0.1, np.nan, x),
            "curve": x**2 + rng.normal(0, 0.1, n),
            "amount": 10.0 * store + rng.normal(0, 1 + store),
            "price": rng.integers(1, 20, n) / 10 + (drift := rng.integers(9, size=n)) - drift,
            "count": ["many", *map(str, rng.poisson(20, n - 1))],
            "store": np.array(["north", "south", "west"])[store],
            "manager": np.array(["Ada", "Bo", "Cy"])[store],
            "start": start,
            "end": start + pd.to_timedelta(rng.integers(1, 9, n), unit="D"),
            "at": [datetime.time(*divmod(m % 1440, 60)) for m in rng.integers(-200, 200, n)],
            "vector": list(rng.normal(size=(n, 4))),
        }
    )


@pytest.fixture(scope="module")
def model():
    return AutoDetector().fit(frame(0))


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    save(model, path := tmp_path_factory.mktemp("recipes") / "model.fo")
    return path


@pytest.fixture
def loading(saved, tmp_path):
    tree = read_tree(saved)

    def loading(path, change):
        with open(tmp_path / "changed.fo", "wb") as file:
            write_tree(changed(tree, ["model", "recipe", *path], change), file)
        return load(tmp_path / "changed.fo")

    return loading


def test_a_loaded_model_scores_and_explains_without_learning(model, saved, monkeypatch):
    monkeypatch.setattr("fastoutlier.detectors.auto.learn_recipe", None)
    loaded, rows = load(saved), pd.concat([frame(0)[:30], frame(1, 30)], ignore_index=True)
    rows.loc[40, "store"], rows.loc[41, "end"], rows.loc[42, "amount"] = "east", pd.NaT, 1e9
    assert_array_equal(loaded.outlier_scores_, model.outlier_scores_)
    assert_array_equal(loaded.score_samples(rows), model.score_samples(rows))
    ours, theirs = loaded.explain(rows), model.explain(rows)
    for own, other in zip(ours, theirs, strict=True):
        assert_array_equal(own, other)
    for name in rows:
        assert_array_equal(ours.expected[name].tolist(), theirs.expected[name].tolist())


def test_every_array_of_the_recipe_is_checked(saved, loading):
    accepted = []
    for path, array in arrays_in(read_tree(saved)["model"]["recipe"]):
        assert array.size or path[-1] == "late_dates", f"the frame leaves {path} empty"
        faults = {
            "missing": None,
            "deeper": array[..., None],
            "retyped": np.ones(array.shape, "i4" if array.dtype != "i4" else "i8"),
        }
        if array.dtype.kind == "f":
            values = [np.nan, -np.inf, np.inf]
        elif array.dtype.kind == "i":
            values = [np.iinfo(array.dtype).min, -2, np.iinfo(array.dtype).max]
        else:
            values = []
        for value in values if array.size else []:
            faults[value] = array.copy()
            faults[value].flat[0] = value
        if path[-1] == "meridians":  # older files have none, and NaN marks any other number
            del faults["missing"], faults[np.nan]
        if array.ndim > 1:
            faults["narrower"] = array[:, 1:].copy()
        # These may have any length.
        if path[-1] not in ("late_dates", "values", "references"):
            faults["shorter"] = array[1:]
        for name, fault in faults.items():
            try:
                loading(path, fault)
                accepted.append((path, name))
            except ModelFileError as error:
                assert "not a valid model" in str(error)
    assert not accepted


@pytest.mark.parametrize(
    ("field", "change"),
    [
        ("labels", lambda labels: labels[1:]),
        ("vectors", []),
        ("labels.0.counts", lambda counts: np.append(counts, 1)),
        ("labels.0.partner", 1000),
        ("labels.0.keys", lambda keys: keys + 1000),
        ("labels.0.together", np.zeros_like),
        ("labels.0.prior", 0.0),
        ("vectors.0.scale", 0.0),
        ("vectors.0.references", lambda points: points[:0]),
        ("vectors.0.references", lambda points: points[[1, *range(1, len(points))]]),
        ("columns.pairs", lambda pairs: pairs + 1),
        ("columns.scales.knots", np.zeros_like),
        ("columns.scales.knots", lambda knots: np.indices(knots.shape, float)[1]),
        ("columns.scales.units", np.zeros_like),
        ("expectations.predictors", lambda features: features + 1),
        ("expectations.curves.starts", lambda starts: starts[::-1].copy()),
        ("expectations.curves.starts", lambda starts: starts + 1),
        ("expectations.curves.splits", lambda splits: np.full_like(splits, -1)),
        ("expectations.groups.starts", lambda starts: starts[:0]),
        ("expectations.precision.base", np.negative),
        ("references.near", 0),
        ("references.near", 1000),
        ("references.wide", 1000),
        ("references.is_central", np.zeros_like),
        ("bars.distance", 0.0),
    ],
)
def test_values_that_do_not_fit_together(loading, field, change):
    with pytest.raises(ModelFileError, match="not a valid model"):
        loading([int(key) if key.isdigit() else key for key in field.split(".")], change)
