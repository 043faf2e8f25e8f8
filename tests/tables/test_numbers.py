import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastoutlier.tables.batch import Source
from fastoutlier.tables.numbers import read_numbers, usual_unit
from tests.tables.helpers import batch_of


def read(cells, source=None, **others):
    return read_numbers(batch_of(source, x=cells, **others), "x", usual_unit(pa.array(cells)))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", " 2.5 ", "+3e2", ".5", "4."], [1, 2.5, 300, 0.5, 4]),
        (["1,5", "2", "1.234,5", "1,5E-03"], [1.5, 2, 1234.5, 0.0015]),
        (["1,234,567", "1,000", "12,34,567"], [1234567, 1000, 1234567]),
        (["1\u00a0234,5", "1 000", "1'000"], [1234.5, 1000, 1000]),
        (["(2.5)", "2.5-", "\u22122.5"], [-2.5] * 3),
        (["$1,200.50", "-$3", "($4)", "$-2", "5"], [1200.5, -3, -4, -2, 5]),
        (["12,5 €", "3\u00a0€"], [12.5, 3]),
        (["12 kg", "3.5kg", "5"], [12, 3.5, 5]),
        (["12%", "0.5 %"], [12, 0.5]),
        (["USD 1470.67", "USD -3", "-USD 2", "USD1,000"], [1470.67, -3, -2, 1000]),
        (["CHF 1'470.67", "CHF 12.50"], [1470.67, 12.5]),
        (["Rs. 1470.67", "Rs. 1,00,000"], [1470.67, 100_000]),
        (["1.470,67 kr.", "12,00 kr."], [1470.67, 12]),
        (["GHS 1470.67", "GHS 3.50"], [1470.67, 3.5]),
        (["1", "#DIV/0!", "#VALUE!", "n.a.", "\\N", "\u2013"], [1] + [np.nan] * 5),
        (["1.234", "2.500", "7"], [1.234, 2.5, 7]),
        (["1", "NA", "", None, "n/a", "NaN", "?", "-", "NULL"], [1] + [np.nan] * 8),
    ],
)
def test_spellings(cells, expected):
    assert_array_equal(read(cells), expected)


@pytest.mark.parametrize("stray", ["abc", "#12", "1.2.3", "2,5", "5 g", "inf", "1e999", "0x1f"])
def test_a_stray_cell_is_named(stray):
    with pytest.raises(ValueError, match=f"f.csv, row 3, column 'x': '{stray}' is"):
        read(["1.5", "2.25", stray, "4.5"])


@pytest.mark.parametrize(
    ("separator", "cell"), [(",", "1,234"), (";", "1,234"), (";", "1.234"), ("\t", "1.234")]
)
def test_a_mark_before_three_digits_needs_evidence(separator, cell):
    with pytest.raises(ValueError, match=f"row 2.*'{cell}'.*--decimal"):
        read(["7", cell], Source("f", separator=separator))
    as_point, as_comma = (1.234, 1234) if "." in cell else (1234, 1.234)
    assert read(["7", cell], Source("f", separator=separator), y=["0.5", "1"])[1] == as_point
    assert read(["7", cell], Source("f", separator=separator), y=["0,5", "1"])[1] == as_comma
    assert read(["7", cell], Source("f", separator=separator, decimal=","))[1] == as_comma


@pytest.mark.parametrize(
    "cells", [["INV 1470", "INV 1471"], ["E11.65", "E10.21"], ["v1.10", "v2.11"]]
)
def test_codes_have_no_unit(cells):
    assert usual_unit(pa.array(cells)) == ""


@pytest.mark.parametrize(("separator", "cell"), [(",", "1,178"), (";", "1,178"), (";", "1.178")])
def test_whole_numbers_have_thousands_marks(separator, cell):
    batch = batch_of(Source("f", separator=separator), x=["7", cell])
    assert read_numbers(batch, "x", whole=True).tolist() == [7, 1178]


def test_later_batches_keep_the_mark():
    source = Source("f", separator=";")
    read(["1", "2"], source)
    read(["0,5"], source)
    assert read(["1.234"], source)[0] == 1234


def test_markers_match_text_and_numbers():
    source = Source("f", missing=["-1", "gone", "inf", "-999.9"])
    assert_array_equal(read(["-1.0", "gone", "2", "inf"], source), [np.nan, np.nan, 2, np.nan])
    stored = batch_of(source, x=np.array([-1, -999.9, 2], np.float32))
    assert_array_equal(read_numbers(stored, "x"), [np.nan, np.nan, 2])


@given(st.lists(st.integers(-(10**12), 10**12), min_size=1), st.sampled_from([",.", ".,", " ,"]))
def test_grouped_amounts_are_read_back(cents, marks):
    cells = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    assert read(cells).tolist() == [amount / 100 for amount in cents]
