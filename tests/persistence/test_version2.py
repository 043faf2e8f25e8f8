"""Release 0.2.0 wrote the files in version2/, so they are never written again."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastoutlier import AutoDetector, FeatureBagging, TableModel, load, save
from tests.persistence.samples import FIXTURES, next_scores

FOLDER = FIXTURES.with_name("version2")
ROWS = pd.read_csv(FOLDER / "rows.csv", engine="pyarrow")
UNDATED, NUMBERS = ROWS.drop(columns="day"), ROWS[["amount", "items", "weight"]].fillna(0)
ENSEMBLE = FeatureBagging(AutoDetector(), n_estimators=2)
REFITTED = {
    "auto": (AutoDetector(), UNDATED, 8),
    "auto_array": (AutoDetector(clean_history=True), NUMBERS.to_numpy(), 9),
    "auto_table": (AutoDetector(), UNDATED, 4),
    "auto_bagging": (ENSEMBLE, NUMBERS, 8),
    "auto_table_bagging": (TableModel(ENSEMBLE), UNDATED, 8),
    "auto_command": (AutoDetector(), UNDATED, 1),
}
UNCHANGED = {file.stem for file in FOLDER.glob("*.fo")} - {*REFITTED, "flows_without_context"}


@pytest.mark.parametrize("name", sorted(UNCHANGED))
def test_a_model_scores_as_it_did(name):
    expected = np.array(json.loads((FOLDER / f"{name}.json").read_text()), float)
    assert np.nanstd(expected) > 0
    model = load(FOLDER / f"{name}.fo")
    if name == "table_gaps":
        assert (model.labels_ == -1).sum() == 12
        scores = model.outlier_scores(ROWS.assign(amount=ROWS["amount"] + 1))
    else:
        scores = next_scores(model)
    assert_allclose(scores, expected, rtol=1e-6)


@pytest.mark.parametrize("name", REFITTED)
def test_the_default_detector_is_refitted_and_flags_as_many(name, tmp_path):
    (fresh, rows, n_flagged), loaded = REFITTED[name], load(FOLDER / f"{name}.fo")
    assert_array_equal(loaded.outlier_scores_, fresh.fit(rows).outlier_scores_)
    assert (loaded.predict(rows) == -1).sum() == (loaded.labels_ == -1).sum() == n_flagged
    save(loaded, tmp_path / "new.fo")
    again = load(tmp_path / "new.fo")
    assert_array_equal(again.decision_function(rows), loaded.decision_function(rows))


def test_settings_and_columns_left_out_stay():
    model, fixed = load(FOLDER / "auto.fo"), load(FOLDER / "auto_array.fo")
    assert (model.columns_["day"], model.contamination) == ("left out: dates", 0.1)
    assert model.feature_names_in_.tolist() == list(ROWS)
    assert (fixed.threshold, fixed.clean_history) == (fixed.threshold_, True)
