"""Scored rows, and the table that they are written as."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, TypeGuard

import numpy as np
import pyarrow as pa

from fastoutlier.cli.files import choose_column
from fastoutlier.detectors.thresholds import Verdict
from fastoutlier.tables.batch import Batch, distinct_names, fold, is_text, matching_columns
from fastoutlier.tables.columns import Column, NumberColumn
from fastoutlier.tables.encoding import Encoding
from fastoutlier.tables.numbers import read_numbers
from fastoutlier.tables.reading import Table
from fastoutlier.tables.sheet import Sheet
from fastoutlier.tables.text_file import TextFile
from fastoutlier.tables.writing import as_text

RESULT_COLUMNS = {
    "outlier_score": pa.float64(),
    "is_outlier": pa.bool_(),
    "outlier_p_value": pa.float64(),
    "outlier_reason": pa.string(),
}


class Scored(NamedTuple):
    """A batch with its cells, and a score for each row."""

    batch: Batch
    cells: np.ndarray
    scores: np.ndarray


class ResultTable:
    """The columns of all the input files, then the results.

    Text is copied as it was written. With `typed`, a text file's number columns become numbers.
    """

    def __init__(
        self,
        tables: Sequence[Table],
        encoding: Encoding,
        typed: bool,
        verdict: Verdict | None,
        with_p_values: bool,
        key: str | None = None,
    ) -> None:
        """With a `key`, that is the only column of the input that is kept."""
        self._verdict, self._with_p_values = verdict, with_p_values
        self._names: list[str] = []
        self._units: dict[tuple[str, str], str] = {}
        types: dict[str, list[pa.DataType]] = {}
        for table in tables:
            own = table.schema.names
            for column in encoding.columns if typed and isinstance(table, TextFile | Sheet) else ():
                if _fits_a_float(column):
                    for name in matching_columns(column.name, own):
                        if is_text(table.schema.field(name).type):
                            self._units[table.source.name, name] = column.unit
            earlier = [name for name in self._names if name not in own]
            keys = [choose_column(key, table, "--key")] if key else own
            for field in (field for field in table.schema if not key or field.name in keys):
                name = (matching_columns(field.name, earlier) or [field.name])[0]
                is_parsed = (table.source.name, field.name) in self._units
                types.setdefault(name, []).append(pa.float64() if is_parsed else field.type)
            self._names = list(types)
        kept = [f"input_{name}" if fold(name) in RESULT_COLUMNS else name for name in self._names]
        kinds = [*map(_common_type, types.values())]
        unwanted = {"outlier_p_value"} if not with_p_values else set()
        unwanted |= {"is_outlier", "outlier_reason"} if not verdict else set()
        results = {name: kind for name, kind in RESULT_COLUMNS.items() if name not in unwanted}
        self.schema = pa.schema(
            zip(distinct_names([*kept, *results]), [*kinds, *results.values()], strict=True)
        )

    def rows(self, scored: Scored, sentences: Sequence[str] | np.ndarray = ()) -> pa.RecordBatch:
        """`sentences` are the reasons of the flagged rows."""
        batch, _, scores = scored
        own = set(batch.rows.schema.names)
        respelled = list(own.difference(self._names))
        columns = []
        for wanted, kind in zip(self._names, self.schema.types, strict=False):
            found = [wanted] if wanted in own else matching_columns(wanted, respelled)
            columns.append(
                self._cells(batch, found[0], kind) if found else pa.nulls(len(batch), kind)
            )
        columns.append(pa.array(scores))
        if self._verdict:
            columns.append(pa.array(flagged := scores > self._verdict.threshold))
            columns += [pa.array(self._verdict.p_values(scores))] if self._with_p_values else []
            places = pa.array(np.cumsum(flagged) - 1, mask=~flagged)
            columns.append(pa.array(list(sentences), pa.string()).take(places))
        return pa.record_batch(columns, schema=self.schema)

    def _cells(self, batch: Batch, name: str, kind: pa.DataType) -> pa.Array:
        cells = batch.rows.column(name)
        if (unit := self._units.get((batch.source.name, name))) is not None:
            values = read_numbers(batch, name, unit, strays=True)
            cells = pa.array(values, mask=~np.isfinite(values))
        try:
            return as_text(cells) if kind == pa.string() else cells.cast(kind)
        except pa.ArrowInvalid as error:
            raise ValueError(
                f"{batch.source.name}: column {name!r} holds {cells.type}, which doesn't fit the "
                f"{kind} of another file. Score the files apart, or pass --key."
            ) from error


def _fits_a_float(column: Column) -> TypeGuard[NumberColumn]:
    """Whole numbers of 12 digits may be codes, and a float has no room for a placeholder."""
    return (
        isinstance(column, NumberColumn)
        and not column.placeholders
        and not 1e11 <= column.size < 1e21
    )


def _common_type(kinds: Sequence[pa.DataType]) -> pa.DataType:
    with suppress(pa.ArrowException):
        schemas = [pa.schema([("x", kind)]) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    return pa.string()
