import errno
import gzip
import io
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

import fastoutlier
from fastoutlier import KNN, LOF, load, save
from fastoutlier._names import DETECTORS
from fastoutlier.tables import typed_files


@pytest.fixture
def orders(run):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "order": [f"A{n:03}" for n in range(300)],
            "day": pd.date_range("2024-01-01", periods=300).strftime("%Y-%m-%d"),
            "amount": random.normal(2000, 300, 300).round(2),
            "weight": random.normal(5, 1, 300).round(2),
            "city": random.choice(["Köln", "Oslo"], 300),
            "fraud": 0,
        }
    )
    table.loc[41, ["weight", "fraud"]] = 40, 1
    table.to_csv("orders.csv", index=False)
    return table


def features(table, like):
    numbers = table[["amount", "weight"]] / like[["amount", "weight"]].std(ddof=0)
    others = [table["city"] == "Köln", table["city"] == "Oslo", ~table["city"].isin(like["city"])]
    return np.column_stack([numbers, *others])


def results(name="out.csv"):
    if name.endswith(".parquet"):
        return pd.read_parquet(name)
    return pd.read_csv(name, engine="pyarrow")


def test_the_summary_counts_the_two_tiers_apart(run):
    X = np.random.default_rng(0).normal(size=(2000, 3))
    pd.DataFrame(X, columns=[*"abc"]).to_csv("clean.csv", index=False)
    assert re.search(r"Nothing is clear.* The \d+ possible", run("score clean.csv -d knn").stdout)
    X[:2] = [[50, 0, 0], [0, 70, 0]]
    pd.DataFrame(X, columns=[*"abc"]).to_csv("wrong.csv", index=False)
    printed = run("score wrong.csv -d knn --top 3").stdout
    total = int(re.search(r"(\d+) outliers", printed)[1])
    assert re.search(rf"\n2 clear, scoring above [\d.]+, and {total - 2} possible", printed)
    assert [line.split()[2] for line in printed.splitlines()[-3:]] == ["clear", "clear", "possible"]
    assert "0 outliers" in run("score wrong.csv --contamination 0").stdout


def test_score_writes_each_row_and_explains_the_top(run, orders):
    printed = run("score orders.csv -d lof -k 10 --label fraud -o out.csv").stdout
    expected = LOF(10).fit(features(orders, orders))
    assert list(results().columns) == [
        *orders.columns,
        "outlier_score",
        "is_outlier",
        "outlier_reason",
    ]
    assert_allclose(results()["outlier_score"], expected.outlier_scores_)
    assert_array_equal(results()["is_outlier"], expected.labels_ < 0)
    lines = zip(
        *(Path(n).read_bytes().splitlines() for n in ("orders.csv", "out.csv")), strict=True
    )
    assert all(new.startswith(old + b",") for old, new in lines)
    for part in (
        "scaled: amount, weight",
        "encoded: city (2 values)",
        "left out, dates: day",
        "left out, label: fraud",
        "ROC AUC 1.000",
    ):
        assert part in printed
    top = printed.split("what sets it apart\n")[1].split()
    assert (top[:2], top[3:7]) == (["42", "A041"], ["clear", "weight", "=", "40.0"])
    assert top[7:9] == ["(usually", "about"]
    assert 5 < float(top[9].strip("),")) < 8


@pytest.mark.parametrize("detector", DETECTORS)
def test_a_saved_model_gives_the_scores_of_a_direct_run(run, orders, detector):
    run(f"score orders.csv -d {detector} --ignore fraud -o direct.csv")
    run(f"fit orders.csv -d {detector} --ignore fraud -o model.fo")
    run("score orders.csv --model model.fo -o out.csv")
    assert results().equals(results("direct.csv"))
    if detector != "slom":  # which takes the odd column for a part of the place
        assert results()["outlier_score"][41] == results()["outlier_score"].max()


