"""Puts a cell, and what similar rows hold in its place, into words."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from fastoutlier.cli.terminal import shortened
from fastoutlier.tables.batch import Batch
from fastoutlier.tables.columns import (
    CategoryColumn,
    Column,
    DateColumn,
    DurationColumn,
    NumberColumn,
    VectorColumn,
)


def shown_cells(column: Column, batch: Batch, rows: np.ndarray, cells: np.ndarray) -> list[str]:
    """A column's values in some rows of a batch, whose `cells` these are."""
    if isinstance(column, VectorColumn):
        return ["missing" if np.isnan(vector).all() else "" for vector in cells]
    if not isinstance(column, DateColumn | DurationColumn):
        return [_rounded(value) for value in batch.cells(column.name, rows).to_pylist()]
    shown = [shown_text(None if pd.isna(time) else _time(time)) for time in column.decode(cells)]
    for at in np.flatnonzero(np.isinf(cells)):
        shown[at] = shown_text(batch.cells(column.name)[rows[at]].as_py())
    return shown


def shown_text(value: Any) -> str:
    return shortened("missing" if value is None else str(value).strip())


def reason(column: Column, shown: str, cell: Any, usual: Any) -> str:
    """The row's own value, with what similar rows hold where that is known and differs."""
    name = shortened(column.name)
    if isinstance(column, VectorColumn):
        return f"{name} = {shown}" if shown else name
    if cell == np.inf:
        kind = {NumberColumn: "number", DateColumn: "date"}.get(type(column), "time")
        return f"{name} = {shown} (not a {kind})"
    own = column.decode(np.array([cell]))[0]
    if pd.isna(usual) or (not pd.isna(own) and usual == own):
        return f"{name} = {shown}"
    if isinstance(column, CategoryColumn):
        return f"{name} = {shown} (usually {shortened(str(usual))})"
    about = _about(usual, own) if isinstance(column, NumberColumn) else _time(usual)
    return f"{name} = {shown} (usually about {about})"


def _about(usual: float, own: float) -> str:
    """Two digits will do, unless more are needed to show how the row differs."""
    reach = np.inf if np.isnan(own) else abs(own - usual) / 10
    rounded = (float(f"{usual:.{digits}g}") for digits in range(2, 18))
    return f"{next(x for x in rounded if abs(x - usual) <= reach):.15g}"


def _time(time: Any) -> str:
    """To the second, and a date without its midnight. A duration may be far shorter."""
    if isinstance(time, np.timedelta64 | pd.Timedelta):
        span = pd.Timedelta(time)
        text = str(abs(span).round("s") if abs(span).total_seconds() >= 60 else abs(span))
        return "-" * (span.total_seconds() < 0) + text.removeprefix("0 days ")
    if isinstance(time, pd.Timestamp):
        return str(time.tz_localize(None)).partition(".")[0].removesuffix(" 00:00:00")
    return str(time).partition(".")[0]


def _rounded(value: Any) -> str:
    if len(text := str(value).strip()) > 12:
        with suppress(ValueError):
            return f"{float(text):.6g}"
    return shown_text(value)
