"""Cuts delimited text into cells with Arrow's parser, and tells each row's line."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastoutlier.tables.batch import holds_any
from fastoutlier.tables.layout import Row, uncommented, usual_width
from fastoutlier.tables.numbers import looks_numeric

# A comma is the likeliest to stand inside a cell, so it loses a tie.
_SEPARATORS = "\t;|,"


class Ragged(NamedTuple):
    """A row with another number of cells than the table's."""

    line: int
    width: int
    text: str


class Parsed(NamedTuple):
    """Each of the `rows` spans its `lines` to its `last_lines`. An empty line is a row of nulls."""

    rows: pa.RecordBatch
    lines: np.ndarray
    last_lines: np.ndarray
    ragged: list[Ragged]
    next_line: int


def _parse(text: str, separator: str, names: Sequence[str], first_line: int = 1) -> Parsed:
    """The rows that have a cell for each name, as text, and the other rows."""
    contents, others = text.encode(), []
    table = pyarrow.csv.read_csv(
        pa.BufferReader(contents),
        pyarrow.csv.ReadOptions(
            use_threads=False, block_size=len(contents) + 1, column_names=names
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=lambda row: others.append(row) or "skip",  # type: ignore[func-returns-value]
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            # A lone "" is how a table of one column writes a missing value.
            quoted_strings_can_be_null=len(names) > 1,
        ),
    )
    rows = pa.record_batch([_in_one_piece(cells) for cells in table.columns], names=names)
    is_whole = np.ones(len(rows) + len(others), bool)
    is_whole[[row.number - 1 for row in others]] = False
    spans = np.ones(len(is_whole), np.int64)
    spans[~is_whole] += np.array([_count_breaks(row.text) for row in others], np.int64)
    for cells in rows.columns if '"' in text else ():
        if holds_any(cells, b"\r\n"):
            spans[is_whole] += pc.count_substring_regex(cells, r"\r\n?|\n").fill_null(0).to_numpy()
    ends = first_line + np.cumsum(spans)
    lines = ends - spans
    ragged = [Ragged(int(lines[row.number - 1]), row.actual_columns, row.text) for row in others]
    return Parsed(rows, lines[is_whole], ends[is_whole] - 1, ragged, int(ends[-1]))


def _in_one_piece(cells: pa.ChunkedArray) -> pa.Array:
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()  # which copies


def parse_closed(
    text: str, separator: str, names: Sequence[str], first_line: int
) -> tuple[Parsed | None, str]:
    """The rows before any with a quote that is open or closed astray, and the text from there.

    Arrow lets both pass, and would put the rows that follow into one cell.
    """
    text += "" if text.endswith(("\r", "\n")) else "\n"
    parsed = _parse(text, separator, names, first_line)
    has_a_line_a_row = parsed.next_line - first_line == len(parsed.rows)
    if has_a_line_a_row or (closed := _closed_length(text, separator)) == len(text):
        return parsed, ""
    return _parse(text[:closed], separator, names, first_line) if closed else None, text[closed:]


def _count_breaks(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")


def _closed_length(text: str, separator: str) -> int:
    edge = rf"[^{re.escape(separator)}\r\n]"
    in_one_line = r'"[^"\r\n]*+(?:""[^"\r\n]*+)*+"'
    over_lines = rf'"[^"]*+(?:""[^"]*+)*+"(?!{edge})'
    quote = rf'(?<={edge})"|{in_one_line}|{over_lines}'
    rows = re.match(rf'(?:[^"\r\n]*+(?:(?:{quote})[^"\r\n]*+)*+(?:\r\n?|\n))*+', text)
    return rows.end() if rows else 0


def split_rows(text: str, separator: str) -> list[Row]:
    """The rows that hold anything, whatever their widths, with trimmed cells."""
    if not text:
        return []
    single = _parse(text, separator, ["0"])
    widths = {row.width for row in single.ragged}
    rows = []
    for part in single, *(_parse(text, separator, [*map(str, range(n))]) for n in widths):
        columns = [cells.to_numpy(zero_copy_only=False) for cells in part.rows.columns]
        for line, last, *cells in zip(part.lines, part.last_lines, *columns, strict=True):
            if any(cells := [(cell or "").strip() for cell in cells]):
                rows.append(Row(int(line), int(last), cells))
    return sorted(rows)


def _lines_cut_alike(text: str, separator: str) -> int:
    """Lines count and not rows, since a wrong mark makes several rows of one quoted cell."""
    rows = uncommented(split_rows(text, separator))
    width = usual_width(rows)
    return sum(row.last_line - row.line + 1 for row in rows if len(row.cells) == width > 1)


def find_separator(text: str) -> str:
    """The mark that cuts most rows alike, or a tab for a single column.

    `csv.Sniffer` is misled by titles, comments, empty rows and trailing separators.
    """
    covered = {mark: _lines_cut_alike(text, mark) for mark in _SEPARATORS if mark in text}
    if any(covered.values()):
        return max(covered, key=lambda mark: covered[mark])
    rows = uncommented(split_rows(text, " "))[-20:]
    spaced_numbers = all(
        len(row.cells) > 1 and looks_numeric(pa.array(row.cells)).all() for row in rows[1:]
    )
    return " " if spaced_numbers and len(rows) > 1 else "\t"
