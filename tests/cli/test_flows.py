from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fastoutlier import FlowDetector

SPANS = "--step 15min --window 3h --warmup 14D"
COLUMNS = "--time when --count cars --location site"


@pytest.fixture
def counts(run):
    times = pd.date_range("2024-03-11", periods=96 * 24, freq="15min")
    table = pd.DataFrame({"when": times.repeat(2), "site": ["007", "North"] * len(times)})
    table["cars"] = np.random.default_rng(0).poisson(60, len(table))
    jam = (table["site"] == "North") & table["when"].between("2024-03-28 06:00", "2024-03-28 11:59")
    table.loc[jam, "cars"] //= 6
    table.to_csv("counts.csv", index=False)
    return table


def test_flows_writes_the_detectors_frame_and_prints_incidents(run, counts):
    printed = run(f"flows counts.csv {COLUMNS} {SPANS} -o out.parquet --plot out.png").stdout
    detector = FlowDetector("3h", "15min", "14D")
    expected = detector.detect(counts["when"], counts["cars"], counts["site"])
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), expected, check_dtype=False)
    assert "North Thu 2024-03-28 06:00 2024-03-28 12:00 below" in " ".join(printed.split())
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


def test_other_spellings_give_the_same_windows(run, counts):
    run(f"flows counts.csv {COLUMNS} {SPANS} -o clean.csv")
    assert "\n007,2024-03-11 00:00:00,2024-03-11 03:00:00," in Path("clean.csv").read_text()
    counts.to_csv("german.csv", sep=";", date_format="%d.%m.%Y %H:%M", index=False)
    counts.to_csv("bare.csv", header=False, date_format="%m/%d/%Y %I:%M %p", index=False)
    apart = counts.assign(day=counts["when"].dt.date, clock=counts["when"].dt.time)
    apart.loc[0, "site"], apart.loc[1, "site"] = " 007", "NORTH"
    apart.to_csv("apart.csv", index=False)
    counts.to_parquet("typed.parquet")
    for arguments in (
        f"german.csv {COLUMNS}",
        "bare.csv --time 1 --location 2 --count 3",
        "apart.csv --time day,clock --count cars --location site",
        f"typed.parquet {COLUMNS}",
    ):
        run(f"flows {arguments} {SPANS} -o out.csv")
        assert Path("out.csv").read_text() == Path("clean.csv").read_text()


def test_state_carries_a_feed_between_runs(run, counts):
    run(f"flows counts.csv {COLUMNS} {SPANS} -o whole.csv")
    parts = []
    for rows, options in (counts[:3001], SPANS), (counts[:0], ""), (counts[3001:], "--flush"):
        rows.to_csv("part.csv", index=False)
        run(f"flows part.csv {COLUMNS} {options} --state feed.fo -o out.csv")
        parts += Path("out.csv").read_text().splitlines()[1:]
    assert sorted(parts) == sorted(Path("whole.csv").read_text().splitlines()[1:])

    saved = Path("feed.fo").read_bytes()
    refused = run(f"flows part.csv {COLUMNS} --window 1h --state feed.fo", fails=True)
    assert "--window 1h is not what feed.fo was started with" in refused.stderr
    assert Path("feed.fo").read_bytes() == saved


def test_a_failed_output_leaves_the_state_behind(run, counts):
    Path("out.csv").mkdir()
    run(f"flows counts.csv {COLUMNS} {SPANS} --state feed.fo -o out.csv", fails=True)
    assert not Path("feed.fo").exists()


def test_marker_time_zone_and_one_row_per_vehicle(run):
    Path("a.csv").write_text(
        "t,n\n2024-07-01T21:00Z,5\n2024-07-01T22:00Z,9999\n2024-07-01T23:00Z,7\n"
    )
    run(
        "flows a.csv --time t --count n --step 1h --missing 9999 "
        "--timezone Europe/Oslo -o out.parquet"
    )
    windows = pd.read_parquet("out.parquet")
    assert windows["start"].dt.hour.tolist() == [23, 0, 1]
    assert_array_equal(windows["observed"], [5, np.nan, 7])
    run("flows a.csv --time t --window 1D -o out.parquet")
    assert pd.read_parquet("out.parquet")["observed"].tolist() == [3]


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        (
            "03/02/2024 10:00,a,1",
            "",
            "line 2, column 'when': '01/02/2024 10:00' could be day-first",
        ),
        ("never,a,1", "--dates day-first", "line 5, column 'when': 'never' is not a day-first"),
        ("13/02/2024 10:00,,1", "", "line 5, column 'site': '' gives no location"),
        ("13/02/2024 10:00,a,many", "", "line 5, column 'cars': 'many' is not a number"),
        ("13/02/2024 10:00,a,1", "--timezone Mars", "Unknown time zone"),
        ("13/02/2024 10:00,a,1", "--step 7min", "step must divide the window"),
        ("13/02/2024 10:00,a,1", "--state a.csv", "also an input"),
    ],
)
def test_errors(run, row, options, message):
    Path("a.csv").write_text("when,site,cars\n" + "01/02/2024 10:00,a,1\n" * 3 + row)
    assert message in run(f"flows a.csv {COLUMNS} {options}", fails=True).stderr


@pytest.mark.parametrize(
    ("arguments", "first_day"),
    [
        ("Dodgers.data --time 1 --count 2 --missing -1", "2005-04-10"),
        ("nyc_taxi.csv --time timestamp --count value --step 30min --window 6h", "2014-07-01"),
        (
            "muenster_bikes.csv.gz --time Datetime --count count --location site "
            "--step 15min --window 3h --timezone Europe/Berlin",
            "2023-01-01",
        ),
    ],
)
def test_public_traffic_files_run_as_they_are(run, data_folder, arguments, first_day):
    run(f"flows {data_folder}/traffic/{arguments} -o out.parquet")
    windows = pd.read_parquet("out.parquet")
    assert windows["start"].min() == pd.Timestamp(first_day)
    assert 0 < (windows["status"] == "anomaly").mean() < 0.1