def test_every_kind_of_file_gives_the_same_scores(run, orders):
    command = "-d lof --columns amount,weight,city"
    expected = results(run(f"score orders.csv {command} -o a.csv") and "a.csv")["outlier_score"]
    german = orders.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    Path("german.CSV").write_bytes(f"\ufeffBericht;;;;;\r\n\r\n{german};;;;;\r\n".encode())
    orders.to_csv("a.tsv.gz", sep="\t", index=False)
    orders.astype({"city": "category"}).to_parquet("a.parquet")
    np.savez("a.npz", amount=orders["amount"], weight=orders["weight"], city=list(orders["city"]))
    for name in "german.CSV", "a.tsv.gz", "a.parquet", "a.npz":
        run(f"score {name} {command} -o out.parquet")
        assert_array_equal(results("out.parquet")["outlier_score"], expected)
        assert_array_equal(results("out.parquet")["amount"], orders["amount"])
    piped = run(f"score - {command} -o -", stdin=gzip.compress(Path("orders.csv").read_bytes()))
    assert piped.stdout_bytes == Path("a.csv").read_bytes()
    assert "standard input: 300 rows" in piped.stderr


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_model_streams_files_whose_columns_differ(run, orders, monkeypatch, jobs):
    monkeypatch.setattr(typed_files, "_BATCH_CELLS", 1)
    run("fit orders.csv -d lof --label fraud -o model.fo")
    new = pd.concat([orders] * 4, ignore_index=True)
    new["amount"] += np.arange(1200) / 7
    new.loc[1100, ["city", "weight"]] = "Rome", 90
    new[:1000].to_parquet("one.parquet")
    second = new[1000:].drop(columns="day").assign(note="hi").iloc[:, ::-1]
    second.rename(columns=str.upper).to_csv("two.csv", index=False)
    printed = run(
        f"score one.parquet two.csv -m model.fo -j {jobs} --label fraud -o out.parquet"
    ).stdout

    expected = -LOF().fit(features(orders, orders)).score_samples(features(new, orders))
    out = results("out.parquet")
    assert_allclose(out["outlier_score"], expected)
    assert out[["order", "amount"]].equals(new[["order", "amount"]])
    assert (out["day"].isna().sum(), out["NOTE"].isna().sum()) == (200, 1000)
    assert "1 row with a category new to the model" in printed
    assert printed.split("apart\n")[1].split()[:3] == ["two.csv", "101", "A200"]
    assert f"ROC AUC {roc_auc_score(new['fraud'], expected):.3f}" in printed
    for frame in new, pl.from_pandas(new):
        assert_array_equal(load("model.fo").outlier_scores(frame), out["outlier_score"])


def test_rows_with_gaps_keep_their_place(run, orders):
    orders.loc[3, "amount"], orders.loc[7, "city"] = np.nan, None
    orders.to_csv("gaps.csv", index=False)
    for detector in "knn", "auto":
        assert (
            "2 rows with a missing value" in run(f"score gaps.csv -d {detector} -o out.csv").stdout
        )
        model = fastoutlier.TableModel(KNN()) if detector == "knn" else fastoutlier.AutoDetector()
        assert_array_equal(results()["outlier_score"], model.fit(orders).outlier_scores_)
        assert results()["order"].equals(orders["order"])
        assert results()["amount"].isna().sum() == 1
    save(model, "auto.fo")
    run("score gaps.csv -m auto.fo -o same.csv")
    assert results("same.csv").equals(results())


def test_vectors_beside_a_matrix_are_no_features(run):
    X = np.random.default_rng(0).normal(size=(50, 3))
    np.savez("data.npz", X=X, y=np.arange(50) % 2)
    run("score data.npz -d knn -k 3 --scale none --param method=mean -o out.csv")
    assert_array_equal(results()["outlier_score"], KNN(3, method="mean").fit(X).outlier_scores_)


def test_cosine_is_not_centred_and_scores_a_zero_row(run):
    X = np.random.default_rng(0).normal(3, size=(50, 3))
    np.save("data.npy", X)
    run("score data.npy -d knn --metric cosine -o out.csv")
    assert_array_equal(results()["outlier_score"], KNN(metric="cosine").fit(X).outlier_scores_)
    np.save("data.npy", X * (np.arange(50) != 4)[:, None])
    run("score data.npy -d knn --metric cosine -o zero.csv")
    assert results("zero.csv")["outlier_score"][4] == 1


