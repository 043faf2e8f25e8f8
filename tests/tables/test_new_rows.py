"""New rows are read as the training rows were, however few they are and whatever their types."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from fastoutlier import KNN, TableModel

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "amount": RNG.choice([1.5, 2.25, 7.0, np.nan], 40),
        "count": pd.array(RNG.choice([1, 2, 5, None], 40), "Int64"),
        "channel": RNG.choice(["web", " WEB", "shop", "", None], 40),
        "size": pd.Categorical(RNG.choice(["S", "M", None], 40)),
        "paid": RNG.random(40) < 0.5,
        "sent": pd.date_range("2020", periods=40),
        "seen": pd.date_range("2020", periods=40, tz="UTC"),
    }
)


def with_views(frame):
    table = pa.table(frame)
    return table.set_column(2, "channel", table["channel"].cast(pa.string_view()))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table, with_views])
@pytest.mark.parametrize("size", [1, 8, 10])
def test_a_few_rows_score_as_they_do_among_many(convert, size):
    model, rows = TableModel(KNN()).fit(FRAME), convert(FRAME)
    parts = [model.score_samples(rows[at : at + size]) for at in range(0, 40, size)]
    assert_array_equal(np.concatenate(parts), model.score_samples(FRAME))


def test_pandas_columns_are_read_without_its_private_method(monkeypatch):
    model = TableModel(KNN()).fit(FRAME)
    expected = model.score_samples(FRAME)
    monkeypatch.delattr(pd.DataFrame, "_iter_column_arrays")
    assert_array_equal(model.score_samples(FRAME), expected)


@pytest.mark.parametrize("kind", [int, float, str])
def test_booleans_may_come_as_zero_and_one(kind):
    bits = FRAME.assign(paid=FRAME["paid"].astype(int).astype(kind))
    for training in FRAME, bits.astype({"paid": "category"}):
        model = TableModel(KNN()).fit(training)
        assert_array_equal(model.score_samples(bits), model.score_samples(FRAME))


def test_lists_in_a_category_are_refused_by_name():
    with pytest.raises(ValueError, match="column 'channel' holds list"):
        TableModel(KNN()).fit(FRAME).predict(FRAME.assign(channel=[[1]] * 40))
