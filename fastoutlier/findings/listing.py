"""Chooses the rows and columns that a report's page lists, and puts their cells into text."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fastoutlier.findings.causes import Cause
from fastoutlier.findings.flagged import Flagged
from fastoutlier.findings.pictures import score_text
from fastoutlier.findings.words import clipped, kind_of, own_values, shown
from fastoutlier.tables.columns import CategoryColumn, Column
from fastoutlier.tables.encoding import VECTOR

LONGEST_NAME, LONGEST_REASON = 60, 300
_MOST_COLUMNS = 20

# Its text, a number to sort by or None to sort by the text, and whether it is the wrong one.
Cell = tuple[str, str | None, bool]


class Row(NamedTuple):
    name: str
    score: str
    verdict: str
    cause: int  # counted from 1
    reason: str
    cells: list[Cell]


class Listing(NamedTuple):
    names: list[str]
    rows: list[Row]
    more_columns: int


def listing(flagged: Flagged, index: pd.Index, causes: list[Cause], most_rows: int) -> Listing:
    """The causes take turns to list their highest scores, so that none crowds out another."""
    turns = sorted(
        (turn, int(row), nth)
        for nth, cause in enumerate(causes, 1)
        for turn, row in enumerate(cause.rows[:most_rows])
    )
    cause_of = {row: nth for _, row, nth in turns[:most_rows]}
    rows, names, columns = np.array(sorted(cause_of), np.int64), [], []
    if encoding := flagged.encoding:
        leading = flagged.reasons.columns[list(cause_of)].tolist()
        plain = dict.fromkeys(np.flatnonzero(encoding.kinds[encoding.starts] < VECTOR).tolist())
        wanted = dict.fromkeys([*(at for at in leading if at in plain), *plain])
        for at in sorted([*wanted][:_MOST_COLUMNS]):
            column, cells = encoding.columns[at], flagged.cells[rows, encoding.starts[at]]
            is_wrong = flagged.reasons.columns[rows] == at
            names.append(clipped(column.name, LONGEST_NAME))
            columns.append(_cells(column, cells, is_wrong, flagged.reasons.values[rows]))
    lines = [
        Row(
            clipped(name, LONGEST_NAME),
            score_text(flagged.scores[row]),
            "clear" if flagged.is_clear[row] else "possible",
            cause_of[row],
            clipped(flagged.reasons.sentences[row], LONGEST_REASON),
            [cells[nth] for cells in columns],
        )
        for nth, (row, name) in enumerate(zip(rows.tolist(), index[rows], strict=True))
    ]
    return Listing(names, lines, len(encoding.names) - len(names) if encoding else 0)


def _cells(
    column: Column, cells: np.ndarray, is_wrong: np.ndarray, spelt: np.ndarray
) -> list[Cell]:
    """Only a row's leading cell keeps the spelling of a stray word or a new label."""
    values, is_label = own_values(column, cells), isinstance(column, CategoryColumn)
    is_unknown = np.isinf(cells) | (pd.isna(values) & ~np.isnan(cells))
    values[is_unknown] = "(a new value)" if is_label else f"(not a {kind_of(column)})"
    is_spelt = is_wrong & ~pd.isna(spelt)
    values[is_spelt] = spelt[is_spelt]
    keys = [None if is_label else repr(x) if abs(x) < np.inf else "" for x in cells.tolist()]
    return list(zip(map(shown, values), keys, is_wrong.tolist(), strict=True))
