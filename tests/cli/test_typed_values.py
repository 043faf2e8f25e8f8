"""Values keep their meaning on the way in, and their spelling on the way out."""

import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose


def drawn(seed=0):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(60, 200))
    columns = {
        "amount": (rng.normal(5, 1, n) * 10.0 ** rng.integers(-2, 5)).round(rng.integers(3, 6)),
        "items": rng.poisson(rng.uniform(5, 2000), n),
        "note": [f'{rng.choice(["a, b", "é", "x;y"])} "{at}"' for at in range(n)],
        "site": np.sort(rng.choice(["Köln", "New York"], n)),
    }
    return pd.DataFrame(columns)


def scored(run, arguments):
    run(f"score {arguments} -o out.csv")
    return pd.read_csv("out.csv").drop(columns="outlier_reason")


def edited(table, edit):
    table.to_excel("a.xlsx", index=False, startrow=2, startcol=1)
    book = openpyxl.load_workbook("a.xlsx")
    edit(book.active)
    book.save("a.xlsx")


@pytest.mark.parametrize("seed", range(5))
def test_every_format_gives_the_same_scores_and_values(run, seed):
    table = drawn(seed)
    table.to_csv("a.csv", index=False)
    expected = scored(run, "a.csv -d knn")
    pd.testing.assert_frame_equal(expected[table.columns], table)
    for name in "a.csv.gz", "a.csv.zip":
        table.to_csv(name, index=False)
    table.to_csv("a.tsv", sep="\t", index=False)
    table.to_json("a.jsonl", orient="records", lines=True)
    table.to_excel("a.xlsx", index=False)
    table.to_parquet("a.parquet")
    table.to_parquet("hive", partition_cols=["site"])
    Path("hive/_SUCCESS").touch()
    np.savez("a.npz", **{name: np.array(table[name].tolist()) for name in table})
    for name in [*map(str, Path().glob("a.*")), "hive", "hive/*/*.parquet"]:
        pd.testing.assert_frame_equal(scored(run, f"{name} -d knn"), expected, obj=name)


def test_one_text_cell_changes_no_other(run):
    table = drawn()
    table.loc[3, "note"] = "1,2"
    table.to_excel("a.xlsx", index=False)
    pd.testing.assert_frame_equal(scored(run, "a.xlsx")[table.columns], table)


def test_percent_cells_match_a_model_of_the_csv(run):
    table = drawn()
    shares = np.random.default_rng(0).uniform(1, 60, len(table)).round(1)
    table.assign(share=[f"{share}%" for share in shares]).to_csv("a.csv", index=False)

    def as_percent(sheet):
        for cell in sheet["F"]:
            cell.number_format = "0.0%"

    edited(table.assign(share=shares / 100), as_percent)
    run("fit a.csv -d knn -o m.fo")
    assert_allclose(*(scored(run, f"a.{end} -m m.fo")["outlier_score"] for end in ("xlsx", "csv")))


def test_a_merged_cell_fills_its_rows(run):
    edited(table := drawn(), lambda sheet: sheet.merge_cells("E4:E15"))
    assert scored(run, "a.xlsx")["site"].tolist() == table["site"].tolist()


def test_a_message_names_the_row_of_the_sheet(run):
    def edit(sheet):
        sheet["D3"], sheet["D5"], sheet["B20"] = "the\nnote", "two\nlines", "inf"

    edited(drawn(), edit)
    assert "row 20, column 'amount'" in run("score a.xlsx", fails=True).stderr


def test_a_far_stray_cell_is_refused_but_a_far_format_is_not(run):
    edited(drawn(), lambda sheet: sheet.cell(1_000_000, 95, "x"))
    assert "row 1,000,000 and column CQ" in run("score a.xlsx", fails=True).stderr
    edited(drawn(), lambda sheet: setattr(sheet.cell(1_000_000, 95), "number_format", "0.0"))
    assert len(scored(run, "a.xlsx")) == len(drawn())


@pytest.mark.parametrize(
    "value",
    [
        lambda at: 2**63 + at,
        lambda at: 2**60 + at if at else 0.5,
        lambda at: {"a": at} if at % 2 else {"b": [{"when": "2024-01-01T00:00+02:00"}]},
        lambda at: ["x", at, None] if at % 2 else {},
    ],
)
def test_json_values_pass_through(run, value):
    rows = [row | {"extra": value(at)} for at, row in enumerate(drawn().to_dict("records"))]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for output, read in (
        ("o.csv", lambda name: pd.read_csv(name, dtype=str)),
        ("o.pq", pd.read_parquet),
    ):
        run(f"score a.jsonl --ignore extra -o {output}")
        assert [*map(json.loads, read(output)["extra"])] == [row["extra"] for row in rows]


