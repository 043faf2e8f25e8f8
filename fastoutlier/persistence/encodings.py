"""What is saved of a model's treatment of its columns."""

import numpy as np

from fastoutlier.persistence.record import Record, Tree
from fastoutlier.tables.encoding import CategoryColumn, Encoding, NumberColumn


def pack_encoding(encoding: Encoding) -> Tree:
    return {
        "names": list(encoding.names),
        "columns": [
            {field: getattr(column, field) for field in column.__dataclass_fields__}
            for column in encoding.columns
        ],
        "left_out": [{"name": name, "reason": why} for name, why in encoding.left_out.items()],
    }


def unpack_encoding(saved: Record) -> Encoding:
    """Format 1 has no `names`, `labels` or `size`."""
    columns = [_unpack_column(column) for column in saved.records("columns")]
    left_out = {entry.text("name"): entry.text("reason") for entry in saved.records("left_out")}
    used = [column.name for column in columns]
    names = saved.texts("names") if saved.has("names") else used
    fits = len({*used}) == len(used) > 0 and {*names} <= {*used, *left_out}
    in_order = [name for name in names if name not in left_out] == used
    saved.require(fits and in_order, "don't fit the names", "columns")
    return Encoding(columns, left_out, names)


def require_codes(saved: Record, cells: np.ndarray, encoding: Encoding) -> None:
    """Each category's cells must be gaps or the codes of its values."""
    for at in np.flatnonzero(encoding.n_values):
        codes = cells[~np.isnan(cells[:, at]), at]
        known = np.isin(codes, np.arange(encoding.n_values[at])).all()
        saved.require(known, "holds a code of no category", "cells")


def _unpack_column(saved: Record) -> NumberColumn | CategoryColumn:
    name = saved.text("name")
    if not saved.has("values"):
        size = abs(saved.number("size" if saved.has("size") else "median"))
        return NumberColumn(name, saved.text("unit"), size)
    values = saved.texts("values")
    labels = saved.values("labels") if saved.has("labels") else values
    saved.require(len(labels) == len(values) > 0, "is empty or doesn't fit the labels", "values")
    return CategoryColumn(name, values, labels)
