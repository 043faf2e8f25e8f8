"""Streams a file with a JSON object in each line."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.json

from fastoutlier.tables.batch import Batch, Source, distinct_names
from fastoutlier.tables.opening import open_text, reporting_damage
from fastoutlier.tables.typed_files import numbered

_BLOCK_BYTES = 1 << 23
_STRING = rb'("(?:[^"\\\n]|\\.)*")'
# Text and lists of numbers stay as they are.
_SCALAR = re.compile(rb"(" + _STRING + rb"|\[[-+.\deEnul, ]*\])|-?\d[-+.\deE]*|true|false")
# These are no JSON, but Python writes them.
_NOT_FINITE = {b"NaN": b"null", b"Infinity": b'"inf"', b"-Infinity": b'"-inf"'}
_WORD = re.compile(b"|".join([_STRING, *_NOT_FINITE]))


class JsonLinesFile:
    """A first pass finds the types that suit all of them."""

    notes: Sequence[str] = ()
    side_columns: Sequence[str] = ()

    def __init__(self, path: Path, source: Source, encoding: str) -> None:
        self.source, self._open = source, partial(open_text, path, source, encoding)
        self._as_text = False
        try:
            self._survey()
        except ValueError:
            # Arrow refuses a key with values of two types, such as "n/a" among numbers.
            self._as_text, source.decimal = True, source.decimal or "."
            self._survey()
        names = distinct_names(self._stored.names)
        self.schema = pa.schema(zip(names, self._stored.types, strict=True))

    def _survey(self) -> None:
        self.n_rows, self._stored = 0, pa.schema([])
        for table in self._tables(None):
            # Arrow would drop a time's UTC offset, so times stay the text that they are.
            fields = [
                field.with_type(pa.string()) if pa.types.is_timestamp(field.type) else field
                for field in table.schema
            ]
            schemas = [self._stored, pa.schema(fields)]
            with reporting_damage(self.source):
                self._stored = pa.unify_schemas(schemas, promote_options="permissive")
            self.n_rows += len(table)

    def _tables(self, schema: pa.Schema | None) -> Iterator[pa.Table]:
        first = 1
        with self._open() as file:
            while lines := file.readlines(_BLOCK_BYTES):
                text = "".join(lines).encode()
                if b"NaN" in text or b"Infinity" in text:
                    text = _WORD.sub(lambda found: found[1] or _NOT_FINITE[found[0]], text)
                if self._as_text:
                    text = _SCALAR.sub(lambda found: found[1] or b'"%s"' % found[0], text)
                whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
                types = pyarrow.json.ParseOptions(explicit_schema=schema)
                try:
                    if not text.isspace():
                        yield pyarrow.json.read_json(io.BytesIO(text), whole, types)
                except pa.ArrowInvalid as error:
                    fault = _json_fault(lines, first, str(error))
                    raise ValueError(f"{self.source.name} can't be read: {fault}") from error
                first += len(lines)

    def batches(self) -> Iterator[Batch]:
        tables = (table.rename_columns(self.schema.names) for table in self._tables(self._stored))
        return numbered((block for table in tables for block in table.to_batches()), self.source)


def _json_fault(lines: Sequence[str], first: int, message: str) -> str:
    """Arrow's message with the line, since it counts rows from 0 within a block, if at all."""
    filled = [(number, line) for number, line in enumerate(lines, first) if line.strip()]
    for number, line in filled:
        try:
            json.loads(line)
        except ValueError:
            return f"line {number} is no whole JSON object. Save JSON with one row in each line."
    if row := re.search(r" in row (\d+)$", message):
        return f"line {filled[int(row[1])][0]}: {message[: row.start()]}."
    return message
