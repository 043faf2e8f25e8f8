"""Streams the files whose columns have types of their own: Parquet and NumPy's."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fastoutlier._memory import require_memory
from fastoutlier.tables.batch import Batch, Source, distinct_names, find_column, listed
from fastoutlier.tables.folders import partition_of
from fastoutlier.tables.opening import reporting_damage, zip_members

_BATCH_CELLS = 1 << 21


class ParquetFile:
    """A Parquet file, read a batch at a time whatever the size of its row groups."""

    notes: Sequence[str] = ()

    def __init__(self, path: Path, source: Source) -> None:
        self.source, self._path = source, path
        pa.array(pd.PeriodIndex([], freq="D"))  # pandas tells Arrow of its types at first use
        with reporting_damage(source), self._open() as file:
            stored, self.n_rows = file.schema_arrow, file.metadata.num_rows
            index = (stored.pandas_metadata or {}).get("index_columns", ())
        self._partition = {k: v for k, v in partition_of(path).items() if k not in stored.names}
        stored = pa.schema([*stored, *((key, pa.string()) for key in self._partition)])
        names = distinct_names(stored.names)
        self.schema = pa.schema(zip(names, stored.types, strict=True))
        self.side_columns = [
            name
            for name, own in zip(names, stored.names, strict=True)
            if own in index or own.startswith("__index_level_")
        ]

    def _open(self) -> pq.ParquetFile:
        return pq.ParquetFile(
            self._path,
            pre_buffer=False,
            buffer_size=1 << 18,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit="us",  # nanoseconds overflow after the year 2262
        )

    def batches(self) -> Iterator[Batch]:
        with (
            reporting_damage(self.source),
            self._open() as file,
        ):
            blocks = file.iter_batches(_batch_rows(_values_a_row(file)), use_threads=False)
            yield from numbered(map(self._whole, blocks), self.source)

    def _whole(self, block: pa.RecordBatch) -> pa.RecordBatch:
        values = (pa.scalar(value, pa.string()) for value in self._partition.values())
        constants = [pa.repeat(value, len(block)) for value in values]
        return pa.record_batch([*block.columns, *constants], names=self.schema.names)


class ArrayFile:
    """An .npy file, or an .npz file's matrix with the vectors of the same length beside it."""

    def __init__(self, path: Path, source: Source, wanted: str | None) -> None:
        self.source, self.notes = source, list[str]()
        with reporting_damage(source):
            loaded = np.load(path, mmap_mode="r", allow_pickle=False)
            arrays = {"": loaded} if isinstance(loaded, np.ndarray) else _unpack(loaded, path)
        matrices = [name for name in arrays if arrays[name].ndim > 1 or arrays[name].dtype.names]
        if wanted and "" not in arrays:
            matrices = [find_column(wanted, list(arrays), source.name)]
        if len(matrices) > 1:
            raise ValueError(f"{source.name} holds {listed(matrices)}. Choose one with --array.")
        if not arrays:
            raise ValueError(f"{source.name} is a zip file of several files, or none. Unpack it.")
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
            block[name] = column[start:stop].astype(_arrow_dtype(column.dtype))
        return pa.record_batch(block)

    def batches(self) -> Iterator[Batch]:
        size = _batch_rows(len(self.schema))
        blocks = (self._block(start, start + size) for start in range(0, self.n_rows, size))
        return numbered(blocks, self.source)

    def close(self) -> None:
        """Let go of the mapped file, which Windows could not delete."""
        self._columns.clear()


def _unpack(archive: Any, path: Path) -> dict[str, np.ndarray]:
    with archive:
        sizes = {name: size for name, size in zip_members(path).items() if name.endswith(".npy")}
        advice = "Save it as .npy or Parquet, which are read in parts."
        require_memory(sum(sizes.values()), "It", advice)
        return {name.removesuffix(".npy"): archive[name] for name in sizes}


def _arrow_dtype(dtype: np.dtype) -> np.dtype:
    """The nearest type that Arrow has."""
    if dtype.kind == "M":
        unit = np.datetime_data(dtype)[0]
        units = {"Y": "D", "M": "D", "W": "D", "h": "s", "m": "s", "generic": "s"}
        return np.dtype(f"M8[{'ns' if unit in ('ps', 'fs', 'as') else units.get(unit, unit)}]")
    return np.dtype(float) if dtype.type is np.longdouble else dtype.newbyteorder("=")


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


def _values_a_row(file: pq.ParquetFile) -> int:
    """A list counts as its length."""
    if not file.num_row_groups:
        return 1
    group = file.metadata.row_group(0)
    n_values = sum(group.column(at).num_values for at in range(group.num_columns))
    return n_values // max(1, group.num_rows)


def _batch_rows(width: int) -> int:
    return max(256, min(1 << 17, _BATCH_CELLS // max(1, width)))


def numbered(blocks: Iterable[pa.RecordBatch], source: Source) -> Iterator[Batch]:
    first = 1
    for block in blocks:
        yield Batch(block, source, partial(_row_place, first))
        first += len(block)


def _row_place(first: int, row: int) -> str:
    return f"row {first + row}"
