import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from numpy.testing import assert_array_equal

from fastoutlier import FlowDetector, load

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


def vehicle_files():
    """The names of two sites' files for two days, in turn."""
    rng, names = np.random.default_rng(0), []
    for day, site in product((1, 2), "AB"):
        seconds = pd.to_timedelta(np.sort(rng.integers(86_400, size=3000)), "s")
        names.append(f"{site}{day}.csv")
        rows = pd.DataFrame({"when": pd.Timestamp(2024, 1, day) + seconds, "site": site})
        rows.to_csv(names[-1], index=False)
    return names


def test_sites_given_in_turn_lose_no_row(run):
    total = 0
    for name in vehicle_files():
        flush = "--flush" * (name == "B2.csv")
        result = run(f"flows {name} --time when --location site --state s.fo -o o.csv {flush}")
        assert not result.stderr
        total += pd.read_csv("o.csv")["observed"].sum()
    assert total == 12_000


def test_a_second_run_on_one_state_waits_for_the_first(run):
    first, second = vehicle_files()[:2]
    run(f"flows {first} --time when --location site --state first.fo")
    command = f"flows {second} --time when --location site --state s.fo"
    with ThreadPoolExecutor(1) as pool:
        with FileLock("s.fo.lock"):
            waiting = pool.submit(run, command)
            assert wait([waiting], timeout=1).not_done
            Path("first.fo").rename("s.fo")
        waiting.result()
    assert load("s.fo").state.labels.tolist() == ["A", "B"]


@pytest.mark.parametrize("output", ["out.csv", "-"])
def test_a_run_whose_standard_output_fails_changes_nothing(run, counts, output):
    reader, writer = os.pipe()
    os.close(reader)
    arguments = f"flows counts.csv {COLUMNS} --state s.fo --plot p.png -o {output}".split()
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-m", "fastoutlier", *arguments]
    result = subprocess.run(command, stdout=writer, env=environment, check=False)
    os.close(writer)
    assert result.returncode == 1
    assert set(os.listdir()) <= {"counts.csv", "s.fo.lock"}


@pytest.mark.parametrize(
    "name",
    [
        lambda hour: str(hour),
        lambda hour: f"HR_{hour + 1}",
        lambda hour: f"{hour:02}:00",
        lambda hour: f"H{hour:02}00",
        lambda hour: f"{hour}-{hour + 1}",
        lambda hour: f"{hour % 12 or 12}:00-{(hour + 1) % 12 or 12}:00{'AP'[hour > 10]}M",
    ],
)
def test_a_column_for_each_hour(run, counts, name):
    hourly = counts.groupby([counts["when"].dt.floor("h"), "site"])["cars"].sum().reset_index()
    hourly.to_csv("long.csv", index=False)
    keys = {"day": hourly["when"].dt.date, "hour": hourly["when"].dt.hour}
    wide = hourly.assign(**keys).pivot(index=["day", "site"], columns="hour", values="cars")
    wide.rename(columns=name).assign(total=wide.sum(axis=1)).to_csv("wide.csv")
    run(f"flows long.csv {COLUMNS} --warmup 14D -o expected.csv")
    wide.rename(columns=name).sort_index(axis=1).to_csv("alphabetical.csv")
    for file in ["wide.csv", "alphabetical.csv"][: 2 if "H" in name(0) else 1]:
        run(f"flows {file} --time day --location site --warmup 14D -o out.csv")
        assert Path("out.csv").read_text() == Path("expected.csv").read_text()


def test_unnamed_columns_are_not_taken_for_hours(run):
    days = pd.date_range("2024-01-01", periods=40).date
    table = pd.DataFrame(np.random.default_rng(0).poisson(50, (40, 24))).assign(day=days)
    table.to_csv("bare.csv", header=False, index=False)
    assert "no header to say" in run("flows bare.csv --time column25", fails=True).stderr


def test_the_list_is_sorted_by_severity_and_a_state_takes_a_new_calendar(run, counts):
    counts.loc[counts["when"].between("2024-03-26 06:00", "2024-03-26 08:59"), "cars"] *= 2
    counts.to_csv("counts.csv", index=False)
    printed = run(f"flows counts.csv {COLUMNS} {SPANS} --state s.fo").stdout
    assert printed.index("Thu 2024-03-28 06:00") < printed.index("Tue 2024-03-26 06:00")
    assert "03-26" not in run(f"flows counts.csv {COLUMNS} {SPANS} --min-windows 2").stdout
    counts[:0].to_csv("none.csv", index=False)
    run(f"flows none.csv {COLUMNS} --state s.fo --holidays US-MN --alarm-rate 0.01")
    settings = load("s.fo").settings
    assert np.datetime64("2024-07-04").view(int) in settings.holidays
    assert settings.alarm_rate == 0.01
    assert "shorter --warmup" in run(f"flows counts.csv {COLUMNS}").stdout
