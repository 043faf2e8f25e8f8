"""Faults of counters lose no rows, harm no other counter, and show as what they are."""

import pickle
import re
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from fastoutlier import FlowDetector, FlowWarning, incidents, load, save
from tests.flows import traffic

pytestmark = pytest.mark.filterwarnings("error", "ignore:The feed ends inside")
START = pd.Timestamp("2024-01-01")


def day(number):
    return START + pd.Timedelta(days=number)


def records(days, sites="abc", rate=20):
    """Vehicles, in the order that they are `sent`."""
    parts = [
        pd.DataFrame({"time": traffic.vehicles(days, rate, seed=seed), "site": site})
        for seed, site in enumerate(sites)
    ]
    rows = pd.concat(parts).sort_values("time", kind="stable", ignore_index=True)
    return rows.assign(sent=rows["time"])


def fed(detector, batches):
    """Every window that the detector reports, in the order that it does."""
    parts = [detector.update(b["time"], b.get("count"), b["site"]) for b in batches]
    return pd.concat([part for part in [*parts, detector.flush()] if len(part)])


def every(span, rows):
    return [batch for _, batch in rows.groupby(rows["sent"].dt.floor(span))]


def latest(windows):
    windows = windows.drop_duplicates(["location", "start"], keep="last")
    return windows.sort_values(["start", "location"], ignore_index=True)


def at_sites(windows, sites):
    chosen = windows[windows["location"].isin(list(sites))]
    return chosen.sort_values(["start", "location"], ignore_index=True)


def quick(**options):
    return FlowDetector("1h", "15min", "3D", **options)


@pytest.mark.parametrize("sites", ["a", "ab", "abc"])
@pytest.mark.parametrize("ahead", ["10D", "27000D"])
@pytest.mark.parametrize("alone", [True, False], ids=["in a call of their own", "among others"])
def test_records_dated_ahead_are_left_out_and_the_counter_recovers(sites, ahead, alone):
    rows = records(8, sites)
    times = day(5) + pd.Timedelta(ahead) + pd.to_timedelta([0, 1, 2], "h")
    wrong, batches = pd.DataFrame({"time": times, "site": "a"}), every("6h", rows)
    batches[20:21] = [wrong, batches[20]] if alone else [pd.concat([wrong, batches[20]])]
    with pytest.warns(FlowWarning, match=r"3 row\(s\) were left out as strays"):
        result = fed(quick(), batches)
    assert_frame_equal(at_sites(result, sites), quick().detect(rows["time"], None, rows["site"]))


@pytest.mark.parametrize("ahead", ["10h", "10D", "27000D"])
def test_a_clock_that_is_wrong_for_hours_harms_no_other_counter(ahead):
    rows = records(9)
    clean = quick().detect(rows["time"], None, rows["site"])
    is_wrong = (rows["site"] == "a") & rows["sent"].between(day(5), day(5.25), "left")
    rows.loc[is_wrong, "time"] += pd.Timedelta(ahead)
    with warnings.catch_warnings(action="ignore", category=FlowWarning):
        result = fed(quick(), every("2h", rows))
    assert_frame_equal(at_sites(result, "bc"), at_sites(clean, "bc"))
    after = [at_sites(latest(w[w["start"] >= day(6)]), "a")["observed"] for w in (result, clean)]
    assert after[0].equals(after[1])


def test_sites_that_send_in_turn_are_reported_once():
    rows = records(6)
    batches = [part for batch in every("1D", rows) for _, part in batch.groupby("site")]
    expected = quick().detect(rows["time"], None, rows["site"])
    assert_frame_equal(at_sites(fed(quick(), batches), "abc"), expected)


def test_a_silence_is_reported_at_once_and_taken_back_when_the_rows_come():
    rows = records(7, "ab")
    rows.loc[(rows["site"] == "b") & rows["time"].between(day(4), day(5)), "sent"] = day(5)
    result = fed(quick(), every("6h", rows))
    reports = result[(result["location"] == "b") & (result["start"] == day(4.5))]
    assert reports["status"].tolist() == ["anomaly", "normal"]
    expected = quick().detect(rows["time"], None, rows["site"])
    assert_frame_equal(latest(result), expected)
    assert_frame_equal(incidents(result), incidents(expected))


@pytest.mark.parametrize("sites", ["a", "abc"])
def test_records_dated_ahead_at_the_end_of_a_file_raise_no_alarm(sites):
    rows = records(8, sites)
    wrong = pd.DataFrame({"time": pd.date_range(day(18), periods=3, freq="h"), "site": "a"})
    with pytest.warns(FlowWarning, match=r"3 row\(s\) were left out as strays"):
        result = fed(quick(), [pd.concat([rows, wrong])])
    assert_frame_equal(at_sites(result, sites), quick().detect(rows["time"], None, rows["site"]))


