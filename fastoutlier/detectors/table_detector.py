"""What the detectors that take a table as it comes share: its cells in, its own terms out."""

from abc import abstractmethod
from typing import Annotated, Any

import numpy as np

from fastoutlier._display import ColumnFates
from fastoutlier._parallel import Workers
from fastoutlier._validation import LARGEST_VALUE, check_rows, column_labels, set_columns
from fastoutlier.detectors.base import Detector, rows_of
from fastoutlier.detectors.column_options import ColumnOptions
from fastoutlier.detectors.state import Within
from fastoutlier.detectors.training_tables import encode_for_fit
from fastoutlier.graph.neighbor_graph import NeighborGraph
from fastoutlier.tables.encoder import (
    EncodedRows,
    encode_array,
    encode_frame,
    encode_training_array,
    used_labels,
)
from fastoutlier.tables.encoding import Encoding
from fastoutlier.tables.groups import warn_of_fallback
from fastoutlier.tables.roles import TrainingTable

# The training cells in a state, after its `encoding`. Infinity marks a stray word.
Cells = Annotated[np.ndarray, Within(-LARGEST_VALUE, np.inf, ("n", "used"), gaps=True)]


class TableDetector(Detector):
    """A detector whose checked rows are the cells of its state's `encoding`."""

    @abstractmethod
    def _fit_cells(self, encoding: Encoding, cells: np.ndarray, workers: Workers) -> Any:
        """The state for cells, which it may keep."""

    @property
    def columns_(self) -> dict[str, str]:
        """What the fit did with each column, such as "number" or "left out: identifier"."""
        self._require_fitted()
        return ColumnFates(self._state.encoding.describe())

    def _check_rows(self, X: Any, min_rows: int, is_new: bool) -> np.ndarray:
        return check_rows(X, min_rows, gaps=True)

    def _column_options(self) -> ColumnOptions:
        return ColumnOptions._make(getattr(self, name, None) for name in ColumnOptions._fields)

    def _takes_dates(self) -> bool:
        return True

    def _learn(self, X: Any, workers: Workers) -> Any:
        options = self._column_options()
        rows = encode_for_fit(X, options, self._weights, self._takes_dates(), workers)
        if rows is None:
            return super()._learn(X, workers)
        set_columns(self, len(rows.encoding.names), rows.feature_names)
        return self._fit_cells(rows.encoding, rows.cells, workers)

    def _fit_rows(self, X: np.ndarray, workers: Workers) -> Any:
        rows = encode_training_array(X, getattr(self, "feature_names_in_", None))
        return self._fit_cells(rows.encoding, rows.cells, workers)

    def _fit_graph(self, graph: NeighborGraph, workers: Workers) -> Any:
        return self._fit_rows(rows_of(graph, self, takes_points=False), workers)

    def _check_new_rows(self, X: Any) -> np.ndarray:
        return self._encode(X).cells

    def _encode(self, X: Any) -> EncodedRows:
        self._require_fitted()
        encoding, model = self._state.encoding, type(self).__name__
        if isinstance(rows := X, EncodedRows):
            if rows.encoding is not encoding:
                raise ValueError(f"X was not encoded for this {model}.")
            return rows
        if isinstance(X, TrainingTable):
            rows = EncodedRows(encoding, encoding.encode(X.batches), batches=X.batches)
        elif (labels := column_labels(X)) is None:
            rows = encode_array(encoding, self._check_array(X), model)
        else:
            rows = encode_frame(encoding, X, labels, model, self._workers())
        warn_of_fallback(encoding, rows.cells)
        return rows

    def _explained_columns(self, X: Any) -> Any:
        encoding = self._state.encoding
        if (labels := column_labels(X)) is not None:
            return used_labels(encoding, labels, type(self).__name__)
        if hasattr(self, "feature_names_in_"):
            return encoding.used
        return None if encoding.is_plain else list(map(encoding.names.index, encoding.used))

    def _in_own_terms(self, shares: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, Any]:
        encoding = self._state.encoding
        if encoding.is_plain:
            return shares, expected
        columns = enumerate(zip(encoding.columns, encoding.places, strict=True))
        usual = {at: column.decode(expected[:, place]) for at, (column, place) in columns}
        return np.add.reduceat(shares, encoding.starts, axis=1), usual

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
