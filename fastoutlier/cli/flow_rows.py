"""Reads the times, counts and locations of `flows` from files, long or wide."""

import unicodedata
import warnings
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastoutlier.cli.files import choose_column, choose_columns
from fastoutlier.cli.settings import FlowSettings
from fastoutlier.cli.wide_days import are_vehicles, columns_of_a_day, interval_runs, interval_starts
from fastoutlier.flows.detector import FlowDetector, FlowWarning
from fastoutlier.tables.batch import Batch
from fastoutlier.tables.categories import category_key
from fastoutlier.tables.dates import MIDNIGHT, TimeSpelling, join_times, read_times
from fastoutlier.tables.numbers import read_numbers
from fastoutlier.tables.reading import Table


class FlowRows:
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
        runs = [] if count else interval_runs(table.schema.names)
        places, wide = [], []
        for batch in table.batches():
            self.rows_of[id(batch.source)] += len(batch)
            clocks.append(_time_column(batch, time))
            if count:
                self._counts.append(read_numbers(batch, count, whole=True))
            if location:
                places.append(self._read_places(batch, location))
            if runs:
                wide.append(batch)
        if not clocks:
            return
        times = read_times(clocks, " ".join(time), self._spelling)
        if times.hasnans:
            _note_blank_times(clocks, times)
        if runs and not are_vehicles(times, len(np.unique(np.hstack(places))) if places else 1):
            of_a_day = columns_of_a_day(runs, table.schema.names, table.source.name)
            n = len(of_a_day)
            for batch in wide:
                self._counts.append(
                    np.ravel([read_numbers(batch, c, whole=True) for c in of_a_day], "F")
                )
            times = interval_starts(times, n, table.source.name)
            places = [part.repeat(n) for part in places]
        elif not count and _are_days(times[:1000].dropna()):
            warnings.warn(
                f"{table.source.name}: each row is counted as one vehicle, yet all have one "
                "time of day. No columns are named for a day's hours; give --count.",
                FlowWarning,
                stacklevel=1,
            )
        self._times.append(times)
        self._places += places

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
        if counts is not None and len(counts) != len(times):
            raise ValueError("Some files have a column for each hour, and others don't.")
        kept = times.notna() if times.hasnans else slice(None)
        times, counts = times[kept], None if counts is None else counts[kept]
        if not self._places:
            return times, counts, None
        places = np.concatenate(self._places)[kept]
        return times, counts, pd.Categorical.from_codes(places, self._known)


def _note_blank_times(batches: Sequence[Batch], times: pd.DatetimeIndex) -> None:
    blank, ends = times.isna(), np.cumsum([len(batch) for batch in batches])
    at = int(ends.searchsorted(first := int(blank.argmax()), "right"))
    batch = batches[at]
    where = f"{batch.source.name}, {batch.place(first - int(ends[at]) + len(batch))}"
    if blank.all() and len(blank) > 1:
        raise ValueError(f"{where}: neither this row nor any other has a time.")
    message = f"{blank.sum():,} row(s) were left out: they have no time. The first is at {where}."
    warnings.warn(message, FlowWarning, stacklevel=1)


def _time_column(batch: Batch, columns: Sequence[str]) -> Batch:
    """The batch with nothing but its time, joined from a date and a time of day if need be."""
    if len(columns) == 1:
        cells = batch.cells(columns[0])
    else:
        dates = pc.replace_substring_regex(batch.text(columns[0]), MIDNIGHT, "")
        clocks = (batch.text(column) for column in columns[1:])
        cells = pc.binary_join_element_wise(dates, *clocks, " ")
    return Batch(pa.record_batch({" ".join(columns): cells}), batch.source, batch.place)


def _are_days(times: pd.DatetimeIndex) -> bool:
    return times.nunique() > 2 and (times - times.normalize()).nunique() == 1
