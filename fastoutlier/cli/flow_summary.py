"""What `flows` prints."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from fastoutlier._wording import counted
from fastoutlier.cli.settings import FlowSettings
from fastoutlier.cli.terminal import aligned, shortened


def summary_lines(
    windows: pd.DataFrame, events: pd.DataFrame, incidents: pd.DataFrame, options: FlowSettings
) -> list[str]:
    statuses = windows["status"].value_counts()
    places = f" at {counted(windows['location'].nunique(), 'location')}" if options.location else ""
    tally = ", ".join(f"{n:,} {status}" for status, n in statuses.items() if n)
    lines = [f"{counted(len(windows), 'window')}{places}{': ' if tally else ''}{tally}."]
    if statuses.get("warmup") and not (statuses.get("normal") or statuses.get("anomaly")):
        lines.append("No window lies past the warm-up. Give more rows, or a shorter --warmup.")
    lines += _listed(events, "event", lambda event: named(event.locations), options)
    if options.location and len(incidents):  # at one location, they say what the events said
        lines += ["", *_listed(incidents, "incident", lambda one: str(one.location), options)]
    return lines


def named(locations: list[Any]) -> str:
    return str(locations[0]) if len(locations) == 1 else counted(len(locations), "location")


def what_happened(found: Any) -> str:
    if found.kind == "shift":
        return f"shift {found.observed / found.expected - 1:+.0%}" if found.expected else "shift"
    return str(found.direction if found.kind == "traffic" else found.kind)


def number(value: float, form: str = ",.0f") -> str:
    return "-" if pd.isna(value) else format(value, form)


def _listed(
    found: pd.DataFrame, noun: str, where: Callable[[Any], str], options: FlowSettings
) -> list[str]:
    shown = found.sort_values("severity", ascending=False, kind="stable")[: options.top]
    some = f"; the {len(shown):,} most severe" if 0 < len(shown) < len(found) else ""
    lines = [f"{counted(len(found), noun)}{some}{':' if len(shown) else '.'}"]
    scores = ["score"] if "peak_score" in found else []  # an event has none
    rows = [["location", "start", "end", "flow", "observed", "expected", *scores, "severity"]] + [
        [
            shortened(where(one)),
            f"{one.start:%a %Y-%m-%d %H:%M}",
            f"{one.end:%Y-%m-%d %H:%M}",
            what_happened(one),
            number(one.observed),
            number(one.expected),
            *(number(one.peak_score, ".3g") for _ in scores),
            number(one.severity, ",.1f"),
        ]
        for one in shown.itertuples()
    ]
    first = 0 if options.location else 1
    table = aligned([row[first:] for row in rows], "<<<<>>>>"[first : len(rows[0])])
    return [*lines, "", *table] if len(shown) else lines
