"""How a table's columns become cells. A model keeps this, so that new tables are read alike.

Cells are float64, in C order. A vector takes a cell for each of its numbers, and any other column
takes one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastoutlier._memory import require_memory
from fastoutlier._parallel import SERIAL, Workers
from fastoutlier._validation import LARGEST_VALUE, largest_present
from fastoutlier.tables.batch import Batch, distinct_names
from fastoutlier.tables.columns import (
    CategoryColumn,
    Column,
    DateColumn,
    NumberColumn,
    VectorColumn,
)
from fastoutlier.tables.embeddings import FEWEST_DIMENSIONS, find_embeddings
from fastoutlier.tables.places import named_places, places_in

# What a cell holds. The cells of the i-th vector have the kind VECTOR + i.
NUMBER, CATEGORY, DATE, CLOCK, VECTOR = range(5)

_KIND_OF: dict[type, int] = {CategoryColumn: CATEGORY, DateColumn: DATE}
_ROWS_FOR_THREADS = 10_000
_CELLS_PER_TASK = 1 << 16


@dataclass(frozen=True)
class Encoding:
    """The columns used, the reason for leaving out each other one, and all names in order.

    `embeddings` holds the start and stop, among the cells, of each run of number columns that
    makes one vector.
    """

    columns: Sequence[Column]
    left_out: dict[str, str]
    names: Sequence[str]
    embeddings: Sequence[tuple[int, int]] = ()

    @classmethod
    def of_numbers(cls, names: Sequence[str], is_float32: bool = False) -> "Encoding":
        """Every column as a number. Empty names become column1, column2 and so on."""
        names = distinct_names(names)
        return cls([NumberColumn(name, is_float32=is_float32) for name in names], {}, names)

    def with_embeddings(self, cells: np.ndarray) -> "Encoding":
        """The same encoding, with the embeddings that these training cells show."""
        if len(self.columns) < FEWEST_DIMENSIONS:
            return self
        return replace(self, embeddings=find_embeddings(cells, self.is_number))

    @cached_property
    def used(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many cells each column takes."""
        return np.array([c.size if isinstance(c, VectorColumn) else 1 for c in self.columns])

    @cached_property
    def starts(self) -> np.ndarray:
        """Each column's first cell."""
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def width(self) -> int:
        return sum(self.sizes.tolist())

    @cached_property
    def places(self) -> list[int | slice]:
        """Each column's cell, or a vector's slice of them."""
        return [
            slice(start, start + column.size) if isinstance(column, VectorColumn) else start
            for column, start in zip(self.columns, self.starts.tolist(), strict=True)
        ]

    @cached_property
    def vectors(self) -> list[slice]:
        """The cells of each vector, whether it is one column or an embedding of many."""
        own = [place for place in self.places if isinstance(place, slice)]
        return sorted([*own, *(slice(*run) for run in self.embeddings)], key=lambda at: at.start)

    def find_places(self, cells: np.ndarray) -> np.ndarray:
        """The cells of the latitude and the longitude of each place that training cells show."""
        named = self.starts[np.array(named_places(self.used), np.int64).reshape(-1, 2)]
        is_plain = self.is_number & (self.kinds == NUMBER)
        return places_in(cells, named[is_plain[named].all(axis=1)])

    @cached_property
    def kinds(self) -> np.ndarray:
        """For each cell, NUMBER, CATEGORY, DATE, CLOCK, or VECTOR plus the number of its vector."""
        of_columns = [
            CLOCK if getattr(column, "is_clock", False) else _KIND_OF.get(type(column), NUMBER)
            for column in self.columns
        ]
        kinds = np.repeat(np.array(of_columns, np.int64), self.sizes)
        for nth, place in enumerate(self.vectors):
            kinds[place] = VECTOR + nth
        return kinds

    @cached_property
    def is_number(self) -> np.ndarray:
        """Which cells are those of a NumberColumn."""
        return np.repeat([isinstance(column, NumberColumn) for column in self.columns], self.sizes)

    @cached_property
    def is_float32(self) -> np.ndarray:
        """Which cells are numbers that came as float32."""
        return np.repeat([getattr(c, "is_float32", False) for c in self.columns], self.sizes)

    @cached_property
    def n_values(self) -> np.ndarray:
        """For each cell, how many values its category has, and 0 if it is no category."""
        counts = [len(getattr(column, "values", ())) for column in self.columns]
        return np.repeat(counts, self.sizes)

    @cached_property
    def is_plain(self) -> bool:
        """Whether an array of all the columns is its own cells."""
        return len(self.columns) == len(self.names) and bool(self.is_number.all())

    def describe(self) -> dict[str, str]:
        """What became of each column, in plain words."""
        fates = {name: f"left out: {why}" for name, why in self.left_out.items()}
        for column, kind in zip(self.columns, self.kinds[self.starts], strict=True):
            is_part = kind >= VECTOR and isinstance(column, NumberColumn)
            fates[column.name] = "part of an embedding" if is_part else column.describe()
        return {name: fates[name] for name in (*self.names, *fates)}

    def encode(self, batches: Sequence[Batch], workers: Workers = SERIAL) -> np.ndarray:
        """The batches' cells. Their columns may come in any order, and among others."""
        n_rows, width = sum(map(len, batches)), self.width
        if n_rows >= _ROWS_FOR_THREADS or n_rows * width >= 64 * _CELLS_PER_TASK:
            require_memory(
                8 * width * (n_rows + max(map(len, batches))),
                f"Reading {n_rows:,} rows of {width:,} columns",
                "Fit a model on a part of them, and score the rest in parts.",
            )
        cells, end = np.empty((n_rows, width)), 0
        for batch in batches:
            start, end = end, end + len(batch)
            self._fill(cells[start:end], batch, threads_for(len(batch), workers))
        return cells

    def _fill(self, cells: np.ndarray, batch: Batch, workers: Workers) -> None:
        # One column's decimal mark can settle the next one's, so text is parsed in order.
        parsed = {
            column.name: column.read(batch)
            for column in self.columns
            if isinstance(column, (NumberColumn, DateColumn)) and batch.holds_text(column.name)
        }
        columns = workers.map(
            lambda column: parsed[column.name] if column.name in parsed else column.read(batch),
            self.columns,
        )

        def lay_out(start: int, stop: int) -> None:
            for place, column in zip(self.places, columns, strict=True):
                cells[start:stop, place] = column[start:stop]

        workers.over_ranges(lay_out, len(cells), max(256, _CELLS_PER_TASK // self.width))
        if len(cells) and largest_present(cells) > LARGEST_VALUE:
            self._refuse_huge(cells, batch)

    def _refuse_huge(self, cells: np.ndarray, batch: Batch) -> None:
        if (huge := np.isfinite(cells) & (np.abs(cells) > LARGEST_VALUE)).any():
            row, cell = divmod(int(huge.argmax()), self.width)
            name = self.used[int(self.starts.searchsorted(cell, "right")) - 1]
            raise batch.bad_cell(row, name, f"is beyond the limit of {LARGEST_VALUE:g}.")


def threads_for(n_rows: int, workers: Workers) -> Workers:
    return Workers(workers.threads if n_rows >= _ROWS_FOR_THREADS else 1)
