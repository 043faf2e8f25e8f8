"""Streams a file with a JSON object in each line."""

import io
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from fastoutlier.tables.batch import EXACT_INTEGERS, Batch, Source, distinct_names, is_numeric
from fastoutlier.tables.opening import open_text, reporting_damage
from fastoutlier.tables.typed_files import numbered

_BLOCK_BYTES = 1 << 23
# The kinds of value that can share a typed column.
_TYPED = [
    {"gap", *kinds.split()} for kinds in ("whole float", "whole long", "bool", "vector", "text")
]
_STRING = rb'("(?:[^"\\\n]|\\.)*")'
# These are no JSON, but Python writes them.
_NOT_FINITE = {b"NaN": b"null", b"Infinity": b'"inf"', b"-Infinity": b'"-inf"'}
_WORD = re.compile(b"|".join([_STRING, *_NOT_FINITE]))


class JsonLinesFile:
    """A first pass finds the types that suit all of them."""

    notes: Sequence[str] = ()
    side_columns: Sequence[str] = ()

    def __init__(self, path: Path, source: Source, encoding: str) -> None:
        self.source, self._open = source, partial(open_text, path, source, encoding)
        self._text_keys: set[str] = set()
        try:
            is_exact = self._survey()
        except ValueError:  # Arrow refuses a key with values of two types, as "n/a" among numbers
            is_exact = False
        if not is_exact:
            self._text_keys, source.decimal = self._keys_to_keep_as_text(), source.decimal or "."
            self._survey()
        names = distinct_names(self._stored.names)
        self.schema = pa.schema(zip(names, self._stored.types, strict=True))

    def _keys_to_keep_as_text(self) -> set[str]:
        kinds = defaultdict(set)
        with self._open() as file:
            for row in map(_parsed, file):
                for key, value in row.items():
                    kinds[key].add(_kind(value))
        return {key for key, seen in kinds.items() if not any(seen <= each for each in _TYPED)}

    def _with_text(self, line: str) -> str:
        if not (row := _parsed(line)):
            return line
        for key in self._text_keys & row.keys():
            if _kind(row[key]) not in ("gap", "text"):
                row[key] = json.dumps(row[key], ensure_ascii=False)
        return json.dumps(row) + "\n"

    def _survey(self) -> bool:
        """Find the types, and say whether they surely hold each value as it was written."""
        self.n_rows, self._stored, largest = 0, pa.schema([]), defaultdict[str, float](float)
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
            for name, cells in zip(table.column_names, table.columns, strict=True):
                if is_numeric(cells.type):
                    ends = pc.min_max(cells).as_py().values()
                    largest[name] = max(largest[name], *(abs(end or 0) for end in ends))
        return not any(
            (pa.types.is_floating(field.type) and largest[field.name] >= EXACT_INTEGERS)
            or pa.types.is_struct(field.type)
            or (pa.types.is_list(field.type) and not is_numeric(field.type.value_type))
            for field in self._stored
        )

    def _tables(self, schema: pa.Schema | None) -> Iterator[pa.Table]:
        first = 1
        with self._open() as file:
            while lines := file.readlines(_BLOCK_BYTES):
                text = "".join(map(self._with_text, lines) if self._text_keys else lines).encode()
                if b"NaN" in text or b"Infinity" in text:
                    text = _WORD.sub(lambda found: found[1] or _NOT_FINITE[found[0]], text)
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


def _parsed(line: str) -> dict[str, Any]:
    """Nothing for a faulty line, which Arrow then refuses."""
    with suppress(ValueError, RecursionError):
        if isinstance(row := json.loads(line), dict):
            return row
    return {}


def _kind(value: Any) -> str:
    if value is None or value != value:
        return "gap"
    if isinstance(value, str):
        return "text"
    if value in (math.inf, -math.inf):
        return "other"
    if type(value) is int:
        return (
            "whole"
            if abs(value) < EXACT_INTEGERS
            else "long"
            if -(2**63) <= value < 2**63
            else "other"
        )
    if isinstance(value, list):
        return "vector" if {*map(_kind, value)} <= {"gap", "whole", "float"} else "other"
    return type(value).__name__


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
