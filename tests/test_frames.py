"""Frames of each library, at every entry point that takes rows."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from fastoutlier import LOF, SlidingWindow, knn_graph

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=list("abc"))
each_library = pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.from_pandas, pa.table, pa.RecordBatch.from_pandas]
)


@each_library
def test_swapped_columns_are_refused(convert):
    rows, swapped = convert(FRAME), convert(FRAME[["b", "a", "c"]])
    for fitted in LOF().fit(rows), LOF().fit(knn_graph(rows)):
        with pytest.raises(ValueError, match="same order"):
            fitted.predict(swapped)
    window = SlidingWindow(LOF(5), 20)
    window.update(rows)
    with pytest.raises(ValueError, match="same order"):
        window.update(swapped)


@each_library
@pytest.mark.filterwarnings("ignore:X has feature names")
def test_columns_are_named_in_shares_and_errors(convert):
    shares = LOF().fit(FRAME.to_numpy()).explain(convert(FRAME)).shares
    assert list(shares.columns) == ["a", "b", "c"]
    with pytest.raises(ValueError, match="row 0, column 'b'"):
        LOF().fit(convert(FRAME.assign(b=np.inf)))


@pytest.mark.parametrize(
    "rows",
    [
        FRAME.assign(d=pd.Categorical(["x", "y"] * 20)),
        FRAME.assign(d=pd.Series([1, "x"] * 20, dtype=object)),
        FRAME.assign(d=pd.Series([1, pd.NA] * 20, dtype=object)),
        FRAME.assign(d=pd.period_range("2020", periods=40, freq="D")),
        pl.from_pandas(FRAME).with_columns(d=pl.lit("x").cast(pl.Categorical)),
    ],
)
def test_a_column_of_other_things_is_named(rows):
    with pytest.raises(ValueError, match="Column 'd' of X holds"):
        LOF().fit(rows)


@pytest.mark.parametrize("column", [pd.Categorical([1, 2] * 20), [Decimal(1), Decimal(2)] * 20])
def test_categories_and_objects_may_be_numbers(column):
    expected = LOF().fit(FRAME.assign(d=[1, 2] * 20)).outlier_scores_
    assert_array_equal(LOF().fit(FRAME.assign(d=column)).outlier_scores_, expected)


def test_what_holds_no_rows_is_refused_by_name():
    fitted, lazy = LOF().fit(FRAME), pl.from_pandas(FRAME).lazy()
    for call in LOF().fit, fitted.predict, knn_graph:
        with pytest.raises(TypeError, match="lazy frame"):
            call(lazy)
    with pytest.raises(TypeError, match="Only fit takes a neighbour graph"):
        fitted.predict(knn_graph(FRAME))
