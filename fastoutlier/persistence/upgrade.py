"""Turns the tree of an older format into today's.

An older AutoDetector is refitted on the rows that it holds, and flags as many of them as it did.
"""

from typing import Any, NamedTuple

import numpy as np

from fastoutlier._kernels.round_off import FLOAT64
from fastoutlier._validation import LARGEST_VALUE
from fastoutlier.detectors.state import TINY
from fastoutlier.flows.state import blank_marks
from fastoutlier.persistence.container import VERSION
from fastoutlier.persistence.detectors import (
    pack_detector,
    unpack_detector,
    unpack_unfitted,
)
from fastoutlier.persistence.encodings import (
    pack_encoding,
    pack_features,
    unpack_cells,
    unpack_encoding,
)
from fastoutlier.persistence.record import Record, Tree
from fastoutlier.persistence.training import unpack_names
from fastoutlier.table_model import held_rows
from fastoutlier.tables.encoder import EncodedRows, encode_training_array
from fastoutlier.tables.encoding import Encoding
from fastoutlier.tables.features import Features

_MEANT_UNSET = {"n_neighbors": 20, "metric": "euclidean", "search": "exact"}
_FARTHEST = 1e30
_KNEE = 2.0
# Well above the round-off of the way there and back, as a share of the largest coordinate.
_ROUND_OFF = 1e-13


class _Refit(NamedTuple):
    """The training scores before a refit, and after it."""

    before: np.ndarray
    after: np.ndarray


def upgrade(tree: Tree) -> Tree:
    """The tree in today's format. The given one may be changed on the way."""
    saved = Record(tree)
    version, content = saved.integer("version", 1), saved.text("content")
    saved.record("model")
    model = tree["model"]
    if content == "flows":
        _upgrade_flows(model, version)
    if version == VERSION:
        return tree
    _upgrade_parts(model, version)
    if content == "window":
        model |= {"slack": FLOAT64, "clear_threshold": model.get("threshold")}
    elif content == "detector":
        _upgrade_detector(model, version)
    elif content == "table":
        (_upgrade_table1 if version == 1 else _upgrade_table2)(model)
    return _as_read(tree)


def _as_read(tree: Any) -> Any:
    """The tree with the types that a trip through a file would give it."""
    if isinstance(tree, dict):
        return {name: _as_read(part) for name, part in tree.items()}
    if isinstance(tree, list | tuple):
        return [_as_read(part) for part in tree]
    return tree.item() if isinstance(tree, np.generic) else tree


def _upgrade_flows(tree: Tree, version: int) -> None:
    """Scores now always have context. What a format didn't follow starts blank."""
    saved = Record(tree)
    saved.record("parameters")
    tree["parameters"].pop("context", None)
    saved.record("history")
    n = len(closed_until := saved.array("closed_until", np.int64, (None,)))
    if version == 1:
        tree["parameters"]["weekend"] = 0b1100000  # Saturday and Sunday
        tree |= blank_marks(n) | tree | {"reported_until": closed_until.copy()}
        tree |= {"holidays": np.empty(0, np.int64), "outages": np.empty(0, np.int64)}
        tree["history"] |= {"before": np.zeros((n, 1)), "run": np.zeros((n, 6))}
        tree["history"]["stride"] = np.zeros((n, 2), np.int64)
    tree["history"].setdefault("gaps", np.zeros((n, 3), np.int64))


def _upgrade_parts(tree: Any, version: int) -> None:
    """The changes that apply at any depth."""
    if isinstance(tree, dict):
        if "points" in tree or "reach" in tree:  # all rows were taken for float64
            tree["slack"] = FLOAT64
        if isinstance(parameters := tree.get("parameters"), dict):
            _upgrade_parameters(tree.get("kind"), parameters, version)
        tree = list(tree.values())
    for part in tree if isinstance(tree, list) else ():
        _upgrade_parts(part, version)


def _upgrade_parameters(kind: Any, parameters: Tree, version: int) -> None:
    if kind != "FeatureBagging" and parameters.get("metric") == "euclidean":
        del parameters["metric"]  # it was taken for the default, which yields to a graph's metric
    elif kind == "FeatureBagging" and version == 1:
        # Release 0.1.0 did not pass these values on, so a later fit must not either.
        parameters |= {k: None for k, old in _MEANT_UNSET.items() if parameters.get(k) == old}


