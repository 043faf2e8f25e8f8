"""What the user has said about reading files. None leaves a matter to the file."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class ReadSettings:
    separator: str | None = None
    header: int | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    missing: Sequence[str] = ()
    last_row: str | None = None
    array: str | None = None
    sheet: str | None = None