def test_periods_durations_and_codes_pass_through(run):
    table = drawn()
    table["month"] = pd.period_range("2020-01", periods=len(table), freq="M")
    table["wait"] = pd.to_timedelta(table["items"], "s")
    table["code"] = 4006381333931 + table["items"] % 5 * 1000
    table.to_parquet("a.parquet")
    found = scored(run, "a.parquet")
    assert found["month"].tolist() == table["month"].astype(str).tolist()
    assert pd.to_timedelta(found["wait"]).tolist() == table["wait"].tolist()
    run("score a.parquet -o o.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("o.parquet")[table.columns], table)
    table.to_csv("a.csv", index=False)
    run("score a.csv -o o.parquet")
    assert pd.read_parquet("o.parquet")["code"].tolist() == table["code"].astype(str).tolist()


def test_the_summary_tells_what_it_assumed(run):
    drawn().to_csv("a.csv", index=False)
    drawn().assign(late=1).to_csv("b.csv", index=False)
    printed = run("score a.csv b.csv").stdout
    assert "not fitted on: late" in printed and "taken as the header" not in printed
    words = np.random.default_rng(0).choice([*"abcd"], (80, 3))
    pd.DataFrame(words).to_csv("words.csv", header=False, index=False)
    assert "line 1 is taken as the header" in run("score words.csv").stdout


def test_a_part_of_a_folder_is_not_overwritten_and_a_zip_of_two_is_refused(run):
    Path("parts").mkdir()
    drawn().to_parquet("parts/0.parquet")
    assert "also an input" in run("score parts -o parts/0.parquet", fails=True).stderr
    with zipfile.ZipFile("a.zip", "w") as archive:
        for name in "a.csv", "b.csv":
            archive.writestr(name, drawn().to_csv())
    assert "Unpack it" in run("score a.zip", fails=True).stderr


def test_wide_digits_are_digits(run):
    (table := drawn()).to_csv("a.csv", index=False)
    widened = {ord(mark): ord(mark) + 0xFEE0 for mark in "0123456789.-"}
    for name in "items", "amount":
        wide = table[name].astype(str).str.translate(widened)
        table[name] = wide.where(table.index < 5, table[name])
    table.to_csv("b.csv", index=False)
    assert_allclose(*(scored(run, name)["outlier_score"] for name in ("a.csv", "b.csv")))


def test_a_workbook_keeps_its_types_above_a_row_of_totals(run):
    table = drawn()
    table["placed"] = pd.date_range("2024-01-01", periods=len(table), freq="7h", unit="ms")
    table["paid"], table["order_id"] = table["items"] % 2 == 0, 10**12 + table.index * 7
    table["zip"] = [f"{code:05}" for code in table["items"]]
    edited(table, lambda sheet: sheet.append([None, "Total", int(table["items"].sum())]))
    run("score a.xlsx --last-row skip -o o.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("o.parquet")[table.columns], table)


@pytest.mark.parametrize("options", ["", "--decimal comma"])
def test_a_number_typed_with_a_comma_joins_its_column(run, options):
    table = drawn()
    table.loc[0, "amount"] = 1.25
    table.to_csv("a.csv", index=False)
    edited(table, lambda sheet: sheet.cell(4, 2, "1,25"))
    found, expected = scored(run, f"a.xlsx {options}"), scored(run, "a.csv")
    assert_allclose(found["outlier_score"], expected["outlier_score"])


def write_ods(rows):
    """`rows` holds each row's XML."""
    prefix = "urn:oasis:names:tc:opendocument:xmlns"
    names = " ".join(f'xmlns:{name}="{prefix}:{name}:1.0"' for name in ("office", "table", "text"))
    with zipfile.ZipFile("a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {names}><office:body><office:spreadsheet>"
            f'<table:table table:name="Sales">{"".join(rows)}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )


def ods_row(*cells, more=""):
    return f"<table:table-row {more}>{''.join(cells)}</table:table-row>"


def ods_cell(value, kind="string", more=""):
    number = "" if kind == "string" else f'office:value="{value}"'
    attributes = f'office:value-type="{kind}" {number} {more}'
    return f"<table:table-cell {attributes}><text:p>{value}</text:p></table:table-cell>"


def test_open_document_has_percentages_merges_and_a_limit_too(run):
    table = drawn()
    table = table[["site", "amount"]].assign(share=table["items"] % 50)
    table.assign(share=[f"{share}%" for share in table["share"]]).to_csv("a.csv", index=False)
    sites = [ods_cell(site) for site in table["site"]]
    sites[:3] = [
        ods_cell("Köln", more='table:number-rows-spanned="3"'),
        *["<table:covered-table-cell/>"] * 2,
    ]
    rows = [ods_row(*map(ods_cell, table))] + [
        ods_row(site, ods_cell(amount, "float"), ods_cell(share / 100, "percentage"))
        for site, amount, share in zip(sites, table["amount"], table["share"], strict=True)
    ]
    rows.append(ods_row("<table:table-cell/>", more='table:number-rows-repeated="1000000"'))
    write_ods(rows)
    pd.testing.assert_frame_equal(scored(run, "a.ods"), scored(run, "a.csv"))
    far = '<table:table-cell table:number-columns-repeated="94"/>', ods_cell("x")
    write_ods([*rows, ods_row(*far)])
    assert "and column CQ" in run("score a.ods", fails=True).stderr


def test_a_mixed_column_and_long_numbers_pass_through_a_workbook(run):
    table = drawn()
    table["answer"] = np.resize(np.array([1, 2.5, "1,2", "007", "1.234"], object), len(table))
    table["long"] = np.resize([12345678901.25, 123456789012, 1.5], len(table))
    table.to_excel("a.xlsx", index=False)
    run("score a.xlsx --ignore answer,long -o o.csv")
    found = pd.read_csv("o.csv", dtype=str)
    assert found["answer"][:5].tolist() == ["1", "2.5", "1,2", "007", "1.234"]
    assert found["long"][:3].tolist() == ["12345678901.25", "123456789012", "1.5"]


def test_number_features_of_a_workbook_reach_parquet_as_numbers(run):
    edited(table := drawn(), lambda sheet: sheet.cell(4, 2, "n/a"))
    run("score a.xlsx -o o.parquet")
    assert_allclose(pd.read_parquet("o.parquet")["amount"], [np.nan, *table["amount"][1:]])


@pytest.mark.parametrize("style", ["[h]:mm:ss", "h:mm"])
def test_typed_hours_run_to_24(run, style):
    book, hours = openpyxl.Workbook(), np.arange(96) % 24 + 1
    days = pd.date_range("2024-01-01", periods=4).repeat(24)
    table = pd.DataFrame(
        {"day": days.date, "hour": [f"{h:02}:00:00" for h in hours], "n": hours % 7}
    )
    table.to_csv("a.csv", index=False)
    book.active.append(list(table))
    for day, hour in zip(table["day"], hours.tolist(), strict=True):
        book.active.append([day, hour / 24, hour % 7])
        book.active.cell(book.active.max_row, 2).number_format = style
    book.save("a.xlsx")
    for name in "a.csv", "a.xlsx":
        run(f"flows {name} --time day,hour --count n --step 1h -o {name}.csv")
    assert Path("a.xlsx.csv").read_text() == Path("a.csv.csv").read_text()
    assert scored(run, "a.csv a.xlsx")["hour"].tolist() == table["hour"].tolist() * 2


def test_a_merged_year_is_a_title_and_a_remark_below_is_no_row(run):
    def edit(sheet):
        sheet["B1"] = 2024
        sheet.merge_cells("B1:E1")
        sheet.cell(sheet.max_row + 2, 2, "Source: the city")

    edited(table := drawn(), edit)
    table.to_csv("a.csv", index=False)
    Path("b.csv").write_text(
        Path("a.csv").read_text("utf-8") + ",,,\nSource: the city,,,\n", "utf-8"
    )
    for name in "a.xlsx", "b.csv":
        pd.testing.assert_frame_equal(scored(run, name), scored(run, "a.csv"))
        assert "1 note below the table skipped" in run(f"score {name}").stdout
        assert len(scored(run, f"{name} --last-row keep")) == len(table) + 1


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_date_can_be_marked_as_missing(run, name):
    table = drawn()
    table["end"] = pd.date_range("2024-01-01", periods=len(table), unit="us")
    scores = []
    for marker in pd.NaT, pd.Timestamp("9999-12-31"):
        table.loc[3, "end"] = marker
        table.to_csv("a.csv", index=False)
        table.to_parquet("a.parquet")
        scores.append(scored(run, f"{name} --missing 9999-12-31")["outlier_score"])
    assert_allclose(*scores)


def test_the_top_rows_of_any_column_type_are_written(run):
    pytest.importorskip("pyarrow", "21", "older ones write no views to Parquet")
    table = pa.table(drawn())
    pq.write_table(table.append_column("view", table["note"].cast(pa.string_view())), "a.parquet")
    run("score a.parquet --only-top 3 -o o.csv")
    assert (found := pd.read_csv("o.csv"))["view"].tolist() == found["note"].tolist()


def test_every_stray_word_of_a_row_reaches_a_typed_output(run):
    table = drawn().astype({"amount": object, "items": object})
    table.loc[5, ["amount", "items"]] = "plenty", "oops"
    table.to_csv("a.csv", index=False)
    run("score a.csv -o o.parquet")
    reason = pd.read_parquet("o.parquet")["outlier_reason"][5]
    assert "amount = plenty" in reason and "items = oops" in reason
