"""Merges anomalous windows into incidents."""

import numpy as np
import pandas as pd

_COLUMNS = ("location", "start", "end", "observed", "expected", "score", "status")


def incidents(windows: pd.DataFrame) -> pd.DataFrame:
    """Runs of consecutive anomalous windows at one location, all above or all below the expected.

    `windows` is a result of FlowDetector, or several concatenated. Each incident has its location,
    start, end, direction ("above" or "below"), number of windows, total observed and expected
    flow, and peak_score. They are sorted by start.
    """
    if not isinstance(windows, pd.DataFrame):
        raise ValueError(
            "incidents needs a result of FlowDetector, as a pandas frame; "
            f"got {type(windows).__module__}.{type(windows).__name__}."
        )
    if absent := [name for name in _COLUMNS if name not in windows.columns]:
        raise ValueError(
            f"incidents needs a result of FlowDetector; {', '.join(absent)} not found."
        )
    alarms = windows[windows["status"] == "anomaly"]
    alarms = alarms.assign(
        place=pd.factorize(alarms["location"], sort=True)[0],
        direction=np.where(alarms["observed"] < alarms["expected"], "below", "above"),
    ).sort_values(["place", "start"], ignore_index=True)
    previous = alarms.shift()
    begins = (
        (alarms["place"] != previous["place"])
        | (alarms["start"] != previous["end"])
        | (alarms["direction"] != previous["direction"])
    )
    runs = alarms.groupby(begins.to_numpy(bool).cumsum()).agg(
        location=("location", "first"),
        start=("start", "first"),
        end=("end", "last"),
        direction=("direction", "first"),
        windows=("start", "size"),
        observed=("observed", "sum"),
        expected=("expected", "sum"),
        peak_score=("score", "max"),
    )
    return runs.sort_values("start", kind="stable", ignore_index=True)