@pytest.mark.parametrize("returning", ["a", "ab"])
def test_daily_files_carry_on_after_an_outage(returning):
    rows, detector = records(12, "ab"), quick()
    rows = rows[
        (rows["time"] < day(5)) | (rows["time"] >= day(7)) & rows["site"].isin([*returning])
    ]
    batches = [part for batch in every("1D", rows) for _, part in batch.groupby("site")]
    result = pd.concat([detector.detect(batch["time"], None, batch["site"]) for batch in batches])
    assert latest(result)["observed"].sum() == len(rows)


def test_a_site_that_sent_a_backlog_is_not_waited_for_as_long():
    (times, counts), detector = traffic.counts(47), quick()
    for site in "ab":
        detector.update(times[: 35 * 96], counts[: 35 * 96], site)
    days = np.split(np.arange(35 * 96, len(times)), 12)
    result = pd.concat([detector.update(times[rows], counts[rows], "a") for rows in days])
    assert incidents(result).query("kind == 'silent'")["location"].tolist() == ["b"]


def test_a_file_sent_out_of_turn_is_kept():
    rows = records(8, "a")
    batches = [every("1D", rows)[number] for number in (0, 1, 2, 6, 3, 4, 5, 7)]
    assert_frame_equal(latest(fed(quick(), batches)), quick().detect(rows["time"], None, "a"))


def test_ctrl_c_at_any_call_changes_nothing():
    times, counts = traffic.counts(5)
    detector, sites = quick(), np.arange(len(times)) % 2
    detector.update(times[:400], counts[:400], sites[:400])
    before, rest = pickle.dumps(detector), (times[400:], counts[400:], sites[400:])
    expected = pickle.loads(before).update(*rest)

    def interrupter(countdown):
        def trace(frame, event, argument):
            nonlocal countdown
            if not frame.f_code.co_filename.endswith(("detector.py", "closing.py")):
                return None
            if event == "line" and (countdown := countdown - 1) == 0:
                raise KeyboardInterrupt
            return trace

        return trace

    for countdown in range(1, 10_000, 3):
        sys.settrace(interrupter(countdown))
        try:
            result = detector.update(*rest)
            break
        except KeyboardInterrupt:
            assert pickle.dumps(detector) == before
        finally:
            sys.settrace(None)
    assert countdown > 100
    assert_frame_equal(result, expected)


@pytest.mark.parametrize(
    ("interval", "step", "seconds"), [("1h", "1h", 2), ("1h", "5min", 25), ("5min", "15min", 2)]
)
def test_jitter_changes_nothing(interval, step, seconds):
    times, counts = traffic.counts(9, step=interval)
    rng = np.random.default_rng(0)
    stamps = times + pd.to_timedelta(rng.integers(-1000, 1001, len(times)) * seconds, "ms")
    expected = FlowDetector("1h", step, "3D").detect(times, counts)
    cuts = rng.integers(len(times), size=30)
    assert_frame_equal(
        traffic.in_pieces(FlowDetector("1h", step, "3D"), cuts, stamps, counts), expected
    )


def test_an_early_stamp_follows_a_flush_and_a_save(tmp_path):
    detector = FlowDetector("1h", "1h")
    detector.detect(["2024-01-01 10:00:01"], [5])
    detector.update(["2024-01-01 10:59:58"], [7])
    save(detector, tmp_path / "state.fo")
    assert load(tmp_path / "state.fo").flush()["observed"].tolist() == [7]


def test_a_steady_offset_is_no_jitter():
    times = pd.date_range("2024-01-01 23:59:59", periods=5, freq="D")
    result = traffic.in_pieces(FlowDetector("1D", "1D"), range(5), times, np.arange(5, 0, -1))
    assert result["start"].tolist() == times.normalize().tolist()


def test_a_jittered_repeat_is_averaged():
    times = ["2024-01-01 09:00:01", "2024-01-01 09:59:59", "2024-01-01 10:00:02"]
    with pytest.warns(FlowWarning, match="averaged"):
        assert FlowDetector().detect(times, [5, 4, 8])["observed"].tolist() == [5, 6]


def test_rows_every_second_keep_their_times():
    times = pd.date_range("2024-01-01 00:00:00", periods=600, freq="s")
    assert set(FlowDetector("1min", "1min").detect(times, np.ones(600))["observed"]) == {60}


