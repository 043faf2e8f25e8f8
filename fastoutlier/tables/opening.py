"""Opens files that may be packed, and names what is wrong with a damaged one."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tokenize import TokenError
from typing import Any

import pyarrow as pa

from fastoutlier.tables.batch import Source


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)


def open_bytes(path: Path) -> Any:
    return gzip.open(path) if first_bytes(path).startswith(b"\x1f\x8b") else path.open("rb")


@contextmanager
def open_text(path: Path, source: Source, encoding: str) -> Iterator[io.TextIOWrapper]:
    """The file's lines, with their own endings and without a byte order mark."""
    try:
        codec = encoding.replace("utf-8", "utf-8-sig")
        with io.TextIOWrapper(open_bytes(path), codec, newline="") as lines:
            yield lines
    except UnicodeError:
        raise ValueError(
            f"{source.name} is not {encoding} text. Name its encoding, as in "
            "--encoding cp1252 or --encoding utf-16."
        ) from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{source.name} is damaged or cut short: {error}") from error


def zip_members(path: Path) -> dict[str, int]:
    """The unpacked size of each file in a zip archive. Any other file has none."""
    if first_bytes(path).startswith(b"PK\x03\x04"):
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return {member.filename: member.file_size for member in archive.infolist()}
    return {}


@contextmanager
def reporting_damage(source: Source) -> Iterator[None]:
    try:
        yield
    except (
        OSError,
        ValueError,
        EOFError,
        TokenError,
        RuntimeError,  # a zip file with a password, or packed in an unknown way
        pa.ArrowException,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise ValueError(f"{source.name} can't be read: {error}") from error
