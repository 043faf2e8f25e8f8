import holidays
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from fastoutlier import FlowDetector, events, incidents
from tests.flows import traffic

START = pd.Timestamp("2024-01-01")


def on_days(days, factor):
    return lambda times: np.where((times - START).days.isin(days), factor, 1.0)


def network(factors, days=70):
    parts = [traffic.counts(days, seed=at, factor=factor) for at, factor in enumerate(factors)]
    times, counts = (np.concatenate(column) for column in zip(*parts, strict=True))
    return FlowDetector().detect(times, counts, np.arange(len(parts)).repeat(len(parts[0][0])))


@pytest.mark.parametrize("factor", [0, 0.3, 4])
@pytest.mark.parametrize("days", [range(60, 70, 2), range(60, 80, 2), [60, 61, 62, 64, 65, 66]])
def test_days_in_alarm_do_not_move_the_level(days, factor):
    windows = FlowDetector().detect(*traffic.counts(95, 200, "1h", factor=on_days(days, factor)))
    day = (windows["start"] - START).dt.days
    others = windows[(day > 60) & ~day.isin(days)]
    daily = others.groupby(day)[["observed", "expected"]].sum()
    # The level may move by about the noise of one window.
    assert daily["expected"].to_numpy() == pytest.approx(daily["observed"], rel=0.1)
    assert (others["status"] == "anomaly").mean() < 0.04


@pytest.mark.parametrize("hours", [2, 3, 6, 24])
@pytest.mark.parametrize("step", ["1h", "15min"])
def test_rows_that_come_to_cover_several_windows_are_followed(step, hours):
    rows = pd.Series(*traffic.counts(80, step=step)[::-1])
    rows = pd.concat([rows[:"2024-02-19"], rows["2024-02-20":].resample(f"{hours}h").sum()])
    rows["2024-03-12"] //= 4
    windows = FlowDetector().detect(rows.index, rows)
    assert windows["observed"].sum() == rows.sum()
    known = windows.set_index("start").dropna(subset="observed")
    calm = known.loc["2024-02-24":"2024-03-11"]
    assert (calm["status"] == "anomaly").mean() < 0.05
    assert calm["expected"].sum() == pytest.approx(calm["observed"].sum(), rel=0.05)
    assert (known.loc[["2024-03-12 00:00"], "status"] == "anomaly").all()
    assert (incidents(windows)["kind"] == "silent").sum() <= 1  # at the change
    cuts = [len(rows) - 25, len(rows) - 11]
    assert_frame_equal(traffic.in_pieces(FlowDetector(), cuts, rows.index, rows.array), windows)


def test_lost_rows_are_not_taken_to_cover_several_windows():
    times, counts = traffic.counts(70, step="1h")
    kept = (times < "2024-02-20") | (times.hour % 3 == 0)
    late = FlowDetector().detect(times[kept], counts[kept])[-400:].dropna(subset="observed")
    assert late["expected"].sum() == pytest.approx(late["observed"].sum(), rel=0.05)


@pytest.mark.parametrize("code", ["DE-Augsburg", "de-augsburg", "DE-Bayern"])
def test_a_region_by_its_name(code):
    if "Augsburg" not in holidays.Germany.subdivisions:
        pytest.skip("this release of holidays doesn't know these names")
    days = FlowDetector(holidays=code).settings.holidays
    assert np.datetime64("2024-01-06").view(int) in days
    assert (np.datetime64("2024-08-08").view(int) in days) == ("ugsburg" in code)


@pytest.mark.parametrize("size", [0.2, 0.6, 2.0])
@pytest.mark.parametrize("last", [110, 159])
def test_a_lasting_change_is_one_shift(size, last):
    found = incidents(network([on_days(range(60, last + 1), size)], 160))
    (shift,) = found[found["kind"] == "shift"].itertuples()
    assert ((shift.start - START).days, (shift.end - START).days) == (60, last + 1)
    assert shift.size == pytest.approx(size, rel=0.1)
    assert (found["severity"] > shift.severity / 10).sum() == 1


@pytest.mark.parametrize("n", [3, 12, 40])
def test_a_storm_is_one_event_and_a_fault_is_another(n):
    factors = [on_days([50], 0.4)] * (n - 1) + [on_days([50, 58], 0.4)]
    storm, fault, next_one = events(network(factors)).nlargest(3, "severity").itertuples()
    assert (storm.locations, (storm.start - START).days) in [([*range(n)], 49), ([*range(n)], 50)]
    assert (fault.locations, (fault.start - START).days) == ([n - 1], 58)
    assert next_one.severity < fault.severity / 4


@pytest.mark.parametrize("own", [0.02, 1.0, 2.0])
def test_a_location_that_departs_from_a_holiday_stands_out(own):
    found = events(network([on_days([50], 0.45)] * 11 + [on_days([50], own)]))
    assert sorted(found.nlargest(2, "severity")["locations"]) == [[*range(11)], [11]]


@pytest.mark.filterwarnings("ignore::fastoutlier.FlowWarning")
def test_no_windows_give_no_events():
    windows = FlowDetector().detect(*traffic.counts(3))
    for part in windows, windows[:0]:
        assert events(part).empty and {"locations", "severity"} < {*events(part)}
    with pytest.raises(ValueError, match="events needs a result"):
        events(windows[["start"]])


@pytest.mark.filterwarnings("ignore::fastoutlier.FlowWarning")
def test_muenster_tells_each_day_once(data_folder):
    rows = pd.read_csv(data_folder / "traffic" / "muenster_bikes.csv.gz")
    windows = FlowDetector("3h", "15min").detect(rows["Datetime"], rows["count"], rows["site"])
    top = events(windows).nlargest(30, "severity")
    assert top["start"].dt.date.value_counts().max() <= 2
    assert [100034983] in top.loc[top["kind"] == "shift", "locations"].tolist()
