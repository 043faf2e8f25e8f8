"""Dates, durations and times of day as cells."""

from datetime import date, datetime, time

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from fastoutlier import KNN, AutoDetector, TableModel
from fastoutlier.tables.encoding import CATEGORY, DATE, NUMBER
from tests.tables.helpers import batch_of, encoded

TIMES = pd.date_range("2024-01-05 03:20", periods=200, freq="31h", unit="s")
DAYS, X = TIMES.normalize(), np.random.default_rng(0).normal(size=200)


def seconds(times):
    return np.array(times, "M8[s]").astype(float)


def test_each_cell_has_a_kind():
    encoding, cells = encoded(x=X, day=DAYS, kind=["a", "b"] * 100, took=TIMES - DAYS)
    assert encoding.kinds.tolist() == [NUMBER, DATE, CATEGORY, NUMBER]
    assert (encoding.kinds.dtype, cells.dtype, cells.flags.c_contiguous) == ("i8", "f8", True)


@pytest.mark.parametrize(
    ("name", "cells", "times"),
    [
        *(("a", TIMES.as_unit(unit), TIMES) for unit in ("s", "ms", "us", "ns")),
        *(("a", pa.array(DAYS.date, kind), DAYS) for kind in (pa.date32(), pa.date64())),
        *(
            ("a", TIMES.strftime(form), TIMES)
            for form in ("%Y-%m-%dT%H:%M", "%d.%m.%Y %H:%M", "%m/%d/%y %I:%M %p", "%Y%m%d %H%M")
        ),
        ("a", DAYS.strftime("%d %b %Y"), DAYS),
        ("created_at", seconds(TIMES), TIMES),
        ("created_at", seconds(TIMES).astype(int).astype(str), TIMES),
        ("a", seconds(TIMES) * 1000, TIMES),
        ("event_time_us", TIMES.as_unit("us").asi8, TIMES),
        ("timestamp", TIMES.as_unit("ns").asi8, TIMES),
        ("order date", DAYS.strftime("%Y%m%d").astype(int), DAYS),
        ("order date", seconds(TIMES) / 86_400 + 25_569, TIMES),
    ],
)
def test_every_spelling_gives_the_same_seconds(name, cells, times):
    encoding, found = encoded(x=X, **{name: cells})
    assert encoding.describe()[name] == "date"
    assert_array_equal(found[:, 1], seconds(times))
    for new in pa.array(cells)[:1], times[:1], times[:1].astype(str):
        assert encoding.encode([batch_of(x=[0], **{name: new})])[0, 1] == found[0, 1]
    assert encoded(False, x=X, **{name: cells})[0].left_out == {name: "dates"}


@pytest.mark.parametrize(
    "name", ["response_time_ns", "time_ns", "cpuTime", "elapsed time", "bytes_at_rest", "sales_day"]
)
@pytest.mark.parametrize("size", [4e4, 1.5e9])
def test_measures_are_no_dates(name, size):
    for dates in True, False:
        assert encoded(dates, **{name: (size * (1 + X / 30)).round()})[0].describe() == {
            name: "number"
        }


def test_numbers_that_may_be_several_dates_stay_numbers():
    assert encoded(date=DAYS.strftime("%y%m%d").astype(int))[0].describe() == {"date": "number"}


@pytest.mark.parametrize("as_text", [False, True])
def test_zoned_times_keep_the_clock_of_the_fit(as_text):
    def spelt(times):
        return times.astype(str) if as_text else times

    zoned = TIMES.tz_localize("Europe/Oslo")
    encoding, cells = encoded(at=spelt(zoned))
    assert_array_equal(cells[:, 0], seconds(TIMES))
    # Text names no zone, so it tells only the usual offset, which here is summer's.
    rows = slice(100 * as_text, None)
    for new in zoned.tz_convert("Asia/Tokyo"), zoned.tz_convert("UTC").astype(str), TIMES:
        assert_array_equal(encoding.encode([batch_of(at=new[rows])]), cells[rows])
    assert (encoding.columns[0].decode(cells[:, 0]) == (TIMES if as_text else zoned)).all()