@pytest.mark.parametrize(
    ("before", "after"), [(5, 15), (5, 60), (15, 5), (15, 30), (10, 15), (15, 10), (15, 20)]
)
@pytest.mark.parametrize("change", [35, 35.52])
def test_a_change_of_interval_is_followed(before, after, change):
    def closure(times):
        return np.where(times.floor("h") == day(40.5), 0.2, 1)

    times, counts = traffic.counts(49, 30, "5min", factor=closure)
    is_before = times < day(change).floor(f"{np.lcm(30, np.lcm(before, after))}min")
    starts = np.where(is_before, times.floor(f"{before}min"), times.floor(f"{after}min"))
    rows = pd.Series(counts).groupby(starts).sum()
    result = FlowDetector().detect(rows.index, rows)[35 * 24 :].set_index("start")
    assert result.loc[day(40.5), "status"] == "anomaly"
    assert (result["status"] != "normal").sum() <= 4
    assert (result["observed"] / result["expected"]).median() == pytest.approx(1, abs=0.02)


def test_coarser_rows_need_not_start_on_the_hour():
    times, counts = traffic.counts(42, 30, "5min")
    late = (times - pd.Timedelta("5min")).floor("15min") + pd.Timedelta("5min")
    rows = pd.Series(counts).groupby(np.where(late < day(35), times, late)).sum()
    assert (FlowDetector().detect(rows.index, rows)["status"][35 * 24 :] != "normal").sum() <= 3


def test_lost_rows_are_not_taken_for_a_longer_interval():
    times, counts = traffic.counts(36, 30, "5min")
    kept = (times < day(35)) | (times.minute % 15 == 0)
    assert set(FlowDetector().detect(times[kept], counts[kept])["status"][35 * 24 :]) == {"missing"}


@pytest.mark.parametrize("reset", [False, True], ids=["never reset", "reset at midnight"])
def test_a_running_total_is_refused(reset):
    times, counts = traffic.counts(3)
    totals = pd.Series(counts).groupby(times.day * reset).cumsum()
    for cuts in [], range(len(times)):
        with pytest.raises(ValueError, match=r"running total.*location 'ramp'"):
            traffic.in_pieces(quick(), cuts, times, totals.to_numpy(), ["ramp"] * len(times))


@pytest.mark.parametrize(("value", "hours"), [(0, 26), (1, 9), (57, 4), (9999, 3)])
@pytest.mark.parametrize("first", [10.4, 40.4])
def test_a_stuck_counter_is_reported_and_never_learnt(value, hours, first):
    times, counts = traffic.counts(80)
    counts[(times >= day(first)) & (times < day(first + 21))] = value
    result = FlowDetector().detect(times, counts)
    during = result["start"].between(day(first + hours / 24), day(first + 21 - 1 / 24))
    assert set(result["status"][during]) == {"stuck"}
    after = result[result["start"] >= day(first + 20.98)]
    assert "stuck" not in set(after["status"])
    assert (after["status"][: 8 * 24] == "anomaly").sum() <= 1
    (fault,) = incidents(result).query("kind == 'stuck'").itertuples()
    assert fault.windows >= 20 * 24 - 1


def test_a_refused_running_total_does_not_block_the_feed():
    (times, counts), detector = traffic.counts(10), quick()
    detector.update(times[:480], counts[:480])
    with pytest.raises(ValueError, match="running total"):
        detector.update(times[768:864], counts[768:864].cumsum())
    assert detector.detect(times[768:], counts[768:])["observed"].sum() > counts[768:].sum()


def test_a_closure_after_an_empty_weekend_is_an_anomaly():
    def is_open(times):
        return (times.day_of_week < 5) & ((times < day(35)) | (times >= day(35.5)))

    result = FlowDetector().detect(*traffic.counts(37, factor=is_open))
    assert set(result["status"][35 * 24 : 35 * 24 + 12]) == {"anomaly"}


def test_hourly_counts_spread_over_their_steps_are_not_stuck():
    counts = traffic.counts(60, 100, "1h")[1].repeat(12)
    times = pd.date_range(START, periods=len(counts), freq="5min")
    assert "stuck" not in set(FlowDetector().detect(times, counts)["status"])


def test_a_counter_that_is_dead_from_the_start_warms_up_after_its_repair():
    times, counts = traffic.counts(50)
    counts[times < day(26)] = 0
    statuses = FlowDetector().detect(times, counts)["status"]
    assert (statuses == "normal").sum() > 16 * 24
    assert (statuses == "anomaly").sum() <= 4


