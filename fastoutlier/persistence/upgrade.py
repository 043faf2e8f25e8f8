"""Turns the tree of an older format into today's.

An older AutoDetector is refitted on the rows that it holds, and flags as many of them as it did.
"""

from typing import Any, NamedTuple

import numpy as np

from fastoutlier._validation import LARGEST_VALUE
from fastoutlier.detectors.state import TINY
from fastoutlier.persistence import version1
from fastoutlier.persistence.container import VERSION
from fastoutlier.persistence.detectors import (
    pack_detector,
    unpack_detector,
    unpack_names,
    unpack_unfitted,
)
from fastoutlier.persistence.encodings import (
    pack_encoding,
    pack_features,
    unpack_cells,
    unpack_encoding,
)
from fastoutlier.persistence.record import Record, Tree
from fastoutlier.table_model import held_rows
from fastoutlier.tables.encoder import EncodedRows, encode_training_array
from fastoutlier.tables.encoding import Encoding
from fastoutlier.tables.features import Features

_MEANT_UNSET = {"n_neighbors": 20, "metric": "euclidean", "search": "exact"}


class _Refit(NamedTuple):
    """The training scores before a refit, and after it."""

    before: np.ndarray
    after: np.ndarray


def upgrade(tree: Tree) -> Tree:
    """The tree in today's format. The given one may be changed on the way."""
    saved = Record(tree)
    if (version := saved.integer("version", 1)) == VERSION:
        return tree
    if version == 1:
        _unset_bagging_defaults(tree)
    content = saved.text("content")
    saved.record("model")
    if content == "detector":
        _upgrade_detector(tree["model"], version)
    elif content == "table":
        (_upgrade_table1 if version == 1 else _upgrade_table2)(tree["model"])
    return _as_read(tree)


def _as_read(tree: Any) -> Any:
    """The tree with the types that a trip through a file would give it."""
    if isinstance(tree, dict):
        return {name: _as_read(part) for name, part in tree.items()}
    if isinstance(tree, list | tuple):
        return [_as_read(part) for part in tree]
    return tree.item() if isinstance(tree, np.generic) else tree


def _unset_bagging_defaults(tree: Any) -> None:
    """Release 0.1.0 did not pass these values on, so a later fit must not either."""
    if isinstance(tree, dict):
        parameters = tree.get("parameters")
        if tree.get("kind") == "FeatureBagging" and isinstance(parameters, dict):
            parameters |= {k: None for k, old in _MEANT_UNSET.items() if parameters.get(k) == old}
        tree = list(tree.values())
    for part in tree if isinstance(tree, list) else ():
        _unset_bagging_defaults(part)


def _upgrade_detector(tree: Tree, version: int) -> _Refit | None:
    """None if the detector's scores stay as they were."""
    saved = Record(tree)
    if (kind := saved.text("kind")) == "AutoDetector":
        names = unpack_names(saved, saved.integer("n_features", 1))
        if version == 1:
            cells = version1.snapped(*version1.recover_rows(saved))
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
        cells = version1.cells_of_features(*version1.recover_rows(inner), encoding, centres, scales)
        _refit(tree["detector"], EncodedRows(encoding, cells, names))
        return
    _upgrade_detector(tree["detector"], 1)
    rows = held_rows(unpack_detector(Record(_as_read(tree["detector"]))))
    cells = version1.cells_of_features(rows, np.zeros_like(rows), encoding, centres, scales)
    # Without donors a gap takes the median or the commonest value, as it did.
    no_donors = np.empty(0, np.int64)
    features = Features(cells, encoding.n_values, widths, centres, scales, fills, no_donors)
    tree |= {"encoding": pack_encoding(encoding), **pack_features(features)}
    tree["parameters"]["scale"] = "standard" if centres.any() or (scales != 1).any() else "none"


def _old_scaling(column: Record) -> tuple[float, ...]:
    if column.has("values"):
        return 0.0, 1.0, 0.0
    centre, median = (column.number(n, -LARGEST_VALUE, LARGEST_VALUE) for n in ("centre", "median"))
    return centre, column.number("scale", TINY), median
