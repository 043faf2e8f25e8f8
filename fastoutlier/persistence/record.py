"""Checked access to what a model file holds. A checksum stops accidents; this stops the rest."""

from collections.abc import Collection
from typing import Any

import numpy as np

from fastoutlier.detectors.state import FINITE

LARGEST_COUNT = 2**62

Tree = dict[str, Any]


class Record:
    """A JSON object. Each getter raises ValueError unless its field is there and in range."""

    def __init__(self, fields: Any, path: str = "") -> None:
        self._fields, self._path = fields, path
        self.require(isinstance(fields, dict), "is not an object")

    def require(self, holds: Any, problem: str, name: str = "") -> None:
        if not holds:
            raise ValueError(f"{(self._path + name).rstrip('.') or 'the model'} {problem}.")

    def has(self, name: str) -> bool:
        return self._fields.get(name) is not None

    def put(self, name: str, value: Any) -> None:
        """Fill in a field that follows from others. Its getter checks it like any."""
        self._fields[name] = value

    def _field(self, name: str, *kinds: type) -> Any:
        value = self._fields.get(name)
        self.require(type(value) in kinds, "is missing or of the wrong type", name)
        return value

    def flag(self, name: str) -> bool:
        return self._field(name, bool)

    def scalar(self, name: str) -> Any:
        return self._field(name, bool, int, float, str, type(None))

    def integer(self, name: str, low: int = 0, high: int = LARGEST_COUNT) -> int:
        self.require(low <= (value := self._field(name, int)) <= high, "is out of range", name)
        return value

    def number(self, name: str, low: float = -FINITE, high: float = FINITE) -> float:
        value = self._field(name, int, float)
        self.require(low <= value <= high, "is out of range", name)
        return float(value)

    def text(self, name: str, choices: Collection[str] | None = None) -> str:
        value = self._field(name, str)
        known = choices is None or value in choices
        self.require(known, f"is {value[:40]!r}, which this release doesn't know", name)
        return value

    def texts(self, name: str, distinct: bool = True) -> list[str]:
        values = self._field(name, list)
        self.require(all(type(value) is str for value in values), "is not all text", name)
        self.require(not distinct or len(set(values)) == len(values), "holds a text twice", name)
        return values

    def values(self, name: str) -> list[Any]:
        values = self._field(name, list)
        are_plain = all(type(value) in (bool, int, float, str) for value in values)
        self.require(are_plain, "holds more than texts and numbers", name)
        return values

    def typed_array(self, name: str, dtype: Any, shape: tuple[int | None, ...]) -> np.ndarray:
        """An array of any values. `dtype` may be a tuple of them. None in `shape` is any length."""
        array = self._field(name, np.ndarray)
        fits = array.ndim == len(shape) and all(
            wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
        )
        allowed = dtype if isinstance(dtype, tuple) else (dtype,)
        self.require(array.dtype in allowed and fits, "has the wrong type or shape", name)
        return array

    def array(
        self,
        name: str,
        dtype: Any,
        shape: tuple[int | None, ...],
        low: float = -FINITE,
        high: float = FINITE,
        gaps: bool = False,
    ) -> np.ndarray:
        """A `typed_array` whose values are in range. NaN needs `gaps`."""
        array = self.typed_array(name, dtype, shape)
        values = array[~np.isnan(array)] if gaps else array
        in_range = not values.size or low <= values.min().item() <= values.max().item() <= high
        self.require(in_range, "holds a value out of range", name)
        return array

    def numbers(self) -> Tree:
        """Every field, each an array of finite numbers or a scalar."""
        return {
            name: self.array(name, np.float64, value.shape)
            if isinstance(value, np.ndarray)
            else self.scalar(name)
            for name, value in self._fields.items()
        }

    def record(self, name: str) -> "Record":
        return Record(self._field(name, dict), f"{self._path}{name}.")

    def records(self, name: str) -> list["Record"]:
        items = enumerate(self._field(name, list))
        return [Record(item, f"{self._path}{name}[{at}].") for at, item in items]

    def scalars(self, allowed: Collection[str], apart_from: Collection[str] = ()) -> Tree:
        """Every field, as keyword arguments that a constructor will check further."""
        for name in self._fields:
            self.require(name in allowed, "is a parameter that this release doesn't know", name)
        names = [name for name in self._fields if name not in apart_from]
        return {name: self.scalar(name) for name in names}
