"""Streams a CSV or TSV file as batches of text, leaving each cell as it was written."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastoutlier.tables.batch import Batch, Source
from fastoutlier.tables.layout import find_layout
from fastoutlier.tables.settings import ReadSettings

_BLOCK_BYTES = 1 << 22
_LEAST_ROWS, _MOST_BLOCKS = 4096, 16
_HEAD_LINES = 200
_TOTALS = re.compile(r"(grand )?(totals?|totale|sum|summe|gesamt|totaal):?", re.IGNORECASE)


class TextFile:
    """A delimited text file, plain or gzipped."""

    n_rows = None

    def __init__(self, path: Path, source: Source, settings: ReadSettings, gzipped: bool) -> None:
        self.source, self.side_columns = source, list[str]()
        self._path, self._settings, self._gzipped = path, settings, gzipped
        self._n_empty, self._skipped_totals = 0, False
        csv.field_size_limit(_BLOCK_BYTES)
        with self._lines() as lines:
            head = list(islice(lines, _HEAD_LINES + (settings.header or 0)))
            if head and "\0" in head[0][:4]:
                raise UnicodeError
            self._layout = find_layout(head, source.name, settings.separator, settings.header)
        source.separator = self._layout.separator
        self.schema = pa.schema([(name, pa.string()) for name in self._layout.names])

    @property
    def notes(self) -> list[str]:
        """What was passed over, so far."""
        header = self._layout.header
        notes = {
            "no header, so columns are named column1, column2, ...": header == 0,
            f"header on line {header}": header > 1,
            f"{self._n_empty:,} rows of bare separators skipped": self._n_empty > 0,
            "totals row skipped": self._skipped_totals,
        }
        return [note for note, applies in notes.items() if applies]

    def batches(self) -> Iterator[Batch]:
        held, n_read, quotes_checked = None, 0, False
        for block in _joined(self._blocks()):
            # An unclosed quote swallows the lines after it, and Arrow lets that pass.
            if not quotes_checked and any(map(_has_line_break, block.columns)):
                self._check_records()
                quotes_checked = True
            kept = np.flatnonzero(~_empty_rows(block))
            self._n_empty += len(block) - len(kept)
            if len(kept):
                if held:
                    yield held
                rows = block if len(kept) == len(block) else block.take(kept)
                held = Batch(rows, self.source, partial(self._place, n_read + kept))
            n_read += len(block)
        if held and (last := self._without_totals(held)):
            yield last

    def _blocks(self) -> Iterator[pa.RecordBatch]:
        layout = self._layout
        try:
            yield from pyarrow.csv.open_csv(
                pa.input_stream(str(self._path), "gzip" if self._gzipped else None),
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=_BLOCK_BYTES,
                    skip_rows=layout.skipped,
                    column_names=layout.names,
                    encoding=self._settings.encoding,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=layout.separator,
                    newlines_in_values=True,
                    invalid_row_handler=lambda row: (
                        "error" if row.text.strip(f'{layout.separator}" \t\x1a') else "skip"
                    ),
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=self.schema, null_values=[""], strings_can_be_null=True
                ),
            )
        except (pa.ArrowException, OSError, UnicodeError) as error:
            if self._check_records():  # Arrow's own errors don't give the line
                raise ValueError(f"{self.source.name} can't be read: {error}") from error

    @contextmanager
    def _lines(self) -> Iterator[io.TextIOWrapper]:
        opener, encoding = gzip.open if self._gzipped else open, self._settings.encoding
        try:
            with opener(
                self._path, "rt", encoding=encoding.replace("utf-8", "utf-8-sig"), newline=""
            ) as lines:
                yield lines
        except UnicodeError:
            raise ValueError(
                f"{self.source.name} is not {encoding} text. Name its encoding, as in "
                "--encoding cp1252 or --encoding utf-16."
            ) from None
        except (EOFError, gzip.BadGzipFile, zlib.error, csv.Error) as error:
            raise ValueError(f"{self.source.name} is damaged or cut short: {error}") from error

    def _records(self, strict: bool) -> Iterator[int]:
        """The first line of each data row. Raises at a malformed one."""
        width, skipped = len(self._layout.names), self._layout.skipped
        with self._lines() as lines:
            reader = csv.reader(
                islice(lines, skipped, None), delimiter=self._layout.separator, strict=strict
            )
            line = skipped + 1
            try:
                for cells in reader:
                    if len(cells) == width:
                        yield line
                    elif "".join(cells).strip(" \t\x1a"):
                        raise ValueError(
                            f"{self.source.name}, line {line}: expected {width} fields but found "
                            f"{len(cells)}, in {self._layout.separator.join(cells)[:60]!r}."
                        )
                    line = skipped + reader.line_num + 1
            except csv.Error as error:
                raise ValueError(
                    f"{self.source.name}, line {line}: a quote is not closed properly, "
                    f"or a cell is over {_BLOCK_BYTES >> 20} MB ({error})."
                ) from error

    def _check_records(self) -> int:
        return sum(1 for _ in self._records(strict=True))

    def _place(self, records: np.ndarray, row: int) -> str:
        # Only a message needs a line number, so it is worth reading the file again for one.
        return f"line {next(islice(self._records(strict=False), int(records[row]), None))}"

    def _without_totals(self, batch: Batch) -> Batch:
        """The file's last batch, less its last row if that is to be skipped."""
        last = len(batch) - 1
        if self._settings.last_row == "skip":
            self._skipped_totals = True
            return Batch(batch.rows.slice(0, last), batch.source, batch.place)
        for name in self.schema.names if self._settings.last_row is None else ():
            cells = batch.cells(name)
            cell = cells[last].as_py() or ""
            if _TOTALS.fullmatch(cell.strip()) and pc.index(cells, cell).as_py() == last:
                raise batch.bad_cell(
                    last,
                    name,
                    "looks like a row of totals. Pass --last-row skip or --last-row keep.",
                )
        return batch


def _joined(blocks: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Blocks of a wide file hold few rows, and each batch has a cost for every column."""
    for block in blocks:
        n_more = min(_MOST_BLOCKS - 1, _LEAST_ROWS // max(1, len(block)))
        more = list(islice(blocks, n_more))
        yield pa.concat_batches([block, *more]) if more else block


def _has_line_break(text: pa.Array) -> bool:
    contents = bytes(text.buffers()[2] or b"")
    return b"\n" in contents or b"\r" in contents


def _empty_rows(block: pa.RecordBatch) -> np.ndarray:
    empty = np.ones(len(block), bool)
    for cells in block.columns:
        # A lone "" is how a table of one column writes a missing value.
        blank = pc.utf8_is_space(cells).fill_null(block.num_columns > 1)
        empty &= blank.to_numpy(zero_copy_only=False)
        if not empty.any():
            break
    return empty
