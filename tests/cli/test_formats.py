"""Each format, as people save it, gives the result of a clean CSV file."""

import datetime
import json
import os
import sys
import threading
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

from fastoutlier.tables import json_lines, text_file
from fastoutlier.tables.reading import open_tables
from fastoutlier.tables.settings import ReadSettings


@pytest.fixture
def table(run):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "site": rng.choice(["Köln", "Oslo"], 300),
            "when": pd.date_range("2024-01-01", periods=300, freq="h"),
            "amount": rng.normal(85, 10, 300).round(2),
            "cars": rng.poisson(1200, 300),
        }
    )
    table.loc[7, "amount"] = np.nan
    table.to_csv("clean.csv", index=False)
    return table


def scores(run, arguments):
    run(f"score {arguments} -o out.parquet")
    return pd.read_parquet("out.parquet")["outlier_score"].to_numpy()


def windows(run, arguments):
    run(f"flows {arguments} --time when --count cars --location site --warmup 5D -o out.csv")
    return Path("out.csv").read_text()


def as_json(table, path):
    table.to_json(path, orient="records", lines=True, date_format="iso")


def as_python_json(table, path):
    lines = (json.dumps(row, default=str) for row in table.to_dict("records"))
    Path(path).write_bytes(("\ufeff" + "\r\n\r\n".join(lines)).encode())


def as_report(table, path):
    with pd.ExcelWriter(path) as book:
        table.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=1)
        sheet = book.book["Data"]
        sheet["B1"], sheet["D12"] = "Counts for January", "#DIV/0!"
        sheet.merge_cells("B1:E1")
        book.book.create_sheet("Read me", 0).append(["Rows", 300])
        book.book.create_sheet("Sheet2")
        book.book.create_sheet("Lookup").append(["x"])
        book.book["Lookup"].sheet_state = "hidden"


SAVES = {
    "a.jsonl": as_json,
    "a.jsonl.gz": as_json,
    "mixed.jsonl": lambda table, path: as_json(table.astype(object).fillna("n/a"), path),
    "typed.xlsx": lambda table, path: table.assign(
        amount=[x if row % 2 else str(x).replace(".", ",") for row, x in enumerate(table["amount"])]
    ).to_excel(path, index=False),
    "python.json": as_python_json,
    "a.xlsx": lambda table, path: table.to_excel(path, index=False),
    "report.xlsx": as_report,
    "grouped.csv": lambda table, path: table.assign(cars=table["cars"].map("{:,}".format)).to_csv(
        path, index=False, date_format="%Y%m%d %H:%M"
    ),
}


@pytest.mark.parametrize("name", SAVES)
def test_score_and_flows(run, table, name, monkeypatch):
    monkeypatch.setattr(json_lines, "_BLOCK_BYTES", 700)
    SAVES[name](table, name)
    assert_allclose(scores(run, name), scores(run, "clean.csv"), rtol=1e-12)
    assert windows(run, name) == windows(run, "clean.csv")


def test_json_times_keep_their_offsets_and_epochs_are_no_feature(run, table):
    zoned = table.assign(when=table["when"].dt.strftime("%Y-%m-%dT%H:%M:%S+02:00"))
    as_json(zoned, "zoned.jsonl")
    assert "2024-01-01 00:00:00+02" in windows(run, "zoned.jsonl")
    as_json(
        table.assign(when=table["when"].dt.as_unit("ms").astype(int)).rename(
            columns={"when": "placed"}
        ),
        "epoch.jsonl",
    )
    assert_allclose(scores(run, "epoch.jsonl"), scores(run, "clean.csv"), rtol=1e-12)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ('[{"a": 1}, {"a": 2}]', "one JSON array"),
        ('{"a": 1}\n\n{"a": 2', "line 3 is no whole JSON object"),
        ('{"a": 1}\n\n[1]', "line 3: JSON parse error"),
        ('# exported\n{"a": 1, "b": 2}\n{"a": 3, "b": 4}', "line 1 is no whole JSON object"),
    ],
)
def test_other_json_names_the_cause(run, contents, message):
    Path("a.json").write_text(contents)
    assert message in run("score a.json", fails=True).stderr


