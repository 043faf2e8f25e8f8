"""What is saved of a TableModel: its columns, their features, and its detector."""

import numpy as np

from fastoutlier._validation import LARGEST_VALUE
from fastoutlier.detectors.state import TINY
from fastoutlier.detectors.table_detector import TableDetector
from fastoutlier.persistence import version1
from fastoutlier.persistence.detectors import (
    pack_detector,
    unpack_detector,
    unpack_names,
    unpack_unfitted,
)
from fastoutlier.persistence.encodings import pack_encoding, require_codes, unpack_encoding
from fastoutlier.persistence.record import Record, Tree
from fastoutlier.table_model import TableModel, TableState, held_rows
from fastoutlier.tables.features import Features

_SETTINGS = ("scale", "threshold", "contamination", "n_jobs", "progress")
_ARRAYS = ("cells", "widths", "centres", "scales", "fills", "donors")


def pack_table_model(model: TableModel) -> Tree:
    if type(model) is not TableModel:
        raise TypeError(f"A {type(model).__name__} can't be saved: only a TableModel itself can.")
    if not model.__sklearn_is_fitted__():
        raise ValueError("This TableModel is not fitted yet. Call fit before save.")
    encoding, features, detector = model._state
    names = getattr(model, "feature_names_in_", None)
    tree = {
        "parameters": {name: getattr(model, name) for name in _SETTINGS},
        "feature_names": None if names is None else list(names),
        "detector": pack_detector(detector),
    }
    if features:
        tree["encoding"] = pack_encoding(encoding)
        tree |= {name: getattr(features, name) for name in _ARRAYS}
    return tree


def unpack_table_model(saved: Record) -> TableModel:
    if not saved.has("parameters"):
        return _unpack_version1(saved)
    detector = unpack_detector(saved.record("detector"))
    if isinstance(detector, TableDetector):
        state = TableState(detector._state.encoding, None, detector)
    else:
        encoding = unpack_encoding(saved.record("encoding"))
        features = _unpack_features(saved, encoding.n_values, len(detector.outlier_scores_))
        require_codes(saved, features.cells, encoding)
        saved.require(features.width == detector.n_features_in_, "don't fit the detector", "widths")
        state = TableState(encoding, features, detector)
    names = unpack_names(saved, len(state.encoding.names))
    return TableModel._from_state(state, names, **saved.record("parameters").scalars(_SETTINGS))


def _unpack_features(saved: Record, n_values: np.ndarray, n_rows: int) -> Features:
    line, limits = (len(n_values),), (-LARGEST_VALUE, LARGEST_VALUE)
    widths = saved.array("widths", np.int64, line)
    saved.require(((widths == 1) | (widths == n_values + 1)).all(), "don't fit", "widths")
    fills = saved.array("fills", np.float64, line, *limits)
    saved.require(not fills[n_values > 0].any(), "holds a value out of range", "fills")
    return Features(
        saved.array("cells", np.float64, (n_rows, *line), *limits, gaps=True),
        n_values,
        widths,
        saved.array("centres", np.float64, line),
        saved.array("scales", np.float64, line, TINY),
        fills,
        saved.array("donors", np.int64, (None,), 0, n_rows - 1),
    )


def _unpack_version1(saved: Record) -> TableModel:
    encoding, inner = unpack_encoding(saved), saved.record("detector")
    widths, names = encoding.n_values + 1, np.array(encoding.names, object)
    saved.require(widths.sum() == inner.integer("n_features"), "don't fit the detector", "columns")
    centres, scales, fills = np.array([*map(_old_scaling, saved.records("columns"))]).T.copy()
    if version1.is_old_auto(inner):
        cells = version1.cells_of_features(*version1.recover_rows(inner), encoding, centres, scales)
        detector = unpack_unfitted(inner)
        detector._set_columns(len(names), names)
        version1.cut_as_before(detector, inner, version1.refit(detector, encoding, cells))
        return TableModel._from_state(TableState(encoding, None, detector), names)
    rows = held_rows(detector := unpack_detector(inner))
    cells = version1.cells_of_features(rows, np.zeros_like(rows), encoding, centres, scales)
    # Without donors a gap takes the median or the commonest value, as it did.
    no_donors = np.empty(0, np.int64)
    features = Features(cells, encoding.n_values, widths, centres, scales, fills, no_donors)
    scale = "standard" if centres.any() or (scales != 1).any() else "none"
    return TableModel._from_state(TableState(encoding, features, detector), names, scale=scale)


def _old_scaling(column: Record) -> tuple[float, ...]:
    if column.has("values"):
        return 0.0, 1.0, 0.0
    centre, median = (column.number(n, -LARGEST_VALUE, LARGEST_VALUE) for n in ("centre", "median"))
    return centre, column.number("scale", TINY), median
