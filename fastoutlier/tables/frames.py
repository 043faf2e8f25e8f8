"""Turns a pandas, polars or Arrow frame into the batch that a file would give."""

from collections.abc import Collection, Sequence
from typing import Any

import narwhals
import numpy as np
import pandas as pd
import pyarrow as pa
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe

from fastoutlier.tables.batch import Batch, Source


def frame_batch(frame: Any, names: Sequence[str], wanted: Collection[str] | None = None) -> Batch:
    """The frame's columns under `names`; only the `wanted` ones, if all of those are there."""
    places: Sequence[int] = range(len(names))
    if wanted is not None and {*wanted} <= {*names}:
        places = [at for at in places if names[at] in wanted]
    if is_pandas_dataframe(frame):
        columns = _pandas_columns(frame)
        arrays = [_from_pandas(columns[at], names[at]) for at in places]
    else:
        if not isinstance(frame, pa.Table | pa.RecordBatch):
            frame = _to_arrow(frame)
        columns = frame.columns
        arrays = [_whole(columns[at]) for at in places]
    rows = pa.RecordBatch.from_arrays(arrays, [names[at] for at in places])
    return Batch(rows, Source("X"), "row {}".format)


def _to_arrow(frame: Any) -> pa.Table:
    if not is_polars_dataframe(frame):  # wrapping it takes longer than converting a row
        frame = narwhals.from_native(frame, eager_only=True)
    try:
        return frame.to_arrow()
    except pa.ArrowInvalid:  # Arrow has no integers of 128 bits
        wide = narwhals.selectors.by_dtype(narwhals.Int128, narwhals.UInt128)
        frame = narwhals.from_native(frame, eager_only=True)
        return frame.with_columns(wide.cast(narwhals.Float64)).to_arrow()


def _whole(cells: Any) -> pa.Array:
    if isinstance(cells, pa.ChunkedArray):
        return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    return cells


def _pandas_columns(frame: Any) -> list[Any]:
    """Each column's NumPy or extension array. A series takes longer to make than to read."""
    if hasattr(frame, "_iter_column_arrays"):  # private to pandas
        return list(frame._iter_column_arrays())
    return [_values(column) for _, column in frame.items()]


def _values(column: Any) -> Any:
    return column.values if isinstance(column.dtype, np.dtype) else column.array


def _from_pandas(column: Any, name: str) -> pa.Array:
    if column.dtype.kind == "c":
        raise ValueError(f"Column {name!r} of X holds complex numbers. Drop it, or make it real.")
    if isinstance(column, pd.Categorical):
        codes, labels = column.codes, _values(column.categories)
        values = _as_typed(labels)
        if values is None or isinstance(values.type, pa.BaseExtensionType):  # such as intervals
            values = _as_text(labels)
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), values)
    if (cells := _as_typed(column)) is not None:
        return cells
    # Arrow joins lists of any numbers, but arrays only of one dtype.
    plain = [value.tolist() if isinstance(value, np.ndarray) else value for value in column]
    is_lists = any(isinstance(value, list) for value in plain)
    return lists if is_lists and (lists := _as_typed(plain)) is not None else _as_text(column)


def _as_typed(column: Any) -> pa.Array | None:
    """None for values of several types."""
    try:
        return _whole(pa.array(column, from_pandas=True))
    except (pa.ArrowException, TypeError, OverflowError):
        return None


def _as_text(column: Any) -> pa.Array:
    pairs = zip(column.tolist(), np.asarray(pd.isna(column)).tolist(), strict=True)
    return pa.array([None if gap else str(value) for value, gap in pairs], pa.string())
