"""Opens a table of any supported kind, from a file, a pipe or standard input."""

import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tqdm import tqdm

from fastoutlier._memory import require_memory
from fastoutlier.tables.batch import Batch, Source, distinct_names, find_column, listed
from fastoutlier.tables.settings import ReadSettings
from fastoutlier.tables.text_file import TextFile

_BATCH_CELLS = 1 << 21


class ParquetFile:
    """A Parquet file, read a batch at a time whatever the size of its row groups."""

    notes: Sequence[str] = ()

    def __init__(self, path: Path, source: Source) -> None:
        self.source, self._path = source, path
        with _reporting_damage(source), pq.ParquetFile(path) as file:
            stored, self.n_rows = file.schema_arrow, file.metadata.num_rows
        names = distinct_names(stored.names)
        self.schema = pa.schema(zip(names, stored.types, strict=True))
        self.side_columns = [name for name in names if name.startswith("__index_level_")]

    def batches(self) -> Iterator[Batch]:
        with (
            _reporting_damage(self.source),
            pq.ParquetFile(self._path, pre_buffer=False, buffer_size=1 << 18) as file,
        ):
            blocks = file.iter_batches(_batch_rows(self.schema), use_threads=False)
            yield from _numbered((b.rename_columns(self.schema.names) for b in blocks), self.source)


class ArrayFile:
    """An .npy file, or an .npz file's matrix with the vectors of the same length beside it."""

    def __init__(self, path: Path, source: Source, wanted: str | None) -> None:
        self.source, self.notes = source, list[str]()
        with _reporting_damage(source):
            loaded = np.load(path, mmap_mode="r", allow_pickle=False)
            arrays = {"": loaded} if isinstance(loaded, np.ndarray) else _unpack(loaded)
        matrices = [name for name in arrays if arrays[name].ndim > 1 or arrays[name].dtype.names]
        if wanted and "" not in arrays:
            matrices = [find_column(wanted, list(arrays), source.name)]
        if len(matrices) > 1:
            raise ValueError(f"{source.name} holds {listed(matrices)}. Choose one with --array.")
        if not arrays:
            raise ValueError(
                f"{source.name} is a zip file with no NumPy arrays. Save a spreadsheet as CSV, "
                "and give a saved model with --model."
            )
        main = arrays.pop((matrices or list(arrays))[0]) if matrices or "" in arrays else None
        self._columns = {} if main is None else _array_columns(main, source.name)
        self.n_rows = len(main) if main is not None else max(a.size for a in arrays.values())
        vectors = {name: a for name, a in arrays.items() if a.shape == (self.n_rows,)}
        # A vector stored beside the matrix is more often its labels than one more feature.
        self.side_columns = [] if main is None else list(vectors)
        self._columns = {**self._columns, **vectors}
        if unused := [name for name in arrays if name not in vectors]:
            self.notes.append(f"{listed(unused)} not read")
        self.schema = self._block(0, 0).schema

    def _block(self, start: int, stop: int) -> pa.RecordBatch:
        block = {}
        for name, column in self._columns.items():
            if column.dtype.kind not in "biufUM":
                raise ValueError(f"{self.source.name} holds {column.dtype}, not real numbers.")
            block[name] = column[start:stop].astype(column.dtype.newbyteorder("="))
        return pa.record_batch(block)

    def batches(self) -> Iterator[Batch]:
        size = _batch_rows(self.schema)
        blocks = (self._block(start, start + size) for start in range(0, self.n_rows, size))
        return _numbered(blocks, self.source)


Table = TextFile | ParquetFile | ArrayFile


@contextmanager
def open_tables(names: Sequence[str], settings: ReadSettings) -> Iterator[list[Table]]:
    """The named files as tables; "-" is standard input."""
    with ExitStack() as cleanup:
        yield [_open_table(name, settings, cleanup) for name in names]


def read_all(tables: Sequence[Table], progress: bool = False) -> list[Batch]:
    """Every row of the tables, in memory."""
    batches, n_bytes = [], 0
    with progress_bar("Reading", tables, progress) as bar:
        for batch in (batch for table in tables for batch in table.batches()):
            batches.append(batch)
            n_bytes += batch.rows.nbytes
            require_memory(
                n_bytes,
                f"Going on with {batch.source.name}",
                "Fit a model on a part of it, then score it all with --model.",
            )
            bar.update(len(batch))
    if not batches:
        raise ValueError(f"{tables[0].source.name} has no data rows.")
    return batches


def progress_bar(step: str, tables: Sequence[Table], shown: bool) -> tqdm:
    """A bar over the tables' rows, on standard error."""
    sizes = [table.n_rows for table in tables]
    total = None if None in sizes else sum(filter(None, sizes))
    return tqdm(desc=step, total=total, unit=" rows", unit_scale=True, disable=not shown)


def _open_table(name: str, settings: ReadSettings, cleanup: ExitStack) -> Table:
    path = Path(name)
    if name == "-" or not path.is_file():  # a stream can be read only once, so it goes to disk
        stream = sys.stdin.buffer if name == "-" else cleanup.enter_context(path.open("rb"))
        path = Path(cleanup.enter_context(tempfile.TemporaryDirectory())) / "input"
        with path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
    source = Source(
        "standard input" if name == "-" else name, settings.missing, decimal=settings.decimal
    )
    with path.open("rb") as file:
        start = file.read(6)
    if start.startswith(b"PAR1\x15"):
        return ParquetFile(path, source)
    if start.startswith((b"\x93NUMPY", b"PK\x03\x04")):
        return ArrayFile(path, source, settings.array)
    return TextFile(path, source, settings, gzipped=start.startswith(b"\x1f\x8b"))


@contextmanager
def _reporting_damage(source: Source) -> Iterator[None]:
    try:
        yield
    except (
        OSError,
        ValueError,
        EOFError,
        TokenError,
        pa.ArrowException,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise ValueError(f"{source.name} can't be read: {error}") from error


def _unpack(archive: Any) -> dict[str, np.ndarray]:
    with archive:
        members = [member for member in archive.zip.infolist() if member.filename.endswith(".npy")]
        size = sum(member.file_size for member in members)
        require_memory(size, "It", "Save it as .npy or Parquet, which are read in parts.")
        return {member.filename[:-4]: archive[member.filename] for member in members}


def _array_columns(array: np.ndarray, file: str) -> dict[str, np.ndarray]:
    if (
        array.ndim == 1
        and array.dtype.names
        and not any(array[n].ndim > 1 for n in array.dtype.names)
    ):
        return {name: array[name] for name in array.dtype.names}
    if array.ndim not in (1, 2) or array.dtype.names or 0 in array.shape[1:]:
        raise ValueError(f"{file} holds an array of shape {array.shape}, not rows and columns.")
    columns = [array] if array.ndim == 1 else list(array.T)
    return dict(zip(distinct_names([""] * len(columns)), columns, strict=True))


def _batch_rows(schema: pa.Schema) -> int:
    return max(256, min(1 << 17, _BATCH_CELLS // max(1, len(schema))))


def _numbered(blocks: Iterable[pa.RecordBatch], source: Source) -> Iterator[Batch]:
    first = 1
    for block in blocks:
        yield Batch(block, source, partial(_row_place, first))
        first += len(block)


def _row_place(first: int, row: int) -> str:
    return f"row {first + row}"
