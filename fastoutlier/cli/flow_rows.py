"""Reads the times, counts and locations of `flows` from files, long or wide."""

import re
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
from fastoutlier.flows.detector import FlowDetector, FlowWarning
from fastoutlier.tables.batch import Batch, distinct_names
from fastoutlier.tables.categories import category_key
from fastoutlier.tables.dates import TimeSpelling, join_times, read_times
from fastoutlier.tables.numbers import read_numbers
from fastoutlier.tables.reading import Table

_CLOCK_TIME = re.compile(r"\D*(\d\d??)(?:[:.h_]?([0-5]\d))?(?!\d)")
_MINUTES_PER_COLUMN = (5, 10, 15, 30, 60)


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
        names = [] if count else table.schema.names
        of_a_day = _columns_of_a_day(names) or _columns_of_a_day(sorted(names, key=_by_time))
        places, wide = [], []
        for batch in table.batches():
            self.rows_of[id(batch.source)] += len(batch)
            clocks.append(_time_column(batch, time))
            if count:
                self._counts.append(read_numbers(batch, count, whole=True))
            if location:
                places.append(self._read_places(batch, location))
            if of_a_day:
                wide.append(batch)
        if not clocks:
            return
        times = read_times(clocks, " ".join(time), self._spelling)
        if times.hasnans:
            _note_blank_times(clocks, times)
        if of_a_day and times.equals(times.normalize()):
            if set(of_a_day) <= set(distinct_names([""] * len(names))):
                raise ValueError(
                    f"{table.source.name} has a row for each day, but no header to say which "
                    "columns are hours. Add one, or name the counts with --count."
                )
            n = len(of_a_day)
            for batch in wide:
                self._counts.append(
                    np.ravel([read_numbers(batch, c, whole=True) for c in of_a_day], "F")
                )
            times = times.repeat(n) + np.tile(np.arange(n) * (1440 // n), len(times)).view("m8[m]")
            places = [part.repeat(n) for part in places]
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
        cells = pc.binary_join_element_wise(*map(batch.text, columns), " ")
    return Batch(pa.record_batch({" ".join(columns): cells}), batch.source, batch.place)


def _minutes(name: str) -> float:
    time = _CLOCK_TIME.match(name)
    return 60 * int(time[1]) + int(time[2] or 0) if time else np.nan


def _by_time(name: str) -> tuple[str, float]:
    """Puts HR_1, HR_10, HR_11 back in order."""
    return re.sub(r"\d", "", name), np.nan_to_num(_minutes(name))


def _columns_of_a_day(names: Sequence[str]) -> list[str]:
    """The run of columns that are named for a day's intervals, by their starts or their ends."""
    minutes = np.array([_minutes(name) for name in names])
    for interval in _MINUTES_PER_COLUMN:
        starts = np.arange(0, 24 * 60, interval)
        for first in range(len(names) - len(starts) + 1):
            span = slice(first, first + len(starts))
            # Modulo twelve hours, which also reads "12 AM", "1 AM" and so on.
            if set((minutes[span] - starts) % 720) in ({0}, {interval}):
                return list(names[span])
    return []
