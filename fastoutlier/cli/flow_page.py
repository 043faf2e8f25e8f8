"""The page of `flows --report`."""

from typing import Any

import numpy as np
import pandas as pd

from fastoutlier.cli.flow_summary import named, number, what_happened
from fastoutlier.cli.terminal import shortened
from fastoutlier.flows.days import Days
from fastoutlier.pages.render import render

_MOST_EVENTS, _MOST_NAMES, _MOST_POINTS = 50, 8, 190
_WIDTH, _HEIGHT = 380, 90


def page_of(days: Days, events: pd.DataFrame, title: str) -> str:
    shown = events.sort_values("severity", ascending=False, kind="stable")[:_MOST_EVENTS]
    return render(
        "flows.html",
        title=shortened(title, 200),
        n_events=len(events),
        n_locations=len(days.labels),
        n_windows=len(days.windows),
        events=[_card(days, event) for event in shown.itertuples()],
        width=_WIDTH,
        height=_HEIGHT,
    )


def _card(days: Days, event: Any) -> dict[str, Any]:
    names = [shortened(str(name), 60) for name in event.locations[:_MOST_NAMES]]
    more = ", ..." * (len(event.locations) > _MOST_NAMES)
    return {
        "what": what_happened(event),
        "where": "" if event.locations == [None] else shortened(named(event.locations), 60),
        "names": ", ".join(names) + more if len(names) > 1 else "",
        "when": f"{event.start:%a %Y-%m-%d %H:%M} to {event.end:%a %Y-%m-%d %H:%M}",
        "observed": number(event.observed),
        "expected": number(event.expected),
        "severity": number(event.severity, ",.1f"),
        "picture": _picture(days, event),
    }


def _picture(days: Days, event: Any) -> dict[str, Any]:
    """The mean flow of the event's locations, in the event and on both sides of it."""
    margin = max(event.end - event.start, pd.Timedelta("2D")) / 2
    times = days.times.searchsorted([event.start - margin, event.end + margin])
    rows = slice(*days.time_of.searchsorted(times))
    windows = days.windows.iloc[rows]
    if len(days.labels) > 1:
        windows = windows[days.labels.isin(event.locations)[days.places[rows]]]
    first, last = windows["start"].iloc[0], windows["end"].iloc[-1]
    span = windows["end"].iloc[0] - first
    if (last - first) / span > _MOST_POINTS:  # whole days, or the daily cycle would blur the lines
        span = ((last - first) / _MOST_POINTS).ceil("D")
    flows = windows[["observed", "expected"]].groupby((windows["start"] - first) // span).mean()
    top = max(float(flows.fillna(0).to_numpy().max()), 1.0)
    xs = np.minimum((flows.index.to_numpy() + 0.5) * (span / (last - first)), 1) * _WIDTH
    left, right = (_WIDTH * ((time - first) / (last - first)) for time in (event.start, event.end))
    return {
        **{name: _path(xs, _HEIGHT * (1 - flows[name].to_numpy() / top)) for name in flows},
        "left": round(left, 1),
        "width": round(max(right - left, 1), 1),
        "top": number(top),
        "first": f"{first:%Y-%m-%d}",
        "last": f"{last:%Y-%m-%d}",
    }


def _path(xs: np.ndarray, ys: np.ndarray) -> str:
    """An SVG line that breaks at gaps. `h0` leaves a dot where a point stands alone."""
    is_known = ys == ys
    moves = np.where(np.append(False, is_known[:-1]), "L", "M")
    points = zip(moves[is_known], xs[is_known], ys[is_known], strict=True)
    return "".join(f"{move}{x:.1f} {y:.1f}h0" for move, x, y in points)
