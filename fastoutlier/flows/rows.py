"""Turns a caller's columns into sorted rows, one per location and time."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fastoutlier._kernels.flows.counting import count_located_ticks, count_ticks, occupied_cells
from fastoutlier._parallel import Workers
from fastoutlier.flows.clock import Stamps, as_column
from fastoutlier.flows.settings import SECOND

_MAX_COUNT = 1e15
_SAMPLE_SIZE = 1024
_ROWS_PER_THREAD = 1 << 19
_MAX_TABLE_CELLS = 1 << 25


class Rows(NamedTuple):
    """Counts by location (an index into the labels) and time (microseconds)."""

    locations: np.ndarray
    times: np.ndarray
    totals: np.ndarray  # the sum of the known counts
    n_known: np.ndarray  # how many input rows gave them; for vehicles, equal to the total
    n_rows: np.ndarray  # how many input rows there were

    @classmethod
    def empty(cls) -> "Rows":
        return cls.of_vehicles(*(np.empty(0, np.int64) for _ in range(3)))

    @classmethod
    def of_vehicles(cls, locations: np.ndarray, times: np.ndarray, counts: np.ndarray) -> "Rows":
        return cls(locations, times, counts.astype(np.float64), counts, counts)

    def means(self) -> np.ndarray:
        """The count at each time; NaN if none is known."""
        return self.totals / np.where(self.n_known, self.n_known, np.nan)

    def summed(self, firsts: np.ndarray) -> "Rows":
        """One row for each run that begins at `firsts`."""
        sums = (np.add.reduceat(column, firsts) for column in self[2:])
        return Rows(self.locations[firsts], self.times[firsts], *sums)

    def take(self, which: np.ndarray | slice) -> "Rows":
        return Rows(*(column[which] for column in self))


def merged(first: Rows, second: Rows) -> Rows:
    """The rows sorted by location, then time, with those that share both summed."""
    rows = second
    if len(first.times):
        rows = Rows(*map(np.concatenate, zip(first, second, strict=True)))
    if np.any(rows.locations[1:] < rows.locations[:-1]):
        # A radix sort, after which most feeds are in order.
        narrow = rows.locations.astype(np.min_scalar_type(rows.locations.max()))
        rows = rows.take(np.argsort(narrow, kind="stable"))
    same_location = rows.locations[1:] == rows.locations[:-1]
    if np.any(same_location & (rows.times[1:] < rows.times[:-1])):
        rows = rows.take(np.lexsort((rows.times, rows.locations)))
    firsts = distinct_starts(rows)
    return rows if firsts is None else rows.summed(firsts)


def distinct_starts(rows: Rows) -> np.ndarray | None:
    """Where each location and time begins among sorted rows; None if no two share both."""
    repeats = (rows.times[1:] == rows.times[:-1]) & (rows.locations[1:] == rows.locations[:-1])
    return np.flatnonzero(np.concatenate(([True], ~repeats))) if repeats.any() else None


def read_locations(
    locations: ArrayLike, n_rows: int, known: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's index into the labels, and the labels: the `known` ones, then any new."""
    if isinstance(locations, str | int | np.integer):
        codes, found = np.zeros(n_rows, np.int64), [locations]
    else:
        codes, found = pd.factorize(_of_length("locations", locations, n_rows))
        if codes.min() < 0:
            raise ValueError(f"locations is missing in row {codes.argmin()}.")
    names = [name.item() if isinstance(name, np.generic) else name for name in found]
    is_text = all(isinstance(name, str) for name in names)
    if not (is_text or all(type(name) in (int, float) for name in names)):
        kind = pd.api.types.infer_dtype(names)
        raise ValueError(f"locations must be all text or all numbers, got {kind}.")
    if len(known) and is_text != (known.dtype.kind == "U"):
        raise ValueError(
            f"locations mixes text and numbers: {names[0]!r} now, {known[0].item()!r} before."
        )
    index_of = {name: index for index, name in enumerate(known.tolist())}
    indices = np.array([index_of.setdefault(name, len(index_of)) for name in names])
    if len(index_of) > len(known):
        known = _exact_array(list(index_of), is_text)
    in_place = np.array_equal(indices, np.arange(len(indices)))
    return (codes if in_place else indices[codes]).astype(np.int64, copy=False), known


