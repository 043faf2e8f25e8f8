"""Merges windows into incidents."""

import numpy as np
import pandas as pd

from fastoutlier._validation import check_count
from fastoutlier.flows.days import Days, change
from fastoutlier.flows.settings import Duration, microseconds
from fastoutlier.flows.shifts import SPAN, find_shifts

_KINDS = {"anomaly": "traffic", "stuck": "stuck", "missing": "silent"}
_LEAST_SILENCE = 2  # windows; one is lost to a clock change, or to any hiccup


def incidents(
    windows: pd.DataFrame, *, min_windows: int = 1, max_lull: Duration = "0s"
) -> pd.DataFrame:
    """Runs of windows at one location that are anomalous in one direction, stuck or missing.

    `windows` is a result of FlowDetector, or several concatenated in the order that they came.
    Runs at most `max_lull` apart are joined, and those of under `min_windows` are then dropped.
    Each incident has its location, start, end, direction ("above" or "below"), number of windows,
    total observed and expected flow, peak_score, kind ("traffic", "stuck", "silent" or "shift"),
    severity and size: the factor of a shift, which is a lasting change of level. They are sorted
    by start.
    """
    return incidents_of(Days(windows, "incidents"), min_windows, max_lull).drop(columns="place")


def incidents_of(days: Days, min_windows: int, max_lull: Duration) -> pd.DataFrame:
    """The incidents, each with its `place` among `days.labels`."""
    least, lull = check_count("min_windows", min_windows), microseconds("max_lull", max_lull)
    rows = np.flatnonzero(days.having(*_KINDS))
    rows = rows[np.argsort(days.places[rows], kind="stable")]
    alarms = days.windows.iloc[rows].assign(place=days.places[rows]).reset_index(drop=True)
    alarms = alarms[~_is_cadence(alarms)].reset_index(drop=True)
    kinds = _kinds(alarms)
    sizes = np.abs(change(alarms["observed"], alarms["expected"]))
    hours = (alarms["end"] - alarms["start"]) / pd.Timedelta("1h")
    directions = np.where(alarms["observed"] < alarms["expected"], "below", "above")
    alarms = alarms.assign(
        kind=kinds,
        direction=pd.Series(directions, dtype=str).where(kinds == "traffic"),
        severity=hours * np.where(kinds == "traffic", sizes, 1.0),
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
        place=("place", "first"),
    )
    for position, name in (5, "observed"), (6, "expected"):
        runs.insert(position, name, groups[name].sum(min_count=1))
    # A fault is one piece of news however long it lasts, so its length counts for less.
    runs["severity"] = runs["severity"].where(runs["kind"] == "traffic", runs["severity"] ** 0.5)
    runs = runs[runs["windows"] >= np.maximum(least, _LEAST_SILENCE * (runs["kind"] == "silent"))]
    runs = _with_shifts(runs.assign(size=np.nan), days)
    return runs.sort_values("start", kind="stable", ignore_index=True)


def _is_cadence(alarms: pd.DataFrame) -> np.ndarray:
    """The missing windows between regular rows that each cover several: nothing fell silent."""
    missing = alarms[alarms["status"] == "missing"]
    gaps = (missing["start"] - missing["end"].shift()).where(missing["place"].diff() == 0)
    begins = (gaps != pd.Timedelta(0)).to_numpy(bool)
    runs = begins.cumsum() - 1
    lengths, follows = np.bincount(runs), (gaps == missing["end"] - missing["start"]).to_numpy(bool)
    repeats = follows[begins] & (lengths == np.roll(lengths, 1))
    is_cadence = np.zeros(len(alarms), bool)
    is_cadence[missing.index] = (repeats | np.roll(repeats, -1))[runs]
    return is_cadence


def _with_shifts(runs: pd.DataFrame, days: Days) -> pd.DataFrame:
    """A shift takes the place of the alarms that its start and its end raised."""
    shifts = find_shifts(days)
    if not len(shifts):
        return runs
    start, end = days.bounds(shifts["first"].to_numpy(), shifts["last"].to_numpy())
    hours = (end - start) / pd.Timedelta("1h")
    shifts = shifts.assign(
        location=days.labels.take(shifts["place"]),
        start=start,
        end=end,
        direction=np.where(shifts["size"] < 1, "below", "above"),
        expected=shifts["observed"] / shifts["size"],
        kind="shift",
        severity=np.sqrt(24 * hours) * np.abs(np.log(shifts["size"])),
    )
    traffic = runs[runs["kind"] == "traffic"].reset_index(names="run")
    pairs = shifts[["place", "start", "end", "direction", "is_undone"]].reset_index(names="shift")
    pairs = pairs.merge(traffic, on="place", suffixes=("", "_run"))
    is_alike = pairs["direction"] == pairs["direction_run"]
    edges = pairs["start"].where(is_alike, pairs["end"])
    after = (pairs["start_run"] - edges) / pd.Timedelta("1D")
    pairs = pairs[after.between(-1, SPAN) & (is_alike | pairs["is_undone"])]
    taken = pairs.groupby("shift").agg(windows=("windows", "sum"), peak_score=("peak_score", "max"))
    shifts = shifts.join(taken).fillna({"windows": 0})[runs.columns].astype(runs.dtypes)
    return pd.concat([runs.drop(pairs["run"].unique()), shifts], ignore_index=True)


def _kinds(alarms: pd.DataFrame) -> pd.Series:
    """Anomalies that run into stuck windows with the same flow were the start of that fault."""
    before = alarms.shift()
    same = (alarms[["place", "observed"]] == before[["place", "observed"]]).all(axis=1)
    runs = (~same | (alarms["start"] != before["end"])).to_numpy(bool).cumsum()
    is_stuck = (alarms["status"] == "stuck").groupby(runs).transform("any")
    return alarms["status"].astype(str).map(_KINDS).astype(str).mask(is_stuck, "stuck")
