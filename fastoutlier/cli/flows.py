"""The `flows` command."""

import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

import fastoutlier
from fastoutlier._atomic import atomic_write
from fastoutlier.cli.files import check_outputs, choose_column, choose_columns
from fastoutlier.cli.pictures import check_picture, draw_flows
from fastoutlier.cli.summary import file_lines
from fastoutlier.cli.terminal import aligned, counted, shortened, show
from fastoutlier.flows.alarms import incidents
from fastoutlier.flows.detector import FlowDetector
from fastoutlier.flows.settings import microseconds
from fastoutlier.persistence import write_model
from fastoutlier.tables.batch import Batch
from fastoutlier.tables.dates import TimeSpelling, join_times, read_times
from fastoutlier.tables.encoding import category_key
from fastoutlier.tables.numbers import read_numbers
from fastoutlier.tables.reading import Table, open_tables
from fastoutlier.tables.settings import ReadSettings
from fastoutlier.tables.writing import is_parquet, table_writer

_SPANS = ("window", "step", "warmup")


@dataclass(frozen=True)
class FlowSettings:
    """The options of `flows`."""

    output: str | None
    time: str
    count: str | None
    location: str | None
    step: str | None
    window: str | None
    warmup: str | None
    timezone: str | None
    threshold: float | None
    dates: str | None
    time_unit: str | None
    state: str | None
    flush: bool
    plot: str | None
    top: int
    jobs: int


class _Feed:
    """The times, counts and locations of the files read so far."""

    def __init__(self, options: FlowSettings, detector: FlowDetector) -> None:
        self._options, self.rows_of = options, Counter[int]()
        self._spelling = TimeSpelling(options.dates, options.time_unit, detector.settings.timezone)
        self._times: list[pd.DatetimeIndex] = []
        self._counts: list[np.ndarray] = []
        self._places: list[np.ndarray] = []
        # The usual spelling of a location stands for the others, in this run and the next.
        self._known = list(detector.state.labels)
        self._place_of = {category_key(str(name)): at for at, name in enumerate(self._known)}

    def read(self, table: Table) -> None:
        options, clocks = self._options, []
        time = choose_columns([options.time], table)
        count = options.count and choose_column(options.count, table, "--count")
        location = options.location and choose_column(options.location, table, "--location")
        for batch in table.batches():
            self.rows_of[id(batch.source)] += len(batch)
            clocks.append(_time_column(batch, time))
            if count:
                self._counts.append(read_numbers(batch, count))
            if location:
                self._places.append(self._read_places(batch, location))
        if clocks:
            self._times.append(read_times(clocks, " ".join(time), self._spelling))

    def _read_places(self, batch: Batch, column: str) -> np.ndarray:
        coded = pc.dictionary_encode(batch.text(column))
        if coded.null_count:
            row = pc.index(coded.is_null(), True).as_py()
            raise batch.bad_cell(row, column, "gives no location for the row.")
        names, codes = coded.dictionary.to_pylist(), coded.indices.to_numpy()
        places = np.empty(len(names), np.int32)
        for code in np.argsort(-np.bincount(codes), kind="stable"):
            places[code] = self._place_of.setdefault(category_key(names[code]), len(self._known))
            if places[code] == len(self._known):
                self._known.append(unicodedata.normalize("NFC", names[code]))
        return places[codes]

    def arguments(self) -> tuple[pd.DatetimeIndex, np.ndarray | None, pd.Categorical | None]:
        """What FlowDetector takes."""
        times = join_times(self._times, "The input") if self._times else pd.DatetimeIndex([])
        counts = np.concatenate(self._counts) if self._counts else None
        if not self._places:
            return times, counts, None
        return times, counts, pd.Categorical.from_codes(np.concatenate(self._places), self._known)


def _time_column(batch: Batch, columns: Sequence[str]) -> Batch:
    """The batch with nothing but its time, joined from a date and a time of day if need be."""
    if len(columns) == 1:
        cells = batch.cells(columns[0])
    else:
        cells = pc.binary_join_element_wise(*map(batch.text, columns), " ")
    return replace(batch, rows=pa.record_batch({" ".join(columns): cells}))


def detect_flows(files: Sequence[str], read: ReadSettings, options: FlowSettings) -> None:
    output, state = options.output, options.state
    check_outputs([output, options.plot, state], files)
    check_picture(options.plot)
    typed = bool(output and is_parquet(output))
    detector = _detector(options)
    feed = _Feed(options, detector)
    with open_tables(files, read) as tables:
        for table in tables:
            feed.read(table)
    if not (feed.rows_of or state):
        raise ValueError(f"{tables[0].source.name} has no data rows.")
    keep_open = state and not options.flush
    windows = (detector.update if keep_open else detector.detect)(*feed.arguments())

    # The state is replaced last: if anything fails before, the same run can be made again.
    with ExitStack() as stack:
        if state:
            write_model(detector, stack.enter_context(atomic_write(state)))
        if options.plot:
            draw_flows(options.plot, windows)
        if output:
            rows = _as_rows(windows, typed)
            with table_writer(output, rows.schema) as write:
                write(rows)
    show(file_lines(tables, feed.rows_of) + _report(windows, options), output, options.plot, state)


def _detector(options: FlowSettings) -> FlowDetector:
    given = {
        name: value
        for name in (*_SPANS, "timezone", "threshold")
        if (value := getattr(options, name)) is not None
    }
    if not (options.state and os.path.exists(options.state)):
        return FlowDetector(**given, n_jobs=options.jobs)
    detector = fastoutlier.load(options.state)
    if not isinstance(detector, FlowDetector):
        raise ValueError(f"{options.state} holds a {type(detector).__name__}, not flow state.")
    for name, value in given.items():
        plain = microseconds(name, value) if name in _SPANS else value
        if getattr(detector.settings, name) != plain:
            raise ValueError(
                f"--{name} {value} is not what {options.state} was started with. "
                "Leave the option out, or start another state file."
            )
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
    statuses, events = windows["status"].value_counts(), incidents(windows)
    places = f" at {counted(windows['location'].nunique(), 'location')}" if options.location else ""
    tally = ", ".join(f"{n:,} {status}" for status, n in statuses.items() if n)
    lines = [f"{counted(len(windows), 'window')}{places}{': ' if tally else ''}{tally}."]
    if statuses.get("warmup") and not (statuses.get("normal") or statuses.get("anomaly")):
        lines.append("No window lies past the warm-up; see --warmup.")
    shown = events.nlargest(options.top, "peak_score").sort_values("start")
    some = f"; the {len(shown):,} with the highest scores" if 0 < len(shown) < len(events) else ""
    lines.append(f"{counted(len(events), 'incident')}{some}{':' if len(shown) else '.'}")
    rows = [["location", "start", "end", "flow", "observed", "expected", "score"]] + [
        [
            shortened(str(event.location)),
            f"{event.start:%a %Y-%m-%d %H:%M}",
            f"{event.end:%Y-%m-%d %H:%M}",
            event.direction,
            f"{event.observed:,.0f}",
            f"{event.expected:,.0f}",
            f"{event.peak_score:.3g}",
        ]
        for event in shown.itertuples()
    ]
    first = 0 if options.location else 1
    table = aligned([row[first:] for row in rows], "<<<<>>>"[first:])
    return [*lines, "", *table] if len(shown) else lines
