"""What is saved of a model's treatment of its columns."""

from itertools import pairwise
from typing import Any

import numpy as np

from fastoutlier._validation import LARGEST_VALUE
from fastoutlier.detectors.state import TINY
from fastoutlier.persistence.record import Record, Tree
from fastoutlier.tables.columns import (
    CategoryColumn,
    DateColumn,
    DurationColumn,
    NumberColumn,
    VectorColumn,
)
from fastoutlier.tables.dates import DAY, ORDERS
from fastoutlier.tables.encoding import Encoding
from fastoutlier.tables.features import Features
from fastoutlier.tables.groups import GroupColumn, group_column, grouped_cells
from fastoutlier.tables.wall_clock import UNITS, zone_offsets

_KINDS: dict[type, str] = {
    NumberColumn: "number",
    CategoryColumn: "category",
    DateColumn: "date",
    DurationColumn: "duration",
    VectorColumn: "vector",
    GroupColumn: "group",
}
_FEATURES = ("cells", "widths", "centres", "scales", "fills", "donors", "places")
_LONGEST_VECTOR = 2**24


def pack_encoding(encoding: Encoding) -> Tree:
    return {
        "names": list(encoding.names),
        "columns": [
            {"kind": _KINDS[type(column)]}
            | {field: getattr(column, field) for field in column.__dataclass_fields__}
            for column in encoding.columns
        ],
        "left_out": [{"name": name, "reason": why} for name, why in encoding.left_out.items()],
        "embeddings": [{"start": start, "stop": stop} for start, stop in encoding.embeddings],
    }


def unpack_encoding(saved: Record) -> Encoding:
    columns = [_unpack_column(column) for column in saved.records("columns")]
    left_out = {entry.text("name"): entry.text("reason") for entry in saved.records("left_out")}
    used, names = [column.name for column in columns], saved.texts("names")
    fits = len({*used}) == len(used) > 0 and {*names} <= {*used, *left_out}
    in_order = [name for name in names if name not in left_out] == used
    saved.require(fits and in_order, "don't fit the names", "columns")
    runs = [(run.integer("start"), run.integer("stop")) for run in saved.records("embeddings")]
    encoding = Encoding(columns, left_out, names, runs)
    fits = all(a < b <= encoding.width and encoding.is_number[a:b].all() for a, b in runs)
    in_order = all(first[1] <= second[0] for first, second in pairwise(runs))
    saved.require(fits and in_order, "don't fit the columns", "embeddings")
    if found := group_column(encoding):
        is_alone = sum(isinstance(column, GroupColumn) for column in columns) == 1
        fits = found[0].terms.shape[2] == len(grouped_cells(encoding, found[1]))
        saved.require(is_alone and fits, "don't fit the groups", "columns")
    return encoding


def unpack_cells(saved: Record, encoding: Encoding, n_rows: int | None = None) -> np.ndarray:
    """The training cells. A category's must be gaps or the codes of its values."""
    shape = n_rows, encoding.width
    cells = saved.array("cells", np.float64, shape, -LARGEST_VALUE, np.inf, gaps=True)
    saved.require(len(cells) > 1, "is too short", "cells")
    saved.require(
        np.isinf(cells[cells > LARGEST_VALUE]).all(), "holds a value out of range", "cells"
    )
    for at in np.flatnonzero(encoding.n_values):
        codes = cells[~np.isnan(cells[:, at]), at]
        known = np.isin(codes, np.arange(encoding.n_values[at])).all()
        saved.require(known, "holds a code of no category", "cells")
    return cells


def pack_features(features: Features) -> Tree:
    return {name: getattr(features, name) for name in _FEATURES}


def unpack_features(saved: Record, encoding: Encoding, n_rows: int) -> Features:
    cells, n_values, line = (
        unpack_cells(saved, encoding, n_rows),
        encoding.n_values,
        (encoding.width,),
    )
    widths = saved.array("widths", np.int64, line)
    places = np.empty((0, 2), np.int64)
    if saved.has("places"):
        places = saved.array("places", np.int64, (None, 2), 0, encoding.width - 1)
    are_apart = len(np.unique(places)) == places.size and encoding.is_number[places].all()
    saved.require(are_apart, "don't fit the columns", "places")
    plain = widths - np.isin(np.arange(encoding.width), places[:, 1])
    saved.require(((plain == 1) | (plain == n_values + 1)).all(), "don't fit", "widths")
    fills = saved.array("fills", np.float64, line, -LARGEST_VALUE, LARGEST_VALUE)
    saved.require(not fills[n_values > 0].any(), "holds a value out of range", "fills")
    return Features(
        cells,
        n_values,
        encoding.is_float32,
        widths,
        saved.array("centres", np.float64, line),
        saved.array("scales", np.float64, line, TINY),
        fills,
        saved.array("donors", np.int64, (None,), 0, n_rows - 1),
        places,
    )


def _unpack_column(saved: Record) -> Any:
    name, kind = saved.text("name"), saved.text("kind", _KINDS.values())
    if kind == "vector":
        return VectorColumn(name, saved.integer("size", 1, _LONGEST_VECTOR))
    if kind == "group":
        keys, labels = saved.texts("keys"), saved.values("labels")
        terms = saved.array("terms", np.float64, (3, len(keys) + 1, None))
        saved.require(len(labels) == len(keys) and (terms[1:] > 0).all(), "don't fit", "terms")
        maps = saved.array("maps", np.float64, (None, terms.shape[2], terms.shape[2]), -1e6, 1e6)
        saved.require(len(maps) in (0, len(keys) + 1), "don't fit the groups", "maps")
        return GroupColumn(name, keys, labels, terms, maps)
    if kind == "category":
        values, labels = saved.texts("values"), saved.values("labels")
        fits = len(labels) == len(values) > 0
        saved.require(fits, "is empty or doesn't fit the labels", "values")
        return CategoryColumn(name, values, labels)
    placeholders = tuple(saved.texts("placeholders"))
    if kind == "number":
        unit, is_float32 = saved.text("unit"), saved.has("is_float32") and saved.flag("is_float32")
        return NumberColumn(name, unit, saved.number("size", 0), placeholders, is_float32)
    if kind == "duration":
        return DurationColumn(name, saved.flag("is_clock"), placeholders)
    order, unit = saved.text("order", ("", *ORDERS)), saved.text("unit", ("", *UNITS))
    return DateColumn(name, order, unit, _unpack_zone(saved), _unpack_offsets(saved), placeholders)


def _unpack_zone(saved: Record) -> str:
    try:
        if zone := saved.text("zone"):
            zone_offsets(np.zeros(1), zone)
    except (KeyError, OSError):
        saved.require(False, "is no time zone that this machine knows", "zone")
    return zone


def _unpack_offsets(saved: Record) -> tuple[Any, ...]:
    offsets = saved.values("offsets")
    in_range = all(type(offset) is int and abs(offset) < 5 * DAY for offset in offsets)
    saved.require(in_range, "holds a value out of range", "offsets")
    return tuple(offsets)
