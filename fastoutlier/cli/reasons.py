"""The short reasons of the terminal, which name several cells of a row."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from fastoutlier.cli.terminal import shortened
from fastoutlier.findings import words
from fastoutlier.tables.batch import Batch
from fastoutlier.tables.columns import (
    CategoryColumn,
    Column,
    DateColumn,
    DurationColumn,
    VectorColumn,
)


def shown_cells(column: Column, batch: Batch, rows: np.ndarray, cells: np.ndarray) -> list[str]:
    """A column's values in some rows of a batch, whose `cells` these are."""
    if isinstance(column, VectorColumn):
        return ["missing" if np.isnan(vector).all() else "" for vector in cells]
    if not isinstance(column, DateColumn | DurationColumn):
        return [_rounded(value) for value in batch.cells(column.name, rows).to_pylist()]
    shown = [shown_text(words.shown(time)) for time in column.decode(cells)]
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
        return f"{name} = {shown} (not a {words.kind_of(column)})"
    own = column.decode(np.array([cell]))[0]
    if pd.isna(usual) or (not pd.isna(own) and usual == own):
        return f"{name} = {shown}"
    if isinstance(column, CategoryColumn):
        return f"{name} = {shown} (usually {shortened(str(usual))})"
    return f"{name} = {shown} (usually about {words.about(usual, own)})"


def _rounded(value: Any) -> str:
    if len(text := str(value).strip()) > 12:
        with suppress(ValueError):
            return f"{float(text):.6g}"
    return shown_text(value)
