from datetime import time, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from tests.flows import traffic

COLUMNS = "--time when --count cars --location site"


def wide_days(n_columns, name):
    cells = np.random.default_rng(0).poisson(9, (3, n_columns))
    table = pd.DataFrame(cells, columns=[name(at) for at in range(n_columns)])
    return table.assign(day=pd.date_range("2024-01-01", periods=3))


@pytest.mark.parametrize("seed", range(24))
def test_long_and_wide_files_give_the_same_windows(run, seed):
    rng = np.random.default_rng(seed)
    minutes, first = [5, 10, 15, 20, 30, 60][seed % 6], rng.integers(2)
    starts = np.arange(first, 1440 // minutes + first)
    names = [
        [f"V{at:02}" for at in starts],
        [f"count {at}" for at in starts],
        [f"{at // 60}:{at % 60:02}" for at in starts * minutes],
        [f"t{at // 60:02}{at % 60:02}" for at in starts * minutes],
    ][seed // 6]
    cells = rng.poisson(rng.uniform(1, 200), (rng.integers(2, 9), len(names)))
    times = pd.date_range("2024-01-01", periods=cells.size, freq=f"{minutes}min")
    pd.DataFrame({"when": times, "cars": cells.ravel()}).to_csv("long.csv", index=False)
    days = times[:: len(names)] + pd.Timedelta(minutes=minutes * int(rng.integers(2)))
    wide = pd.DataFrame(cells, columns=names).assign(day=days, total=cells.sum(axis=1))
    (wide.sort_index(axis=1) if rng.integers(2) else wide).to_csv("wide.csv", index=False)
    run("flows long.csv --time when --count cars -o long.parquet")
    run("flows wide.csv --time day -o wide.parquet")
    windows = pd.read_parquet("wide.parquet")
    pd.testing.assert_frame_equal(windows, pd.read_parquet("long.parquet"))
    assert windows["observed"].tolist() == cells.reshape(-1, 60 // minutes).sum(axis=1).tolist()


@pytest.mark.parametrize("style", ["h:mm", "[h]:mm"])
def test_a_workbook_headed_by_times(run, style):
    table, book = wide_days(24, str), openpyxl.Workbook()
    book.active.append([*map(time, range(1, 24)), timedelta(1), "day"])
    for cell in book.active[1][:24]:
        cell.number_format = style
    for row in table.itertuples(index=False):
        book.active.append(row)
    book.save("a.xlsx")
    run("flows a.xlsx --time day -o out.csv")
    assert pd.read_csv("out.csv")["observed"].tolist() == table.to_numpy()[:, :24].ravel().tolist()


@pytest.mark.parametrize(
    ("n_columns", "name", "message"),
    [
        (92, "V{:02}".format, "92 columns, 'V00' to 'V91', which don't divide a day"),
        (48, lambda at: f"{'NS'[at // 24]}{at % 24}", "'N0' to 'N23' and 'S0' to 'S23'"),
    ],
)
def test_counts_that_would_be_dropped_are_named(run, n_columns, name, message):
    wide_days(n_columns, name).to_csv("a.csv", index=False)
    assert message in run("flows a.csv --time day", fails=True).stderr


def test_days_that_are_counted_as_vehicles_are_told(run):
    wide_days(7, "part{}".format).to_csv("a.csv", index=False)
    assert "counted as one vehicle" in run("flows a.csv --time day").stderr


@pytest.mark.parametrize("clock", [lambda t: t.time, lambda t: t - t.normalize()])
def test_a_typed_date_beside_a_time_of_day(run, clock):
    times, counts = traffic.counts(2, step="1h")
    pd.DataFrame({"date": times.normalize(), "time": clock(times), "n": counts}).to_parquet("a.pq")
    run("flows a.pq --time date,time --count n -o out.parquet")
    assert pd.read_parquet("out.parquet")["start"].tolist() == times.tolist()


@pytest.mark.parametrize("count", ["--count cars", ""])
def test_a_retried_job_loses_nothing_and_counts_nothing_twice(run, count):
    times = traffic.vehicles(2).unique().floor("s").unique()
    rows = pd.DataFrame({"when": times, "cars": 1, "site": "a"})
    rows[:700].to_csv("first.csv", index=False)
    rows[700:].to_csv("second.csv", index=False)
    total = 0
    for name in "first.csv", "second.csv --flush":
        command = f"flows {name} --time when --location site {count} --state s.fo -o out.csv"
        run(command)
        written = Path("out.csv").read_text()
        run(command)
        assert Path("out.csv").read_text() == written
        total += pd.read_csv("out.csv")["observed"].sum()
    assert total == len(rows)
    run(command.replace("second", "first").removesuffix(" -o out.csv"))  # which gives no window
    refused = run(command.replace("second", "first"), fails=True)
    assert "already" in refused.stderr and Path("out.csv").read_text() == written


def test_events_are_printed_written_drawn_and_reported(run):
    times, counts = traffic.counts(40, factor=lambda t: np.where(t.day_of_year == 37, 0.2, 1))
    sites = "<b>North</b>", "=South"
    rows = [pd.DataFrame({"when": times, "cars": counts, "site": site}) for site in sites]
    pd.concat(rows).to_csv("a.csv", index=False)
    files = "--events e.parquet --incidents i.csv --report r.html --plot p.svg"
    period = "--plot-location =south --plot-from 2024-02-05 --plot-to 2024-02-07"
    printed = run(f"flows a.csv {COLUMNS} {files} {period}").stdout
    assert printed.index("2 locations  Tue 2024-02-06") < printed.index("incidents")
    worst = pd.read_parquet("e.parquet").nlargest(1, "severity").iloc[0]
    assert sorted(worst["locations"]) == sorted(sites)
    assert set(pd.read_csv("i.csv")["location"]) == {sites[0], "'=South"}
    page, picture = Path("r.html").read_text(), Path("p.svg").read_text()
    assert "&lt;b&gt;North" in page and "<b>North" not in page and 'class="observed"' in page
    assert "=South" in picture and "North" not in picture
    refused = run(f"flows a.csv {COLUMNS} --plot p.svg --plot-location West", fails=True)
    assert "No window is at 'West'" in refused.stderr
    run(f"flows a.csv {COLUMNS} --events e.csv")
    assert "<b>North</b>; =South" in Path("e.csv").read_text()


@pytest.mark.parametrize("n_axles", [24, 25])
def test_vehicles_with_numbered_columns_are_still_vehicles(run, n_axles):
    times = traffic.vehicles(2)
    axles = {f"axle{at + 1}": 3 for at in range(n_axles)}
    pd.DataFrame({"when": times, **axles}).to_csv("a.csv", index=False)
    run("flows a.csv --time when -o out.csv")
    assert pd.read_csv("out.csv")["observed"].sum() == len(times)
