"""Flow states whose scores had no context carry on with today's score."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from fastoutlier import load, save
from fastoutlier.persistence.container import read_tree, write_tree
from tests.persistence.samples import COUNTS, FIXTURES, SAMPLES, SITES, TIMES, next_scores

each_file = pytest.mark.parametrize(
    "path",
    [FIXTURES / "flows.fo", FIXTURES.with_name("version2") / "flows_without_context.fo"],
    ids=["format 1", "format 2"],
)


@each_file
def test_all_that_was_learnt_comes_back(path, tmp_path):
    stored, loaded = read_tree(path)["model"], load(path)
    for part in "history", "pending":
        for name, array in stored[part].items():
            assert_array_equal(getattr(getattr(loaded.state, part), name), array, name)
    np.testing.assert_equal(loaded.settings, SAMPLES["flows"]().settings)
    save(loaded, tmp_path / "new.fo")
    assert_array_equal(next_scores(load(tmp_path / "new.fo")), next_scores(loaded))


@each_file
def test_the_feed_goes_on_without_a_new_warm_up(path):
    before = np.array(json.loads(path.with_suffix(".json").read_text()), float)
    assert not np.isnan(before).all()
    assert_array_equal(np.isnan(next_scores(load(path))), np.isnan(before))
    rest = TIMES[90:], COUNTS[90:], SITES[90:]
    ours, todays = (model.detect(*rest) for model in (load(path), SAMPLES["flows"]()))
    assert_frame_equal(ours.drop(columns="score"), todays.drop(columns="score"))


@each_file
def test_the_scores_become_those_of_a_new_state(path):
    times = pd.date_range(TIMES[90], periods=360, freq="6h")
    counts = np.resize(COUNTS, 360) * np.where(times >= times[-2], 3, 1)
    rest = times, counts, np.resize(SITES, 360)
    ours, todays = (model.detect(*rest)[-40:] for model in (load(path), SAMPLES["flows"]()))
    assert_allclose(ours["score"], todays["score"], rtol=1e-9)
    assert "anomaly" in set(ours["status"][-2:])


def test_todays_format_may_hold_the_parameter_too(tmp_path):
    save(model := SAMPLES["flows"](), path := tmp_path / "state.fo")
    tree = read_tree(path)
    tree["model"]["parameters"]["context"] = True
    with open(path, "wb") as file:
        write_tree(tree, file)
    assert_array_equal(next_scores(load(path)), next_scores(model))
