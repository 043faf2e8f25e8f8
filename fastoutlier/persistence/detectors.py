"""What is saved of each detector: its meaning, from which the search index is built anew."""

from copy import copy
from types import SimpleNamespace
from typing import Annotated, Any, Literal, get_args, get_origin

import numpy as np

import fastoutlier
from fastoutlier._names import DETECTORS
from fastoutlier.detectors.base import Detector
from fastoutlier.detectors.column_options import entries_of
from fastoutlier.detectors.table_detector import Cells, TableDetector
from fastoutlier.detectors.weights import weigh
from fastoutlier.persistence.encodings import (
    pack_encoding,
    pack_features,
    unpack_cells,
    unpack_encoding,
    unpack_features,
)
from fastoutlier.persistence.recipes import pack_recipe, unpack_recipe
from fastoutlier.persistence.record import Record, Tree
from fastoutlier.persistence.shared_rows import restore_rows, share_rows
from fastoutlier.persistence.training import (
    pack_metric_params,
    pack_training,
    unpack_names,
    unpack_training,
)
from fastoutlier.persistence.weights import pack_weights, unpack_given_scores, unpack_weights
from fastoutlier.recipe.recipe import Recipe
from fastoutlier.space.metrics import DEFAULT_METRIC
from fastoutlier.space.training import TrainingSet
from fastoutlier.table_model import TableModel, TableState
from fastoutlier.tables.encoding import Encoding

KINDS = tuple(DETECTORS.values())
_ALL_KINDS = (*KINDS, "TableModel")
_NESTED = ("estimator", "detector")  # the parameters that are detectors themselves
_COLUMN_LISTS = ("columns", "ignore", "categorical")
_TABLE_SETTINGS = (
    "by",
    *_COLUMN_LISTS,
    "scale",
    "threshold",
    "contamination",
    "n_jobs",
    "progress",
)


def pack_unfitted(detector: Any) -> Tree:
    """A detector's kind and parameters."""
    kind, parameters = _kind_of(detector), detector.get_params(deep=False)
    for name in _NESTED:
        if parameters.get(name) is not None:
            parameters[name] = pack_unfitted(parameters[name])
    if isinstance(parameters.get("random_state"), np.random.RandomState | np.random.Generator):
        parameters["random_state"] = None  # it matters only to another fit
    if (metric := parameters.pop("metric", DEFAULT_METRIC)) is not DEFAULT_METRIC:
        parameters |= pack_metric_params({"metric": metric})
    if parameters.get("metric_params"):
        parameters["metric_params"] = pack_metric_params(parameters["metric_params"])
    if (columns := parameters.get("spatial")) is not None:
        columns = columns if np.ndim(columns) else [columns]
        parameters["spatial"] = [c if isinstance(c, str) else int(c) for c in columns]
    return {"kind": kind, "parameters": _pack_column_lists(parameters)}


def _pack_column_lists(parameters: Tree) -> Tree:
    """The parameters, with a plain list for each that names columns. An unset one is left out."""
    packed = {name: value for name, value in parameters.items() if name not in _COLUMN_LISTS}
    for name in _COLUMN_LISTS:
        if (value := parameters.get(name)) is not None:
            packed[name] = entries_of(name, value)
    return packed


def _unpack_column_lists(parameters: Record) -> Tree:
    return {name: parameters.values(name) for name in filter(parameters.has, _COLUMN_LISTS)}


def unpack_unfitted(saved: Record) -> Any:
    detector = getattr(fastoutlier, saved.text("kind", _ALL_KINDS))()
    parameters = saved.record("parameters")
    apart = *_NESTED, *_COLUMN_LISTS, "metric_params", "spatial"
    detector.set_params(**parameters.scalars(detector.get_params(), apart))
    detector.set_params(**_unpack_column_lists(parameters))
    if parameters.has("spatial"):
        detector.set_params(spatial=parameters.values("spatial"))
    if parameters.has("metric_params"):
        detector.set_params(metric_params=parameters.record("metric_params").numbers())
    for name in filter(parameters.has, _NESTED):
        setattr(detector, name, unpack_unfitted(parameters.record(name)))
    return detector


def pack_detector(detector: Detector) -> Tree:
    if isinstance(detector, TableModel):
        return pack_table_model(detector)
    tree = (
        pack_unfitted(detector)
        | {"feature_names": _fitted_names(detector), "n_features": detector.n_features_in_}
        | {"threshold": detector.threshold_, "clear_threshold": detector.clear_threshold_}
        | _pack_state(detector._state, detector._saved_as)
        | pack_weights(detector)
    )
    if "members" in tree and not detector._state.training.metric.added_columns:
        share_rows(tree)
    return tree


def unpack_detector(saved: Record) -> Any:
    if saved.text("kind", _ALL_KINDS) == "TableModel":
        return unpack_table_model(saved)
    detector = unpack_unfitted(saved)
    detector.n_features_in_ = saved.integer("n_features", 1)
    if (names := unpack_names(saved, detector.n_features_in_)) is not None:
        detector.feature_names_in_ = names
    if saved.has("members"):
        restore_rows(saved, detector.n_features_in_)
    detector._weights = unpack_weights(saved)
    known = SimpleNamespace(detector=detector, columns=detector.n_features_in_)
    scores = detector._adopt(_unpack_state(detector._State, saved, known))
    scores = unpack_given_scores(saved, detector._weights, scores)
    threshold = saved.number("threshold")
    clear = saved.number("clear_threshold", threshold) if saved.has("clear_threshold") else None
    detector._cut(scores, threshold, clear)
    return detector


