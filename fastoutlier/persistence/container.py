"""The bytes of a model file: a signature, a version, JSON, raw arrays and a checksum."""

import hashlib
import json
import math
import os
import struct
import zlib
from typing import Any, BinaryIO

import numpy as np

from fastoutlier._memory import require_memory

VERSION = 3
_SIGNATURE = b"\x89fastoutlier"
_START = struct.Struct("<12sIQ")  # signature, version, length of the JSON
_READ_BYTES = 1 << 19  # summed while they are still in the cache
_ALIGNMENT = 8
_DTYPES = ("<f8", "<f4", "<f2", "<i8", "<u8", "<i4", "<u4", "<i2", "<u2", "|i1", "|u1", "|b1")


class ModelFileError(ValueError):
    """A file is not a model that this release can load."""


class _Crc32:
    """With hashlib's interface. It finds accidents as well as a hash does, and is faster."""

    digest_size, _value = 4, 0

    def update(self, data: Any) -> None:
        self._value = zlib.crc32(data, self._value)

    def digest(self) -> bytes:
        return self._value.to_bytes(self.digest_size, "little")


def _new_checksum(version: int) -> Any:
    return _Crc32() if version >= 3 else hashlib.sha256()


def write_tree(tree: dict[str, Any], stream: BinaryIO) -> None:
    """Write nested dicts and lists, whose leaves are arrays or JSON's own values.

    The tree's `version` goes before the JSON.
    """
    arrays: list[np.ndarray] = []
    end = 0

    def described(value: Any) -> Any:
        nonlocal end
        if isinstance(value, np.ndarray):
            arrays.append(array := np.ascontiguousarray(value, value.dtype.newbyteorder("<")))
            start, end = end, end + array.nbytes + -array.nbytes % _ALIGNMENT
            return {"$array": array.dtype.str, "shape": array.shape, "offset": start}
        if isinstance(value, dict):
            return {key: described(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [described(item) for item in value]
        value = value.item() if isinstance(value, np.generic) else value
        return {"$float": str(value)} if value in (math.inf, -math.inf) else value

    fields = {name: value for name, value in tree.items() if name != "version"}
    text = json.dumps(described(fields), allow_nan=False).encode()
    text += b" " * (-len(text) % _ALIGNMENT)
    parts: list[Any] = [_START.pack(_SIGNATURE, tree["version"], len(text)), text]
    for array in arrays:
        parts += [array.reshape(-1).view(np.uint8), bytes(-array.nbytes % _ALIGNMENT)]
    checksum = _new_checksum(tree["version"])
    for part in parts:
        checksum.update(part)
        stream.write(part)
    stream.write(checksum.digest())


def read_tree(path: str | os.PathLike[str]) -> Any:
    """What `write_tree` wrote, from a file whose every byte matches its checksum."""
    with open(path, "rb") as file:
        start = file.read(_START.size)
        if not start or not start.startswith(_SIGNATURE[: len(start)]):
            raise ModelFileError(f"{path} is not a fastoutlier model file.")
        _, version, n_text = _START.unpack(start.ljust(_START.size, b"\0"))
        if version > VERSION:
            raise ModelFileError(
                f"{path} has format version {version}, but this release reads up to {VERSION}. "
                "Upgrade fastoutlier."
            )
        size, checksum = os.fstat(file.fileno()).st_size, _new_checksum(version)
        require_memory(size, f"Loading {path}", "Free some memory.")
        checksum.update(start)
        body = np.empty(max(size - len(start) - checksum.digest_size, 0), np.uint8)
        for at in range(0, len(body), _READ_BYTES):
            file.readinto(part := body[at : at + _READ_BYTES].data)
            checksum.update(part)
        if checksum.digest() != file.read():
            raise ModelFileError(f"{path} was cut short or altered: it doesn't match its checksum.")
    try:
        tree = json.loads(body[:n_text].tobytes(), object_hook=_Leaves(body[n_text:]).restore)
        return {**tree, "version": version}
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise ModelFileError(f"{path} is not a valid model: {error}") from error


class _Leaves:
    """Hands out the arrays in order, so that no two can share memory."""

    def __init__(self, contents: np.ndarray) -> None:
        self._contents, self._end = contents, 0

    def restore(self, entry: dict[str, Any]) -> Any:
        if "$float" in entry:
            return float(entry["$float"])
        if "$array" not in entry:
            return entry
        kind, shape, start = entry["$array"], entry["shape"], entry["offset"]
        if kind not in _DTYPES or not all(type(size) is int and size >= 0 for size in shape):
            raise ValueError("an array has an unknown type or shape.")
        stop = start + math.prod(shape) * np.dtype(kind).itemsize
        if start != self._end or stop > len(self._contents):
            raise ValueError("an array lies outside its place in the file.")
        self._end = stop + -stop % _ALIGNMENT
        raw = self._contents[start:stop]
        if kind == "|b1" and raw.max(initial=0) > 1:
            raise ValueError("an array of flags holds other values.")
        return np.require(raw.view(kind).reshape(shape), np.dtype(kind).name, "A")
