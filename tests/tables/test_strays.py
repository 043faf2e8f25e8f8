"""Words among numbers: strays, placeholders, levels, and batches that are written another way."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fastoutlier import KNN, LOF, AutoDetector, TableModel
from fastoutlier.tables.roles import Choices, choose_encoding
from tests.tables.helpers import batch_of, encoded

SIZES = [30, 200, 5000]


def amounts(n_rows, unit=""):
    return np.array(
        [f"{x:.2f}{unit}" for x in np.random.default_rng(0).normal(50, 5, n_rows)], object
    )


@pytest.mark.parametrize("n_rows", [4, *SIZES])
@pytest.mark.parametrize("word", ["abc", "C536379", "1.2.3", "5 g", "2,5"])
def test_a_stray_word_is_infinity_and_a_usual_marker_a_gap(n_rows, word):
    text = amounts(n_rows)
    text[:2] = word, "n/a"
    encoding, cells = encoded(x=text)
    assert encoding.describe() == {"x": "number"}
    assert_array_equal(cells[:, 0], [np.inf, np.nan, *text[2:].astype(float)])


@pytest.mark.parametrize("n_rows", SIZES)
@pytest.mark.parametrize("scale", [1e-6, 1, 1e9])
@pytest.mark.parametrize(
    "model",
    [AutoDetector(), TableModel(LOF(5)), TableModel(KNN(3), scale="none")],
    ids=["auto", "lof", "unscaled"],
)
def test_its_row_is_the_outlier(model, n_rows, scale):
    random = np.random.default_rng(n_rows)
    clean = pd.DataFrame(random.normal(0, [1, scale], (n_rows, 2)), columns=["x", "y"])
    dirty = clean.astype({"x": object})
    dirty.loc[7, "x"] = "oops"
    for training in clean, dirty:
        scores = -model.fit(training).score_samples(dirty)
        assert (scores.argmax(), model.predict(dirty[7:8])[0]) == (7, -1)
        assert np.isfinite(scores).all()
        why = model.explain(dirty[7:8])
        assert why.shares.idxmax(axis=1)[7] == "x"
        assert np.isfinite(why.expected.to_numpy()).all()


@pytest.mark.parametrize("n_rows", [200, 5000])
@pytest.mark.parametrize("share", [0.01, 0.05, 0.2, 0.49, 0.51, 0.8])
@pytest.mark.parametrize("n_levels", [3, 10])
def test_a_word_that_is_one_of_few_levels_makes_a_category(n_rows, share, n_levels):
    text = (np.arange(n_rows) % n_levels).astype(str).astype(object)
    text[: round(share * n_rows)] = f"{n_levels}+"
    assert encoded(x=text)[0].describe() == {"x": f"category of {n_levels + 1} values"}


@pytest.mark.parametrize("n_rows", [400, 5000])
@pytest.mark.parametrize("share", [0.005, 0.02, 0.04, 0.2, 0.45])
def test_a_word_too_common_to_be_a_slip_is_named_and_taken_as_a_gap(n_rows, share):
    text, count = amounts(n_rows), round(share * n_rows)
    text[:count], text[-1] = "Trace", "oops"
    encoding, cells = encoded(x=text)
    is_gap = share > 0.03
    assert encoding.describe()["x"] == ("number, with 'trace' as a gap" if is_gap else "number")
    assert_array_equal(cells[[0, -1], 0], [np.nan if is_gap else np.inf, np.inf])
    assert_array_equal(encoding.encode([batch_of(x=["TRACE"])]), cells[:1])


@pytest.mark.parametrize("n_rows", SIZES)
@pytest.mark.parametrize("share", [0.1, 0.19, 0.3, 0.45, 0.6])
@pytest.mark.parametrize("spelling", ["about {}", "{} lbs", "{}-60"])
def test_no_share_of_odd_cells_stops_a_fit(n_rows, share, spelling):
    text, count = amounts(n_rows, " kg"), round(share * n_rows)
    text[:count] = [spelling.format(n) for n in range(count)]
    encoding, cells = encoded(x=text, y=np.arange(n_rows) / 7)
    assert np.isinf(cells).sum() == (count if share < 0.2 else 0)
    assert (encoding.describe()["x"] == "number in kg") == (share < 0.2)


@pytest.mark.parametrize("n_rows", SIZES)
@pytest.mark.parametrize(
    ("name", "repeats", "kind"),
    [
        ("InvoiceNo", 1, "left out: identifier"),
        ("x", 1, "left out: identifier"),
        ("x", 3, "number"),
    ],
)
def test_invoice_numbers_with_one_cancelled(n_rows, name, repeats, kind):
    text = (536_365 + np.arange(n_rows) // repeats).astype(str).astype(object)
    text[14] = "C536379"
    assert encoded(y=amounts(n_rows), **{name: text})[0].describe()[name] == kind


@pytest.mark.parametrize("n_rows", [3, 200])
@pytest.mark.parametrize(("unit", "other"), [(" kg", " lbs"), ("", " kg"), (" €", "%")])
def test_a_whole_batch_in_another_unit_is_an_error(n_rows, unit, other):
    usual, new = batch_of(x=amounts(300, unit)), batch_of(x=amounts(n_rows, other))
    with pytest.raises(ValueError, match=r"row 1, column 'x'.*is not a number like the rest"):
        choose_encoding([usual], Choices()).encode([new])
    with pytest.raises(ValueError, match=r"row 1, column 'x'.*is not a number like the rest"):
        choose_encoding([usual, new], Choices()).encode([usual, new])


def test_a_file_that_changes_its_decimal_mark_is_an_error():
    first = batch_of(x=amounts(50))
    second = batch_of(first.source, x=[cell.replace(".", ",") for cell in amounts(50)])
    with pytest.raises(ValueError, match="is not a number like the rest"):
        choose_encoding([first], Choices()).encode([first, second])


@pytest.mark.parametrize("cell", ["inf", "-Infinity", "1e999"])
def test_infinity_is_no_stray(cell):
    with pytest.raises(ValueError, match="is infinite"):
        encoded(x=[*amounts(20), "oops", cell])


@pytest.mark.parametrize("share", [0.3, 0.5, 0.6, 0.9])
def test_a_word_may_fill_most_of_a_column(share):
    text, days = (
        amounts(1000),
        pd.date_range("2020-01-01", periods=1000).astype(str).to_numpy(object),
    )
    text[-1], n_words = "99999", int(1000 * share)
    text[:n_words] = days[:n_words] = "pending"
    model = AutoDetector().fit(pd.DataFrame({"x": text, "day": days}))
    assert model.columns_["x"].startswith("number") and model.columns_["day"].startswith("date")
    assert model.outlier_scores_.argmax() == 999
