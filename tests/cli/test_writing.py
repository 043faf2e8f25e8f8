import csv
import gzip
import os

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastoutlier.cli.files import check_outputs
from fastoutlier.tables.writing import table_writer


def written(path, **columns):
    rows = pa.record_batch(columns)
    with table_writer(str(path), rows.schema) as write:
        write(rows)
    with (gzip.open if path.suffix == ".gz" else open)(
        path, "rt", encoding="utf-8", newline=""
    ) as file:
        return list(csv.reader(file, delimiter="\t" if ".tsv" in path.suffixes else ","))


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "-cmd|'/c calc'!A0", "\uff1d1"]
    harmless = ["-1.5", "+2", "-1,5", "-1e-07", "-", "a=b", "-5%"]
    cells = formulas + harmless
    header, *rows = written(
        tmp_path / "out.csv", **{"=name": cells, "coded": pa.array(cells).dictionary_encode()}
    )
    assert header == ["'=name", "coded"]
    assert rows == [[cell] * 2 for cell in [f"'{text}" for text in formulas] + harmless]


@given(
    cells=st.lists(st.text('a,"\t\r\né ').map("x".__add__), min_size=1),
    name=st.sampled_from(["a.csv", "a.tsv", "a.csv.gz"]),
)
def test_text_is_read_back(tmp_path_factory, cells, name):
    path = tmp_path_factory.mktemp("write") / name
    rows = written(path, **{cells[0]: cells, "n": [0.1] * len(cells)})
    assert rows == [[cells[0], "n"], *([cell, "0.1"] for cell in cells)]


def test_results_are_never_quoted(tmp_path):
    written(tmp_path / "a.csv", x=["1,5"], score=[0.5], flag=[True])
    assert (tmp_path / "a.csv").read_text() == 'x,score,flag\n"1,5",0.5,true\n'


def test_lists_are_written_as_text(tmp_path):
    assert written(tmp_path / "a.csv", x=[[1, 2], None], y=[1, 2])[1:] == [
        ["[1, 2]", "1"],
        ["", "2"],
    ]


def test_an_input_is_known_under_any_name(tmp_path):
    (data := tmp_path / "data.csv").write_text("x")
    os.link(data, tmp_path / "alias.csv")
    for name in "data.csv", "./data.csv", "alias.csv":
        with pytest.raises(ValueError, match="is also an input"):
            check_outputs([f"{tmp_path}/{name}"], [str(data)])
    with pytest.raises(ValueError, match="is also another output"):
        check_outputs([f"{tmp_path}/new", f"{tmp_path}/./new"], [str(data)])
