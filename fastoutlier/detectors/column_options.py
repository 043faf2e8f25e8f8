"""The parameters that name columns, and the choices that they stand for in a table."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, NamedTuple

from fastoutlier.tables.batch import Batch, find_column
from fastoutlier.tables.roles import Choices

Columns = str | int | Sequence[str | int] | None


class ColumnOptions(NamedTuple):
    """A detector's parameters of these names, as the user gave them."""

    by: Any = None
    columns: Any = None
    ignore: Any = None
    categorical: Any = None

    @property
    def are_given(self) -> bool:
        return any(value is not None for value in self)

    def settle(self, batch: Batch, choices: Choices, is_array: bool) -> tuple[Choices, str | None]:
        """`choices` with these options added, and the name of the column of groups."""
        if not isinstance(self.by, str | Integral | None):
            raise ValueError(f"by must name one column; got {self.by!r}.")
        by, only, ignored, categorical = (
            [_find(option, entry, batch, is_array) for entry in entries_of(option, value)]
            for option, value in self._asdict().items()
        )
        if self.columns is not None and not only:
            raise ValueError("columns is empty. Name at least one column, or pass None for all.")
        only, categorical = [*choices.only, *only], [*choices.categorical, *categorical, *by]
        left_out = choices.left_out | dict.fromkeys(ignored, "ignored")
        left_out = {name: why for name, why in left_out.items() if name not in by}
        settled = Choices([*only, *categorical] if only else (), categorical, left_out)
        return settled, by[0] if by else None


def entries_of(option: str, value: Any) -> list[str | int]:
    """The names and positions that an option holds, as a plain list."""
    if value is None:
        return []
    is_list = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    entries = list(value) if is_list else [value]
    for entry in entries:
        if isinstance(entry, bool) or not isinstance(entry, str | Integral):
            raise ValueError(f"{option} takes names of columns, or positions; got {entry!r}.")
    return [str(entry) if isinstance(entry, str) else int(entry) for entry in entries]


def _find(option: str, entry: str | int, batch: Batch, is_array: bool) -> str:
    names = batch.rows.schema.names
    if not is_array or isinstance(entry, str):
        return find_column(str(entry).strip(), names, batch.source.name)
    if not -len(names) <= entry < len(names):
        raise ValueError(f"{option}: X has no column {entry}, since it has only {len(names)}.")
    return names[entry]
