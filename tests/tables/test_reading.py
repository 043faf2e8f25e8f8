import csv
import gzip
import io
import os
import re
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastoutlier.cli.files import choose_columns
from fastoutlier.tables import text_file, typed_files
from fastoutlier.tables.numbers import read_numbers
from fastoutlier.tables.reading import open_tables, read_all
from fastoutlier.tables.settings import ReadSettings

HEADER = "city,amount,count\n"
BODY = "Köln,1234.5,3\nParis,-2.25,4\nParis,0.125,1500\nOslo,7,2\n"
CLEAN = HEADER + BODY
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(contents, **settings):
        path = tmp_path / "data.csv"
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        with open_tables([str(path)], ReadSettings(**settings)) as tables:
            return read_all(tables)

    return read


def numbers(batches, column):
    return np.concatenate([read_numbers(batch, column) for batch in batches]).tolist()


SAME_TABLE = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN[:-1],
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons": SEMICOLONS,
    "everything": ("\ufeffUmsatz, 2024;;\n;;\n" + SEMICOLONS + ";;\n\n").replace("\n", "\r\n"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "title": "Sales report\n\n" + CLEAN,
    "title with a line break": '"Sales\nreport",,\n' + CLEAN,
    "comments": "# a, b, c\n# made by a program\n\n" + CLEAN,
    "details": "Exported,2024-01-31,\nRows,4,\n\n" + CLEAN,
    "group names": "Where,Sales,\n" + CLEAN,
    "empty rows": HEADER + "\n" + BODY.replace("\nParis", "\n,,\n   \n,\nParis") + "\n\n",
    "spaces": CLEAN.replace(",", " , "),
    "header case": HEADER.upper() + BODY,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in the data": HEADER + BODY.replace("\n", ",\n"),
    "trailing separator in the header": HEADER.replace("\n", ",\n") + BODY,
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"').replace("1500", '"1,500"'),
    "thousands points": SEMICOLONS.replace("1234", "1.234").replace("1500", "1.500"),
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_files_as_people_save_them(read, name):
    batches = read(SAME_TABLE[name])
    assert batches[0].text("city").to_pylist() == ["Köln", "Paris", "Paris", "Oslo"]
    assert numbers(batches, "amount") == [1234.5, -2.25, 0.125, 7]
    assert numbers(batches, "count") == [3, 4, 1500, 2]


@pytest.mark.parametrize(
    ("contents", "names", "n_rows"),
    [
        (BODY, ["column1", "column2", "column3"], 4),
        ("4/10/2005 0:00,-1\n4/10/2005 0:05,7\n", ["column1", "column2"], 2),
        ("0,1,2\n0.5,1.5,2\n3.5,1,2\n", ["0", "1", "2"], 2),
        (",0,1\n0,0.5,1.5\n1,3.5,1\n", ["column1", "0", "1"], 2),
        (",city,x\nalice,paris,NA\nbob,rome,2\ncy,rome,3\n", ["column1", "city", "x"], 3),
        (",city\nalice,paris\nbob,rome\n", ["column1", "city"], 2),
        (",x\n0,0.5\n1,3.5\n", ["column1", "x"], 2),
        ("id,2019,2020\n7,5,1\n9,3,8\n", ["id", "2019", "2020"], 2),
        ("land,2019,2020,2021\nA,1,2,5\nB,3,4,6\n", ["land", "2019", "2020", "2021"], 2),
        ("People\n\nland,2000,2005,2010\nA,1,2,5\nB,3,4,6\n", ["land", "2000", "2005", "2010"], 2),
        ("# saved\n1.5 2 3e0\n4 5.5 6\n", ["column1", "column2", "column3"], 2),
        ("when\n31 Jan 2024 10:00\n1 Feb 2024 11:00\n", ["when"], 2),
        ('x\n1\n""\n\n3\n', ["x"], 3),
        ("a,b\nx,y\nz,w\n", ["a", "b"], 2),
        ("x,x,x_2\n1,5,3\n4,5,6\n", ["x", "x_3", "x_2"], 2),
        ("Source,City office\n\nsite,n\na,1\nb,2\nb,5\nb,7\n", ["site", "n"], 4),
    ],
)
def test_names_and_rows(read, contents, names, n_rows):
    [batch] = read(contents)
    assert (batch.rows.schema.names, len(batch)) == (names, n_rows)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "is empty"),
        (HEADER, "has no data rows"),
        (CLEAN + "Rome,1\n", "line 6: expected 3 fields but found 2"),
        (CLEAN + "Rome,1,5,2\n", "line 6: expected 3 fields but found 4"),
        ('x,note\n1,a\n2,b\n3,"c\n4,d\n5,e\n', "line 4: a quote is not closed"),
        (CLEAN + "Total,1239.375,1509\n", "line 6.*row of totals.*--last-row"),
        (HEADER + ",EUR,pieces\n" + BODY, "line 2 looks like units"),
        (HEADER + ",$,-\n" + BODY, "line 2 looks like units"),
        (CLEAN.encode("cp1252"), "not utf-8 text.*--encoding"),
        (CLEAN.encode("utf-16"), "not utf-8 text.*--encoding"),
        (CLEAN.encode("utf-16-le").replace(b"\xf6", b"o"), "not utf-8 text.*--encoding"),
        ((HEADER + "Oslo,1,2\n" * 9000 + BODY).encode("cp1252"), "not utf-8 text"),
        (gzip.compress((CLEAN + BODY * 9000).encode(), mtime=0)[:-20], "damaged or cut short"),
        ("1,2,3\n4,5,6\n7,8,9\n", "line 1 could be names or data.*--header"),
        ("land,2019,2020\nA,1.5,2\nB,3,4\n", "line 1 could be names or data"),
        ("A,2019,2020,2021\nB,2001,2002,2003\n", "line 1 could be names or data"),
        ("1,oops,7\n4,5,6\n7,8,9\n", "line 1 could be names or data"),
        ("x\n1,5\n2,7\n3,1\n", "line 1 doesn't name the 2 columns.*--separator"),
        (b"PAR1\x15 cut short", "can't be read"),
        (b"\x93NUMPY\x01", "can't be read"),
        (b"PK\x03\x04 cut short", "can't be read"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_unclear_files_name_the_cause(read, contents, message):
    with pytest.raises(ValueError, match=f"data.csv.*{message}"):
        read(contents)


def test_options_settle_unclear_files(read):
    assert numbers(read("1,2,3\n4,5,6\n", header=0), "column3") == [3, 6]
    assert numbers(read("a,b\n1,2,3\n4,5,6\n", header=2), "3") == [6]
    assert numbers(read("x\n1,5\n2,7\n", separator=";"), "x") == [1.5, 2.7]
    assert numbers(read(CLEAN + "Total,1,9\n", last_row="skip"), "count") == [3, 4, 1500, 2]
    assert numbers(read(CLEAN + "Total,1,9\n", last_row="keep"), "count")[-1] == 9
    for encoding in "cp1252", "utf-16":
        [batch] = read(("Title\n" + CLEAN).encode(encoding), encoding=encoding)
        assert batch.text("city").to_pylist() == ["Köln", "Paris", "Paris", "Oslo"]


def test_a_stray_first_cell_is_not_taken_for_a_header(read):
    with pytest.raises(ValueError, match="line 2, column 'x': 'oops'"):
        numbers(read("city,x\nRome,oops\nOslo,1\nOslo,2\nOslo,3\n"), "x")


def test_lines_are_counted_past_titles_gaps_line_breaks_and_batches(read, monkeypatch):
    monkeypatch.setattr(text_file, "_BLOCK_BYTES", 128)
    monkeypatch.setattr(text_file, "_MOST_BLOCKS", 2)
    contents = "Title\n\n" + CLEAN + '\n,,\n"Two\nlines",1,2\n' + BODY * 20 + "Rome,abc,1\n" + BODY
    batches = read(contents)
    assert len(batches) > 3
    line = contents.splitlines().index("Rome,abc,1") + 1
    with pytest.raises(ValueError, match=f"data.csv, line {line}, column 'amount': 'abc'"):
        numbers(batches, "amount")


@pytest.mark.parametrize("padding", range(100, 125))
def test_a_quoted_line_break_is_whole_at_the_edge_of_a_block(read, monkeypatch, padding):
    monkeypatch.setattr(text_file, "_BLOCK_BYTES", 128)
    batches = read(f'x,note\r\n1,{"a" * padding}\r\n2,"b\r\nc"\r\n3,d\r\n')
    assert [note for batch in batches for note in batch.cells("note").to_pylist()][1] == "b\r\nc"


def test_a_quote_left_open_late_in_the_file(read):
    with pytest.raises(ValueError, match="line 302: a quote is not closed"):
        read("x,note\n" + "1,a\n" * 300 + '2,"b\n3,c\n')


@given(
    rows=st.lists(
        st.tuples(st.text('ab ,;"\n\té', max_size=6), st.floats(-1e9, 1e9)), min_size=2, max_size=9
    ),
    separator=st.sampled_from(",;\t"),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, rows, separator):
    contents = io.StringIO()
    lines = [("x", "note", "y"), *((x + 0.5, f"n{note}", x) for note, x in rows)]
    csv.writer(contents, delimiter=separator).writerows(lines)
    path = tmp_path_factory.mktemp("read") / "data.csv"
    path.write_bytes(contents.getvalue().encode())
    with open_tables([str(path)], ReadSettings(decimal=".")) as tables:
        batches = read_all(tables)
    assert batches[0].cells("note").to_pylist() == [f"n{note}" for note, _ in rows]
    assert numbers(batches, "y") == [x for _, x in rows]


def test_parquet_rows_are_numbered_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(typed_files, "_BATCH_CELLS", 1)
    pq.write_table(pa.table({"x": np.append(np.zeros(700), np.inf)}), tmp_path / "a.parquet")
    with open_tables([str(tmp_path / "a.parquet")], ReadSettings()) as tables:
        batches = read_all(tables)
    assert len(batches) == 3
    with pytest.raises(ValueError, match="row 701, column 'x': 'inf' is infinite"):
        numbers(batches, "x")


@pytest.mark.parametrize("dtype", ["u1", ">i2", "f2", "f8"])
def test_npy(tmp_path, dtype):
    np.save(tmp_path / "a.npy", np.asfortranarray(np.arange(6).reshape(3, 2).astype(dtype)))
    with open_tables([str(tmp_path / "a.npy")], ReadSettings()) as tables:
        assert numbers(read_all(tables), "column2") == [1, 3, 5]


def test_npz_keeps_vectors_beside_the_matrix(tmp_path):
    np.savez(tmp_path / "a.npz", y=[0, 1, 0], X=np.ones((3, 2)), names=["a", "b"])
    with open_tables([str(tmp_path / "a.npz")], ReadSettings()) as [table]:
        assert table.schema.names == ["column1", "column2", "y"]
        assert (table.side_columns, table.notes) == (["y"], ["'names' not read"])
        assert choose_columns(["Y,1", "column2"], table) == ["y", "column1", "column2"]


def test_npz_with_two_matrices_needs_a_choice(read):
    contents = io.BytesIO()
    np.savez(contents, train=np.ones((3, 2)), test=np.zeros((2, 2)))
    with pytest.raises(ValueError, match=r"'train', 'test'\. Choose one with --array"):
        read(contents.getvalue())
    assert numbers(read(contents.getvalue(), array="test"), "column1") == [0, 0]


@pytest.mark.parametrize(
    "array", [np.ones((2, 2, 2)), np.ones((2, 2), complex), np.array([{}, {}]), np.ones((2, 0))]
)
def test_arrays_that_are_no_table_are_refused(read, array):
    contents = io.BytesIO()
    np.save(contents, array)
    with pytest.raises(ValueError, match=r"data\.csv (holds|can't be read)"):
        read(contents.getvalue())


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[CLEAN.encode()], daemon=True).start()
    with open_tables([str(pipe)], ReadSettings()) as tables:
        assert numbers(read_all(tables), "count") == [3, 4, 1500, 2]


