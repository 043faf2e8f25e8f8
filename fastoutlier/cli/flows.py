"""The `flows` command."""

import os
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from filelock import FileLock

import fastoutlier
from fastoutlier._atomic import atomic_write
from fastoutlier.cli.files import check_outputs, check_page
from fastoutlier.cli.flow_page import page_of
from fastoutlier.cli.flow_rows import FlowRows
from fastoutlier.cli.flow_summary import summary_lines
from fastoutlier.cli.pictures import check_picture, draw_flows
from fastoutlier.cli.retries import LastRun
from fastoutlier.cli.settings import FlowSettings
from fastoutlier.cli.summary import file_lines
from fastoutlier.cli.terminal import show
from fastoutlier.flows.alarms import incidents_of
from fastoutlier.flows.days import Days
from fastoutlier.flows.detector import FlowDetector, WarmupWarning
from fastoutlier.flows.network import events_of
from fastoutlier.tables.reading import open_tables
from fastoutlier.tables.settings import ReadSettings
from fastoutlier.tables.writing import is_parquet, table_writer

# A state keeps the first. The others may change from run to run.
_FIXED = ("window", "step", "warmup", "timezone", "threshold", "weekend")
_CHANGEABLE = ("holidays", "alarm_rate")


def detect_flows(files: Sequence[str], read: ReadSettings, options: FlowSettings) -> None:
    check_outputs([options.output, *_other_outputs(options), options.state], files)
    for name in filter(None, (options.output, options.events, options.incidents)):
        is_parquet(name)  # refuses a name of no known format
    if "-" in (options.events, options.incidents):
        raise ValueError("--events and --incidents need a file's name.")
    check_picture(options.plot)
    check_page(options.report)
    if not options.plot and (options.plot_location or options.plot_from or options.plot_to):
        raise ValueError("--plot-location, --plot-from and --plot-to need --plot.")
    # A second run on the same state waits here. The system lifts the lock of one that is killed.
    with FileLock(f"{os.path.realpath(options.state)}.lock") if options.state else nullcontext():
        _run(files, read, options)


def _other_outputs(options: FlowSettings) -> list[str | None]:
    return [options.events, options.incidents, options.report, options.plot]


def _run(files: Sequence[str], read: ReadSettings, options: FlowSettings) -> None:
    output, state = options.output, options.state
    detector = _detector(options)
    feed = FlowRows(options, detector)
    with open_tables(files, read) as tables:
        for table in tables:
            feed.read(table)
    if not (feed.rows_of or state):
        raise ValueError(f"{tables[0].source.name} has no data rows.")
    warnings.simplefilter("ignore", WarmupWarning)  # the summary says so
    rows = feed.arguments()
    last_run = LastRun(state, rows) if state else None
    windows = last_run.windows() if last_run else None
    if windows is None or not len(windows):
        _refuse_old_rows(detector, rows, options)
    if windows is None:
        windows = (detector.update if state and not options.flush else detector.detect)(*rows)
    elif options.flush and len(rest := detector.flush()):
        windows = pd.concat([windows, rest], ignore_index=True) if len(windows) else rest
    days = Days(windows, "flows")
    incidents = incidents_of(days, options.min_windows, options.max_lull)
    events, incidents = events_of(days, incidents), incidents.drop(columns="place")
    lines = file_lines(tables, feed.rows_of) + summary_lines(windows, events, incidents, options)

    # Files are replaced last, and the state last of all, so that a failed run can be made again.
    with ExitStack() as stack:
        if last_run:
            last_run.write(stack, detector, windows)
        if options.plot:
            draw_flows(stack.enter_context(atomic_write(options.plot)), windows, options)
        if options.report:
            page = page_of(days, events, f"Traffic in {os.path.basename(tables[0].source.name)}")
            stack.enter_context(atomic_write(options.report)).write(page.encode(errors="replace"))
        for name, frame in (
            (options.events, events),
            (options.incidents, incidents),
            (output, windows),
        ):
            if name:
                batch = _as_rows(frame, is_parquet(name))
                stack.enter_context(table_writer(name, batch.schema))(batch)
        show(lines, output, *_other_outputs(options), state)


def _refuse_old_rows(detector: FlowDetector, rows: tuple[Any, ...], options: FlowSettings) -> None:
    """An earlier run's rows would give no window, and so empty the files that it wrote."""
    times, _, places = rows
    closed, outputs = detector.state.closed_until, [options.output, *_other_outputs(options)]
    if not (len(times) and len(closed) and any(name and os.path.exists(name) for name in outputs)):
        return
    codes = np.zeros(len(times), int) if places is None else places.codes
    if codes.max() < len(closed) and (times.as_unit("us").asi8 < closed[codes]).all():
        raise ValueError(
            f"{options.state} has closed the windows of all these rows already. "
            "The earlier output is kept."
        )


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


def _as_rows(frame: pd.DataFrame, typed: bool) -> pa.RecordBatch:
    columns = {name: pa.array(frame[name], from_pandas=True) for name in frame}
    for name in columns.keys() & {"location", "status", "kind", "direction"}:
        columns[name] = columns[name].cast(pa.string())
    if "locations" in columns:
        lists = columns["locations"].cast(pa.list_(pa.string()))
        columns["locations"] = lists if typed else pc.binary_join(lists, "; ")
    for name in () if typed else ("start", "end"):
        columns[name] = columns[name].cast(pa.timestamp("s", columns[name].type.tz))
    return pa.record_batch(columns)
