"""Some rows of a table, and what is needed to name a cell in a message."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Types are told apart by their ids, since comparing them costs as much as reading a cell.
_TEXT = {kind.id for kind in (pa.string(), pa.large_string(), pa.string_view())}
_OTHER_TEXT = {kind.id for kind in (pa.large_string(), pa.string_view(), pa.null())}
_FEW_ROWS = 8
EXACT_INTEGERS = 2**53  # a float rounds larger integers


@dataclass
class Source:
    """A file, and how it spells its values."""

    name: str
    missing: Sequence[str] = ()
    separator: str = ","
    decimal: str | None = None
    # Filled in as columns show their mark, so that later batches are read like earlier ones.
    decimal_marks: dict[str, str] = field(default_factory=dict)
    # A sheet's columns in which typed numbers stand beside text, which has a mark of its own.
    mixed_columns: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of one source. `place(i)` gives the "line 7" or "row 6" of row i."""

    rows: pa.RecordBatch
    source: Source
    place: Callable[[int], str]
    # Text columns that were cast to floats, or None where that failed. Several steps need each.
    casts: dict[str, pa.Array | None] = field(default_factory=dict)
    _distinct: dict[str, tuple[pa.Array, np.ndarray]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return self.rows.num_rows

    @cached_property
    def _columns(self) -> dict[str, pa.Array]:
        return dict(zip(self.rows.schema.names, self.rows.columns, strict=True))

    def stored(self, column: str) -> pa.Array:
        """The column of that name, in any letter case."""
        if column not in self._columns:
            column = find_column(column, self.rows.schema.names, self.source.name)
        return self._columns[column]

    def kind(self, column: str) -> pa.DataType:
        """The type of the column's values."""
        kind = self.stored(column).type
        return kind.value_type if pa.types.is_dictionary(kind) else kind

    def holds_text(self, column: str) -> bool:
        # An array's class is far quicker to tell than its type.
        return not isinstance(self.stored(column), pa.NumericArray) and is_text(self.kind(column))

    def cells(self, column: str, rows: np.ndarray | None = None) -> pa.Array:
        """The column's values, or those in some rows, with one type for all text."""
        cells = self.stored(column)
        if isinstance(cells, pa.NumericArray):
            return cells if rows is None else cells.take(rows)
        if isinstance(cells, pa.DictionaryArray):
            places = cells.indices if rows is None else cells.indices.take(rows)
            return _plain(cells.dictionary).take(places)
        return _plain(cells) if rows is None else _plain(cells).take(rows)

    def distinct(self, column: str) -> tuple[pa.Array, np.ndarray]:
        """The column's distinct values, and each row's place among them: -1 for a null.

        A few rows aren't worth searching, so there the values may repeat or be null.
        """
        if len(self) <= _FEW_ROWS:
            cells = self.stored(column)
            values = cells if is_text(cells.type) else self.cells(column)
            return values, np.arange(len(cells), dtype=np.int32)
        if column not in self._distinct:
            cells = self.stored(column)
            is_coded = pa.types.is_dictionary(cells.type)
            if not is_coded or len(cells.dictionary) > len(cells):
                cells = pc.dictionary_encode(self.cells(column))
            codes = cells.indices
            codes = codes.cast(pa.int32()).fill_null(-1) if codes.null_count else codes
            places = codes.to_numpy().astype(np.int32, copy=False)
            self._distinct[column] = _plain(cells.dictionary), places
        return self._distinct[column]

    def text(self, column: str, rows: np.ndarray | None = None) -> pa.Array:
        """The column as trimmed text, null where it is empty or marked as missing."""
        cells = self.cells(column, rows)
        text = (
            spell_durations(cells) if pa.types.is_duration(cells.type) else cells.cast(pa.string())
        )
        text = pc.utf8_trim_whitespace(text)
        markers = pa.array(["", *self.source.missing])
        return pc.if_else(pc.is_in(text, markers), None, text)

    def bad_cell(self, row: int, column: str, problem: str) -> ValueError:
        """An error that names the file, line, column and value."""
        value = str(self.cells(column)[int(row)].as_py() or "")
        return ValueError(
            f"{self.source.name}, {self.place(int(row))}, column {column!r}: "
            f"{value[:60]!r} {problem}"
        )


def _plain(cells: pa.Array) -> pa.Array:
    return cells.cast(pa.string()) if cells.type.id in _OTHER_TEXT else cells


def spell_duration(ticks: int, digits: int = 0) -> str:
    """As a spreadsheet does, such as 30:00:00. A second has ten to the `digits` ticks."""
    seconds, fraction = divmod(abs(ticks), 10**digits)
    clock = f"{'-' * (ticks < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}.{fraction:0{digits}}".rstrip("0") if fraction else clock


def spell_durations(cells: pa.Array) -> pa.Array:
    """A cast would give the integers that hold them."""
    digits = {"s": 0, "ms": 3, "us": 6, "ns": 9}[cells.type.unit]
    coded = pc.dictionary_encode(cells.cast(pa.int64()))
    text = [spell_duration(ticks, digits) for ticks in coded.dictionary.to_pylist()]
    return pa.array(text, pa.string()).take(coded.indices)


def is_text(kind: pa.DataType) -> bool:
    return kind.id in _TEXT


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    """Which cells match `pattern` whole. A null doesn't."""
    found = pc.match_substring_regex(text, f"^(?:{pattern})$")
    return found.fill_null(False).to_numpy(zero_copy_only=False)


def holds_any(text: pa.Array, marks: bytes) -> bool:
    """Whether any of these bytes is in the cells. That is far quicker to find than a pattern."""
    contents = bytes(text.buffers()[2] or b"")
    return any(mark in contents for mark in marks)


def fold(text: str) -> str:
    """One spelling for texts that differ in letter case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def matching_columns(wanted: str, names: Sequence[str]) -> list[str]:
    """The name itself if it is there, else its other spellings."""
    return [wanted] if wanted in names else [name for name in names if fold(name) == fold(wanted)]


def find_column(wanted: str, names: Sequence[str], file: str) -> str:
    """The one name in `names` that spells `wanted`."""
    found = matching_columns(wanted, names)
    if len(found) > 1:
        raise ValueError(f"{file}: column {wanted!r} could be any of {listed(found)}.")
    if not found:
        raise ValueError(f"{file} has no column {wanted!r}. Its columns are {listed(names)}.")
    return found[0]


def listed(names: Sequence[str], limit: int = 12) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(repr(name) for name in names[:limit]) + more


def distinct_names(names: Iterable[str]) -> list[str]:
    """Trimmed names, with `column3` for an empty third one and `x_2` for a second `x`."""
    given = [name.strip() or f"column{number}" for number, name in enumerate(names, 1)]
    if len({*given}) == len(given):
        return given
    taken, repeats, result = set(given), dict.fromkeys(given, 0), []
    for name in given:
        repeats[name] += 1
        distinct = name
        while repeats[name] > 1 and (distinct := f"{name}_{repeats[name]}") in taken:
            repeats[name] += 1
        taken.add(distinct)
        result.append(distinct)
    return result
