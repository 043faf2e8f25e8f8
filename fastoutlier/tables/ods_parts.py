"""What calamine doesn't tell of an OpenDocument workbook: its extents, percentages and merges."""

import zipfile
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element, iterparse

from fastoutlier.tables.xlsx_parts import refuse_stretched

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


@dataclass
class Details:
    """Rows and columns count from 0. A merge is its first and its last cell."""

    merges: list[tuple[tuple[int, int], tuple[int, int]]] = field(default_factory=list)
    _votes: Counter[int] = field(default_factory=Counter)

    @property
    def percents(self) -> set[int]:
        return {column for column, vote in self._votes.items() if vote > 0}

    def note(self, cells: Element, row: int) -> int:
        """Take in a row. Returns the number of columns up to its last value."""
        column = width = 0
        for cell in cells:
            start, column = column, column + _count(cell, "columns-repeated")
            if kind := cell.get(_TYPE):
                width, vote = column, {"percentage": 1, "float": -1}.get(kind, 0)
                self._votes.update(dict.fromkeys(range(start, min(column, 1 << 14)), vote))
                last = row + _count(cell, "rows-spanned"), start + _count(cell, "columns-spanned")
                if last != (row + 1, start + 1):
                    self.merges.append(((row, start), (last[0] - 1, last[1] - 1)))
        return width


def survey(path: Path, file: str) -> dict[str, Details]:
    """Each sheet's details. Calamine reads all sheets as it opens the file, so this comes first."""
    sheets: dict[str, Details] = defaultdict(Details)
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as stream:
        size, name, row, width = archive.getinfo("content.xml").file_size, "", 0, 0
        for event, element in iterparse(stream, ("start", "end")):
            if (event, element.tag) == ("start", f"{_TABLE}table"):
                name, row, width = element.get(f"{_TABLE}name", ""), 0, 0
            elif (event, element.tag) == ("end", f"{_TABLE}table-row"):
                own = sheets[name].note(element, row)
                row, width = row + _count(element, "rows-repeated"), max(width, own)
                if own:
                    refuse_stretched(row, width, size, name, file)
                element.clear()
    return sheets


def _count(element: Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))
