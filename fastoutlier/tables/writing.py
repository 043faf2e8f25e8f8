"""Writes results as CSV, TSV or Parquet, atomically."""

import gzip
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fastoutlier._atomic import atomic_write
from fastoutlier.tables.batch import holds_any, is_numeric, spell_durations
from fastoutlier.tables.formulas import defused

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
_PARQUET = (".parquet", ".pq")


def is_parquet(name: str) -> bool:
    """Whether the name calls for Parquet rather than text. Raises if it calls for neither."""
    if name.lower().endswith(_PARQUET):
        return True
    _separator(name)
    return False


def _separator(name: str) -> str:
    suffix = os.path.splitext(name.lower().removesuffix(".gz"))[1]
    if suffix and suffix not in _SEPARATORS:
        raise ValueError(f"{name}: a table's name must end in .csv, .tsv, .csv.gz or .parquet.")
    return _SEPARATORS.get(suffix, ",")


@contextmanager
def table_writer(name: str, schema: pa.Schema) -> Iterator[Callable[[pa.RecordBatch], None]]:
    """A function that appends rows to the file, which appears when the block ends."""
    with ExitStack() as stack:
        stream: Any = sys.stdout.buffer if name == "-" else stack.enter_context(atomic_write(name))
        if is_parquet(name):
            # Dictionaries and compression cost most of the time on floats, and save little.
            others = [field.name for field in schema if not pa.types.is_floating(field.type)]
            writer = pq.ParquetWriter(stream, schema, use_dictionary=others)
            yield stack.enter_context(writer).write_batch
            return
        if name.lower().endswith(".gz"):
            stream = stack.enter_context(gzip.GzipFile("", "wb", 3, stream, mtime=0))
        separator, header = _separator(name), [pa.array([name]) for name in schema.names]
        stream.write(_as_lines(pa.record_batch(header, names=schema.names), separator))
        yield lambda rows: stream.write(_as_lines(rows, separator))
        stream.flush()


def as_text(cells: pa.Array) -> pa.Array:
    """Any column as text."""
    if cells.type == pa.float64():
        return _spell_floats(cells)
    if pa.types.is_duration(cells.type):
        return spell_durations(cells)
    if isinstance(cells.type, pa.ExtensionType):  # a cast would give a period's integer
        return pa.array(cells.to_pandas().map(str, na_action="ignore").astype(object), pa.string())
    with suppress(pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return cells.cast(pa.string())
    spell = partial(json.dumps, ensure_ascii=False, default=str) if cells.type.num_fields else str
    return pa.array([v if v is None else spell(v) for v in cells.to_pylist()], pa.string())


def _spell_floats(cells: pa.Array) -> pa.Array:
    """Arrow writes an exponent from about 1e10, where codes and amounts still want their digits."""
    text = cells.cast(pa.string())
    if not holds_any(text, b"+"):
        return text
    is_long = pc.match_substring(text, "e+").fill_null(False)
    digits = [repr(value).removesuffix(".0") for value in cells.filter(is_long).to_pylist()]
    return pc.replace_with_mask(text, is_long, pa.array(digits, pa.string()))


def _as_lines(rows: pa.RecordBatch, separator: str) -> pa.Buffer:
    """Arrow's writer quotes all text or none, and quoted numbers trip some readers."""
    columns = [_as_fields(cells, separator) for cells in rows.columns]
    join = partial(pc.binary_join_element_wise, null_handling="replace")
    lines = join(*columns[:-1], join(columns[-1], "", "\n"), separator)
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines), min_count=0).as_py()]


def _as_fields(cells: pa.Array, separator: str) -> pa.Array:
    if is_numeric(cells.type) or cells.type == pa.bool_():
        return as_text(cells)
    text, marks = defused(as_text(cells)), f'{separator}"\r\n'
    if not holds_any(text, marks.encode()):
        return text
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, f"[{marks}]"), quoted, text)
