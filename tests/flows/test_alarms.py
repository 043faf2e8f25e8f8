import datetime

import holidays
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from fastoutlier import FlowDetector, incidents, load, save
from tests.flows import traffic


def windows_of(pattern, observed=10.0):
    """Hourly windows: "x" is an anomaly, "-" is missing, and "." is normal."""
    starts = pd.date_range("2024-01-01", periods=len(pattern), freq="h")
    statuses = pd.Series(list(pattern)).map({"x": "anomaly", "-": "missing", ".": "normal"})
    frame = pd.DataFrame({"location": None, "start": starts, "end": starts.shift(1)})
    return frame.assign(observed=observed, expected=100.0, score=1.0, status=statuses)


def test_severity_grows_with_size_and_length():
    (short, long), (large,) = (
        incidents(windows)["severity"] for windows in (windows_of("x.xxx"), windows_of("x", 1.0))
    )
    assert short == pytest.approx(np.log(105 / 15))
    assert long == pytest.approx(3 * short) and large > short


def test_lulls_are_joined_before_short_incidents_are_dropped():
    windows = windows_of("x-x...x..xx.-.--")
    assert incidents(windows)["windows"].tolist() == [1, 1, 1, 2, 2]
    found = incidents(windows, min_windows=2, max_lull="1h")
    assert found["start"].dt.hour.tolist() == [0, 9, 12]
    assert found["end"].dt.hour.tolist() == [3, 11, 16]
    assert found["kind"].tolist() == ["traffic", "traffic", "silent"]


@pytest.mark.parametrize(
    "days_off",
    [
        ["2024-02-19"],
        "2024-01-01, 2024-02-19",
        [datetime.date(2024, 2, 19)],
        pd.DatetimeIndex(["2024-02-19"], tz="Asia/Tokyo"),
        np.array(["2024-02-19"], "M8[D]"),
        holidays.US(years=1999),
        "us-mn",
    ],
)
def test_a_holiday_is_compared_with_days_off(days_off, tmp_path):
    def holiday(times):
        return np.where(times.normalize().isin(pd.to_datetime(["2024-02-19"])), 0.6, 1)

    times, counts = traffic.counts(35, start="2024-01-16", factor=holiday)
    assert (FlowDetector().detect(times, counts)["status"][-24:] == "anomaly").sum() > 15
    save(FlowDetector(holidays=days_off), tmp_path / "state.fo")
    assert set(load(tmp_path / "state.fo").detect(times, counts)["status"][-24:]) == {"normal"}


def test_a_holiday_stays_out_of_the_weekdays_libraries():
    times, counts = traffic.counts(40)
    results = []
    for factor in 1, 0.8:
        changed = np.where(times.normalize() == "2024-01-31", factor * counts, counts)
        detector = FlowDetector(holidays=["2024-01-31"], adapt=False, smooth=False, threshold=99)
        results.append(detector.detect(times, changed).set_index("start").loc["2024-02-05":])
    assert_frame_equal(*results)


@pytest.mark.parametrize("weekend", [("Fri", "Sat"), "friday,saturday", [4, 5]])
def test_another_weekend(weekend):
    times, counts = traffic.counts(60)
    usual = FlowDetector().detect(times, counts)
    shifted = FlowDetector(weekend=weekend).detect(times - pd.Timedelta(days=1), counts)
    assert_frame_equal(shifted[["score", "status"]], usual[["score", "status"]])


@pytest.mark.parametrize("rate", [0.005, 0.02, 0.2])
@pytest.mark.parametrize(("flow", "step"), [(5, "5min"), (200, "15min"), (1000, "1h")])
def test_the_alarm_rate_is_met_on_clean_traffic(rate, flow, step):
    result = FlowDetector(alarm_rate=rate).detect(*traffic.counts(365, flow, step, seed=7))
    assert rate / 2 < (result["status"][28 * 24 :] == "anomaly").mean() < 2 * rate


@pytest.mark.parametrize(
    "options",
    [
        {"alarm_rate": 0},
        {"alarm_rate": 0.01, "threshold": 2},
        {"holidays": "Atlantis"},
        {"holidays": "US-XX"},
        {"holidays": [20240101]},
        {"holidays": ["1/2/2024"]},
        {"holidays": "US", "seasonal": False},
        {"weekend": "S"},
        {"weekend": [7]},
        {"timezone": "+05:3"},
    ],
)
def test_bad_settings_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        FlowDetector(**options)


@pytest.mark.filterwarnings("ignore::fastoutlier.FlowWarning")
def test_the_closure_of_i94_ranks_first(data_folder):
    rows = pd.read_csv(data_folder / "traffic" / "i94.csv.gz")
    calendar = holidays.US(subdiv="MN")
    for days_off in None, calendar:
        windows = FlowDetector(holidays=days_off).detect(rows["date_time"], rows["traffic_volume"])
        top = incidents(windows).nlargest(20, "severity")
        assert top["start"].iloc[0].date() == datetime.date(2016, 7, 23)
    assert sum(start in calendar for start in top["start"]) <= 5