def _upgrade_detector(tree: Tree, version: int) -> _Refit | None:
    """None if the detector's scores stay as they were."""
    saved = Record(tree)
    if (kind := saved.text("kind")) == "AutoDetector":
        names = unpack_names(saved, saved.integer("n_features", 1))
        if version == 1:
            cells = _snapped(*_recover_rows(saved))
            return _refit(tree, encode_training_array(cells, names))
        encoding = _old_encoding(tree.get("encoding"), version)
        return _refit(tree, EncodedRows(encoding, unpack_cells(saved, encoding), names))
    if kind != "FeatureBagging":
        return None
    saved.records("members")
    refits = [_upgrade_detector(member.get("detector"), version) for member in tree["members"]]
    if not refits or None in refits:
        return None
    is_mean = saved.text("combination") == "mean"
    refit = _Refit(
        *(
            np.asarray(sum(scores) / len(scores) if is_mean else np.max(scores, axis=0))
            for scores in zip(*refits, strict=True)
        )
    )
    _cut_as_before(tree, refit)
    return refit


def _refit(tree: Tree, rows: EncodedRows) -> _Refit:
    """Replace an AutoDetector's fields with those of a fit on its rows."""
    saved = Record(tree)
    before = saved.array("scores", np.float64, (len(rows.cells),), 0)
    detector = unpack_unfitted(saved)
    detector.set_params(threshold=None, contamination="auto", progress=False)
    if detector.random_state is None:  # every load must give the same model
        detector.random_state = 0
    if saved.has("clean_history"):
        detector.clean_history = saved.flag("clean_history")
    encoding = rows.encoding.with_embeddings(rows.cells)
    detector.fit(EncodedRows(encoding, rows.cells, rows.feature_names))
    kept = {"parameters": tree["parameters"], "threshold": saved.number("threshold")}
    kept["clear_threshold"] = None  # it follows from the threshold that is chosen below
    tree.clear()
    tree |= pack_detector(detector) | kept
    _cut_as_before(tree, refit := _Refit(before, detector.outlier_scores_))
    return refit


def _cut_as_before(tree: Tree, refit: _Refit) -> None:
    """Set the threshold that flags as many training rows as the saved one did."""
    n_flagged = int((refit.before > Record(tree).number("threshold")).sum())
    tree["threshold"] = float(np.append(0.0, np.sort(refit.after))[-1 - n_flagged])
    _move_fixed_threshold(tree, tree["threshold"])


def _move_fixed_threshold(tree: Tree, threshold: float) -> None:
    if Record(tree).record("parameters").has("threshold"):
        tree["parameters"]["threshold"] = threshold


def _old_encoding(tree: Any, version: int) -> Encoding:
    """Formats 1 and 2 knew numbers and categories. Format 1 has no names, labels or sizes."""
    saved = Record(tree)
    for record, column in zip(saved.records("columns"), tree["columns"], strict=True):
        column |= {"kind": "category" if record.has("values") else "number", "placeholders": []}
        if version == 1 and record.has("values"):
            column["labels"] = column["values"]
        elif version == 1:
            column["size"] = abs(record.number("median"))
    if version == 1:
        tree["names"] = [record.text("name") for record in saved.records("columns")]
    return unpack_encoding(Record(tree | {"embeddings": []}))


def _upgrade_table2(tree: Tree) -> None:
    if _upgrade_detector(tree.get("detector", {}), 2):
        _move_fixed_threshold(tree, tree["detector"]["threshold"])
    if "encoding" in tree:
        tree["encoding"] = pack_encoding(_old_encoding(tree["encoding"], 2))


def _upgrade_table1(tree: Tree) -> None:
    saved = Record(tree)
    encoding, inner = _old_encoding(tree, 1), saved.record("detector")
    widths, names = encoding.n_values + 1, np.array(encoding.names, object)
    saved.require(widths.sum() == inner.integer("n_features"), "don't fit the detector", "columns")
    centres, scales, fills = np.array([*map(_old_scaling, saved.records("columns"))]).T.copy()
    tree |= {"parameters": {}, "feature_names": list(names)}
    if inner.text("kind") == "AutoDetector":
        cells = _cells_of_features(*_recover_rows(inner), encoding, centres, scales)
        _refit(tree["detector"], EncodedRows(encoding, cells, names))
        return
    _upgrade_detector(tree["detector"], 1)
    rows = held_rows(unpack_detector(Record(_as_read(tree["detector"]))))
    cells = _cells_of_features(rows, np.zeros_like(rows), encoding, centres, scales)
    # Without donors a gap takes the median or the commonest value, as it did.
    no_donors = np.empty(0, np.int64)
    learned = widths, centres, scales, fills, no_donors
    features = Features(cells, encoding.n_values, encoding.is_float32, *learned)
    tree |= {"encoding": pack_encoding(encoding), **pack_features(features)}
    tree["parameters"]["scale"] = "standard" if centres.any() or (scales != 1).any() else "none"


