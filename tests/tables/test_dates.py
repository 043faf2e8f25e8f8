from datetime import datetime

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastoutlier.tables.batch import Source
from fastoutlier.tables.dates import TimeSpelling, read_times
from tests.tables.helpers import batch_of


def read(cells, **spelling):
    return read_times([batch_of(t=cells)], "t", TimeSpelling(**spelling))


FORMATS = [
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M",
    "%Y/%m/%d %H:%M",
    "%d/%m/%Y %H:%M",
    "%Y%m%d %H:%M",
    "%Y%m%d %H:%M:%S",
    "%Y%m%dT%H%M%S",
    "%Y%m%d%H%M",
    "%m/%d/%Y %I:%M:%S %p",
    "%d.%m.%Y, %H:%M",
    "%d %b %Y %H:%M",
    "%d-%b-%Y %H:%M:%S.%f",
    "%A, %B %d, %Y %I:%M%p",
]


@given(st.lists(st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1))), st.sampled_from(FORMATS))
def test_what_strftime_writes_is_read_back(times, spelling):
    times = [time.replace(second=0, microsecond=0) for time in [*times, datetime(2024, 1, 31)]]
    assert read([time.strftime(spelling) for time in times]).tolist() == times


@pytest.mark.parametrize(
    "cells",
    [
        ["1/13/2024", "1/14/2024 0:15"],
        ["20240113", "20240114 0015"],
        ["13.01.24", "14.01.24 00:15"],
        ["13-Jan-24", "14-Jan-24 00:15"],
        ["1/13/24 12:00 AM", "1/14/24 12:15 AM"],
        ["2024-01-12 24:00", " 2024-01-14 00:15 "],
    ],
)
def test_short_spellings(cells):
    assert read(cells).tolist() == [datetime(2024, 1, 13), datetime(2024, 1, 14, 0, 15)]


@pytest.mark.parametrize("cells", [["01/01/2024", "01/02/2024"], ["24/01/30", "24/01/31"]])
def test_an_open_order_is_an_error(cells):
    with pytest.raises(ValueError, match=r"could be day-first or .*--dates day-first"):
        read(cells)


def test_the_option_or_any_batch_settles_the_order():
    assert read(["01/02/2024"], order="day-first")[0] == datetime(2024, 2, 1)
    assert read(["01/02/2024"], order="month-first")[0] == datetime(2024, 1, 2)
    assert read(["24/01/31"], order="year-first")[0] == datetime(2024, 1, 31)
    source = Source("f")
    batches = [batch_of(source, t=["01/02/2024"]), batch_of(source, t=["01/13/2024"])]
    assert read_times(batches, "t", TimeSpelling())[0] == datetime(2024, 1, 2)


@pytest.mark.parametrize(
    "stray",
    [
        "soon",
        "Jan Feb 2024",
        "2024-02-30",
        "2024-01-01 25:00",
        "2024-01-01 10:61",
        "2024-01-01 1:00Z",
    ],
)
def test_a_stray_time_is_named(stray):
    with pytest.raises(ValueError, match=r"f\.csv, row [12], column 't'"):
        read(["2024-01-13 10:00", stray])


def test_dates_in_both_orders_are_an_error():
    with pytest.raises(ValueError, match=r"row 3.*not a day-first date"):
        read(["13/01/2024", "14/01/2024", "01/15/2024"])


def test_offsets():
    cells = ["2023-10-29T02:30:00+02:00", "2023-10-29T02:30:00+01:00"]
    with pytest.raises(ValueError, match=r"row 2.*--timezone"):
        read(cells)
    assert read(cells, zone="Europe/Berlin").tolist() == [pd.Timestamp(cell) for cell in cells]
    assert str(read(["2024-01-01 10:00-0330"])[0]) == "2024-01-01 10:00:00-03:30"


def test_numbers_need_a_unit():
    with pytest.raises(ValueError, match="--time-unit"):
        read(["1700000000"])
    assert read([1700000000123], unit="ms")[0] == pd.Timestamp("2023-11-14 22:13:20.123Z")
    assert read(["45304.416667"], unit="excel")[0] == datetime(2024, 1, 13, 10)
    with pytest.raises(ValueError, match="is no time with --time-unit s"):
        read([1700000000123], unit="s")