def test_a_detector_saved_from_python_scores_files(run, orders):
    save(detector := LOF().fit(orders[["weight", "amount"]]), "named.fo")
    run("score orders.csv -m named.fo --threshold 3 -o out.csv")
    assert_array_equal(results()["outlier_score"], detector.outlier_scores_)
    assert_array_equal(results()["is_outlier"], detector.outlier_scores_ > 3)
    save(LOF().fit(orders[["weight", "amount"]].to_numpy()), "plain.fo")
    np.save("wide.npy", np.ones((2, 3)))
    assert "more unnamed columns" in run("score wide.npy -m plain.fo", fails=True).stderr


def test_earlier_results_are_kept_but_not_used(run, orders):
    run("score orders.csv -d lof -o first.csv")
    run("score first.csv -d lof -o out.csv")
    assert results()["input_outlier_score"].equals(results()["outlier_score"])


@pytest.mark.parametrize(
    ("labels", "option", "heading"),
    [
        (("normal", "smurf", "teardrop"), "", "2 of 300 rows are not 'normal'"),
        ((1, -1, -1), "", "2 of 300 rows are not '1'"),
        (("cat", "dog", "eel"), "--normal cat --normal DOG", "1 of 300 rows are not 'cat', 'dog'"),
    ],
)
def test_labels(run, orders, labels, option, heading):
    orders.assign(fraud=[labels[0]] * 298 + list(labels[1:])).to_csv("a.csv", index=False)
    assert heading in run(f"score a.csv -d knn --label fraud {option}").stdout


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("score absent.csv", "absent.csv: No such file"),
        ("score .", ".: Is a directory"),
        ("score stray.csv", "stray.csv, line 5, column 'weight': 'inf' is infinite"),
        ("score orders.csv stray.csv -m model.fo", "stray.csv, line 5, column 'weight'"),
        ("score orders.csv short.csv -m model.fo", "short.csv has no column 'weight'"),
        ("score orders.csv --ignore wieght", "no column 'wieght'. Its columns are 'order'"),
        ("score orders.csv --label order", "Say which are inliers with --normal"),
        ("score orders.csv --label fraud --normal yes", "No 'fraud' is 'yes'"),
        ("score orders.csv -m model.fo --label city", "uses 'city' as a feature"),
        ("score orders.csv -m model.fo -k 5", "--neighbors was settled"),
        ("score orders.csv -m orders.csv", "not a fastoutlier model"),
        ("score orders.csv -d pcod -k 5", "takes no --neighbors"),
        ("score orders.csv -d lof --param size=1", "--param needs NAME=VALUE"),
        ("score orders.csv -d bagging --param estimator=knn", "--param needs NAME=VALUE"),
        ("score orders.csv --threshold 2 --contamination 0.1", "not both"),
        ("score orders.csv -k 0", "Invalid value"),
        ("score orders.csv --plot a.bmp", "must end in .png"),
        ("score orders.csv -o orders.csv", "also an input"),
        ("score orders.csv -o a.xlsx", "must end in .csv"),
        ("score orders.csv -o nowhere/a.csv", "folder doesn't exist"),
        ("fit orders.csv -o out.csv", "fit writes a model"),
    ],
)
def test_errors_are_short_and_change_nothing(run, orders, command, message):
    run("fit orders.csv -d lof --label fraud -o model.fo")
    stray = orders.astype({"weight": object})
    stray.loc[3, "weight"] = "inf"
    stray.to_csv("stray.csv", index=False)
    orders.drop(columns="weight").to_csv("short.csv", index=False)
    Path("out.csv").write_text("old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in run(command + " -o out.csv" * (" -o " not in command), fails=True).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_full_disk(run, orders, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "full")

    Path("out.parquet").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    assert "out.parquet: No space" in run("score orders.csv -o out.parquet", fails=True).stderr
    assert Path("out.parquet").read_text() == "old"


def test_cells_cannot_steer_the_terminal_or_a_spreadsheet(run, orders):
    orders.loc[41, "order"] = "=cmd()\x1b]0;x\x07"
    orders.to_csv("a.csv", index=False)
    assert r"=cmd()\x1b]0;x\x07" in run("score a.csv -d lof -o out.csv").stdout
    assert results()["order"][41].startswith("'=cmd()")


def test_progress_and_warnings_go_to_standard_error(run, orders):
    result = run("score orders.csv -d lof -k 400 --progress -o -")
    assert len(pd.read_csv(io.StringIO(result.stdout))) == 300
    assert "Reading" in result.stderr
    assert "Warning: n_neighbors=400 needs more" in result.stderr


@pytest.mark.parametrize("options", ["-d pcod --columns amount,weight", "-m model.fo"])
def test_plot(run, orders, options):
    run("fit orders.csv -d lof -o model.fo")
    run(f"score orders.csv {options} --plot out.svg")
    assert ("cliques" in Path("out.svg").read_text()) == ("pcod" in options)
    assert "threshold" in Path("out.svg").read_text()


def test_help_imports_nothing_heavy():
    root = Path(fastoutlier.__file__).parents[1]
    command = [sys.executable, "-X", "importtime", "-m", "fastoutlier", "score", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True, cwd=root)
    assert "--model" in result.stdout
    assert "numpy" not in result.stderr


def test_kdd_runs_as_it_is(run, data_folder):
    printed = run(f"score {data_folder}/kdd/kddcup99_10percent.csv.gz --label label").stdout
    assert "protocol_type (3 values), service (66 values), flag (11 values)" in printed
    assert "in 494,021 rows" in printed


def test_p_values_and_a_new_share_for_a_saved_model(run):
    X = np.random.default_rng(0).normal(size=(400, 3))
    np.save("rows.npy", X)
    run("fit rows.npy -d knn -o model.fo")
    run("score rows.npy --model model.fo --contamination 0.1 --p-values -o out.csv")
    out = pd.read_csv("out.csv")
    assert out["is_outlier"].sum() == 40
    assert_allclose(out["outlier_p_value"], fastoutlier.load("model.fo").p_values(X))
    assert (
        "left out, an earlier result: outlier_score, is_outlier, outlier_p_value"
        in run("score out.csv").output
    )
    assert "needs -o" in run("score rows.npy --p-values", fails=True).stderr


@pytest.mark.parametrize("detector", ["auto", "knn"])
def test_a_stray_word_is_counted_and_named(run, orders, detector):
    run(f"fit orders.csv -d {detector} -o model.fo")
    orders = orders.astype({"amount": object})
    orders.loc[3, "amount"] = "plenty"
    orders.to_csv("stray.csv", index=False)
    for options in f"-d {detector} -o out.csv", "-m model.fo --plot out.png -o out.parquet":
        printed = run(f"score stray.csv {options}").stdout
        assert "1 row with a stray word" in printed
        assert re.search(r"clear +amount = plenty \(not a number\)", printed)
        assert results(options.split()[-1])["is_outlier"][3]
    assert results()["amount"][3] == "plenty"


def test_dates_and_times_are_shown_as_such(run, orders):
    orders["took"] = pd.to_timedelta(np.random.default_rng(0).integers(600, 900, 300), "s")
    orders.loc[5, "day"], orders.loc[6, "day"] = "2199-01-01", "soon"
    orders.loc[8, "took"] = pd.Timedelta("-30h")
    orders.to_csv("dates.csv", index=False)
    printed = run("score dates.csv").stdout
    for part in (
        "dates and times: day, took",
        "day = 2199-01-01 (usually about 202",
        "day = soon (not a date)",
        "took = -1 days 06:00:00 (usually about 00:1",
    ):
        assert part in printed


@pytest.mark.parametrize("detector", ["auto", "knn"])
def test_vectors_are_read_from_every_file_that_can_hold_them(run, detector):
    random = np.random.default_rng(0)
    X = random.normal(0, 0.1, (80, 70)).round(6)
    prices = [*random.normal(50, 5, 79).round(2).tolist(), "ask"]
    frame = pd.DataFrame({"price": prices, "text": list(X)})
    frame.to_json("a.jsonl", orient="records", lines=True)
    frame.astype({"price": str}).to_parquet("a.parquet")
    np.save("a.npy", X.astype(np.float16))
    assert (
        "vectors: text (70 numbers)"
        in run(f"score a.parquet -d {detector} --plot out.png -o a.csv").stdout
    )
    run(f"score a.jsonl -d {detector} -o out.csv")
    assert_allclose(results()["outlier_score"], results("a.csv")["outlier_score"])
    assert "embedding: column1, " in run(f"score a.npy -d {detector}").stdout
