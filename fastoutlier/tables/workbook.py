"""Turns a workbook's sheet into CSV, so that its titles and totals are treated as a text file's."""

import csv
import re
from collections.abc import Iterator
from datetime import date, time, timedelta
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from fastoutlier._memory import require_memory
from fastoutlier.tables.batch import Source, listed, matching_columns
from fastoutlier.tables.opening import zip_members

_COMMA = re.compile(r"-?[\d.\s]*\d,\d\d?")


def is_workbook(path: Path, start: bytes) -> bool:
    """Whether the file, which begins with `start`, is Excel's or OpenDocument's."""
    if start.startswith(b"PK\x03\x04"):
        return bool({"xl/workbook.xml", "xl/workbook.bin", "content.xml"} & {*zip_members(path)})
    return start.startswith(b"\xd0\xcf\x11\xe0")


def save_sheet_as_csv(path: Path, source: Source, wanted: str | None, target: Path) -> str:
    """Write the sheet of that name or number, or the only visible table. Returns its name.

    Numbers are written with the decimal mark of those that are typed as text; `source` gets it.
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
            sheet = _sheet(book, calamine, wanted, source.name)
            texts = (cell for row in _head(sheet) for cell in row if isinstance(cell, str))
            source.decimal = source.decimal or ("," if any(map(_COMMA.fullmatch, texts)) else ".")
            for row in sheet.iter_rows():
                cells = [
                    _spelled(cell, source.decimal, isinstance(before, time))
                    for before, cell in pairwise([None, *row])
                ]
                writer.writerow(cells if any(cells) else ())
            return str(sheet.name)
    except calamine.CalamineError as error:
        raise ValueError(f"{source.name} can't be read: {error}") from error


def _sheet(book: Any, calamine: Any, wanted: str | None, file: str) -> Any:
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
    sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    sheets = [sheet for sheet in sheets if sheet.height]
    longest = max((sheet.height for sheet in sheets), default=0)
    sheets = [sheet for sheet in sheets if sheet.height == longest or not _is_notes(sheet)]
    if len(sheets) > 1:
        names = [sheet.name for sheet in sheets]
        raise ValueError(f"{file} holds the sheets {listed(names)}. Choose one with --sheet.")
    if not sheets:
        raise ValueError(f"{file}: the sheet is empty.")
    return sheets[0]


def _head(sheet: Any) -> Iterator[list[Any]]:
    return islice(sheet.iter_rows(), 200)


def _is_notes(sheet: Any) -> bool:
    rows_with_numbers = sum(any(type(cell) in (int, float) for cell in row) for row in _head(sheet))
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
