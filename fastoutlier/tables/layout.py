"""Finds the table in a file's first rows: its header, and the titles above it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastoutlier._wording import counted
from fastoutlier.tables.batch import distinct_names
from fastoutlier.tables.dates import looks_like_date
from fastoutlier.tables.formulas import undefused
from fastoutlier.tables.numbers import looks_numeric, usual_unit, without_missing

HEAD_ROWS = 200


class Layout(NamedTuple):
    """The data starts after `skipped` lines. `header` is its header's line, or 0."""

    names: list[str]
    skipped: int
    header: int
    is_guess: bool = False  # all cells are text, so the header may be data

    def notes(self, n_empty: int, n_below: int, last_row: str | None) -> list[str]:
        """What reading assumed or passed over."""
        notes = {
            "no header, so columns are named column1, column2, ...": self.header == 0,
            f"header on line {self.header}": self.header > 1,
            f"line {self.header} is taken as the header (else pass --header 0)": self.is_guess,
            f"{counted(n_empty, 'empty row')} skipped": n_empty > 0,
            "totals row skipped": last_row == "skip",
            f"{counted(n_below, 'note')} below the table skipped": n_below and not last_row,
        }
        return [note for note, applies in notes.items() if applies]


class Row(NamedTuple):
    """A row that holds anything, as trimmed text."""

    line: int
    last_line: int
    cells: list[str]

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#")


def find_layout(rows: Sequence[Row], file: str, header: int | None) -> Layout:
    """The layout of a file that starts with `rows`, which begin at the `header` if one is given."""
    if not rows:
        raise ValueError(f"{file} has no line {header}." if header else f"{file} is empty.")
    width, is_guess = usual_width(rows), False
    if header == 0:
        top, has_names = next((row for row in rows if len(row.cells) == width), rows[0]), False
    elif header:
        top, has_names = rows[0], True
    else:
        head = _Head(rows, width, file)
        (top, has_names), is_guess = head.top(), not len(head.data)
    if not has_names:
        return Layout(distinct_names([""] * width), top.line - 1, 0)
    names = undefused(pa.array(top.cells + [""] * (width - len(top.cells)))).to_pylist()
    while len(names) > width and not names[-1]:
        names.pop()
    return Layout(distinct_names(names), top.last_line, top.line, is_guess)


