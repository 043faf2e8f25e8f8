"""Streams a CSV or TSV file as batches of text, leaving each cell as it was written."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastoutlier.tables.batch import Batch, Source
from fastoutlier.tables.delimited import Parsed, find_separator, parse_closed, split_rows
from fastoutlier.tables.formulas import undefused
from fastoutlier.tables.layout import HEAD_ROWS, find_layout
from fastoutlier.tables.opening import open_text
from fastoutlier.tables.settings import ReadSettings
from fastoutlier.tables.totals import FOOTER_ROWS, Totals

_BLOCK_BYTES = _LONGEST_ROW = 1 << 22
# A block of a wide file holds few rows, and each batch has a cost for every column.
_LEAST_ROWS, _MOST_BLOCKS = 4096, 16


class TextFile:
    """A delimited text file, plain or gzipped."""

    n_rows = None
    side_columns: Sequence[str] = ()

    def __init__(self, path: Path, source: Source, settings: ReadSettings) -> None:
        self.source, self._last_row = source, settings.last_row
        self._lines = partial(open_text, path, source, settings.encoding)
        self._n_empty = self._n_below = 0
        self._short_row: tuple[int, ValueError] | None = None
        header, separator = settings.header, settings.separator
        with self._lines() as lines:
            limited = iter(partial(lines.readline, _LONGEST_ROW), "")
            head = list(islice(limited, HEAD_ROWS + (header or 0)))
            if head and "\0" in head[0][:4]:
                raise UnicodeError
        if hint := re.fullmatch(r'"?sep=([\t -!#-~])"?\s*', head[0] if head else ""):  # for Excel
            separator, head[0] = separator or hint[1], "\r\n"
        if header:
            head[: header - 1] = ["\r\n"] * (header - 1)
        text = "".join(head)
        source.separator = separator or find_separator(text)
        self._layout = find_layout(split_rows(text, source.separator), source.name, header)
        titles = "".join(head[: self._layout.skipped])
        if titles and (parsed := parse_closed(titles, source.separator, ["title"], 1))[1]:
            raise self._open_quote(parsed[0].next_line if parsed[0] else 1)
        self.schema = pa.schema([(name, pa.string()) for name in self._layout.names])
        wanted = _LEAST_ROWS * len(text) // len(head)
        self._block_size = min(max(wanted, _BLOCK_BYTES), _MOST_BLOCKS * _BLOCK_BYTES)

    @property
    def notes(self) -> list[str]:
        """What was passed over, so far."""
        return self._layout.notes(self._n_empty, self._n_below, self._last_row)

    def batches(self) -> Iterator[Batch]:
        held, lines, totals = None, np.empty(0, int), None
        for block in self._blocks():
            rows, own_lines = self._filled(block)
            # The last batch must hold all of a footer, and some rows above it.
            if held and len(rows) < 2 * FOOTER_ROWS and held.rows.nbytes < 2 * self._block_size:
                rows, own_lines = pa.concat_batches([held.rows, rows]), np.append(lines, own_lines)
            elif held:
                (totals := totals or Totals(held)).add(held)
                yield held
            held, lines = Batch(rows, self.source, partial(_place, own_lines)), own_lines
        error = self._short_row[1] if self._short_row else None
        if not held and error:
            raise error
        if held:
            last = (totals or Totals(held)).without_footer(held, lines, self._last_row, error)
            self._n_below = len(held) - len(last)
            if last:
                yield last

    def _blocks(self) -> Iterator[Parsed]:
        """The file's data, cut between rows."""
        line, separator, rest = self._layout.skipped + 1, self.source.separator, ""
        with self._lines() as lines:
            for _ in islice(lines, self._layout.skipped):
                pass
            while len(rest) < _LONGEST_ROW and (text := lines.read(self._block_size)):
                end = lines.readline(_LONGEST_ROW)
                if len(end) == _LONGEST_ROW:
                    raise ValueError(
                        f"{self.source.name} has a line of over {_LONGEST_ROW >> 20} MB."
                    )
                text = rest + text + end
                block, rest = parse_closed(text, separator, self.schema.names, line)
                if block:
                    line = block.next_line
                    yield block
        if rest:
            raise self._open_quote(line)

    def _open_quote(self, line: int) -> ValueError:
        return ValueError(
            f"{self.source.name}, line {line}: a quote is not closed properly, "
            f"or a cell is over {_LONGEST_ROW >> 20} MB."
        )

    def _filled(self, block: Parsed) -> tuple[pa.RecordBatch, np.ndarray]:
        """The rows that hold anything, and their lines. Only notes at the end may be short."""
        kept, width = np.flatnonzero(~_empty_rows(block.rows)), len(self.schema)
        self._n_empty += len(block.rows) - len(kept)
        for row in block.ragged:
            if row.text.strip(f'{self.source.separator}" \t\x1a'):
                error = ValueError(
                    f"{self.source.name}, line {row.line}: expected {width} fields but found "
                    f"{row.width}, in {row.text[:60]!r}."
                )
                self._short_row = self._short_row or (row.line, error)
                if row.width > width:
                    raise self._short_row[1]
        lines = block.lines[kept]
        if self._short_row and len(lines) and lines[-1] > self._short_row[0]:
            raise self._short_row[1]
        rows = block.rows if len(kept) == len(block.rows) else block.rows.take(kept)
        columns = [undefused(cells) for cells in rows.columns]
        if width == 1:
            columns = [pc.if_else(pc.equal(columns[0], ""), None, columns[0])]
        return pa.record_batch(columns, schema=self.schema), lines


def _place(lines: np.ndarray, row: int) -> str:
    return f"line {lines[row]}"


def _empty_rows(block: pa.RecordBatch) -> np.ndarray:
    empty = np.ones(len(block), bool)
    for cells in block.columns:
        empty &= pc.utf8_is_space(cells).fill_null(True).to_numpy(zero_copy_only=False)
        if not empty.any():
            break
    return empty