@given(
    notes=st.lists(st.text('ab ,"\r\né', min_size=1, max_size=30), min_size=1, max_size=40),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    block=st.integers(1, 200),
)
def test_cells_and_lines_hold_wherever_blocks_are_cut(tmp_path_factory, notes, ending, block):
    contents, lines = f"x,note,y{ending}" + f"0.5,a,1.5{ending}" * 50, []
    for note in notes:
        contents += ending * (len(note) % 3)
        lines.append(f"line {len(contents.splitlines()) + 1}")
        contents += '1.5,"{}",2{}'.format(note.replace('"', '""'), ending)
    path = tmp_path_factory.mktemp("read") / "data.csv"
    path.write_bytes(contents.encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_file, "_BLOCK_BYTES", block)
        patch.setattr(text_file, "_MOST_BLOCKS", 1)
        with open_tables([str(path)], ReadSettings()) as tables:
            batches = read_all(tables)
    assert [note for batch in batches for note in batch.cells("note").to_pylist()][50:] == notes
    assert [batch.place(row) for batch in batches for row in range(len(batch))][50:] == lines


@pytest.mark.parametrize("rest", ['2,"b\n3,"c"\n4,d\n', '2,"b', '"2,b\n', '"2,b\n3,c\n'])
def test_a_quote_never_swallows_rows(read, rest):
    with pytest.raises(ValueError, match="line 32: a quote is not closed"):
        read("x,note\n" + "1,a\n" * 30 + rest)


def test_a_quote_inside_a_cell_is_a_character(read):
    [batch] = read('x,note\n1,5" nail\n2,"two\nlines"\n3,7" nail\n')
    assert batch.cells("note").to_pylist() == ['5" nail', "two\nlines", '7" nail']


@pytest.mark.parametrize(
    "note", ["Error\n\tat a\n\tat b" * 4, "x = 1;\ny = 2;\nz;", "a | b\nc | d"]
)
def test_a_mark_inside_quoted_lines_is_no_separator(read, note):
    [batch] = read("x,y,note\n" + f'1.5,2,"{note}"\n' * 9)
    assert batch.cells("note").to_pylist() == [note] * 9


@pytest.mark.parametrize("contents", ['"Sales\n' + CLEAN, 'city,"amount,count\n' + BODY])
def test_a_quote_left_open_above_the_data(read, contents):
    with pytest.raises(ValueError, match="line 1: a quote is not closed"):
        read(contents)
