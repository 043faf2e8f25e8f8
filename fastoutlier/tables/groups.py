"""Puts each group's numbers on the group's own terms, so that one model can judge all groups."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastoutlier._validation import LARGEST_VALUE
from fastoutlier.tables.batch import Batch
from fastoutlier.tables.columns import CategoryColumn
from fastoutlier.tables.encoding import NUMBER, Encoding
from fastoutlier.tables.group_relations import learn_maps, mapped

FEWEST_ROWS = 10
_TAIL = 0.05  # the share at either end that is drawn in, so that outliers can't hide themselves
_SKEW_ROWS = 50  # with so many values, half of the difference between the two sides is believed
_BLOCK_VALUES = 1 << 16


@dataclass(frozen=True, eq=False)
class GroupColumn:
    """The column that names the groups. Its cell is a group's place among `keys`.

    One more stands for all rows, on which a small, unseen or missing group falls back. `terms`
    holds the centre, the spread below and the spread above it, for each of those and each number.
    """

    name: str
    keys: Sequence[str]
    labels: Sequence[object]
    terms: np.ndarray
    maps: np.ndarray  # from `learn_maps`

    @cached_property
    def _category(self) -> CategoryColumn:
        return CategoryColumn(self.name, self.keys, self.labels)

    def describe(self) -> str:
        return f"groups, {len(self.keys):,} of them judged on their own terms"

    def read(self, batch: Batch) -> np.ndarray:
        return np.nan_to_num(self._category.read(batch), nan=len(self.keys))

    def decode(self, cells: np.ndarray) -> np.ndarray:
        return self._category.decode(cells)


def group_column(encoding: Encoding) -> tuple[GroupColumn, int] | None:
    """The column and its cell, if there are groups."""
    for at, column in enumerate(encoding.columns):
        if isinstance(column, GroupColumn):
            return column, int(encoding.starts[at])
    return None


def grouped_cells(encoding: Encoding, own: int) -> np.ndarray:
    """The cells that a group has terms for: its numbers and durations."""
    numbers = np.flatnonzero(encoding.kinds == NUMBER)
    return numbers[numbers != own]


def learn_groups(encoding: Encoding, cells: np.ndarray, name: str) -> Encoding:
    """The encoding with this category as its groups. Their cells are changed to match."""
    nth = encoding.used.index(name)
    category, own = encoding.columns[nth], int(encoding.starts[nth])
    assert isinstance(category, CategoryColumn)
    if not len(numbers := grouped_cells(encoding, own)):
        raise ValueError(f"Groups by {name!r} need a column of numbers, but there is none.")
    codes = np.nan_to_num(cells[:, own], nan=len(category.values)).astype(np.int64)
    sizes = np.bincount(codes)[: len(category.values)]
    sizes = sizes[sizes >= FEWEST_ROWS]  # the commonest come first
    cells[:, own] = codes = np.minimum(codes, len(sizes))
    order = np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable")
    terms = np.empty((3, len(sizes) + 1, len(numbers)))
    for at, number in enumerate(numbers):
        terms[:, :, at] = _column_terms(cells[:, number][order], sizes)

    def with_maps(maps: np.ndarray) -> Encoding:
        keys, labels = category.values[: len(sizes)], category.labels[: len(sizes)]
        columns: list[Any] = [*encoding.columns]
        columns[nth] = GroupColumn(name, keys, labels, terms, maps)
        return replace(encoding, columns=columns)

    scaled = on_group_terms(with_maps(np.empty(0)), cells)
    return with_maps(learn_maps(scaled[np.ix_(order, numbers)], sizes))


def _column_terms(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For values in the order of their groups, whose sizes fall."""
    values = np.where(np.isfinite(values), values, np.nan)
    terms, starts, first = np.empty((4, len(sizes) + 1)), np.cumsum(sizes) - sizes, 0
    while first < len(sizes):  # groups of much the same size make one array, padded with gaps
        steps = np.arange(sizes[first])
        last = len(sizes) - int(sizes[::-1].searchsorted(len(steps) // 2))
        span = slice(first, first := min(last, first + 1 + _BLOCK_VALUES // len(steps)))
        lines = values.take(starts[span, None] + steps, mode="clip")
        terms[:, span] = _line_terms(np.where(steps < sizes[span, None], lines, np.nan))
    terms[:, -1:] = _line_terms(values[None])
    terms[:, terms[3] < FEWEST_ROWS] = terms[:, -1:]
    # A group that never varies borrows a spread, and then any change in it stands out.
    varies = terms[1] > 0
    terms[1:3, ~varies] = terms[1:3, varies].min() if varies.any() else abs(terms[0, -1]) or 1.0
    return terms[:3]


def _line_terms(lines: np.ndarray) -> np.ndarray:
    """Each line's median, its spreads below and above that, and how many values it has."""
    lines, rows = np.sort(lines), np.arange(len(lines))
    counts = np.count_nonzero(lines == lines, axis=1)
    top = np.maximum(counts - 1, 0)
    centres, tail = np.nan_to_num(lines[rows, top // 2]), np.ceil(_TAIL * top).astype(np.int64)
    tail[(tail > top // 2) | (lines[rows, tail] == lines[rows, top - tail])] = 0
    ends = np.nan_to_num([lines[rows, tail], lines[rows, top - tail]]) - centres
    reach = np.maximum(np.abs(ends).max(axis=0), np.finfo(float).tiny)  # keeps squares in range
    lines -= centres[:, None]
    lines = lines.clip(ends[0, :, None], ends[1, :, None], out=lines) / reach[:, None]
    sides = np.array([np.square(side(lines, 0)).sum(axis=1) for side in (np.fmin, np.fmax)])
    both = sides.sum(axis=0)
    sides = both + (2 * sides - both) * np.minimum(counts / (counts + _SKEW_ROWS), 0.75)
    return np.array([centres, *(reach * np.sqrt(sides / np.maximum(counts, 1))), counts])


def warn_of_fallback(encoding: Encoding, cells: np.ndarray) -> None:
    if (found := group_column(encoding)) and (cells[:, found[1]] == len(found[0].keys)).any():
        warnings.warn(
            f"Some rows have no {found[0].name!r}, or one with fewer than {FEWEST_ROWS} training "
            "rows. They are judged against all rows.",
            stacklevel=5,
        )


def on_group_terms(encoding: Encoding, cells: np.ndarray) -> np.ndarray:
    """Each number as a distance from its group's centre, in spreads. The group's cell is 0."""
    if not (found := group_column(encoding)):
        return cells
    (column, own), out = found, cells.copy()
    numbers, size = grouped_cells(encoding, own), 1 + _BLOCK_VALUES // cells.shape[1]
    for start in range(0, len(out), size):
        part = out[start : start + size]
        centres, below, above = column.terms.take(part[:, own].astype(np.int64), axis=1)
        gaps = part[:, numbers] - centres
        with np.errstate(over="ignore"):
            scaled = (gaps / np.where(gaps < 0, below, above)).clip(-LARGEST_VALUE, LARGEST_VALUE)
        scaled = np.where(gaps == np.inf, np.inf, scaled)
        if len(column.maps):
            scaled = mapped(scaled, column.maps[part[:, own].astype(np.int64)])
            scaled = np.where(np.isinf(scaled), scaled, scaled.clip(-LARGEST_VALUE, LARGEST_VALUE))
        part[:, numbers], part[:, own] = scaled, 0
    return out


def in_own_units(encoding: Encoding, cells: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The inverse of `on_group_terms`, for what was expected of these cells."""
    if not (found := group_column(encoding)):
        return expected
    (column, own), out = found, expected.copy()
    centres, below, above = column.terms.take(cells[:, own].astype(np.int64), axis=1)
    scaled = expected[:, numbers := grouped_cells(encoding, own)]
    if len(column.maps):
        scaled = mapped(scaled, np.linalg.pinv(column.maps[cells[:, own].astype(np.int64)]))
    out[:, numbers] = centres + scaled * np.where(scaled < 0, below, above)
    out[:, own] = cells[:, own]
    return out