@pytest.mark.parametrize("word", ["Infinity", "-Infinity"])
def test_an_infinity_in_json_is_named(run, word):
    values = [*np.random.default_rng(0).random(40), word]
    Path("in.jsonl").write_text("".join(f'{{"x": {value}}}\n' for value in values))
    message = run("score in.jsonl", fails=True).stderr
    assert "row 41, column 'x'" in message and "is infinite" in message


def test_sheets(run, table, monkeypatch):
    with pd.ExcelWriter("a.xlsx") as book:
        table[:50].to_excel(book, sheet_name="Old", index=False)
        table.to_excel(book, sheet_name="New", index=False)
    assert "'Old', 'New'. Choose one with --sheet" in run("score a.xlsx", fails=True).stderr
    assert "no sheet 'Next'" in run("score a.xlsx --sheet Next", fails=True).stderr
    for options in "--sheet new", "--sheet 2 --decimal comma":
        assert_allclose(scores(run, f"a.xlsx {options}"), scores(run, "clean.csv"), rtol=1e-12)
    openpyxl.Workbook().save("empty.xlsx")
    assert "the sheet is empty" in run("score empty.xlsx", fails=True).stderr
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    assert "fastoutlier[xlsx]" in run("score a.xlsx", fails=True).stderr


@pytest.mark.parametrize(
    "footer",
    [
        "Total,,{sum},{cars}\nSource: the city,,,",
        "Total,,{sum},{cars}\n\nSource: the city, 2024",
        "Average,,{mean},",
        "All,,{sum},{cars}",
        "合計,,{sum},{cars}\nKeskiarvo,,{mean},{mean_cars}",
        "Moyenne,,{mean},{mean_cars}",
        ",,{sum},{cars}",
    ],
)
@pytest.mark.parametrize("block_bytes", [1 << 22, 1000])
def test_totals_are_known_by_their_values(run, table, footer, block_bytes, monkeypatch):
    monkeypatch.setattr(text_file, "_BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(text_file, "_MOST_BLOCKS", 2)
    amounts, cars = table["amount"], table["cars"]
    values = {"sum": amounts.sum(), "mean": amounts.mean(), "mean_cars": cars.mean()}
    footer = footer.format(cars=cars.sum(), **{name: f"{x:.2f}" for name, x in values.items()})
    Path("a.csv").write_bytes(Path("clean.csv").read_bytes() + footer.encode())
    error = run("score a.csv", fails=True).stderr
    assert "line 302" in error and "row of totals" in error
    assert_allclose(scores(run, "a.csv --last-row skip"), scores(run, "clean.csv"), rtol=1e-12)


@pytest.mark.parametrize("last", ["Average,,61.5,1300", "Rome,,91,1200", "Rome,,9999.5,99999"])
def test_other_last_rows_are_data(run, table, last):
    Path("a.csv").write_bytes(Path("clean.csv").read_bytes() + last.encode())
    assert len(scores(run, "a.csv")) == 301


def test_our_own_output_reads_back(run, table):
    money = (table["amount"] - 85).map(
        lambda x: "--" if np.isnan(x) else f"{'-' * (x < 0)}${abs(x):.2f}"
    )
    table.assign(amount=money, site=table["site"].replace("Oslo", "=1+1")).rename(
        columns={"cars": "+cars"}
    ).to_csv("a.csv", index=False)
    run("fit a.csv -o model.fo")
    run("score a.csv -o once.csv")
    assert_allclose(scores(run, "once.csv --model model.fo"), scores(run, "a.csv"), rtol=1e-12)
    run("score once.csv -o twice.csv")
    assert pd.read_csv("twice.csv").iloc[:, :4].equals(pd.read_csv("once.csv").iloc[:, :4])
    assert "'=1+1" in Path("twice.csv").read_text() and "'-$" in Path("twice.csv").read_text()


def test_fractions_are_not_taken_for_percentages(run, table):
    rates = table["amount"].fillna(85) / 8
    table.assign(amount=rates.map("{}%".format)).to_csv("percent.csv", index=False)
    table.assign(amount=rates).to_csv("bare.csv", index=False)
    table.assign(amount=rates / 100).to_parquet("fractions.parquet")
    run("fit percent.csv -o model.fo")
    assert_allclose(scores(run, "bare.csv --model model.fo"), scores(run, "percent.csv"))
    error = run("score fractions.parquet --model model.fo", fails=True).stderr
    assert "row 1, column 'amount'" in error and "could be a fraction" in error


def test_a_blank_time_is_left_out_with_a_warning(run, table):
    table.drop(9).to_csv("without.csv", index=False)
    table.assign(when=table["when"].mask(table.index == 9)).to_csv("a.csv", index=False)
    assert windows(run, "a.csv") == windows(run, "without.csv")
    assert "1 row(s) were left out: they have no time. The first is at a.csv, line 11" in (
        run("flows a.csv --time when").stderr
    )


def test_parquet_decimals_index_and_old_times(run, table):
    amounts = [Decimal(f"{x:.2f}") for x in table["amount"].fillna(-99.99)]
    frame = table.set_index(pd.Index(np.arange(300) ** 2 % 17, name="batch"))
    stored = pa.table(frame).set_column(2, "amount", pa.array(amounts, pa.decimal128(10, 2)))
    last_day = datetime.datetime(9999, 12, 31)
    stored = stored.set_column(1, "when", pa.array([last_day] * 300))
    pq.write_table(stored, "a.parquet", use_deprecated_int96_timestamps=True)
    table.assign(**{table.columns[1]: "9999-12-31"}).to_csv("same.csv", index=False)
    expected = scores(run, "same.csv")
    assert_allclose(scores(run, "a.parquet --missing -99.99"), expected, rtol=1e-12)
    assert pq.read_table("out.parquet")["when"][0].as_py() == last_day


def test_a_parquet_page_that_fails_its_checksum(run):
    options = {"write_page_checksum": True, "compression": "none", "use_dictionary": False}
    pq.write_table(pa.table({"x": np.arange(1000) / 7}), "a.parquet", **options)
    contents = bytearray(Path("a.parquet").read_bytes())
    contents[2000] ^= 1
    Path("a.parquet").write_bytes(contents)
    assert "checksum" in run("score a.parquet", fails=True).stderr


@pytest.mark.parametrize("unit", ["Y", "W", "h", "m", "15m", "ps"])
def test_npy_fields_that_arrow_lacks(run, unit):
    rows = np.zeros(50, [("when", f"M8[{unit}]"), ("x", np.longdouble)])
    rows["when"], rows["x"] = np.arange(50), np.append(np.arange(49) / 7, 99)
    np.save("a.npy", rows)
    assert scores(run, "a.npy").argmax() == 49


@pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="needs Linux")
def test_pipes(run, table):
    def pipe(name, source):
        os.mkfifo(name)
        contents = Path(source).read_bytes()
        threading.Thread(target=Path(name).write_bytes, args=[contents], daemon=True).start()
        return name

    run("fit clean.csv -o model.fo")
    piped = scores(run, f"clean.csv --model {pipe('model', 'model.fo')}")
    assert_allclose(piped, scores(run, "clean.csv"))
    error = run("score clean.csv --model -", fails=True, stdin="x").stderr
    assert "- is not a fastoutlier model" in error

    np.save("a.npy", np.ones((5000, 2)))
    with open_tables([pipe("rows", "a.npy")], ReadSettings()) as tables:
        batches = list(tables[0].batches())
        assert "/input" in Path("/proc/self/maps").read_text()
    assert batches and "/input" not in Path("/proc/self/maps").read_text()
