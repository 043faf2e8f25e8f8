"""Groups flagged rows by what is wrong with them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastoutlier.findings.flagged import Flagged
from fastoutlier.findings.numeric_causes import Bulk, constant_factor, pieces, repeated_value
from fastoutlier.findings.reasons import WHOLE_ROW
from fastoutlier.findings.shared_traits import Traits
from fastoutlier.findings.words import kind_of, own_values, shown
from fastoutlier.tables.columns import DateColumn, DurationColumn, NumberColumn
from fastoutlier.tables.encoding import VECTOR

_FEWEST_FOR_A_LINE = 3  # of rows that are only possible outliers
_MOST_LONE_LINES = 25


class Cause(NamedTuple):
    kind: str
    column: int  # the place among the encoding's columns, or WHOLE_ROW
    rows: np.ndarray  # places among the flagged rows
    reason: str


def find_causes(flagged: Flagged) -> list[Cause]:
    """Each flagged row is in one. The most important come first."""
    traits, is_free, causes = Traits(flagged), np.ones(len(flagged.scores), bool), []

    def claim(cause: Cause) -> None:
        if len(rows := np.sort(cause.rows[is_free[cause.rows]])):
            is_free[rows] = False
            is_lone = len(rows) == 1
            causes.append(_lone(flagged, rows[0]) if is_lone else cause._replace(rows=rows))

    by_column = [
        cause for at in np.unique(flagged.reasons.columns) for cause in _of_column(flagged, at)
    ]
    by_column.sort(key=lambda cause: -len(cause.rows))
    for cause in by_column:
        if cause.kind in ("repeated value", "factor", "stray word"):
            claim(cause)
    for cause in by_column:  # a gross error stands alone, even among rows that share something
        if len(cause.rows) == 1 and flagged.is_clear[cause.rows[0]]:
            claim(cause)
    for kind, column, rows, reason in traits.groups(is_free):
        claim(Cause(kind, column, rows, reason))
    for cause in by_column:
        if cause.kind == "far":  # no column is shared, so each clear one is its own matter
            for row in cause.rows[flagged.is_clear[cause.rows]][:_MOST_LONE_LINES]:
                claim(_lone(flagged, row))
        claim(cause)
    return _ranked(flagged, [_described(flagged, traits, cause) for cause in causes])


def _lone(flagged: Flagged, row: int) -> Cause:
    return Cause(
        "lone", flagged.reasons.columns[row], np.array([row]), flagged.reasons.sentences[row]
    )


def _of_column(flagged: Flagged, at: int) -> Iterator[Cause]:
    """The causes of the rows that a column leads. They may take in other rows that fit them."""
    led, encoding = np.flatnonzero(flagged.reasons.columns == at), flagged.encoding
    if not encoding or at == WHOLE_ROW or encoding.kinds[encoding.starts[at]] >= VECTOR:
        subject = "they are" if not encoding or at == WHOLE_ROW else f"{encoding.used[at]} is"
        yield Cause("far", at, led, f"{subject} far from the normal rows, each in its own way")
        return
    column, cells = encoding.columns[at], flagged.cells[:, encoding.starts[at]]
    name, normal = shown(column.name), flagged.normal[:, encoding.starts[at]]
    yield Cause(
        "stray word",
        at,
        led[np.isinf(cells[led])],
        f"{name} holds a word that is not a {kind_of(column)}",
    )
    yield Cause("missing", at, led[np.isnan(cells[led])], f"{name} is missing")
    led = led[np.isfinite(cells[led])]
    if not isinstance(column, NumberColumn | DateColumn | DurationColumn):
        texts, groups = np.unique(
            [shown(value) for value in flagged.reasons.values[led]], return_inverse=True
        )
        for nth in np.flatnonzero(np.bincount(groups) >= _FEWEST_FOR_A_LINE):
            reason = f"{name} = {texts[nth]}, which is rare or doesn't fit the row"
            yield Cause("category", at, led[groups == nth], reason)
        yield Cause("label", at, led, f"{name} is rare or doesn't fit the row")
        return
    bulk, usual = Bulk.of(normal), flagged.reasons.usual
    parts = [led[part] for part in pieces(cells[led], usual[led], flagged.is_clear[led], bulk)]
    for rows in parts:
        while (
            len(rows)
            and (value := repeated_value(cells[rows], flagged.is_clear[rows], bulk)) is not None
        ):
            text = shown(own_values(column, np.array([value]))[0])
            reason = f"{name} = {text} in each, which may be a placeholder"
            yield Cause("repeated value", at, np.flatnonzero(cells == value), reason)
            rows = rows[cells[rows] != value]
        is_number = isinstance(column, NumberColumn)
        if is_number and (factor := constant_factor(cells[rows], usual[rows], bulk)):
            mended = cells / factor
            fits = (mended >= bulk.values[0]) & (mended <= bulk.values[-1]) & ~bulk.holds(cells)
            times = f"about {factor:,.4g} times" if factor < 1e4 else f"about {factor:,.0f} times"
            reason = f"{name} is {times} what similar rows hold, as with a wrong unit"
            yield Cause("factor", at, np.union1d(rows, np.flatnonzero(fits & (cells != 0))), reason)
        elif len(rows):
            is_high = (
                np.mean(cells[rows] > np.where(bulk.holds(cells[rows]), usual[rows], bulk.middle))
                > 0.5
            )
            words = ("later", "earlier") if isinstance(column, DateColumn) else ("higher", "lower")
            reason = f"{name} is {words[not is_high]} than in similar rows"
            for tier in _by_tier(rows, flagged.is_clear[rows]):
                yield Cause("high" if is_high else "low", at, tier, reason)


def _by_tier(rows: np.ndarray, is_clear: np.ndarray) -> list[np.ndarray]:
    """A line of mostly faint rows ranks low, and would bury the clear ones among them."""
    return [rows[is_clear], rows[~is_clear]] if 0 < is_clear.mean() < 0.5 else [rows]


def _described(flagged: Flagged, traits: Traits, cause: Cause) -> Cause:
    """With the range of its values, and whatever else its rows share."""
    reason, encoding = cause.reason, flagged.encoding
    if encoding and cause.kind in ("high", "low"):
        cells = flagged.cells[cause.rows, encoding.starts[cause.column]]
        low, high = own_values(encoding.columns[cause.column], np.array([cells.min(), cells.max()]))
        reason += f", at {shown(low)}" if low == high else f", from {shown(low)} to {shown(high)}"
    if cause.kind not in ("period", "one category", "near copies"):
        reason += traits.shared_by(cause.rows, apart_from=cause.column)
    return cause._replace(reason=reason)


def _ranked(flagged: Flagged, causes: list[Cause]) -> list[Cause]:
    def importance(cause: Cause) -> tuple[bool, float]:
        is_clear = flagged.is_clear[cause.rows].mean() >= 0.5
        return is_clear, np.median(flagged.scores[cause.rows]) * (1 + np.log10(len(cause.rows)))

    def is_slight(cause: Cause) -> bool:
        return len(cause.rows) < _FEWEST_FOR_A_LINE and not flagged.is_clear[cause.rows].any()

    causes = sorted(causes, key=importance, reverse=True)
    if len(slight := [cause.rows for cause in causes if is_slight(cause)]) < _FEWEST_FOR_A_LINE:
        return causes
    rest = Cause(
        "other",
        WHOLE_ROW,
        np.sort(np.concatenate(slight)),
        "each is a little unusual in its own way",
    )
    return [*(cause for cause in causes if not is_slight(cause)), rest]
