"""Checks the columns and outputs that options name."""

import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from fastoutlier.tables.batch import find_column
from fastoutlier.tables.reading import Table


def choose_columns(wanted: Iterable[str], table: Table) -> list[str]:
    """The columns that an option names: by name, by number from 1, or as a list with commas."""
    names, chosen = table.schema.names, []
    for entry in wanted:
        for name in [entry] if entry in names else map(str.strip, entry.split(",")):
            if name not in names and name.isdecimal() and 1 <= int(name) <= len(names):
                name = names[int(name) - 1]
            chosen.append(find_column(name, names, table.source.name))
    return chosen


def choose_column(wanted: str, table: Table, option: str) -> str:
    column, *others = choose_columns([wanted], table)
    if others:
        raise ValueError(f"{option} takes one column.")
    return column


def check_outputs(outputs: Sequence[str | None], inputs: Sequence[str | None]) -> None:
    """Refuse an output that is also an input, or another output, under whatever name."""
    taken = {_identity(name, sys.stdin): "an input" for name in inputs if name}
    for name in filter(None, outputs):
        identity = _identity(name, sys.stdout)
        if identity is not None and identity in taken:
            raise ValueError(f"{name} is also {taken[identity]}. Write to another file.")
        taken[identity] = "another output"
        if name != "-" and not os.path.isdir(os.path.dirname(os.path.realpath(name))):
            raise ValueError(f"{name} can't be written: its folder doesn't exist.")


def _identity(name: str, standard: Any) -> object:
    """What makes two names one file; None for a pipe or a terminal."""
    try:
        target = standard.fileno() if name == "-" else name
        status = os.stat(target)
    except OSError:
        return None if name == "-" else os.path.normcase(os.path.realpath(name))
    return (status.st_dev, status.st_ino) if os.path.isfile(target) else None


def check_page(name: str | None) -> None:
    if name and not name.lower().endswith((".html", ".htm")):
        raise ValueError(f"--report writes a web page: name it like report.html, not {name}.")
