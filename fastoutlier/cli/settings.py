"""The options that say how files are read."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class ReadSettings:
    """None leaves a matter to what the file shows."""

    separator: str | None = None
    header: int | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    missing: Sequence[str] = ()
    last_row: str | None = None
    array: str | None = None
