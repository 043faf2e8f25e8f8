"""A table to fit on, with its rows repeated by their weights and its groups learnt."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from fastoutlier._parallel import Workers
from fastoutlier._validation import check_rows, column_labels, column_names
from fastoutlier.detectors.weights import Weights
from fastoutlier.tables.batch import Batch, distinct_names, find_column
from fastoutlier.tables.encoder import EncodedRows, _names_of, encode_training_table
from fastoutlier.tables.frames import frame_batch
from fastoutlier.tables.groups import learn_groups, warn_of_fallback
from fastoutlier.tables.roles import TrainingTable


def encode_for_fit(
    X: Any, by: Any, weights: Weights | None, dates: bool, workers: Workers
) -> EncodedRows | None:
    """As `encode_training_table`. With groups, an array is a table too."""
    labels = None if isinstance(X, TrainingTable) else column_labels(X)
    if isinstance(X, EncodedRows) or (by is None and not weights):
        return encode_training_table(X, dates, workers)
    if isinstance(X, TrainingTable):
        table, names = X, column_names(X.batches[0].rows)
    elif labels is not None:
        table, names = TrainingTable([frame_batch(X, _names_of(labels))]), column_names(X)
    elif by is not None:
        columns = list(np.array(check_rows(X, 1, gaps=True).T, np.float64, order="C"))
        labels = distinct_names([""] * len(columns))
        table, names = TrainingTable([frame_batch(pa.record_batch(columns, labels), labels)]), None
        by = (
            labels[by] if isinstance(by, Integral) and -len(labels) <= int(by) < len(labels) else by
        )
    else:
        return None
    batches, choices = table
    if by is not None:
        if not isinstance(by, str | Integral):
            raise ValueError(f"by must name one column; got {by!r}.")
        by = find_column(str(by).strip(), batches[0].rows.schema.names, batches[0].source.name)
        only = [*choices.only, by] if choices.only else ()
        left_out = {name: why for name, why in choices.left_out.items() if name != by}
        choices = replace(
            choices, only=only, categorical=[*choices.categorical, by], left_out=left_out
        )
    if weights:
        ends, row_bytes = np.cumsum([len(b) for b in batches]), 16 * batches[0].rows.num_columns
        held = weights.rows_among(int(ends[-1]), row_bytes)
        parts = zip(batches, np.split(held, held.searchsorted(ends[:-1])), ends, strict=True)
        batches = [_taken(batch, at - (end - len(batch))) for batch, at, end in parts if len(at)]
    rows = encode_training_table(TrainingTable(batches, choices), dates, workers)
    assert rows
    if by is not None:
        rows.encoding = learn_groups(rows.encoding, rows.cells, by)
        warn_of_fallback(rows.encoding, rows.cells)
    return replace(rows, feature_names=names)


def _taken(batch: Batch, rows: np.ndarray) -> Batch:
    names = batch.rows.schema.names
    columns = [
        batch.cells(name, rows) if cells.type == pa.string_view() else cells.take(rows)
        for name, cells in zip(names, batch.rows.columns, strict=True)
    ]
    return Batch(pa.record_batch(columns, names), batch.source, lambda at: batch.place(rows[at]))
