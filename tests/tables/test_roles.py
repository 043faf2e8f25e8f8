import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastoutlier.tables.columns import CategoryColumn, NumberColumn
from fastoutlier.tables.encoding import Encoding
from fastoutlier.tables.features import Features
from fastoutlier.tables.roles import Choices, choose_encoding
from tests.tables.helpers import batch_of

X = [1.0, 2.0, 2.0, 3.0, 5.0, 11.0]


def encoding_of(choices=None, /, **columns):
    return choose_encoding([batch_of(**columns)], choices or Choices())


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("n", [3, 1, 2, 6, 5, 4], "identifier"),
        ("customerID", [907, 13, 55, 13, 8, 1], "identifier"),
        ("invoice no", [907, 13, 55, 14, 8, 1], "identifier"),
        ("userid", [907, 13, 55, 13, 8, 13], "identifier"),
        ("customer_id", ["C1", "C2"] * 3, "identifier"),
        ("zip", [80331, 10115] * 3, "identifier"),
        ("phone", ["555-123-4567", "555-987-6543"] * 3, "identifier"),
        ("phone", [5551234567, 5559876543] * 3, "identifier"),
        ("plz", ["01067", "80331"] * 3, "identifier"),
        ("code", ["A1", "B7", "C3", "D4", "E9", "F2"], "identifier"),
        ("host", [f"192.168.100.{n}" for n in (101, 102, 103, 104, 105, 7)], "identifier"),
        ("day", ["1/2/2024"] * 3 + ["31 Jan 2024"] * 3, "dates"),
        ("day", np.arange(6).astype("datetime64[D]"), "dates"),
        ("created_at", [1.7e9 + 60 * n for n in range(6)], "dates"),
        ("order date", [45000, 45007, 45003] * 2, "dates"),
        ("note", [None] * 5 + ["late"], "mostly empty"),
        ("extra", ["NA"] * 5 + ["2"], "mostly empty"),
        ("extra", pa.array([None] * 6, pa.string()), "empty"),
        ("tags", [["a"]] * 6, "neither numbers nor text"),
        ("tags", [[1], [1, 2]] * 3, "lists of several lengths"),
    ],
)
def test_columns_that_are_left_out(name, cells, reason):
    assert encoding_of(x=X, **{name: cells}).left_out == {name: reason}


@pytest.mark.parametrize(
    "name", ["paid", "humid", "response_time", "sales to date", "steps per day"]
)
def test_quantities_with_misleading_names_stay(name):
    assert encoding_of(**{name: [30_000 + x for x in X]}).left_out == {}


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *((name, [907, 13, 55, 14, 8, 1]) for name in ("amount_paid", "bid", "minutes_on_phone")),
        ("phone", ["Pixel 8", "Nokia"] * 3),
        ("has_id", [0, 1, 1] * 2),
        ("n", [13, 11, 12, 16, 15, 14]),
        ("id_score", [0.5, 7.25, 3] * 2),
        ("discount", [None] * 4 + [5.0, 7.5]),
        ("note", [""] * 4 + ["late"] * 2),
    ],
)
def test_values_that_contradict_the_name_or_are_few_stay(name, cells):
    assert encoding_of(**{name: cells}).left_out == {}


@pytest.mark.parametrize("n_customers", [2, 40, 250, 500])
@pytest.mark.parametrize("name", ["customer_id", "zip"])
def test_a_declared_category_is_believed(name, n_customers):
    for values in (
        np.arange(1000) % n_customers + 10_000,
        [f"0{n % n_customers}00" for n in range(1000)],
    ):
        declared = pa.array(values).dictionary_encode()
        assert encoding_of(**{name: declared}).describe() == {
            name: f"category of {n_customers} values"
        }


@pytest.mark.parametrize("n_rows", [50, 3000])
def test_a_declared_category_that_never_repeats_teaches_nothing(n_rows):
    codes = pa.array(range(n_rows)).dictionary_encode()
    assert encoding_of(x=np.arange(n_rows) / 3, code=codes).left_out == {"code": "identifier"}
    unused = pa.DictionaryArray.from_arrays(np.arange(n_rows) % 3, codes.dictionary)
    assert encoding_of(code=unused).describe() == {"code": "category of 3 values"}


def test_choices_overrule():
    encoding = encoding_of(
        Choices(only=["id", "code"], categorical=["code"]),
        x=X,
        id=range(6),
        code=[7, 7, 7, 7, 9, 9],
    )
    assert [type(column) for column in encoding.columns] == [NumberColumn, CategoryColumn]
    assert encoding.left_out == {"x": "not chosen"}
    with pytest.raises(ValueError, match="'day' can't be used: dates"):
        encoding_of(Choices(only=["day"]), day=["2024-01-01"] * 2)
    with pytest.raises(ValueError, match=r"no column to score.*'id': identifier"):
        encoding_of(id=[4, 9])


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_numbers_get_unit_deviation(unit):
    cells, numbers = np.multiply(X, unit)[:, None], Encoding.of_numbers(["x"])
    scaled = Features.of(cells, numbers, scale=True).apply(cells)
    assert_allclose(scaled[:, 0], (np.array(X) - 2) / np.std(X))
    assert_array_equal(Features.of(cells, numbers, scale=False).apply(cells), cells)


def test_new_rows_match_by_name_and_spelling():
    encoding = encoding_of(x=X, city=["Köln", "Oslo", "oslo ", "OSLO", "Köln", "Oslo"])
    assert encoding.columns[1].labels == ["Oslo", "Köln"]
    new = batch_of(other=[0] * 4, CITY=["Ko\u0308ln", "Rome", " ", "Oslo"], x=["4", "5", "6", "NA"])
    assert_array_equal(encoding.encode([new]), [[4, 1], [5, 2], [6, np.nan], [np.nan, 0]])
    with pytest.raises(ValueError, match="has no column 'city'"):
        encoding.encode([batch_of(x=[1])])
