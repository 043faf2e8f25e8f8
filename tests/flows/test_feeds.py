import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from fastoutlier import FlowDetector, FlowWarning
from tests.flows import traffic

pytestmark = pytest.mark.filterwarnings("error", "ignore:The feed ends inside")


def quick(**options):
    return FlowDetector("1h", "15min", "3D", **options)


def at(*clock_times):
    return pd.to_datetime([f"2024-01-01 {time}" for time in clock_times])


@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([None, "Europe/Berlin"]))
def test_any_split_gives_the_result_of_detect(seed, per_vehicle, zone):
    """Locations come and go, and the feed pauses for hours, days or more than max_gap."""
    rng = np.random.default_rng(seed)
    size = 3000
    gaps = rng.integers(1, 900, size)
    # Pauses lie apart, since a few rows between two long ones would rightly count as strays.
    gaps[np.arange(6) * 450 + rng.integers(100, 300, 6)] = rng.choice([1e4, 1e5, 2e5, 1e6], 6)
    times = pd.Timestamp("2024-10-15", tz=zone) + pd.to_timedelta(gaps.cumsum(), unit="s")
    locations = (np.arange(size) // 700 + rng.integers(2, size=size)) % 4
    counts = None if per_vehicle else rng.choice([np.nan, *range(20)], size)
    options = {"max_gap": "4D", "max_delay": rng.choice([None, "0s", "5h"])}
    whole = FlowDetector("3h", "30min", "2D", **options).detect(times, counts, locations)
    cuts = [*rng.integers(size, size=4), *(np.flatnonzero(gaps > 900) + rng.integers(2))]
    detector = FlowDetector("3h", "30min", "2D", **options)
    pieces = traffic.in_pieces(detector, cuts, times, counts, locations)
    assert_frame_equal(pieces, whole, check_exact=True)
    assert whole["observed"].sum() == (size if per_vehicle else np.nansum(counts))


def test_row_by_row_and_through_pickle():
    times, counts = traffic.counts(4, step="30min")
    detector, parts = quick(), []
    for row in range(len(times)):
        parts.append(detector.update(times[[row]], counts[[row]], "ramp"))
        assert len(parts[-1]) == (row > 0 and row % 2 == 0)
        detector = pickle.loads(pickle.dumps(detector))
    result = pd.concat([*parts, detector.flush()], ignore_index=True)
    assert_frame_equal(result, quick().detect(times, counts, "ramp"), check_exact=True)
    assert detector.flush().empty


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("n_locations", [0, 3])
def test_vehicles_in_any_order_equal_their_counts(unit, n_locations):
    times = traffic.vehicles(6, 100, start="1969-12-29").as_unit(unit)
    rng = np.random.default_rng(0)
    places = rng.integers(n_locations or 1, size=len(times))
    counted = pd.Series(0, [times.floor("15min"), places]).groupby(level=[0, 1]).size()
    steps, where = (counted.index.get_level_values(level) for level in (0, 1))
    expected = quick().detect(steps, counted, where if n_locations else None)
    for order in (np.arange(len(times)), rng.permutation(len(times))):
        result = quick().detect(times[order], None, places[order] if n_locations else None)
        assert_frame_equal(result, expected)


def test_threads_count_every_vehicle():
    seconds = np.random.default_rng(0).integers(100 * 86_400, size=1_200_000)
    result = FlowDetector(n_jobs=3).detect(seconds.astype("M8[s]"), None, seconds % 2)
    assert_array_equal(result["observed"], np.bincount(seconds // 3600 * 2 + seconds % 2))


def test_a_missing_count_is_not_zero_but_a_quiet_step_is():
    times, counts = traffic.counts(5)
    hour = pd.Timestamp("2024-01-05 12:00")
    absent = quick().detect(*(column[times.floor("h") != hour] for column in (times, counts)))
    assert absent.set_index("start").loc[hour, "status"] == "missing"
    assert_frame_equal(
        quick().detect(times, np.where(times.floor("h") == hour, np.nan, counts)), absent
    )
    with pytest.warns(FlowWarning, match="4 negative"):
        negative = quick().detect(times, np.where(times.floor("h") == hour, -1, counts))
    assert_frame_equal(negative, absent)

    records = traffic.vehicles(5, 60)
    quiet = quick().detect(records[records.floor("h") != hour]).set_index("start").loc[hour]
    assert (quiet["observed"], quiet["status"]) == (0, "anomaly")


@pytest.mark.parametrize("feed", ["1min", "5min", "15min", "1h"])
def test_counts_at_any_interval_and_with_holes_raise_no_alarm(feed):
    times, counts = traffic.counts(35, 50, feed)
    kept = np.random.default_rng(0).random(len(times)) > 0.1
    scored = FlowDetector().detect(times[kept], counts[kept]).dropna(subset="score")
    assert len(scored) > 130
    assert (scored["status"] == "normal").mean() > 0.97
    assert (scored["observed"] / scored["expected"]).median() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(("end", "status"), [("12:10", "missing"), ("12:40", "normal")])
def test_a_recording_that_stops_within_a_window_is_no_drop_in_flow(end, status):
    records = traffic.vehicles(5, 200)
    records = records[records < f"2024-01-05 {end}"]
    result = quick().detect(records)
    assert result["status"].iloc[-1] == status
    assert result["observed"].sum() == len(records)


def test_repeated_counts_are_averaged_within_and_across_calls():
    detector = quick()
    with pytest.warns(FlowWarning, match="averaged"):
        detector.update(at("00:00", "00:00", "00:15"), [4, 4, 10])
    with pytest.warns(FlowWarning, match="averaged"):
        assert detector.detect(at("00:15"), [20])["observed"].tolist() == [19]


def test_late_rows_are_reported_and_change_nothing():
    detector = quick()
    detector.update(at("00:10", "01:10"), None, "a")
    with pytest.warns(FlowWarning, match=r"2 row\(s\) were left out.*00:20:00, location 'a'"):
        result = detector.detect(at("00:20", "00:21", "01:20"), None, "a")
    assert result["observed"].tolist() == [2]


def test_a_silent_location_is_reported_while_others_go_on():
    detector = quick()
    detector.update(at("00:10", "00:10"), None, ["a", "b"])
    result = detector.update(at("03:10"), None, "a")
    assert result["observed"][result["location"] == "b"].tolist() == [1, 0]


def test_counts_may_come_one_location_after_another():
    times, counts = traffic.counts(5)
    both = times.append(times), np.tile(counts, 2), np.repeat([7, 3], len(times))
    pieces = traffic.in_pieces(quick(), [200, 480, 700], *both)
    assert_frame_equal(pieces, quick().detect(*both))


def test_a_late_location_gets_its_own_warm_up():
    times, counts = traffic.counts(12)
    late = slice(7 * 96, None)
    places = ["old"] * len(times) + ["a new one"] * len(times[late])
    result = quick().detect(times.append(times[late]), np.append(counts, counts[late]), places)
    new = result[result["location"] == "a new one"].reset_index(drop=True)
    assert_frame_equal(new, quick().detect(times[late], counts[late], "a new one"))


@pytest.mark.parametrize("zone", [None, "America/New_York"])
@pytest.mark.parametrize("stray", ["0001-01-02", "1970-01-01", "2099-01-01", "9999-01-01"])
def test_a_stray_timestamp_changes_no_other_window(stray, zone):
    records = traffic.vehicles(5, zone=zone).as_unit("us")
    clean = FlowDetector("1h", "1s", "3D").detect(records)
    strayed = records.insert(0, pd.Timestamp(stray, tz="UTC").tz_convert(zone))
    if stray < "2024":
        result = FlowDetector("1h", "1s", "3D").detect(strayed)[1:].reset_index(drop=True)
    else:
        with pytest.warns(FlowWarning, match=r"1 row\(s\) were left out as strays"):
            result = FlowDetector("1h", "1s", "3D").detect(strayed)
    assert_frame_equal(result, clean)


@pytest.mark.parametrize("row", [0, 200])
@pytest.mark.parametrize("stray", ["2024-01-20", "2099-01-01"])
def test_a_stray_does_not_close_the_windows_of_a_live_feed(stray, row):
    times, counts = traffic.counts(5)
    columns = times.insert(row, pd.Timestamp(stray)), np.insert(counts, row, 1)
    with pytest.warns(FlowWarning, match="strays"):
        result = traffic.in_pieces(quick(), [row + 1], *columns)
    assert_frame_equal(result, quick().detect(times, counts))


def test_an_outage_is_skipped_and_the_library_kept():
    times, counts = traffic.counts(70)
    kept = (times < "2024-01-15") | (times >= "2024-03-04")
    result = quick().detect(times[kept], counts[kept])
    assert len(result) == 21 * 24
    assert result["score"][14 * 24 :].notna().all()


def test_state_stays_bounded():
    times, counts = traffic.counts(400)
    detector, sizes = quick(), []
    for part in np.split(np.arange(len(times)), 4):
        detector.update(times[part], counts[part])
        sizes.append(len(pickle.dumps(detector)))
    assert max(sizes) - min(sizes) < 20


def test_state_is_plain_data():
    def is_plain(value):
        if isinstance(value, tuple):
            return hasattr(value, "_fields") and all(map(is_plain, value))
        if isinstance(value, np.ndarray):
            return not value.dtype.hasobject
        return value is None or type(value) in (bool, int, float, str)

    detector = quick()
    detector.update(*traffic.counts(2, zone="Asia/Kolkata"), "Straße")
    assert all(map(is_plain, vars(detector).values()))


TOMORROW = pd.to_datetime(["2024-01-06 10:00", "2024-01-06 12:00"])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ((TOMORROW, [1], "a"), "counts has 1 rows"),
        ((TOMORROW, [1, 2], ["a"]), "locations has 1 rows"),
        ((TOMORROW, [1, np.inf], "b"), "row 1 is inf"),
        ((TOMORROW, [1, "many"], "a"), "counts must be numbers"),
        ((TOMORROW, [1, 2], ["a", None]), "missing in row 1"),
        ((TOMORROW, [1, 2], ["b", 3]), "all text or all numbers"),
        ((TOMORROW, [1, 2], [3, 3]), "mixes text and numbers"),
        ((TOMORROW, None, "a"), "with counts"),
        ((TOMORROW, [1, 2], None), "with locations"),
        ((TOMORROW.tz_localize("UTC"), [1, 2], "a"), "zoned, but the earlier ones were naive"),
        (([TOMORROW[0], pd.NaT], [1, 2], "a"), "NaT"),
        (([1_700_000_000], [1], "a"), "epoch"),
        ((["3/1/2024"], [1], "a"), "ISO 8601"),
        ((np.array([10**15], "M8[s]"), [1], "a"), "10,000 years"),
        (("2024-01-06", [1], "a"), "one-dimensional"),
        ((TOMORROW, [1, -1], ["a", "b"]), "negative"),  # a warning, which this file makes an error
    ],
)
def test_a_failed_update_names_its_cause_and_changes_nothing(columns, message):
    detector = quick()
    detector.update(*traffic.counts(5), "a")
    before = pickle.dumps(detector)
    with pytest.raises((ValueError, FlowWarning), match=message):
        detector.update(*columns)
    assert pickle.dumps(detector) == before


def test_a_missing_vehicle_time_is_refused():
    with pytest.raises(ValueError, match="NaT"):
        quick().detect(traffic.vehicles(1).as_unit("ns").insert(5, pd.NaT))


def test_too_many_windows_are_refused():
    times = pd.date_range("2000", periods=20_000, freq="29D", unit="s")
    with pytest.raises(MemoryError, match="several updates"):
        FlowDetector("1D", "1s", seasonal=False).detect(times)


@pytest.mark.parametrize(
    "options",
    [
        {"window": "7h"},
        {"window": 3600},
        {"window": "60"},
        {"step": "7min"},
        {"step": "0s"},
        {"step": "100ms"},
        {"warmup": "-1D"},
        {"warmup": "soon"},
        {"timezone": "Mars/Olympus"},
        {"n_neighbors": 61},
        {"threshold": np.nan},
        {"library_size": 1},
        {"max_gap": "1h"},
        {"n_jobs": 0},
    ],
)
def test_bad_settings_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        FlowDetector(**options)


def test_no_rows_give_an_empty_frame():
    columns = ["location", "start", "end", "observed", "expected", "score", "status"]
    for result in (quick().detect([]), quick().update([], [], []), quick().flush()):
        assert result.empty
        assert list(result.columns) == columns


@given(st.integers(1, 700), st.sampled_from([1, 300, 10**5]), st.integers(0, 3))
def test_vehicles_at_the_edges_of_steps_are_counted_in_the_right_one(size, n_steps, n_swaps):
    rng = np.random.default_rng(size)
    width = 300 * 10**9
    steps = rng.integers(n_steps + 1, size=size) % 8000
    stamps = np.sort((steps + 5_000_000) * width + rng.choice([0, width - 1], size))
    for pair in rng.integers(size, size=(n_swaps, 2)):
        stamps[pair] = stamps[pair[::-1]]
    result = FlowDetector("5min", "5min").detect(stamps.view("M8[ns]"))
    assert_array_equal(result["observed"], np.bincount(steps - steps.min()))
