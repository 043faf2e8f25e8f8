"""Merges windows into incidents."""

import numpy as np
import pandas as pd

from fastoutlier._validation import check_count
from fastoutlier.flows.settings import Duration, microseconds

_COLUMNS = ("location", "start", "end", "observed", "expected", "score", "status")
_KINDS = {"anomaly": "traffic", "stuck": "stuck", "missing": "silent"}
_FEW_VEHICLES = 5  # added to both flows, so that 0 in place of 2 is no large change
_LEAST_SILENCE = 2  # windows; one is lost to a clock change, or to any hiccup


def incidents(
    windows: pd.DataFrame, *, min_windows: int = 1, max_lull: Duration = "0s"
) -> pd.DataFrame:
    """Runs of windows at one location that are anomalous in one direction, stuck or missing.

    `windows` is a result of FlowDetector, or several concatenated in the order that they came.
    Runs at most `max_lull` apart are joined, and those of under `min_windows` are then dropped.
    Each incident has its location, start, end, direction ("above" or "below"), number of windows,
    total observed and expected flow, peak_score, kind ("traffic", "stuck" or "silent") and
    severity. They are sorted by start.
    """
    _check(windows)
    least, lull = check_count("min_windows", min_windows), microseconds("max_lull", max_lull)
    windows = windows.assign(place=pd.factorize(windows["location"], sort=True)[0])
    windows = windows.drop_duplicates(["place", "start"], keep="last")
    alarms = windows[windows["status"].isin(_KINDS)]
    alarms = alarms.sort_values(["place", "start"], ignore_index=True)
    kinds = _kinds(alarms)
    change = np.log((alarms["observed"] + _FEW_VEHICLES) / (alarms["expected"] + _FEW_VEHICLES))
    hours = (alarms["end"] - alarms["start"]) / pd.Timedelta("1h")
    directions = np.where(alarms["observed"] < alarms["expected"], "below", "above")
    alarms = alarms.assign(
        kind=kinds,
        direction=pd.Series(directions, dtype=str).where(kinds == "traffic"),
        severity=hours * change.abs().where(kinds == "traffic", 1.0),
    )
    alarms = alarms.sort_values(["place", "kind", "direction", "start"], ignore_index=True)
    keys = alarms[["place", "kind", "direction"]].fillna({"direction": ""})
    begins = (keys != keys.shift()).any(axis=1)
    begins |= alarms["start"] - alarms["end"].shift() > pd.Timedelta(lull, "us")
    groups = alarms.groupby(begins.to_numpy(bool).cumsum())
    runs = groups.agg(
        location=("location", "first"),
        start=("start", "first"),
        end=("end", "last"),
        direction=("direction", "first"),
        windows=("start", "size"),
        peak_score=("score", "max"),
        kind=("kind", "first"),
        severity=("severity", "sum"),
    )
    for position, name in (5, "observed"), (6, "expected"):
        runs.insert(position, name, groups[name].sum(min_count=1))
    # A fault is one piece of news however long it lasts, so its length counts for less.
    runs["severity"] = runs["severity"].where(runs["kind"] == "traffic", runs["severity"] ** 0.5)
    runs = runs[runs["windows"] >= np.maximum(least, _LEAST_SILENCE * (runs["kind"] == "silent"))]
    return runs.sort_values("start", kind="stable", ignore_index=True)


def _kinds(alarms: pd.DataFrame) -> pd.Series:
    """Anomalies that run into stuck windows with the same flow were the start of that fault."""
    before = alarms.shift()
    same = (alarms[["place", "observed"]] == before[["place", "observed"]]).all(axis=1)
    runs = (~same | (alarms["start"] != before["end"])).to_numpy(bool).cumsum()
    is_stuck = (alarms["status"] == "stuck").groupby(runs).transform("any")
    return alarms["status"].astype(str).map(_KINDS).astype(str).mask(is_stuck, "stuck")


def _check(windows: pd.DataFrame) -> None:
    if not isinstance(windows, pd.DataFrame):
        raise ValueError(
            "incidents needs a result of FlowDetector, as a pandas frame; "
            f"got {type(windows).__module__}.{type(windows).__name__}."
        )
    if absent := [name for name in _COLUMNS if name not in windows.columns]:
        raise ValueError(
            f"incidents needs a result of FlowDetector; {', '.join(absent)} not found."
        )
