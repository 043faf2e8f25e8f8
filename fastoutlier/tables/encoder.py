"""Turns a table as it comes into encoded rows, at a fit and after it. It knows no detector."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fastoutlier._parallel import SERIAL, Workers
from fastoutlier._validation import check_row_count, column_labels, column_names
from fastoutlier.tables.batch import Batch, distinct_names, matching_columns
from fastoutlier.tables.encoding import Encoding
from fastoutlier.tables.frames import frame_batch
from fastoutlier.tables.roles import TrainingTable, choose_encoding


@dataclass(eq=False)
class EncodedRows:
    """Cells with their encoding. A detector that takes tables takes these in place of one."""

    encoding: Encoding
    cells: np.ndarray
    feature_names: np.ndarray | None = None
    batches: Sequence[Batch] = ()  # the rows' source, which alone knows how a cell was spelled


def encode_training_table(X: Any, dates: bool, workers: Workers = SERIAL) -> EncodedRows | None:
    """A table's rows under the encoding that suits them, or None if X is no table."""
    if isinstance(X, EncodedRows):
        return X
    if isinstance(X, TrainingTable):
        table, names = X, column_names(X.batches[0].rows)
    elif (labels := column_labels(X)) is not None:
        table, names = TrainingTable([frame_batch(X, _names_of(labels))]), column_names(X)
    else:
        return None
    if (n_rows := sum(map(len, table.batches))) < 2:
        source = table.batches[0].source.name
        raise ValueError(f"{source} needs two rows or more, but has {n_rows} sample(s).")
    check_row_count(n_rows)
    encoding = choose_encoding(*table, workers, dates)
    cells = encoding.encode(table.batches, workers)
    return EncodedRows(encoding.with_embeddings(cells), cells, names, table.batches)


def encode_training_array(X: np.ndarray, names: np.ndarray | None = None) -> EncodedRows:
    """A copy of checked rows, with every column as a number."""
    cells = np.array(X, np.float64, order="C")
    labels = [""] * X.shape[1] if names is None else [*names]
    encoding = Encoding.of_numbers(labels, bool(X.dtype == np.float32))
    return EncodedRows(encoding.with_embeddings(cells), cells, names)


def encode_frame(
    encoding: Encoding, frame: Any, labels: Sequence[Any], model: str, workers: Workers
) -> EncodedRows:
    """New rows in a frame with these column labels. `model` is the name for messages."""
    batch = frame_batch(frame, _names_in_frame(encoding, labels, model), set(encoding.used))
    return EncodedRows(encoding, encoding.encode([batch], workers), batches=[batch])


def encode_array(encoding: Encoding, X: np.ndarray, model: str) -> EncodedRows:
    """New rows in a checked array, whose columns are matched by position."""
    if encoding.is_plain and X.shape[1] == len(encoding.names):
        return EncodedRows(encoding, X)
    names = _names_by_position(encoding, X.shape[1], model)
    frame = pa.record_batch(list(np.array(X.T, np.float64, order="C")), names)
    return encode_frame(encoding, frame, names, model, SERIAL)


def used_labels(encoding: Encoding, labels: Sequence[Any], model: str) -> list[Any]:
    """A frame's own label for each column in use."""
    label_of = dict(zip(names := _names_in_frame(encoding, labels, model), labels, strict=True))
    return [
        label_of[name if name in label_of else matching_columns(name, names)[0]]
        for name in encoding.used
    ]


def _names_in_frame(encoding: Encoding, labels: Sequence[Any], model: str) -> Sequence[str]:
    """A frame's own names, unless the fit had none to match them with."""
    names, fitted = _names_of(labels), encoding.names
    is_unnamed = fitted[0] == "column1" and fitted[-1] == f"column{len(fitted)}"
    if is_unnamed and not {*names} & {*fitted}:
        return _names_by_position(encoding, len(names), model)
    return names


def _names_by_position(encoding: Encoding, count: int, model: str) -> Sequence[str]:
    unnamed = distinct_names([""] * count)
    if count == len(encoding.names):
        return encoding.names
    if not encoding.is_plain and {*encoding.used} <= {*unnamed} <= {*encoding.names}:
        return unnamed  # only columns that were left out are absent
    raise ValueError(
        f"X has {count} features, but {model} is expecting {len(encoding.names)} features as input."
    )


def _names_of(labels: Sequence[Any]) -> list[str]:
    # Stepping through a pandas index takes several times as long as listing it.
    return distinct_names(map(str, labels.tolist() if isinstance(labels, pd.Index) else labels))
