import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from fastoutlier import FlowDetector, FlowWarning
from tests.flows import traffic

CHANGES = [
    ("Europe/Berlin", "2024-03-31"),
    ("Europe/Berlin", "2024-10-27"),
    ("America/New_York", "2024-11-03"),
    ("America/Santiago", "2024-09-08"),  # midnight is skipped
    ("America/Havana", "2024-11-03"),  # midnight comes twice
    ("Australia/Lord_Howe", "2024-04-07"),  # by half an hour
    ("Asia/Kathmandu", "2024-06-01"),  # no change, but UTC+5:45
]


def around(zone, day, step):
    """A week of times, from one local midnight to another, with the day near its end."""
    first = pd.Timestamp(day) - pd.Timedelta(days=5)
    return pd.date_range(first, first + pd.Timedelta(days=7), freq=step, tz=zone, inclusive="left")


@pytest.mark.parametrize(("window", "step"), [("30min", "15min"), ("3h", "1h"), ("1D", "1D")])
@pytest.mark.parametrize(("zone", "day"), CHANGES)
@pytest.mark.parametrize("per_vehicle", [False, True])
def test_windows_follow_the_local_clock(zone, day, window, step, per_vehicle):
    times = around(zone, day, "5min")
    rows = (times.repeat(10), None) if per_vehicle else (times, np.full(len(times), 10))
    result = FlowDetector(window, step, "0s", seasonal=False).detect(*rows)
    assert result["start"].dt.tz == times.tz
    assert_array_equal(result["start"][1:], result["end"][:-1])
    assert_array_equal(result["observed"], (result["end"] - result["start"]) / pd.Timedelta("30s"))
    local = times.tz_localize(None)
    labels, next_labels = local.floor(window), (local + pd.Timedelta("5min")).floor(window)
    repeats_whole = (local == labels)[1:] & (next_labels != labels)[:-1]
    begins = times[np.append(True, (labels[1:] != labels[:-1]) | repeats_whole)]
    assert_array_equal(result["start"], begins)
    assert "anomaly" not in set(result["status"])
    scored = result.dropna(subset="score")
    assert scored["expected"].to_numpy() == pytest.approx(scored["observed"].to_numpy())


def test_the_repeated_hour_is_two_windows():
    times = around("Europe/Berlin", "2024-10-27", "5min")
    result = FlowDetector().detect(times)
    assert len(result) == 7 * 24 + 1
    assert set(result["observed"]) == {12}


@pytest.mark.parametrize("day", ["2024-03-31", "2024-10-27"])
def test_naive_vehicles_raise_no_alarm_at_a_clock_change_of_a_named_zone(day):
    times = around("Europe/Berlin", day, "5min").tz_localize(None).repeat(50)
    options = {"window": "30min", "warmup": "1D", "seasonal": False}
    assert "anomaly" in set(FlowDetector(**options).detect(times)["status"])
    result = FlowDetector(**options, timezone="Europe/Berlin").detect(times)
    assert "anomaly" not in set(result["status"])
    assert result["observed"].sum() == len(times)
    # As recorded, the times step back in autumn.
    cuts = np.flatnonzero((times >= day) & (times < f"{day} 04:00"))[::200]
    live = FlowDetector(**options, timezone="Europe/Berlin")
    assert_frame_equal(traffic.in_pieces(live, cuts, times), result)


def test_naive_counts_in_the_repeated_hour_are_averaged():
    times = around("Europe/Berlin", "2024-10-27", "15min").tz_localize(None)
    with pytest.warns(FlowWarning, match=r"8 row\(s\) share a time"):
        result = FlowDetector().detect(times, np.full(len(times), 10))
    assert set(result["observed"]) == {40}


FORMS = {
    "list": list,
    "series": lambda times: pd.Series(times, index=np.arange(len(times))[::-1]),
    "text": lambda times: [time.isoformat() for time in times],
    "datetimes": lambda times: times.to_pydatetime(),
    "polars": lambda times: pl.from_pandas(pd.Series(times)),
    "arrow": pa.array,
    "arrow in pandas": lambda times: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(times))),
    "reversed view": lambda times: times[::-1],
}


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_times_gives_the_same_result(form, zone):
    times = around(zone, "2024-10-27", "20min")
    result = FlowDetector(timezone=zone).detect(FORMS[form](times))
    assert_frame_equal(result, FlowDetector(timezone=zone).detect(times))


def test_zoned_times_are_converted_to_the_named_zone():
    times = around("Asia/Kolkata", "2024-06-01", "20min")
    result = FlowDetector(timezone="Asia/Kolkata").detect(times.tz_convert("UTC"))
    assert_frame_equal(result, FlowDetector().detect(times))


def test_changing_offsets_need_a_named_zone():
    summer, winter = "2024-10-27T01:00+02:00", "2024-10-27T04:00+01:00"
    with pytest.raises(ValueError, match="set timezone"):
        FlowDetector().detect([summer, winter])
    detector = FlowDetector()
    detector.update([summer])
    with pytest.raises(ValueError, match="Set timezone"):
        detector.update([winter])


@pytest.mark.parametrize("order", [1, -1])
def test_naive_and_zoned_text_do_not_mix(order):
    times = ["2024-10-27T01:00+02:00", "2024-10-27T04:00"][::order]
    with pytest.raises(ValueError, match="all naive or all zoned"):
        FlowDetector(timezone="Europe/Berlin").detect(times)
