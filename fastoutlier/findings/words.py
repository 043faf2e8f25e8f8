"""Puts a cell, and what similar rows hold in its place, into words."""

import datetime
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from fastoutlier.tables.batch import Batch
from fastoutlier.tables.columns import (
    Column,
    DateColumn,
    DurationColumn,
    NumberColumn,
    VectorColumn,
)

_LONGEST = 60


def own_values(
    column: Column, cells: np.ndarray, batch: Batch | None = None, rows: np.ndarray | None = None
) -> np.ndarray:
    """Cells as objects in the user's terms. Only the batch knows a stray word or a new label."""
    values = np.full(len(cells), None)
    if isinstance(column, VectorColumn):
        return values
    values[:] = list(column.decode(cells))
    is_unknown = np.isinf(cells) | (pd.isna(values) & ~np.isnan(cells))
    if batch is not None and rows is not None and is_unknown.any():
        values[is_unknown] = batch.cells(column.name, rows[is_unknown]).to_pylist()
    return values


def clipped(text: Any, longest: int) -> str:
    return text if len(text := str(text)) <= longest else text[: longest - 1] + "…"


def shown(value: Any) -> str:
    """A value as short text. A time is given to the second, and a date without its midnight."""
    if value is None or pd.isna(value):
        return "missing"
    if isinstance(value, np.timedelta64 | pd.Timedelta):
        span = pd.Timedelta(value)
        text = str(abs(span).round("s") if abs(span).total_seconds() >= 60 else abs(span))
        return "-" * (span.total_seconds() < 0) + text.removeprefix("0 days ")
    if isinstance(value, pd.Timestamp):
        return str(value.tz_localize(None)).partition(".")[0].removesuffix(" 00:00:00")
    if isinstance(value, datetime.time):
        return str(value).partition(".")[0]
    if isinstance(value, float):
        return (
            f"{value:.15g}" if len(f"{value:.15g}") <= 12 or value.is_integer() else f"{value:.6g}"
        )
    return clipped(str(value).strip(), _LONGEST)


def about(usual: Any, own: Any) -> str:
    """Two digits will do for a number, unless more are needed to show how the row differs."""
    if isinstance(usual, float):
        reach = abs(own - usual) / 10 if isinstance(own, float) and own == own else np.inf
        with suppress(StopIteration):
            rounded = (float(f"{usual:.{digits}g}") for digits in range(2, 18))
            return f"{next(x for x in rounded if abs(x - usual) <= reach):.15g}"
    return shown(usual)


def kind_of(column: Column) -> str:
    return {NumberColumn: "number", DateColumn: "date"}.get(type(column), "time")


def sentence(column: Column, cell: float, value: Any, usual: Any) -> str:
    """Such as `amount = 1499, where similar rows hold about 85`."""
    start = f"{shown(column.name)} = {shown(value)}"
    if cell == np.inf:
        return f"{start}, which is not a {kind_of(column)}"
    if pd.isna(usual) or (not pd.isna(value) and usual == value):
        return f"{start}, which is unusual for such a row"
    if isinstance(column, NumberColumn | DateColumn | DurationColumn):
        return f"{start}, where similar rows hold about {about(usual, value)}"
    return f"{start}, where similar rows hold {shown(usual)}"
