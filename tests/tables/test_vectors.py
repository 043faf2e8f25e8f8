"""Vector columns, and embeddings that come as many columns."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastoutlier import KNN, AutoDetector, TableModel
from fastoutlier._kernels.tallies import tally_columns
from fastoutlier.tables.encoder import encode_training_array, encode_training_table
from fastoutlier.tables.encoding import CATEGORY, NUMBER, VECTOR
from fastoutlier.tables.features import Features
from tests.tables.helpers import batch_of, encoded

V = np.random.default_rng(0).integers(-99, 99, (40, 3)) / 4
LISTS = [None if row == 5 else V[row].tolist() for row in range(40)]
X = np.arange(40) / 7


def embedding(n_rows, width, seed=0):
    random = np.random.default_rng(seed)
    rows = random.normal(
        random.normal(0, 0.5, width), random.uniform(0.6, 1.5, width), (n_rows, width)
    )
    rows[:, [0, 17, 18]] *= [1e-30, 1e-8, 0]
    return rows / np.sqrt(width)


def arrays(*dtypes):
    cells = [v and np.array(v, dtypes[row % len(dtypes)]) for row, v in enumerate(LISTS)]
    return pd.DataFrame({"v": cells, "x": X})


@pytest.mark.parametrize(
    "frame",
    [
        *(
            pa.table({"v": pa.array(LISTS, kind), "x": X})
            for kind in (
                pa.list_(pa.float32()),
                pa.large_list(pa.float64()),
                pa.list_(pa.float64(), 3),
            )
        ),
        pa.table({"v": [[7.0], *LISTS], "x": [0, *X]})[1:],
        pl.DataFrame({"v": LISTS, "x": X}),
        pl.DataFrame({"v": LISTS, "x": X}).cast({"v": pl.Array(pl.Float32, 3)}),
        pd.DataFrame({"v": LISTS, "x": X}),
        arrays("f2"),
        arrays("f4", "f8"),
    ],
)
def test_lists_of_one_length_are_a_vector(frame):
    rows = encode_training_table(frame, dates=True)
    assert rows.encoding.describe() == {"v": "vector of 3 numbers", "x": "number"}
    assert rows.encoding.kinds.tolist() == [VECTOR] * 3 + [NUMBER]
    assert_array_equal(rows.cells, np.c_[np.where(X[:, None] == X[5], np.nan, V), X])


def test_each_vector_has_its_own_kind():
    wide = {f"e{at}": column for at, column in enumerate(embedding(40, 70).T)}
    encoding, _ = encoded(v=LISTS, **wide, kind=["a", "b"] * 20, w=LISTS)
    assert (
        encoding.kinds.tolist() == [VECTOR] * 3 + [VECTOR + 1] * 70 + [CATEGORY] + [VECTOR + 2] * 3
    )


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([[1, 2, 3], [1, 2]], "row 2, column 'v'.*has 2 values, but the fit had 3"),
        ([[1, 2, 3], [1, 2, np.inf]], "row 2, column 'v'.*infinity"),
        ([[1, 2, 3], [1, 2, 1e300]], "row 2, column 'v'.*beyond the limit"),
        ([["a", "b", "c"]], "column 'v' holds list"),
        ([1.5], "column 'v' holds double, not lists"),
    ],
)
def test_a_new_row_that_is_no_such_vector_is_an_error(cells, message):
    with pytest.raises(ValueError, match=message):
        encoded(v=LISTS)[0].encode([batch_of(v=cells)])


@pytest.mark.parametrize("model", [AutoDetector(), TableModel(KNN(3))], ids=["auto", "knn"])
def test_a_vector_is_explained_as_one_column(model):
    frame = arrays("f4")
    shares, expected = (why := model.fit(frame).explain(frame)).shares, why.expected
    assert list(shares) == list(expected) == ["v", "x"]
    assert_allclose(shares.sum(axis=1), 1)
    assert expected["v"][0].shape == (3,)
    assert model.explain(frame[:0]).expected.shape == (0, 2)
    assert model.score_samples(frame[5:6]) == -model.outlier_scores_[5]


def test_a_vector_has_one_scale_and_weighs_as_one_column():
    rows = embedding(200, 70) * 1000
    for encoding, cells in (
        encoded(v=list(rows)),
        encoded(**{f"e{n}": c for n, c in enumerate(rows.T)}),
    ):
        scaled = Features.of(cells, encoding, scale=True).apply(cells)
        assert_allclose(
            scaled - scaled[0], (rows - rows[0]) / np.sqrt(rows.var(axis=0).sum()), atol=1e-12
        )
        assert_array_equal(Features.of(cells, encoding, scale=False).apply(cells), rows)


@pytest.mark.parametrize("n_rows", [30, 1000])
@pytest.mark.parametrize("width", [64, 384])
@pytest.mark.parametrize(("dtype", "scale"), [("f2", 1), ("f4", 1e-3), ("f8", 1e4)])
def test_an_embedding_is_recognised(n_rows, width, dtype, scale):
    rows = embedding(n_rows, width, seed=n_rows + width) * scale
    rows[0] *= 1000
    rows[1] = np.nan
    encoding = encode_training_array(rows.astype(dtype)).encoding
    assert (encoding.kinds == VECTOR).all()
    assert set(encoding.describe().values()) == {"part of an embedding"}
    beside = np.c_[
        np.arange(n_rows), rows, scale * (50 + np.arange(n_rows) / 7), np.arange(n_rows) % 2
    ]
    for order in beside, beside[::-1]:
        assert encode_training_array(order).encoding.embeddings == [(1, width + 1)]


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows[:, :63],
        lambda rows: rows + 5,
        np.abs,
        lambda rows: (rows * 100).round(),
        lambda rows: rows * np.random.default_rng(0).lognormal(0, 2, rows.shape[1]),
    ],
)
def test_other_wide_tables_are_not(change):
    assert not encode_training_array(change(embedding(300, 200))).encoding.kinds.any()


def test_dead_dimensions_do_not_set_half_precision_rows_apart():
    rows = embedding(400, 100).astype(np.float32)
    model = TableModel(KNN()).fit(rows[:300])
    assert_allclose(
        model.score_samples(rows[300:].astype("f2")), model.score_samples(rows[300:]), 1e-3
    )
    assert model.explain(rows[:2]).shares.shape == (2, 100)


def test_tallies_match_their_definition():
    cells = np.random.default_rng(0).choice([0, -2, 3, 0.3, -1e-9, np.nan, np.inf], (50, 9))
    finite = np.where(np.isfinite(cells), cells, 0)
    exponents = np.where(finite != 0, np.frexp(finite)[1] + 1022, 0)
    expected = np.sum([finite > 0, finite < 0, finite % 1 != 0, exponents], axis=1)
    assert_array_equal(tally_columns(cells), expected)


@pytest.mark.parametrize(("width", "kind"), [(200, NUMBER), (784, VECTOR)])
def test_only_very_many_pixels_are_one_vector(width, kind):
    pixels = np.random.default_rng(0).integers(256, size=(100, width))
    assert (encode_training_array(pixels).encoding.kinds == kind).all()
