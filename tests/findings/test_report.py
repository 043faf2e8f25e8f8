import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import fastoutlier as fo


def orders(n=3000, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"items": rng.integers(1, 9, n), "grams": rng.normal(900, 80, n)})
    frame["amount"] = 20 * frame["items"] + rng.normal(0, 3, n)
    frame["fee"], frame["shop"] = rng.normal(5, 1, n), rng.choice([*"abcdefghijklmnop"], n)
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n), "h")
    return frame.set_axis([f"o{at}" for at in range(n)])


def line_of(found, labels):
    (line,) = set(found.rows["cause"][labels])
    return found.causes.loc[line]


@pytest.mark.parametrize(
    "model", [fo.AutoDetector(), fo.TableModel(fo.KNN(400))], ids=["auto", "knn"]
)
@pytest.mark.parametrize("factor", [100, 1000])
def test_three_causes_get_a_line_each(model, factor):
    frame = orders()
    rows = np.split(
        frame.index[np.random.default_rng(1).permutation(3000)[:231]].to_numpy(), [1, 31]
    )
    frame.loc[rows[0], "amount"], frame.loc[rows[1], "fee"] = 1499, -999
    frame.loc[rows[2], "grams"] *= factor
    found = fo.report(model.fit(frame), frame)
    lines = [line_of(found, own) for own in rows]
    assert [(line["column"], line["rows"], line["kind"]) for line in lines] == [
        ("amount", 1, "lone"),
        ("fee", 30, "repeated value"),
        ("grams", 200, "factor"),
    ]
    assert lines[0]["reason"].startswith("amount = 1499, where similar rows hold about ")
    assert "fee = -999" in lines[1]["reason"] and f"{factor:,} times" in lines[2]["reason"]
    assert found.causes["rows"].sum() == len(found.rows) == (model.labels_ < 0).sum()
    assert found.rows["outlier_score"].is_monotonic_decreasing


@pytest.mark.parametrize("n_wrong", [30, 100, 400])
@pytest.mark.parametrize("factor", [100, 1000])
def test_a_batch_in_a_larger_unit_is_clear_and_has_its_own_line(factor, n_wrong):
    frame = orders()
    rows = frame.index[np.random.default_rng(1).permutation(3000)[:n_wrong]]
    frame.loc[rows, "grams"] /= factor
    line = line_of(fo.report(fo.AutoDetector().fit(frame), frame), rows)
    assert (line["kind"], line["rows"], line["clear"]) == ("factor", n_wrong, n_wrong)


def test_a_clear_contradiction_is_not_buried_among_faint_rows():
    frame = orders()[["items", "amount"]]
    frame.loc["o8"] = 1, 150
    frame.loc[frame.index[frame["items"] == 7][:10], "amount"] = np.linspace(151, 152, 10)
    found = fo.report(fo.AutoDetector().fit(frame), frame)
    assert (found.rows["cause"]["o8"], found.causes["kind"][0]) == (0, "lone")


def test_a_heavy_tail_is_no_wrong_unit():
    frame = pd.DataFrame(np.random.default_rng(0).lognormal(0, 1.5, (5000, 3)))
    kinds = fo.report(fo.AutoDetector().fit(frame), frame).causes["kind"]
    assert len(kinds) and not {"factor", "repeated value"} & set(kinds)


@pytest.mark.parametrize("kind", ["period", "one category"])
def test_rows_that_are_wrong_in_many_ways_are_told_by_what_they_share(kind):
    new, rng = orders(seed=2), np.random.default_rng(3)
    rows = new.index[1000:1060] if kind == "period" else new.index[new["shop"] == "c"]
    for row, column in zip(rows, rng.choice(["grams", "fee", "amount"], len(rows)), strict=True):
        new.loc[row, column] += rng.choice([-1, 1]) * rng.uniform(9, 14) * new[column].std()
    line = line_of(
        fo.report(
            fo.TableModel(fo.KNN()).fit(orders())
            if kind != "period"
            else fo.AutoDetector().fit(orders()),
            new,
        ),
        rows,
    )
    assert line["kind"] == kind
    assert ("2024-02-11" if kind == "period" else "shop = c") in line["reason"]


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_any_frame_gives_the_same_findings_and_keeps_its_words(convert):
    frame = orders(600).reset_index(drop=True)
    model = fo.AutoDetector().fit(frame)
    frame["fee"] = frame["fee"].round(2).astype(str).mask(frame.index == 7, "<b>n.v.t</b>")
    found = fo.report(model, convert(frame))
    pd.testing.assert_frame_equal(found.rows, fo.report(model, frame).rows)
    assert found.rows.loc[7, "reason"] == "fee = <b>n.v.t</b>, which is not a number"
    assert "<b>" not in found._repr_html_()


@pytest.mark.parametrize("name", sorted(fo._names.DETECTORS.values()))
def test_every_detector_reports_its_own_rows_and_new_ones(name):
    X = np.random.default_rng(0).normal(size=(300, 4))
    X[5, 3] = 40
    detector = getattr(fo, name)(contamination=0.02).fit(X)
    own, new = fo.report(detector, X).rows, fo.report(detector, X[::-1]).rows
    assert own.loc[5, ["column", "value"]].tolist() == [
        "3" if name != "AutoDetector" else "column4",
        40,
    ]
    assert_array_equal(sorted(own.index), np.flatnonzero(detector.labels_ < 0))
    assert_allclose(new["outlier_score"][299 - own.index], own["outlier_score"])
    assert fo.report(detector, X[:0]).verdict == "Nothing is flagged among 0 rows."


@pytest.mark.parametrize("form", ["embedding", "sparse", "precomputed"])
def test_without_columns_the_nearest_normal_rows_are_given(form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 6)) @ rng.normal(size=(6, 96))
    X[9] = 6 * rng.normal(size=96)
    rows = {"embedding": X, "sparse": sparse.csr_array(X), "precomputed": cdist(X, X)}[form]
    detector = fo.KNN(metric="precomputed" if form == "precomputed" else "euclidean").fit(rows)
    top = fo.report(detector, rows).rows.iloc[0]
    order = cdist(X[9:10], X)[0].argsort()
    assert top.name == 9 and top["expected"] == order[detector.labels_[order] > 0][:3].tolist()


def test_near_copies_in_an_embedding_are_one_cause():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 6)) @ rng.normal(size=(6, 96))
    X[:12] = 6 * rng.normal(size=96) + 0.01 * rng.normal(size=(12, 96))
    line = line_of(fo.report(fo.KNN().fit(X), X), [*range(12)])
    assert (line["kind"], line["rows"]) == ("near copies", 12)


def test_the_faults_of_i94_are_among_the_first_causes(data_folder):
    frame = pd.read_csv(data_folder / "traffic/i94.csv.gz", keep_default_na=False)
    found = fo.report(fo.AutoDetector().fit(frame), frame)
    for is_faulty in frame["temp"] == 0, frame["rain_1h"] > 9000:
        line = line_of(found, frame.index[is_faulty])
        assert line["rows"] == is_faulty.sum() and line.name < 5
