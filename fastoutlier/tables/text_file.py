"""Streams a CSV or TSV file as batches of text, leaving each cell as it was written."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastoutlier.tables.batch import Batch, Source, holds_any
from fastoutlier.tables.formulas import undefused
from fastoutlier.tables.layout import find_layout
from fastoutlier.tables.opening import is_gzipped, open_text
from fastoutlier.tables.settings import ReadSettings
from fastoutlier.tables.totals import FOOTER_ROWS, Totals

_BLOCK_BYTES, _BLOCK_CELLS = 1 << 22, 1 << 16
_LEAST_ROWS, _MOST_BLOCKS = 4096, 16
_HEAD_LINES = 200


class TextFile:
    """A delimited text file, plain or gzipped."""

    n_rows = None

    def __init__(self, path: Path, source: Source, settings: ReadSettings, sheet: str = "") -> None:
        self.source, self.side_columns = source, list[str]()
        self._path, self._settings, self._sheet = path, settings, sheet
        self._lines = partial(open_text, path, source, settings.encoding)
        self._n_empty, self._skipped_totals = 0, False
        self._short_row: ValueError | None = None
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
            f"sheet {self._sheet!r}": self._sheet,
            "no header, so columns are named column1, column2, ...": header == 0,
            f"header on line {header}": header > 1,
            f"line {header} is taken as the header (else pass --header 0)": self._layout.is_guess,
            f"{self._n_empty:,} rows of bare separators skipped": self._n_empty > 0,
            "totals row skipped": self._skipped_totals,
        }
        return [note for note, applies in notes.items() if applies]

    def batches(self) -> Iterator[Batch]:
        held, records, n_read, totals = None, np.empty(0, int), 0, None
        for block in _joined(self._blocks()):
            kept = np.flatnonzero(~_empty_rows(block))
            self._n_empty += len(block) - len(kept)
            rows = block if len(kept) == len(block) else block.take(kept)
            rows, places = _undefused(rows), n_read + kept
            n_read += len(block)
            # The last batch must hold all of a footer, and some rows above it.
            if (
                held
                and len(rows) < 2 * FOOTER_ROWS
                and held.rows.nbytes < 2 * _MOST_BLOCKS * _BLOCK_BYTES
            ):
                rows, places = pa.concat_batches([held.rows, rows]), np.append(records, places)
            elif held:
                (totals := totals or Totals(held)).add(held)
                yield held
            held, records = Batch(rows, self.source, partial(self._place, places)), places
        if not held and self._short_row:
            raise self._short_row
        if held and (last := self._without_footer(held, totals or Totals(held))):
            yield last

    def _blocks(self) -> Iterator[pa.RecordBatch]:
        """Arrow is fast, but names no line, lets an open quote pass, and may cut a quoted CRLF.

        So from its first error or line break in a cell, Python's reader takes over.
        """
        n_read = 0
        with suppress(pa.ArrowException, OSError, UnicodeError):
            for block in self._arrow_blocks():
                if any(holds_any(cells, b"\r\n") for cells in block.columns):
                    break
                yield block
                n_read += len(block)
            else:
                return
        records = islice(self._records(strict=True), n_read, None)
        while rows := [cells for _, cells in islice(records, 1 + _BLOCK_CELLS // len(self.schema))]:
            columns = [[cell or None for cell in column] for column in zip(*rows, strict=True)]
            yield pa.record_batch(columns, schema=self.schema)

    def _arrow_blocks(self) -> Iterator[pa.RecordBatch]:
        layout = self._layout
        with pa.input_stream(str(self._path), "gzip" if is_gzipped(self._path) else None) as stream:
            yield from pyarrow.csv.open_csv(
                stream,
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

    def _records(self, strict: bool) -> Iterator[tuple[int, list[str]]]:
        """Each data row's first line and cells. Raises at a malformed one, but for end notes."""
        width, skipped, short = len(self._layout.names), self._layout.skipped, None
        with self._lines() as lines:
            reader = csv.reader(
                islice(lines, skipped, None), delimiter=self._layout.separator, strict=strict
            )
            line = skipped + 1
            try:
                for cells in reader:
                    is_blank = not "".join(cells).strip(" \t\x1a")
                    if len(cells) != width and not is_blank:
                        self._short_row = short = short or ValueError(
                            f"{self.source.name}, line {line}: expected {width} fields but found "
                            f"{len(cells)}, in {self._layout.separator.join(cells)[:60]!r}."
                        )
                    if short and len(cells) >= width and not is_blank:
                        raise short
                    if len(cells) == width:
                        yield line, cells
                    line = skipped + reader.line_num + 1
            except csv.Error as error:
                raise ValueError(
                    f"{self.source.name}, line {line}: a quote is not closed properly, "
                    f"or a cell is over {_BLOCK_BYTES >> 20} MB ({error})."
                ) from error

    def _place(self, records: np.ndarray, row: int) -> str:
        # Only a message needs a line number, so it is worth reading the file again for one.
        line = next(islice(self._records(strict=False), int(records[row]), None))[0]
        if not self._sheet:
            return f"line {line}"
        with self._lines() as lines:  # a cell can hold line breaks
            return f"row {1 + sum(1 for _ in csv.reader(islice(lines, line - 1)))}"

    def _without_footer(self, batch: Batch, totals: Totals) -> Batch:
        """The file's last batch, less its totals and the notes below them if those are to go."""
        choice = self._settings.last_row
        footer = None if choice == "keep" else totals.footer(batch)
        if footer and choice is None:
            raise batch.bad_cell(
                *footer, "looks like a row of totals. Pass --last-row skip or --last-row keep."
            )
        if self._short_row and not footer:
            raise self._short_row
        if choice != "skip":
            return batch
        self._skipped_totals = True
        return Batch(
            batch.rows[: footer[0] if footer else len(batch) - 1], batch.source, batch.place
        )


def _joined(blocks: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Blocks of a wide file hold few rows, and each batch has a cost for every column."""
    for block in blocks:
        n_more = min(_MOST_BLOCKS - 1, _LEAST_ROWS // max(1, len(block)))
        more = list(islice(blocks, n_more))
        yield pa.concat_batches([block, *more]) if more else block


def _undefused(rows: pa.RecordBatch) -> pa.RecordBatch:
    return pa.record_batch([undefused(cells) for cells in rows.columns], schema=rows.schema)


def _empty_rows(block: pa.RecordBatch) -> np.ndarray:
    empty = np.ones(len(block), bool)
    for cells in block.columns:
        # A lone "" is how a table of one column writes a missing value.
        blank = pc.utf8_is_space(cells).fill_null(block.num_columns > 1)
        empty &= blank.to_numpy(zero_copy_only=False)
        if not empty.any():
            break
    return empty