@pytest.mark.parametrize("rate", [0.01, 0.3, 40])
def test_a_road_that_is_empty_at_night_and_at_weekends_is_not_stuck(rate):
    def is_open(times):
        return (times.hour // 6 % 3 != 0) & (times.day_of_week < 5)

    result = FlowDetector().detect(*traffic.counts(120, rate, factor=is_open))
    assert "stuck" not in set(result["status"])


@pytest.mark.parametrize(("per_vehicle", "kind"), [(False, "silent"), (True, "stuck")])
def test_a_counter_that_stops_sending_is_an_incident_while_the_feed_runs(per_vehicle, kind):
    rows = records(14, "ab")
    if not per_vehicle:
        steps = rows.groupby([rows["time"].dt.floor("15min"), "site"]).size()
        rows = steps.rename("count").reset_index().assign(sent=lambda rows: rows["time"])
    rows, detector = rows[(rows["site"] == "a") | (rows["time"] < day(10))], quick()
    parts = [detector.update(b["time"], b.get("count"), b["site"]) for b in every("12h", rows)]
    (fault,) = incidents(pd.concat(parts)).query("kind != 'traffic'").itertuples()
    assert (fault.location, fault.kind) == ("b", kind)
    assert day(10) <= fault.start <= day(10.25) and fault.end > day(12.9)


@pytest.mark.parametrize("form", [list, lambda labels: np.array(labels, np.uint64)])
def test_large_whole_locations_stay_apart(form, tmp_path):
    labels, detector = [2**63 + 1, 2**63 + 2, 7], quick()
    detector.update([START], [1], 7)
    detector.update([day(0.02)] * 3, [1, 2, 3], form(labels))
    save(detector, tmp_path / "state.fo")
    result = load(tmp_path / "state.fo").flush()
    assert dict(zip(result["location"], result["observed"], strict=True)) == {
        2**63 + 1: 1,
        2**63 + 2: 2,
        7: 4,
    }
    with pytest.raises(ValueError, match="as plain text"):
        detector.update([day(1)], [1], -1)


@pytest.mark.parametrize("zone", ["+0530", "+05:30", "UTC+0530", "utc+5:30"])
def test_offsets_keep_their_minutes(zone):
    result = FlowDetector(timezone=zone).detect(["2024-01-01T00:00Z"])
    assert result["start"][0].isoformat() == "2024-01-01T05:00:00+05:30"


@pytest.mark.parametrize("text", ["1,5D", "P1M", "P1Y", "1M", "1 5D", "P1.5D", "", "D"])
def test_unclear_durations_are_refused(text):
    with pytest.raises(ValueError, match="warmup"):
        FlowDetector(warmup=text)


@pytest.mark.parametrize(
    "text", ["1.5D", "36h", "1D12h", "1 day 12 hours", "1 days 12:00:00", "P1DT12H", "2160min"]
)
def test_clear_durations_are_read(text):
    assert FlowDetector(warmup=text).settings.warmup == 36 * 3600 * 10**6


def test_a_feed_that_ends_inside_its_warm_up_says_so():
    with pytest.warns(FlowWarning, match="set warmup to less than 28 days"):
        FlowDetector().detect(*traffic.counts(20))


@pytest.mark.parametrize("per_vehicle", [False, True])
@pytest.mark.parametrize("seed", [0, 1])
def test_a_year_of_faults(per_vehicle, seed):
    rng, parts = np.random.default_rng(seed), []
    for number, site in enumerate("abcdefg"):
        times, counts = traffic.counts(365, 4 if per_vehicle else 40, seed=10 * seed + number)
        parts.append(pd.DataFrame({"time": times, "count": counts, "site": site, "sent": times}))
    rows = pd.concat(parts, ignore_index=True)
    clean = rows.copy()

    def spell(site, days):
        first = rng.integers(30, 300)
        return (rows["site"] == site) & rows["sent"].between(day(first), day(first + days))

    for _ in range(3):
        rows.loc[spell("c", rng.uniform(0.1, 3)), "time"] += pd.Timedelta(days=10)
        rows.loc[spell("d", rng.uniform(0.1, 3)), "time"] += pd.Timedelta(days=9000)
        rows.loc[spell("e", 21), "count"] = rng.choice([0, 5])
        held = spell("f", 4)
        rows.loc[held, "sent"] = rows["sent"][held].max()
        rows = rows[~spell("g", rng.uniform(1, 45))]
    if per_vehicle:
        rows, clean = (
            r.loc[r.index.repeat(r["count"])].drop(columns="count") for r in (rows, clean)
        )

    def detector():
        return FlowDetector("1h", "15min", "14D")

    with warnings.catch_warnings(record=True, action="always") as notes:
        result = fed(detector(), every("1D", rows))
    expected = fed(detector(), [clean])
    assert_frame_equal(at_sites(result, "ab"), at_sites(expected, "ab"), check_exact=True)
    assert_frame_equal(at_sites(latest(result), "f"), at_sites(expected, "f"), check_exact=True)
    assert {"stuck", "traffic"} <= set(incidents(result)["kind"])

    left_out = [re.match(r"([\d,]+) row\(s\) were left out.*'(.)'", str(n.message)) for n in notes]
    assert {note[2] for note in left_out} == {"c", "d"}
    n_left_out = sum(int(note[1].replace(",", "")) for note in left_out)
    counted = latest(result)["observed"].sum()
    if per_vehicle:
        assert counted + n_left_out == len(rows)
    else:
        is_right = rows["time"] <= rows["sent"]
        assert (counted, n_left_out) == (rows["count"][is_right].sum(), (~is_right).sum())
