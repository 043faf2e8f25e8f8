"""What calamine doesn't tell of an .xlsx sheet: its extent before it is read, and its formats."""

import re
import zipfile
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

_MOST_EMPTY_CELLS, _HEAD_BYTES = 20_000_000, 1 << 20
_FILLED_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"([^>/]*)>\s*<(?:v|is|f)\b')
_PERCENT_FORMATS = {"9", "10"}


def check_extent(path: Path, sheet: str, file: str) -> None:
    """Calamine makes room for every cell up to the farthest, so one stray can take gigabytes."""
    with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(path) as archive:
        part = archive.getinfo(_part(archive, sheet))
        with archive.open(part) as stream:
            stated = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', stream.read(4096))
        if stated and not _is_stretched(_number(stated[1]) * int(stated[2]), part.file_size):
            return
        # Cells that only have a format count in the stated extent, and do no harm.
        row, column = 0, b""
        for cell in _FILLED_CELL.finditer(archive.read(part)):
            row = max(row, int(cell[2]))
            column = cell[1] if (len(cell[1]), cell[1]) > (len(column), column) else column
        refuse_stretched(row, _number(column), part.file_size, sheet, file)


def refuse_stretched(n_rows: int, n_columns: int, n_bytes: int, sheet: str, file: str) -> None:
    if _is_stretched(n_rows * n_columns, n_bytes):
        raise ValueError(
            f"{file}: sheet {sheet!r} reaches row {n_rows:,} and column {_letters(n_columns)}, "
            "but is nearly empty. Clear the stray cells outside the table."
        )


def _is_stretched(n_cells: int, n_bytes: int) -> bool:
    return n_cells > max(_MOST_EMPTY_CELLS, n_bytes)  # a filled cell takes many bytes


def percent_columns(path: Path, sheet: str) -> set[int]:
    """The columns, from 0, whose first numbers are mostly shown as percentages."""
    votes: dict[bytes, int] = {}
    with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(path) as archive:
        styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
        formats = _PERCENT_FORMATS | {
            each.get("numFmtId")
            for each in styles.iterfind("{*}numFmts/*")
            if "%" in re.sub(r'"[^"]*"|\\.', "", each.get("formatCode", ""))
        }
        cell_styles = enumerate(styles.iterfind("{*}cellXfs/*"))
        marks = [b' s="%d"' % at for at, each in cell_styles if each.get("numFmtId") in formats]
        with archive.open(_part(archive, sheet)) as stream:
            for column, _, attributes in _FILLED_CELL.findall(stream.read(_HEAD_BYTES)):
                if b' t="' not in attributes.replace(b' t="n"', b""):
                    is_percent = any(mark in attributes for mark in marks)
                    votes[column] = votes.get(column, 0) + (1 if is_percent else -1)
    return {_number(column) - 1 for column, vote in votes.items() if vote > 0}


def _part(archive: zipfile.ZipFile, sheet: str) -> str:
    book, links = (
        ElementTree.fromstring(archive.read(name))
        for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    )
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    ids = {
        each.get("name"): value
        for each in book.iterfind("{*}sheets/*")
        for key, value in each.items()
        if key.endswith("}id")
    }
    return "xl/" + targets[ids[sheet]].removeprefix("/xl/")


def _number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**at for at, letter in enumerate(reversed(letters)))


def _letters(number: int) -> str:
    return _letters((number - 1) // 26) + chr(ord("A") + (number - 1) % 26) if number else ""
