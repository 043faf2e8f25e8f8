import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.optimize import brentq
from sklearn.metrics import average_precision_score

from fastoutlier import FlowDetector, incidents
from tests import naive_flows
from tests.flows import traffic


def alarm_share(result, first, last):
    days = (result["start"] - result["start"].min()).dt.days
    return (result["status"][(days >= first) & (days < last)] == "anomaly").mean()


def during(first, last, factor):
    return lambda times: np.where((times >= first) & (times < last), factor, 1.0)


def raw_smoothing():
    """The raw form's smoothing, from its score for a window that shares no bin with the library."""
    times = pd.date_range("2024-01-01", periods=3 * 24, freq="h")
    detector = FlowDetector("1D", "1h", "2D", smooth=False, seasonal=False, threshold=np.inf)
    score = detector.detect(times, np.append(np.tile([0, 1], 24), np.tile([2, 3], 12)))["score"][2]

    def misfit(log):
        return naive_flows.divergences([[0, 0, 1, 1]], [[1, 1, 0, 0]], np.exp(log)).item() - score

    return np.exp(brentq(misfit, -100, 0))


def test_raw_form_matches_the_papers_algorithm():
    times, counts = traffic.counts(8, 3, "5min")
    counts[1500] = 900  # a count never seen before
    raw = {"smooth": False, "seasonal": False, "adapt": False, "library_size": 500}
    result = FlowDetector("1h", "5min", "1D", n_neighbors=3, threshold=1, **raw).detect(
        times, counts
    )
    scores = naive_flows.raw_scores(counts.astype(int).reshape(-1, 12), 3, 1, 24, raw_smoothing())
    assert_allclose(result["score"][24:], scores, rtol=1e-9)
    assert_array_equal(result["status"][24:] == "anomaly", scores > 1)
    assert 0 < (scores > 1).mean() < 1


@pytest.mark.parametrize("cut", [30 * 96 + 4, 33 * 96, 40 * 96 + 52])
def test_no_score_uses_later_data(cut):
    times, counts = traffic.counts(45)
    result = FlowDetector().detect(times, counts)[: cut // 4]
    assert result["score"].notna().any()
    assert_frame_equal(FlowDetector().detect(times[:cut], counts[:cut]), result, check_exact=True)
    counts[cut:] *= 50
    assert_frame_equal(FlowDetector().detect(times, counts)[: cut // 4], result, check_exact=True)


@pytest.mark.parametrize("rate", [0.02, 2, 1e6])
def test_plain_traffic_is_seldom_flagged_and_is_expected(rate):
    result = FlowDetector().detect(*traffic.counts(70, rate))
    assert set(result["status"][: 28 * 24]) == {"warmup"}
    scored = result[28 * 24 :]
    assert (scored["status"] == "normal").mean() > 0.98
    assert scored["expected"].sum() == pytest.approx(scored["observed"].sum(), rel=0.15)


def test_the_score_grows_with_the_excess():
    times, counts = traffic.counts(30)
    scores = []
    for factor in (1, 2, 10, 1e3, 1e6):
        changed = counts * np.where(times >= times[-4], factor, 1)
        scores.append(FlowDetector().detect(times, changed)["score"].iloc[-1])
    assert np.isfinite(scores).all()
    assert (np.diff(scores) > 0).all()


def test_a_constant_feed_alarms_only_when_it_changes():
    times, _ = traffic.counts(40)
    counts = np.where(times.floor("h") == "2024-02-05 09:00", 150, 100)
    result = FlowDetector().detect(times, counts)
    assert result["start"][result["status"] == "anomaly"].tolist() == [pd.Timestamp(2024, 2, 5, 9)]


@pytest.mark.parametrize("weekday", range(7))
@pytest.mark.parametrize("factor", [0.5, 0.0, 2.0])
def test_alarms_start_at_once_and_die_down_after_a_lasting_shift(factor, weekday):
    day = 98 + weekday
    shift = during(pd.Timestamp("2024-01-01") + pd.Timedelta(days=day), "2025", factor)
    result = FlowDetector().detect(*traffic.counts(day + 28, factor=shift))
    assert alarm_share(result, day, day + 1) > 0.7
    assert alarm_share(result, day + 14, day + 28) < 0.03


def test_a_lasting_shift_at_one_time_of_day_is_accepted():
    def mornings(times):
        return np.where((times >= "2024-03-04") & (times.hour == 8), 2, 1)

    result = FlowDetector().detect(*traffic.counts(98, factor=mornings))
    assert alarm_share(result[8::24], 63, 70) == 1
    assert alarm_share(result, 77, 98) < 0.01


def test_without_adaptation_the_alarms_go_on():
    data = traffic.counts(70, factor=during("2024-02-05", "2025", 0.5))
    assert alarm_share(FlowDetector(adapt=False, threshold=1).detect(*data), 56, 70) > 0.8


def test_incidents_have_a_span_and_a_direction():
    def events(times):
        closure = during("2024-02-01 10:00", "2024-02-01 13:00", 0.1)(times)
        return closure * during("2024-02-01 13:00", "2024-02-01 15:00", 3)(times)

    times, counts = traffic.counts(35, factor=events)
    detector = FlowDetector(threshold=4)
    result = detector.detect(
        times.append(times), np.tile(counts, 2), np.repeat(["a", "b"], len(times))
    )
    found = incidents(result.sample(frac=1, random_state=0))
    assert found["location"].tolist() == ["a", "b", "a", "b"]
    assert found["direction"].tolist() == ["below", "below", "above", "above"]
    assert found["start"].dt.hour.tolist() == [10, 10, 13, 13]
    assert found["end"].dt.hour.tolist() == [13, 13, 15, 15]
    assert found["windows"].tolist() == [3, 3, 2, 2]
    assert found["observed"].sum() == result["observed"][result["status"] == "anomaly"].sum()
    assert detector.thresholds_.to_dict() == {"a": 4, "b": 4}
    assert list(incidents(result[:5]).columns) == list(found.columns)
    assert len(incidents(FlowDetector(threshold=4).detect(times, counts))) == 2
    with pytest.raises(ValueError, match="status not found"):
        incidents(result.drop(columns="status"))


def test_real_events_rank_above_the_baseline(data_folder):
    rows = pd.read_csv(data_folder / "traffic" / "nyc_taxi.csv")
    labels = pd.read_csv(data_folder / "traffic" / "window_labels.csv.gz", parse_dates=["start"])
    result = FlowDetector("6h", "30min").detect(rows["timestamp"], rows["value"])
    windows = labels[labels["data"] == "nyc_taxi"].merge(result, on="start")
    ours, baseline = (
        average_precision_score(windows["label"], windows[name]) for name in ("score", "robust_z")
    )
    assert ours > baseline
    assert (windows["status"] == "anomaly").mean() < 0.055


def test_incidents_asks_for_a_pandas_frame():
    windows = FlowDetector().detect(pd.to_datetime(["2024-01-01"]), [5], "a")
    with pytest.raises(ValueError, match="as a pandas frame; got polars"):
        incidents(pl.from_pandas(windows))