def uncommented(rows: Sequence[Row]) -> Sequence[Row]:
    return [row for row in rows if not row.is_comment] or rows


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of cells."""
    widths = Counter(len(row.cells) for row in uncommented(rows))
    return max(widths, key=lambda width: (widths[width], width), default=1)


class _Head:
    """A file's first rows. In a column of numbers or dates, a cell fits, clashes or is missing."""

    def __init__(self, rows: Sequence[Row], width: int, file: str) -> None:
        self.rows, self.file = rows, file
        self.cells = np.array([(row.cells + [""] * width)[:width] for row in rows], dtype=object)
        self.lengths = np.array([len(row.cells) for row in rows])
        self.fits, clashes = np.zeros((2, *self.cells.shape), bool)
        body = np.flatnonzero(self.lengths == width)
        body = body[len(body) // 2 :]
        # All cells in one call, since compiling a pattern costs more than matching a column.
        everything = without_missing(undefused(pa.array(self.cells.T.ravel(), pa.string())))
        numeric = looks_numeric(everything).reshape(width, -1)
        for at in range(width):
            text = everything.slice(at * len(rows), len(rows))
            given = text.is_valid().to_numpy(zero_copy_only=False)
            typed, half = numeric[at], given[body].sum() / 2
            if half and typed[body].sum() <= half:
                typed = looks_like_date(text)
            if half and typed[body].sum() <= half:
                typed = looks_numeric(text, usual_unit(text))
            if typed[body].sum() > half:
                self.fits[:, at], clashes[:, at] = typed, given & ~typed
        self.n_fits, self.n_clashes = self.fits.sum(axis=1), clashes.sum(axis=1)
        self._n_typed = np.count_nonzero(self.fits.any(axis=0))
        typical = self.n_fits > np.median(self.n_fits[body]) / 2
        self.data = np.flatnonzero((self.lengths == width) & typical & (self.n_clashes == 0))
        self.in_use = (self.cells[body] != "").any(axis=0)

    def top(self) -> tuple[Row, bool]:
        """The table's first row, and whether it holds names."""
        if not len(self.data):
            candidates = self._could_be_names(len(self.rows)) or [0]
            filled = (self.cells[:, 1:] != "").sum(axis=1)  # pandas leaves the first name empty
            return self.rows[max(candidates, key=lambda at: filled[at])], True
        if candidates := self._could_be_names(self.data[0]):
            return self.rows[self._header_among(candidates)], True
        return self.rows[self.data[0]], self._numbers_are_names(self.data[0])

    def _n_names(self, at: int) -> int:
        return len(set(self.cells[at, self.in_use]) - {""})

    def _could_be_names(self, stop: int) -> list[int]:
        """Rows that span the table and fill most of it. pandas leaves the first name empty."""
        needed, width = np.flatnonzero(self.in_use).max(initial=0) + 1, len(self.in_use)
        return [
            at
            for at, row in enumerate(self.rows[:stop])
            if len(row.cells) >= needed
            and not any(row.cells[width:])
            and (self.cells[at, 1:] != "")[self.in_use[1:]].sum() * 2 >= self.in_use[1:].sum()
        ]

    def _header_among(self, candidates: list[int]) -> int:
        """The fullest row of words, where export details above an empty line don't count."""
        words = [at for at in candidates if not self.n_fits[at]]
        # A row whose numbers are all missing is data, however many words it has.
        words = [at for at in words if self.n_clashes[at]] or words
        gaps = [at for at in words if at and self.rows[at].line > self.rows[at - 1].last_line + 1]
        start = max(gaps, default=0)
        best = max([at for at in words if at >= start] or candidates[-1:], key=self._n_names)
        mixed = self.n_fits[best] >= max(1, self.n_clashes[best])
        if mixed and not _counts_up(self.cells[best, self.fits[best]]):
            raise self._unclear(best)
        for at in candidates:
            if start <= at < best and self.n_fits[at] > self.n_clashes[at]:
                raise self._unclear(at)
        # With one column of numbers, a word in its first row may as well be a stray.
        if self.n_clashes[best + 1] and not self.n_fits[best + 1] and self._n_typed > 1:
            line = self.rows[best + 1].line
            raise ValueError(
                f"{self.file}: line {line} looks like units or a second header. "
                f"Remove it, or take its names with --header {line}."
            )
        return best

    def _numbers_are_names(self, top: int) -> bool:
        """With no words above it, whether the top row is years, or names such as 0, 1, 2."""
        first, *below = self.cells[top:, self.fits[top]]
        if _are_years(first) and not any(map(_are_years, below)):
            return True
        if titles := [row for row in self.rows[:top] if not row.is_comment]:
            raise ValueError(
                f"{self.file}: line {titles[-1].line} doesn't name the {len(self.in_use)} columns "
                f"of line {self.rows[top].line}. Pass --header LINE, or the right --separator."
            )
        if not _counts_up(first):
            return False
        if int(first[0]) != 0 or all(cell.lstrip("-").isdecimal() for row in below for cell in row):
            raise self._unclear(top)
        return True

    def _unclear(self, at: int) -> ValueError:
        return ValueError(
            f"{self.file}: line {self.rows[at].line} could be names or data. "
            "Pass --header LINE, or --header 0 if there is none."
        )


def _are_years(cells: np.ndarray) -> bool:
    return len(cells) > 2 and _counts_up(cells) and 1700 <= int(cells[0]) <= 2200


def _counts_up(cells: np.ndarray) -> bool:
    """Whether the cells are like 0, 1, 2 or 2010, 2015, 2020, as the names of columns can be."""
    if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 10 for cell in cells):
        return False
    steps = set(np.diff([int(cell) for cell in cells]).tolist())
    return steps == {1} or (len(cells) > 2 and len(steps) == 1 and min(steps) > 0)
