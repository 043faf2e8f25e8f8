"""What the detectors that take a table as it comes share: reading it, and naming its columns."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastoutlier._parallel import Workers
from fastoutlier._validation import check_row_count, column_labels, column_names
from fastoutlier.detectors.base import Detector, rows_of
from fastoutlier.neighbors.graph import NeighborGraph
from fastoutlier.tables.batch import Batch, distinct_names, matching_columns
from fastoutlier.tables.encoding import Encoding
from fastoutlier.tables.frames import frame_batch
from fastoutlier.tables.roles import TrainingTable, choose_encoding


class TableDetector(Detector):
    """A detector whose checked rows are the cells of its state's `encoding`."""

    _takes_gaps = True

    @abstractmethod
    def _fit_cells(self, encoding: Encoding, cells: np.ndarray, workers: Workers) -> Any:
        """The state for cells, which it may keep."""

    @property
    def columns_(self) -> dict[str, str]:
        """What the fit did with each column, such as "number" or "left out: identifier"."""
        self._require_fitted()
        return self._state.encoding.describe()

    def _learn(self, X: Any, workers: Workers) -> Any:
        if isinstance(X, TrainingTable):
            table, names = X, column_names(X.batches[0].rows)
        elif (labels := column_labels(X)) is not None:
            table, names = TrainingTable([frame_batch(X, _names_of(labels))]), column_names(X)
        else:
            return super()._learn(X, workers)
        if (n_rows := sum(map(len, table.batches))) < 2:
            source = table.batches[0].source.name
            raise ValueError(f"{source} needs two rows or more, but has {n_rows} sample(s).")
        check_row_count(n_rows)
        encoding = choose_encoding(*table, workers)
        self._set_columns(len(encoding.names), names)
        return self._fit_cells(encoding, self._encode(encoding, table.batches, workers), workers)

    def _fit_rows(self, X: np.ndarray, workers: Workers) -> Any:
        names = getattr(self, "feature_names_in_", [""] * X.shape[1])
        cells = np.array(X, np.float64, order="C")
        return self._fit_cells(Encoding.of_numbers(names), cells, workers)

    def _fit_graph(self, graph: NeighborGraph, workers: Workers) -> Any:
        return self._fit_rows(rows_of(graph, self, takes_cosine=False), workers)

    def _encode(self, encoding: Encoding, batches: Sequence[Batch], workers: Workers) -> np.ndarray:
        return encoding.encode(batches, workers)

    def _check_new_rows(self, X: Any, min_rows: int = 1) -> np.ndarray:
        self._require_fitted()
        encoding = self._state.encoding
        if (labels := column_labels(X)) is None:
            X = self._check_array(X, min_rows)
            if encoding.is_plain and X.shape[1] == len(encoding.names):
                return X
            names = self._names_by_position(X.shape[1])
            X = pa.record_batch(list(np.array(X.T, np.float64, order="C")), names)
        else:
            names = self._names_in_frame(labels)
        batch = frame_batch(X, names, set(encoding.used))
        if len(batch) < min_rows:
            raise ValueError("X has no rows: found 0 sample(s).")
        return self._encode(encoding, [batch], self._workers())

    def _names_in_frame(self, labels: Sequence[Any]) -> Sequence[str]:
        """A frame's own names, unless the fit had none to match them with."""
        names, fitted = _names_of(labels), self._state.encoding.names
        is_unnamed = fitted[0] == "column1" and fitted[-1] == f"column{len(fitted)}"
        if is_unnamed and not {*names} & {*fitted}:
            return self._names_by_position(len(names))
        return names

    def _names_by_position(self, count: int) -> Sequence[str]:
        encoding, unnamed = self._state.encoding, distinct_names([""] * count)
        if count == len(encoding.names):
            return encoding.names
        if not encoding.is_plain and {*encoding.used} <= {*unnamed} <= {*encoding.names}:
            return unnamed  # only columns that were left out are absent
        raise ValueError(
            f"X has {count} features, but {type(self).__name__} is expecting "
            f"{len(encoding.names)} features as input."
        )

    def _explained_columns(self, X: Any) -> Any:
        encoding, labels = self._state.encoding, column_labels(X)
        if labels is None:
            if hasattr(self, "feature_names_in_"):
                return encoding.used
            return None if encoding.is_plain else list(map(encoding.names.index, encoding.used))
        label_of = dict(zip(names := self._names_in_frame(labels), labels, strict=True))
        return [
            label_of[name if name in label_of else matching_columns(name, names)[0]]
            for name in encoding.used
        ]

    def _in_own_terms(self, expected: np.ndarray) -> Any:
        columns = self._state.encoding.columns
        return {at: column.decode(expected[:, at]) for at, column in enumerate(columns)}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _names_of(labels: Sequence[Any]) -> list[str]:
    return distinct_names(map(str, labels))
