"""The `flows` command."""

import os
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from typing import Any

import pandas as pd
import pyarrow as pa
from filelock import FileLock

import fastoutlier
from fastoutlier._atomic import atomic_write
from fastoutlier._wording import counted
from fastoutlier.cli.files import check_outputs
from fastoutlier.cli.flow_rows import FlowRows
from fastoutlier.cli.pictures import check_picture, draw_flows
from fastoutlier.cli.settings import FlowSettings
from fastoutlier.cli.summary import file_lines
from fastoutlier.cli.terminal import aligned, shortened, show
from fastoutlier.flows.alarms import incidents
from fastoutlier.flows.detector import FlowDetector, WarmupWarning
from fastoutlier.persistence import write_model
from fastoutlier.tables.reading import open_tables
from fastoutlier.tables.settings import ReadSettings
from fastoutlier.tables.writing import is_parquet, table_writer

# A state keeps the first. The others may change from run to run.
_FIXED = ("window", "step", "warmup", "timezone", "threshold", "weekend")
_CHANGEABLE = ("holidays", "alarm_rate")


def detect_flows(files: Sequence[str], read: ReadSettings, options: FlowSettings) -> None:
    check_outputs([options.output, options.plot, options.state], files)
    check_picture(options.plot)
    # A second run on the same state waits here. The system lifts the lock of one that is killed.
    with FileLock(f"{os.path.realpath(options.state)}.lock") if options.state else nullcontext():
        _run(files, read, options)


def _run(files: Sequence[str], read: ReadSettings, options: FlowSettings) -> None:
    output, state = options.output, options.state
    typed = bool(output and is_parquet(output))
    detector = _detector(options)
    feed = FlowRows(options, detector)
    with open_tables(files, read) as tables:
        for table in tables:
            feed.read(table)
    if not (feed.rows_of or state):
        raise ValueError(f"{tables[0].source.name} has no data rows.")
    keep_open = state and not options.flush
    warnings.simplefilter("ignore", WarmupWarning)  # the report says so
    windows = (detector.update if keep_open else detector.detect)(*feed.arguments())
    lines = file_lines(tables, feed.rows_of) + _report(windows, options)

    # Files are replaced last, and the state last of all, so that a failed run can be made again.
    with ExitStack() as stack:
        if state:
            write_model(detector, stack.enter_context(atomic_write(state)))
        if options.plot:
            draw_flows(stack.enter_context(atomic_write(options.plot)), options.plot, windows)
        if output:
            rows = _as_rows(windows, typed)
            stack.enter_context(table_writer(output, rows.schema))(rows)
        show(lines, output, options.plot, state)


def _detector(options: FlowSettings) -> FlowDetector:
    given: dict[str, Any] = {
        name: value
        for name in _FIXED + _CHANGEABLE
        if (value := getattr(options, name)) is not None
    }
    if not (options.state and os.path.exists(options.state)):
        return FlowDetector(**given, n_jobs=options.jobs)
    detector = fastoutlier.load(options.state)
    if not isinstance(detector, FlowDetector):
        raise ValueError(f"{options.state} holds a {type(detector).__name__}, not flow state.")
    spans: dict[str, Any] = {"window": "1D", "step": "1s"}  # which fit any that are given
    asked = FlowDetector(**spans | given).settings
    for name in given.keys() & _FIXED:
        if getattr(detector.settings, name) != getattr(asked, name):
            raise ValueError(
                f"--{name} {given[name]} is not what {options.state} was started with. "
                "Leave the option out, or start another state file."
            )
    changes = {name: getattr(asked, name) for name in given.keys() & _CHANGEABLE}
    detector.settings = detector.settings._replace(**changes).checked()
    detector.n_jobs = options.jobs
    return detector


def _as_rows(windows: pd.DataFrame, typed: bool) -> pa.RecordBatch:
    columns = {name: pa.array(windows[name], from_pandas=True) for name in windows}
    for name in ("location", "status"):
        columns[name] = columns[name].cast(pa.string())
    for name in () if typed else ("start", "end"):
        columns[name] = columns[name].cast(pa.timestamp("s", columns[name].type.tz))
    return pa.record_batch(columns)


def _report(windows: pd.DataFrame, options: FlowSettings) -> list[str]:
    statuses = windows["status"].value_counts()
    events = incidents(windows, min_windows=options.min_windows, max_lull=options.max_lull)
    places = f" at {counted(windows['location'].nunique(), 'location')}" if options.location else ""
    tally = ", ".join(f"{n:,} {status}" for status, n in statuses.items() if n)
    lines = [f"{counted(len(windows), 'window')}{places}{': ' if tally else ''}{tally}."]
    if statuses.get("warmup") and not (statuses.get("normal") or statuses.get("anomaly")):
        lines.append("No window lies past the warm-up. Give more rows, or a shorter --warmup.")
    shown = events.sort_values("severity", ascending=False, kind="stable")[: options.top]
    some = f"; the {len(shown):,} most severe" if 0 < len(shown) < len(events) else ""
    lines.append(f"{counted(len(events), 'incident')}{some}{':' if len(shown) else '.'}")
    rows = [["location", "start", "end", "flow", "observed", "expected", "score", "severity"]] + [
        [
            shortened(str(event.location)),
            f"{event.start:%a %Y-%m-%d %H:%M}",
            f"{event.end:%Y-%m-%d %H:%M}",
            event.direction if event.kind == "traffic" else event.kind,
            _number(event.observed, ",.0f"),
            _number(event.expected, ",.0f"),
            _number(event.peak_score, ".3g"),
            _number(event.severity, ",.1f"),
        ]
        for event in shown.itertuples()
    ]
    first = 0 if options.location else 1
    table = aligned([row[first:] for row in rows], "<<<<>>>>"[first:])
    return [*lines, "", *table] if len(shown) else lines


def _number(value: float, form: str) -> str:
    return "-" if pd.isna(value) else format(value, form)
