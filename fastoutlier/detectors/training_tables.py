"""A table to fit on, with its rows repeated by their weights and its groups learnt."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from fastoutlier._parallel import Workers
from fastoutlier._validation import check_rows, column_labels, column_names
from fastoutlier.detectors.column_options import ColumnOptions
from fastoutlier.detectors.weights import Weights
from fastoutlier.tables.batch import Batch, distinct_names
from fastoutlier.tables.encoder import EncodedRows, _names_of, encode_training_table
from fastoutlier.tables.frames import frame_batch
from fastoutlier.tables.groups import learn_groups, warn_of_fallback
from fastoutlier.tables.roles import TrainingTable, without_identifiers


def encode_for_fit(
    X: Any, options: ColumnOptions, weights: Weights | None, dates: bool, workers: Workers
) -> EncodedRows | None:
    """As `encode_training_table`. With options that name columns, an array is a table too."""
    labels = None if isinstance(X, TrainingTable) else column_labels(X)
    if isinstance(X, EncodedRows) or not (options.are_given or weights):
        return encode_training_table(X, dates, workers)
    if isinstance(X, TrainingTable):
        table, names = X, column_names(X.batches[0].rows)
    elif labels is not None:
        table, names = TrainingTable([frame_batch(X, _names_of(labels))]), column_names(X)
    elif options.are_given:
        columns = list(np.array(check_rows(X, 1, gaps=True).T, np.float64, order="C"))
        unnamed = distinct_names([""] * len(columns))
        batch = frame_batch(pa.record_batch(columns, unnamed), unnamed)
        table, names = TrainingTable([batch]), None
    else:
        return None
    batches, is_array = table.batches, labels is None and table is not X
    choices, by = options.settle(batches[0], table.choices, is_array)
    if weights:
        held = weights.rows_among(sum(map(len, batches)), 16 * batches[0].rows.num_columns)
        # Repeating or dropping rows would hide their identifiers.
        choices = without_identifiers(batches, choices, dates)
        batches = _rows_of(batches, held)
    rows = encode_training_table(TrainingTable(batches, choices), dates, workers)
    assert rows
    if by is not None:
        rows.encoding = learn_groups(rows.encoding, rows.cells, by)
        warn_of_fallback(rows.encoding, rows.cells)
    return replace(rows, feature_names=names)


def _rows_of(batches: Sequence[Batch], rows: np.ndarray) -> list[Batch]:
    """The batches with only these rows, which are sorted and counted across all of them."""
    ends = np.cumsum([len(batch) for batch in batches])
    parts = zip(batches, np.split(rows, rows.searchsorted(ends[:-1])), ends, strict=True)
    return [_taken(batch, at - (end - len(batch))) for batch, at, end in parts if len(at)]


def _taken(batch: Batch, rows: np.ndarray) -> Batch:
    names = batch.rows.schema.names
    columns = [
        batch.cells(name, rows) if cells.type == pa.string_view() else cells.take(rows)
        for name, cells in zip(names, batch.rows.columns, strict=True)
    ]
    return Batch(pa.record_batch(columns, names), batch.source, lambda at: batch.place(rows[at]))
