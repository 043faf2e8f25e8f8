"""Format 1's AutoDetectors are refitted on the rows that they hold.

Release 0.1.0 wrote the files in version1_auto/ from its rows.csv, so they are never written again.
"""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fastoutlier import KNN, AutoDetector, FeatureBagging, load, save
from tests.persistence.samples import FIXTURES, NEW, OLD

FOLDER = FIXTURES.with_name("version1_auto")
ROWS = pd.read_csv(FOLDER / "rows.csv", engine="pyarrow")
NUMBERS = ROWS.drop(columns="kind")


def test_a_detector_scores_as_a_new_fit_on_its_rows():
    loaded = load(FIXTURES / "auto.fo")
    assert_array_equal(loaded.score_samples(NEW), AutoDetector().fit(OLD).score_samples(NEW))


@pytest.mark.parametrize(
    ("name", "fresh", "rows", "n_flagged"),
    [
        ("alone", AutoDetector(), NUMBERS, 6),
        ("table", AutoDetector(), ROWS, 3),
        ("bagging", FeatureBagging(AutoDetector(), n_estimators=2), NUMBERS, 6),
    ],
)
def test_rows_come_back_exactly_and_as_many_are_flagged(name, fresh, rows, n_flagged, tmp_path):
    loaded = load(FOLDER / f"{name}.fo")
    assert_array_equal(loaded.outlier_scores_, fresh.fit(rows).outlier_scores_)
    assert (loaded.predict(rows) == -1).sum() == n_flagged
    save(loaded, tmp_path / "new.fo")
    again = load(tmp_path / "new.fo")
    assert_array_equal(again.decision_function(rows), loaded.decision_function(rows))


def test_a_table_model_keeps_its_interface_and_scores_gaps():
    model = load(FOLDER / "table.fo")
    assert (model.outlier_scores(ROWS) > model.detector.threshold_).sum() == 3
    assert model.columns_["kind"] == "category of 3 values"
    gap, median = (pd.DataFrame({"x": [x], "y": [3], "kind": ["a"]}) for x in (np.nan, 4))
    model = load(FIXTURES / "table.fo")
    assert model.outlier_scores(gap) == model.outlier_scores(median)
    assert model.explain(gap).expected["kind"][0] == "a"


def test_bagging_fits_again_as_it_did_when_it_was_saved(tmp_path):
    assert load(FIXTURES / "bagging.fo").fit(OLD).estimators_[0].n_neighbors == 3
    load(FOLDER / "bagging.fo").fit(NUMBERS)  # an AutoDetector would refuse n_neighbors=20
    save(FeatureBagging(KNN(3), n_estimators=1, n_neighbors=20).fit(OLD), tmp_path / "new.fo")
    assert load(tmp_path / "new.fo").fit(OLD).estimators_[0].n_neighbors == 20