def pack_table_model(model: TableModel) -> Tree:
    tree = {
        "kind": _kind_of(model),
        "parameters": _pack_column_lists({name: getattr(model, name) for name in _TABLE_SETTINGS}),
        "feature_names": _fitted_names(model),
        "detector": pack_detector(model.detector_),
        **pack_weights(model),
    }
    if features := model._state.features:
        tree |= {"encoding": pack_encoding(model._state.encoding), **pack_features(features)}
    return tree


def unpack_table_model(saved: Record) -> TableModel:
    saved.record("detector").text("kind", KINDS)
    detector = unpack_detector(saved.record("detector"))
    if isinstance(detector, TableDetector):
        state = TableState(detector._state.encoding, None, detector)
    else:
        encoding = unpack_encoding(saved.record("encoding"))
        features = unpack_features(saved, encoding, len(detector.outlier_scores_))
        saved.require(features.width == detector.n_features_in_, "don't fit the detector", "widths")
        state = TableState(encoding, features, detector)
    names = unpack_names(saved, len(state.encoding.names))
    parameters = saved.record("parameters")
    settings = parameters.scalars(_TABLE_SETTINGS, _COLUMN_LISTS) | _unpack_column_lists(parameters)
    model = TableModel._from_state(state, names, **settings)
    model._weights = unpack_weights(saved)
    model._settle(unpack_given_scores(saved, model._weights, model.outlier_scores_))
    return model


def _kind_of(detector: Any) -> str:
    kind = type(detector).__name__
    if kind not in _ALL_KINDS or type(detector) is not getattr(fastoutlier, kind):
        raise TypeError(f"A {kind} can't be saved: only fastoutlier's own detectors can.")
    return kind


def _fitted_names(detector: Detector) -> list[str] | None:
    if not detector.__sklearn_is_fitted__():
        raise ValueError(f"This {type(detector).__name__} is not fitted yet. Call fit before save.")
    names = getattr(detector, "feature_names_in_", None)
    return None if names is None else list(names)


def _saved_names(kind: Any, optional: dict[str, str]) -> dict[str, str]:
    """The file's name for each field that is saved."""
    return {name: name for name in kind._fields if name not in kind._field_defaults} | optional


def _is_by_point(kind: Any) -> bool:
    return get_origin(kind) is Annotated and get_args(kind)[1].by_point


def _pack_state(state: Any, optional: dict[str, str]) -> Tree:
    tree: Tree = {}
    for field, name in _saved_names(state, optional).items():
        value = getattr(state, field)
        if isinstance(value, TrainingSet):
            tree |= pack_training(value)
        elif isinstance(value, Recipe):
            tree[name] = pack_recipe(value)
        elif isinstance(value, Encoding):
            tree[name] = pack_encoding(value)
        elif hasattr(value, "_fields"):
            tree |= _pack_state(value, {})
        elif isinstance(value, list):
            tree[name] = [_pack_state(item, {}) for item in value]
        elif _is_by_point(type(state).__annotations__[field]):
            tree[name] = value[state.training.point_of_row]
        else:
            tree[name] = pack_detector(value) if isinstance(value, Detector) else value
    return tree


def _unpack_state(kind: Any, saved: Record, known: SimpleNamespace) -> Any:
    """A named tuple, checked by its annotations. `known` gathers what their bounds may read."""
    optional = known.detector._saved_as if kind is known.detector._State else {}
    fields = {}
    for field, name in _saved_names(kind, optional).items():
        fields[field] = _unpack_field(kind.__annotations__[field], saved, name, known)
        vars(known).setdefault(field, fields[field])
    return kind(**fields)


def _unpack_field(kind: Any, saved: Record, name: str, known: SimpleNamespace) -> Any:
    if kind is TrainingSet:
        training = unpack_training(saved, known.columns)
        known.points, known.rows = training.n_points, len(training.point_of_row)
        if (weights := known.detector._weights) and (counts := weights.carried) is not None:
            saved.require(len(counts) == known.rows, "doesn't fit the rows", "sample_weight")
            weigh(training, counts)
        known.counted = training.n_counted
        return training
    if kind is Encoding:
        encoding = unpack_encoding(saved.record(name))
        known.used = encoding.width
        return encoding
    if kind is Cells:
        known.n = len(cells := unpack_cells(saved, known.encoding))
        return cells
    if kind is Recipe:
        return unpack_recipe(saved.record(name), known.encoding)
    if kind is Detector:
        return unpack_detector(saved.record(name))
    if hasattr(kind, "_fields"):
        return _unpack_state(kind, saved, known)
    if get_origin(kind) is Literal:
        return saved.text(name, get_args(kind))
    if get_origin(kind) is list:
        saved.require(items := saved.records(name), "is empty", name)
        return [_unpack_state(get_args(kind)[0], item, copy(known)) for item in items]
    if get_origin(kind) is not Annotated:
        return saved.flag(name) if kind is bool else saved.scalar(name)
    kind, (*bounds, sizes, dtype, gaps, by_point) = get_args(kind)
    low, high = (bound(known) if callable(bound) else bound for bound in bounds)
    if kind is not np.ndarray:
        return (saved.integer if kind is int else saved.number)(name, low, high)
    shape = tuple(getattr(known, size, None) for size in sizes)
    array = saved.array(name, dtype, shape, low, high, gaps)
    saved.require(array.size, "is empty", name)
    vars(known).update(zip(sizes, array.shape, strict=True))
    if by_point:
        of_points = np.empty(known.points, array.dtype)
        of_points[known.training.point_of_row] = array
        return of_points
    return array
