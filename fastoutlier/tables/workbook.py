"""Chooses a workbook's sheet, and reads its cells."""

import zipfile
import zlib
from itertools import islice
from pathlib import Path
from typing import Any

from fastoutlier._memory import require_memory
from fastoutlier.tables.batch import listed, matching_columns
from fastoutlier.tables.ods_parts import survey
from fastoutlier.tables.opening import zip_members
from fastoutlier.tables.xlsx_parts import check_extent, percent_columns


def is_workbook(path: Path, start: bytes) -> bool:
    """Whether the file, which begins with `start`, is Excel's or OpenDocument's."""
    if start.startswith(b"PK\x03\x04"):
        return bool({"xl/workbook.xml", "xl/workbook.bin", "content.xml"} & {*zip_members(path)})
    return start.startswith(b"\xd0\xcf\x11\xe0")


def read_sheet(
    path: Path, wanted: str | None, file: str
) -> tuple[str, dict[int, list[Any]], set[int]]:
    """The sheet of that name or number, or the only visible table.

    Returns its name, its filled rows by their numbers, and the columns that show percentages.
    """
    try:
        import python_calamine as calamine
    except ImportError:
        raise ImportError(
            f"{file} is a workbook. To read it, install 'fastoutlier[xlsx]'."
        ) from None
    parts = zip_members(path)
    require_memory(3 * sum(parts.values()), f"Reading {file}", "Save the sheet as CSV.")
    try:
        open_document = survey(path, file) if "content.xml" in parts else None
        with path.open("rb") as stream:
            book = calamine.CalamineWorkbook.from_filelike(stream)
            sheet = _sheet(book, calamine, wanted, path, file)
        if open_document is None:
            merges, percents = sheet.merged_cell_ranges or (), percent_columns(path, sheet.name)
        else:
            merges, percents = open_document[sheet.name].merges, open_document[sheet.name].percents
    except (calamine.CalamineError, SyntaxError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{file} can't be read: {error}") from error
    rows = {number: row for number, row in enumerate(sheet.iter_rows(), 1) if not _is_blank(row)}
    first = sheet.start[1]  # the empty columns before it are not given
    _fill_merged(rows, merges, first)
    return sheet.name, rows, {column - first for column in percents}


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
    tells_merges = not {"content.xml", "xl/workbook.bin"} & {*zip_members(path)}
    sheets = [book.get_sheet_by_name(name, load_merged_cells=tells_merges) for name in names]
    sheets = [sheet for sheet in sheets if sheet.height]
    longest = max((sheet.height for sheet in sheets), default=0)
    sheets = [sheet for sheet in sheets if sheet.height == longest or not _is_notes(sheet)]
    if len(sheets) > 1:
        names = [sheet.name for sheet in sheets]
        raise ValueError(f"{file} holds the sheets {listed(names)}. Choose one with --sheet.")
    if not sheets:
        raise ValueError(f"{file}: the sheet is empty.")
    return sheets[0]


def _is_blank(row: list[Any]) -> bool:
    return row.count("") == len(row) or all(type(cell) is str and not cell.strip() for cell in row)


def _fill_merged(rows: dict[int, list[Any]], ranges: Any, first: int) -> None:
    """Give a merged cell's value to each cell that it covers in a filled row."""
    for (top, left), (bottom, right) in ranges:
        if 0 <= left - first < len(rows.get(top + 1, ())):
            value = rows[top + 1][left - first]
            for row in filter(None, map(rows.get, range(top + 1, bottom + 2))):
                # A title or a group's name spans columns too, but is no value of each.
                beside = row[: left - first] + row[right + 1 - first :]
                last = right if any(map(is_number, beside)) else left
                for column in range(left - first, min(last + 1 - first, len(row))):
                    row[column] = value


def is_number(cell: Any) -> bool:
    return type(cell) in (int, float)


def _is_notes(sheet: Any) -> bool:
    rows_with_numbers = sum(any(map(is_number, row)) for row in islice(sheet.iter_rows(), 200))
    return sheet.height < 50 and rows_with_numbers < 3
