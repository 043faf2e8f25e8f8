"""A workbook's sheet as a table, whose columns keep the types of their cells."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa

from fastoutlier.tables.batch import EXACT_INTEGERS, Batch, Source, spell_duration
from fastoutlier.tables.formulas import undefused
from fastoutlier.tables.layout import HEAD_ROWS, Row, find_layout
from fastoutlier.tables.settings import ReadSettings
from fastoutlier.tables.totals import Totals
from fastoutlier.tables.workbook import is_number, read_sheet

_BATCH_ROWS = 1 << 16


class Sheet:
    """It is read whole. Its titles and totals are found as a text file's are."""

    side_columns: Sequence[str] = ()

    def __init__(self, path: Path, source: Source, settings: ReadSettings) -> None:
        self.source, header = source, settings.header
        name, grid, self._percents = read_sheet(path, settings.sheet, source.name)
        numbers = [number for number in grid if number >= (header or 0)][:HEAD_ROWS]
        head = [Row(number, number, _as_words(grid[number])) for number in numbers]
        layout = find_layout(head, source.name, header)
        body = [(number, row) for number, row in grid.items() if number > layout.skipped]
        self._names, self._numbers = layout.names, [number for number, _ in body]
        rows = [row for _, row in body]
        self._rows = self._typed(rows)
        n_data = len(rows)
        if rows:
            whole = self._batch(0, len(rows))
            n_data = len(Totals(whole).without_footer(whole, self._numbers, settings.last_row))
            # A footer's label is no reason to read its column as text.
            self._rows = self._rows if n_data == len(rows) else self._typed(rows[:n_data])
        self.schema, self.n_rows = self._rows.schema, len(self._rows)
        n_empty = body[-1][0] - layout.skipped - len(body) if body else 0
        self.notes = [
            f"sheet {name!r}",
            *layout.notes(n_empty, len(rows) - n_data, settings.last_row),
        ]

    def batches(self) -> Iterator[Batch]:
        return (self._batch(start, _BATCH_ROWS) for start in range(0, self.n_rows, _BATCH_ROWS))

    def _batch(self, start: int, size: int) -> Batch:
        return Batch(self._rows.slice(start, size), self.source, partial(self._place, start))

    def _place(self, start: int, row: int) -> str:
        return f"row {self._numbers[start + row]}"

    def _typed(self, rows: Sequence[list[Any]]) -> pa.RecordBatch:
        columns = [self._column(at, [row[at] for row in rows]) for at in range(len(self._names))]
        return pa.record_batch(columns, names=self._names)

    def _column(self, at: int, cells: list[Any]) -> pa.Array:
        """The cells in their one type. Percentages and a mix of types are text, as in a CSV."""
        kinds, mark = _kinds(cells), self.source.decimal or "."
        if time in kinds and len(kinds) > 1:
            cells = [timedelta(days=1) if _is_day_one(cell) else cell for cell in cells]
        if at in self._percents:
            cells = [
                f"{100 * cell:.15g}%".replace(".", mark) if is_number(cell) else cell
                for cell in cells
            ]
        elif (typed := _of_one_type(cells, kinds)) is not None:
            return typed
        if kinds & {int, float}:
            self.source.mixed_columns.add(self._names[at])
        return undefused(pa.array([_spelled(cell, mark) or None for cell in cells], pa.string()))


def _kinds(cells: list[Any]) -> set[type]:
    return {type(cell) for cell in cells if cell != ""}


def _of_one_type(cells: list[Any], kinds: set[type]) -> pa.Array | None:
    if not kinds or str in kinds:
        return None
    values = [None if cell == "" else cell for cell in cells]
    if kinds <= {int, float}:
        numbers = pa.array([v if v is None else float(v) for v in values], pa.float64())
        are_whole = all(v is None or (v % 1 == 0 and abs(v) < EXACT_INTEGERS) for v in values)
        return numbers.cast(pa.int64()) if are_whole else numbers
    if kinds == {date, datetime}:  # a time at midnight comes as a date
        values = [datetime.combine(v, time()) if type(v) is date else v for v in values]
    elif len(kinds) > 1:
        return None
    typed = pa.array(values)
    if kinds & {datetime, time} and not any(v and v.microsecond for v in values):
        return typed.cast(pa.time32("s") if time in kinds else pa.timestamp("s"))
    return typed


def _as_words(row: list[Any]) -> list[str]:
    """A row that may be the header."""
    return [
        "24:00:00"
        if isinstance(before, time) and _is_day_one(cell)
        else _spelled(_to_the_second(cell), ".").strip()
        for before, cell in pairwise([None, *row])
    ]


def _to_the_second(cell: Any) -> Any:
    """Times that were filled in by adding an hour drift by milliseconds."""
    if not isinstance(cell, time):
        return cell
    return (datetime.combine(date.min, cell) + timedelta(seconds=0.5)).time().replace(microsecond=0)


def _is_day_one(cell: Any) -> bool:
    """Among times of day, that is how a spreadsheet holds 24:00."""
    return cell in (date(1900, 1, 1), datetime(1900, 1, 1))


def _spelled(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, timedelta) and cell.days >= 0 and not cell.microseconds:
        return spell_duration(int(cell.total_seconds()))  # 24:00 is one day, to a spreadsheet
    return str(cell)
