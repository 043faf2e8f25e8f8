"""What a person at a prompt does: one row at a time, printing, and forgetting to fit."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.exceptions import NotFittedError

import fastoutlier as fo

FRAME = pd.DataFrame(
    {"<b>x": np.random.default_rng(0).normal(size=40), "n": [1, 5] * 20, "c": ["<i>", None] * 20},
    index=range(100, 140),
)


@pytest.mark.parametrize(
    ("model", "width"),
    [(fo.KNN(), 2), (fo.TableModel(fo.KNN()), 3), (fo.TableModel(categorical="n"), 2)],
)
def test_a_series_is_one_row(model, width):
    model.fit(frame := FRAME.iloc[:, :width])
    one, same = model.explain(frame.loc[103]), model.explain(frame.loc[[103]])
    assert_frame_equal(one.shares, same.shares)
    assert_frame_equal(one.expected, same.expected)


def test_results_print_as_tables_and_keep_their_types():
    model = fo.TableModel(fo.KNN()).fit(FRAME)
    why, columns = model.explain(FRAME), model.columns_
    assert isinstance(columns, dict)
    assert str(columns).splitlines()[:2] == ["column  treated as", "<b>x    number"]
    shares, _, _ = why
    header, first, *_, note = str(why).splitlines()
    assert header.split() == ["row", "column", "share", "expected", "neighbors"]
    assert first.split()[:3] == ["100", "<b>x", f"{shares.iat[0, 0]:.0%}"]
    assert note == "The first 10 of 40 rows are shown."
    for page in why._repr_html_(), columns._repr_html_():
        assert "&lt;b&gt;x</td>" in page
        assert "<b>" not in page


@pytest.mark.parametrize("make", [fo.LOF, fo.PCOD, fo.AutoDetector, fo.TableModel])
@pytest.mark.parametrize("name", ["labels_", "threshold_", "clear_threshold_", "offset_"])
def test_results_need_a_fit(make, name):
    with pytest.raises(NotFittedError, match="Call fit first"):
        getattr(make(), name)
