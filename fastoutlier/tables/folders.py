"""The files of a folder or a pattern, and the columns that a Hive layout keeps in their paths."""

import glob
import os
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote


def expanded(names: Iterable[str]) -> list[str]:
    """A name that stands for no files is kept, to fail when it is opened."""
    files: list[str] = []
    for name in names:
        found = [name] if os.path.exists(name) else sorted(glob.glob(name, recursive=True))
        parts = [part for each in found for part in _parquet_files(each) or [each]]
        files += dict.fromkeys(parts) or [name]
    return files


def _parquet_files(folder: str) -> list[str]:
    """Writers keep their drafts and logs under names that begin with a dot or an underscore."""
    return [
        str(path)
        for path in sorted(Path(folder).rglob("*") if os.path.isdir(folder) else ())
        if path.suffix.lower() in (".parquet", ".pq")
        and path.is_file()
        and not any(part[0] in "._" for part in path.relative_to(folder).parts)
    ]


def partition_of(path: Path) -> dict[str, str | None]:
    """The values in the folders right above a file, as in year=2024/site=North/0.parquet."""
    folders = [*takewhile(lambda part: "=" in part[1:], reversed(path.parent.parts))]
    pairs = (map(unquote, folder.split("=", 1)) for folder in reversed(folders))
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}