def _old_scaling(column: Record) -> tuple[float, ...]:
    if column.has("values"):
        return 0.0, 1.0, 0.0
    centre, median = (column.number(n, -LARGEST_VALUE, LARGEST_VALUE) for n in ("centre", "median"))
    return centre, column.number("scale", TINY), median


def _recover_rows(saved: Record) -> tuple[np.ndarray, np.ndarray]:
    """The rows of format 1's AutoDetector, and a bound on the error of each value.

    It kept each value as `z = 2 asinh(d / 2)` of its scaled deviation d, and each row then as
    `z + (z @ axes.T * shrinks) @ axes`.
    """
    width = saved.integer("n_features", 1)
    centres = saved.array("centres", np.float64, (width,), -LARGEST_VALUE, LARGEST_VALUE)
    scales = saved.array("scales", np.float64, (width,), 0)
    axes = saved.array("axes", np.float64, (None, width), -2, 2)
    shrinks = saved.array("shrinks", np.float64, (len(axes),), -0.99, 0)
    rows = saved.array("rows", np.float64, (None, width), -_FARTHEST, _FARTHEST)
    saved.require(len(rows) > 1 and len(axes), "is too short", "rows")
    _check_the_rest(saved, *rows.shape)
    z = rows + (rows @ axes.T * (1 / (1 + shrinks) - 1)) @ axes  # the axes are orthonormal
    with np.errstate(over="ignore", invalid="ignore"):
        values = centres + scales * _KNEE * np.sinh(z / _KNEE)
        errors = _ROUND_OFF * max(np.abs(z).max(), 1) * scales * np.cosh(z / _KNEE)
    in_range = (np.abs(values) <= 2 * LARGEST_VALUE).all() and np.isfinite(errors).all()
    saved.require(in_range, "holds a value out of range", "rows")
    return values, errors


def _check_the_rest(saved: Record, n_rows: int, width: int) -> None:
    """The refit has no use for these fields, but a fault in them shows that the file is wrong."""
    saved.number("surprise", 0, _FARTHEST)
    saved.array("scores", np.float64, (n_rows,), 0)
    count = len(saved.array("references", np.float64, (None, width), -_FARTHEST, _FARTHEST))
    saved.array("spacings", np.float64, (count,), 0, _FARTHEST)
    saved.integer("wide", saved.integer("near", 1, count // 2 * (count <= n_rows)), count // 2)
    saved.number("usual_distance", 5e-324)
    saved.number("usual_ratio", 1)


def _snapped(values: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Values within their errors of each other made equal, and all rounded to their true digits.

    The first keeps the ties among the rows, and the second their ties with new rows.
    """
    out = np.empty(values.shape)
    for at in range(values.shape[1]):
        order = np.argsort(values[:, at])
        column = values[order, at]
        error = errors[order, at] + 2 * np.spacing(np.abs(column))
        is_first = np.append(True, np.diff(column) > error[1:])
        column, error = column[is_first], error[is_first]
        digits = np.clip(-np.ceil(np.log10(error)), -300, 300)
        up, down = 10 ** np.maximum(digits, 0), 10 ** np.maximum(-digits, 0)
        rounded = np.round(column * up / down) * down / up + 0.0
        out[order, at] = np.where(error > 1e-300, rounded, column)[np.cumsum(is_first) - 1]
    return out.clip(-LARGEST_VALUE, LARGEST_VALUE)


def _cells_of_features(
    rows: np.ndarray,
    errors: np.ndarray,
    encoding: Encoding,
    centres: np.ndarray,
    scales: np.ndarray,
) -> np.ndarray:
    """A table model's cells: its numbers unscaled, and each block of 0/1 features as a code."""
    widths, is_number = encoding.n_values + 1, encoding.n_values == 0
    starts, cells = np.cumsum(widths) - widths, np.full((len(rows), len(widths)), np.nan)
    if np.isnan(rows).any():
        return cells
    with np.errstate(over="ignore"):
        offsets = (rows[:, starts] * scales).clip(-2 * LARGEST_VALUE, 2 * LARGEST_VALUE)
        errors = (errors[:, starts] * scales).clip(0, LARGEST_VALUE)
    errors += 2 * np.spacing(np.abs(offsets) + np.abs(centres))
    cells[:, is_number] = _snapped((offsets + centres)[:, is_number], errors[:, is_number])
    for at in np.flatnonzero(~is_number):
        cells[:, at] = rows[:, starts[at] : starts[at] + widths[at] - 1].argmax(axis=1)
    return cells