def _exact_array(labels: list[Any], is_text: bool) -> np.ndarray:
    """NumPy would by itself round large whole numbers to floats, and so merge them."""
    whole = not is_text and all(type(label) is int for label in labels)
    for kind in (str,) if is_text else (np.int64, np.uint64) if whole else (np.float64,):
        with suppress(OverflowError):
            if (array := np.array(labels, kind)).tolist() == labels:
                return array
    raise ValueError("No one type holds all these locations exactly. Pass them as plain text.")


def read_counts(
    stamps: Stamps, counts: ArrayLike, locations: np.ndarray | None
) -> tuple[Rows, int]:
    """Ready counts as unsorted rows, and how many were negative. Those and NaN are unknown."""
    column = _of_length("counts", counts, len(stamps.values))
    if column.dtype.kind in "cmM":
        raise ValueError(f"counts must be real numbers, not {column.dtype}.")
    try:
        values = pd.to_numeric(column).to_numpy(np.float64, na_value=np.nan)
    except (ValueError, TypeError) as error:
        raise ValueError(f"counts must be numbers: {error}") from error
    if (too_large := np.abs(values) > _MAX_COUNT).any():
        row = too_large.argmax()
        raise ValueError(f"counts must be finite and at most 1e15, but row {row} is {values[row]}.")
    known = values >= 0
    rows = Rows(
        np.zeros(len(values), np.int64) if locations is None else locations,
        stamps.microseconds(),
        np.where(known, values, 0.0),
        known.astype(np.int64),
        np.ones(len(values), np.int64),
    )
    return rows, int((values < 0).sum())


def _of_length(name: str, values: ArrayLike, n_rows: int) -> pd.Series:
    column = as_column(name, values)
    if len(column) != n_rows:
        raise ValueError(f"{name} has {len(column)} rows, but times has {n_rows}.")
    return column


def count_vehicles(
    stamps: Stamps, locations: np.ndarray | None, n_locations: int, tick: int, workers: Workers
) -> Rows:
    """The number of timestamps in each occupied tick of each location, unsorted.

    One pass fills a table over the span where a sample lies. Whatever falls outside is counted by
    sorting, so a stray timestamp costs no memory.
    """
    values = stamps.values
    width = tick // SECOND * stamps.per_second
    first_tick, n_ticks = _likely_ticks(stamps, width, n_locations)
    origin = first_tick * width

    def count(start: int, stop: int) -> tuple[np.ndarray, int]:
        table = np.zeros((n_ticks, n_locations), np.uint32)
        if locations is None:
            return table, count_ticks(values[start:stop], origin, width, table.ravel())
        part = locations[start:stop]
        return table, count_located_ticks(values[start:stop], part, origin, width, table)

    # Each thread gets enough rows to outweigh its table, and too few to overflow a cell.
    share = max(-(-len(values) // workers.threads), _ROWS_PER_THREAD, n_ticks * n_locations)
    share = min(share, (1 << 32) - 1)
    tables, n_outside = zip(*workers.over_ranges(count, len(values), share), strict=True)
    rows = Rows.of_vehicles(*occupied_cells(np.stack(tables), first_tick, tick))
    if not any(n_outside):
        return rows
    outside = np.flatnonzero((values < origin) | (values >= origin + n_ticks * width))
    times = stamps._replace(values=values[outside]).microseconds() // tick * tick
    places = np.zeros_like(times) if locations is None else locations[outside]
    return merged(rows, Rows.of_vehicles(places, times, np.ones_like(times)))


def _likely_ticks(stamps: Stamps, width: int, n_locations: int) -> tuple[int, int]:
    """The first tick and the length of a table that covers most of the timestamps."""
    values = stamps.values
    sample = np.sort(values[:: -(-len(values) // _SAMPLE_SIZE)]) // width
    most_ticks = min(max(8 * len(values), 1 << 16), _MAX_TABLE_CELLS) // n_locations
    for share in (0.0, 0.01, 0.1, 0.25):
        trimmed = int(share * len(sample))
        low, high = int(sample[trimmed]), int(sample[-1 - trimmed])
        margin = int((high - low) * (0.05 + 2 * share)) + 1
        low, high = low - margin, high + margin + 1
        # A table in range keeps out NaT and dates too far to convert, and cannot overflow.
        if high - low <= most_ticks and max(-low, high) * width < min(1 << 62, stamps.limit):
            return low, high - low
    return 0, 0
