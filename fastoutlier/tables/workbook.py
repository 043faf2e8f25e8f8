"""Turns a workbook's sheet into CSV, so that its titles and totals are treated as a text file's."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, time, timedelta
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from fastoutlier._memory import require_memory
from fastoutlier.tables.batch import Source, listed, matching_columns
from fastoutlier.tables.opening import zip_members
from fastoutlier.tables.xlsx_parts import check_extent, percent_columns

_COMMA = re.compile(r"-?[\d.\s]*\d,\d\d?")
_CONTINENTAL = re.compile(r"-?(\d+|\d{1,3}([.\s]\d{3})+)(,\d+)?")


def is_workbook(path: Path, start: bytes) -> bool:
    """Whether the file, which begins with `start`, is Excel's or OpenDocument's."""
    if start.startswith(b"PK\x03\x04"):
        return bool({"xl/workbook.xml", "xl/workbook.bin", "content.xml"} & {*zip_members(path)})
    return start.startswith(b"\xd0\xcf\x11\xe0")


def save_sheet_as_csv(path: Path, source: Source, wanted: str | None, target: Path) -> str:
    """Write the sheet of that name or number, or the only visible table. Returns its name.

    Numbers are written with a decimal point, unless `source` names the other mark.
    """
    try:
        import python_calamine as calamine
    except ImportError:
        raise ImportError(
            f"{source.name} is a workbook. To read it, install 'fastoutlier[xlsx]'."
        ) from None
    size = sum(zip_members(path).values())
    require_memory(2 * size, f"Reading {source.name}", "Save the sheet as CSV.")
    try:
        with path.open("rb") as file, target.open("w", encoding="utf-8", newline="") as text:
            book = calamine.CalamineWorkbook.from_filelike(file)
            writer = csv.writer(text)
            sheet = _sheet(book, calamine, wanted, path, source.name)
            writer.writerows(_rows(sheet, source.decimal, percent_columns(path, sheet.name)))
            source.decimal = source.decimal or "."
            return str(sheet.name)
    except (calamine.CalamineError, SyntaxError) as error:
        raise ValueError(f"{source.name} can't be read: {error}") from error


def _sheet(book: Any, calamine: Any, wanted: str | None, path: Path, file: str) -> Any:
    names = book.sheet_names
    if wanted:
        found = matching_columns(wanted, names)
        found += [name for number, name in enumerate(names, 1) if str(number) == wanted]
        if not found:
            raise ValueError(f"{file} has no sheet {wanted!r}. Its sheets are {listed(names)}.")
        names = found[:1]
    else:
        shown = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
        names = [
            sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == shown
        ]
    for name in names:
        check_extent(path, name, file)
    sheets = [book.get_sheet_by_name(name, load_merged_cells=True) for name in names]
    sheets = [sheet for sheet in sheets if sheet.height]
    longest = max((sheet.height for sheet in sheets), default=0)
    sheets = [sheet for sheet in sheets if sheet.height == longest or not _is_notes(sheet)]
    if len(sheets) > 1:
        names = [sheet.name for sheet in sheets]
        raise ValueError(f"{file} holds the sheets {listed(names)}. Choose one with --sheet.")
    if not sheets:
        raise ValueError(f"{file}: the sheet is empty.")
    return sheets[0]


def _rows(sheet: Any, decimal: str | None, percents: set[int]) -> Iterator[list[str]]:
    commas = set() if decimal else _comma_columns(sheet)
    merges = defaultdict(list)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        merges[top].append((bottom, left, right))
    open_merges: list[tuple[int, int, int, Any]] = []
    for at, row in enumerate(sheet.iter_rows()):
        first = sheet.end[1] + 1 - len(row)  # empty columns on the left are not given
        open_merges = [merge for merge in open_merges if merge[0] >= at] + [
            (bottom, left - first, right - first, row[left - first])
            for bottom, left, right in merges.pop(at, ())
            if 0 <= left - first < len(row)
        ]
        # A title or a group's name spans columns too, but is no value of each.
        is_data = bool(open_merges) and any(map(_is_number, row))
        for _, left, right, value in open_merges:
            for column in range(left, min(right + 1, len(row)) if is_data else left + 1):
                row[column] = value
        cells = [
            _spelled(cell, decimal or ".", isinstance(before, time))
            for before, cell in pairwise([None, *row])
        ]
        for column in commas:
            if isinstance(row[column], str) and _CONTINENTAL.fullmatch(cells[column]):
                cells[column] = re.sub(r"[.\s]", "", cells[column]).replace(",", ".")
        for column in (column - first for column in percents):
            if _is_number(row[column]):
                cells[column] = f"{100 * row[column]:.15g}%".replace(".", decimal or ".")
        yield cells if any(cells) else []


def _is_number(cell: Any) -> bool:
    return type(cell) in (int, float)


def _comma_columns(sheet: Any) -> set[int]:
    """The columns of numbers in which some were typed as text, with a decimal comma."""
    head = [*_head(sheet)]
    found = set()
    for at, cells in enumerate(zip(*head, strict=True)):
        n_commas = sum(isinstance(cell, str) and bool(_COMMA.fullmatch(cell)) for cell in cells)
        n_numbers = sum(
            _is_number(cell) or bool(_CONTINENTAL.fullmatch(str(cell))) for cell in cells
        )
        if n_commas and 2 * n_numbers > len(cells) - cells.count(""):
            found.add(at)
    return found


def _head(sheet: Any) -> Iterator[list[Any]]:
    return islice(sheet.iter_rows(), 200)


def _is_notes(sheet: Any) -> bool:
    rows_with_numbers = sum(any(map(_is_number, row)) for row in _head(sheet))
    return sheet.height < 50 and rows_with_numbers < 3


def _spelled(cell: Any, decimal: str, ends_day: bool) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, timedelta):  # 24:00 is one day, to a spreadsheet
        minutes, seconds = divmod(cell.total_seconds(), 60)
        if minutes >= 0 and seconds.is_integer():
            return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:02.0f}"
    if isinstance(cell, date) and str(cell).removesuffix(" 00:00:00") == "1900-01-01":
        return "24:00:00" if ends_day else str(cell)
    return str(cell)