@pytest.mark.parametrize("year", [1, 1500, 2999, 9999])
@pytest.mark.parametrize("kind", [pa.timestamp("us"), pa.timestamp("s", "Asia/Tokyo"), pa.string()])
def test_far_dates_are_read(year, kind):
    times = pa.array([datetime(year, 12, 31), *TIMES[1:]], pa.timestamp("s")).cast(kind)
    table = pa.table({"x": X, "at": times})
    assert abs(encoded(at=times)[1][0, 0] - seconds(date(year, 12, 31))) < 86_400
    assert isinstance(AutoDetector().fit(table).explain(table).expected["at"][0], pd.Timestamp)


def test_an_open_order_leaves_the_column_out_and_a_settled_one_is_kept():
    unclear = [f"{1 + n % 12:02}/{1 + n % 7:02}/2024" for n in range(200)]
    reason = "dates that could be day-first or month-first"
    assert encoded(x=X, day=unclear)[0].left_out == {"day": reason}
    encoding, _ = encoded(day=DAYS.strftime("%m/%d/%Y"))
    assert encoding.encode([batch_of(day=["01/02/2024"])]) == seconds(date(2024, 1, 2))
    with pytest.raises(ValueError, match=r"column 'day'.*not a date like those of the fit"):
        encoding.encode([batch_of(day=DAYS.strftime("%d/%m/%Y"))])


@pytest.mark.parametrize("word", ["soon", "2024-02-30", "01/02/2024", "7"])
def test_a_word_among_dates_is_a_stray(word):
    text = [word, None, "n/a", *DAYS[3:].astype(str)]
    encoding, cells = encoded(day=text)
    assert_array_equal(cells[:4, 0], [np.inf, np.nan, np.nan, seconds(DAYS[3])])
    assert encoding.encode([batch_of(day=[word])]) == np.inf


def test_a_column_of_another_type_is_an_error_unless_it_is_empty():
    encoding, _ = encoded(day=DAYS)
    for gaps in [None], [np.nan]:
        assert np.isnan(encoding.encode([batch_of(day=gaps)])).all()
    with pytest.raises(ValueError, match="column 'day' holds int64, not dates"):
        encoding.encode([batch_of(day=[5])])


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (pd.to_timedelta([90, -3600, None], "s"), "duration", [90, -3600]),
        (["0 days 00:01:30", "-1 days +23:00:00", "NaT"], "duration", [90, -3600]),
        (["38:31:00", "-0:01:30.5", ""], "duration", [138_660, -90.5]),
        ([time(0, 5), time(14, 5, 1), None], "time of day", [300, 50_701]),
        (["12:05 AM", "2:05:01 pm", None], "time of day", [300, 50_701]),
    ],
)
def test_durations_and_times_of_day_are_seconds(cells, kind, expected):
    encoding, found = encoded(took=cells)
    assert encoding.describe() == {"took": kind}
    assert_array_equal(found[:, 0], [*expected, np.nan])
    assert_array_equal(
        encoding.encode([batch_of(took=encoding.columns[0].decode(found[:, 0]))]), found
    )


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_expected_values_are_in_the_columns_own_terms(convert):
    frame = pd.DataFrame({"x": X, "at": TIMES.as_unit("us"), "clock": TIMES.time})
    frame["took"] = pd.to_timedelta(np.abs(X), "h").as_unit("ns")
    usual = AutoDetector().fit(rows := convert(frame)).explain(rows[:1]).expected.iloc[0]
    assert [type(value) for value in usual[1:]] == [pd.Timestamp, time, pd.Timedelta]
    assert_array_equal(
        TableModel(KNN()).fit(rows).outlier_scores_,
        TableModel(KNN()).fit(X[:, None]).outlier_scores_,
    )
