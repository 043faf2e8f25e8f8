"""Results that print as a table, in a terminal and in a notebook."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple


class Shown(NamedTuple):
    """A table of texts, and a line to put under it."""

    header: Sequence[str]
    lines: Sequence[Sequence[str]]
    note: str = ""

    def as_text(self) -> str:
        lines = [[*map(_printable, line)] for line in (self.header, *self.lines)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        return "\n".join([*table, self.note] if self.note else table)

    def as_html(self) -> str:
        head, body = _row("th", self.header), "".join(_row("td", line) for line in self.lines)
        note = f"<p>{escape(self.note)}</p>" if self.note else ""
        return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>{note}"


class ColumnFates(dict[str, str]):
    """What a fit did with each column: a dict that prints as a table."""

    def _shown(self) -> Shown:
        return Shown(("column", "treated as"), [*self.items()])

    def __repr__(self) -> str:
        return self._shown().as_text()

    def _repr_html_(self) -> str:
        return self._shown().as_html()


def _printable(text: str) -> str:
    """A line break or an escape code in a name must not act on the terminal."""
    return "".join(mark if mark.isprintable() else repr(mark)[1:-1] for mark in text)


def _row(tag: str, texts: Sequence[str]) -> str:
    cells = (f'<{tag} style="text-align: left">{escape(text)}</{tag}>' for text in texts)
    return f"<tr>{''.join(cells)}</tr>"
