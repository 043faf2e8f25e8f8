"""Opens a table of any supported kind, from a file, a pipe or standard input."""

import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from tqdm import tqdm

from fastoutlier._memory import require_memory
from fastoutlier.tables.batch import Batch, Source
from fastoutlier.tables.json_lines import JsonLinesFile
from fastoutlier.tables.opening import first_bytes, open_bytes, reporting_damage, zip_members
from fastoutlier.tables.settings import ReadSettings
from fastoutlier.tables.sheet import Sheet
from fastoutlier.tables.text_file import TextFile
from fastoutlier.tables.typed_files import ArrayFile, ParquetFile
from fastoutlier.tables.workbook import is_workbook

_JSON = re.compile(r'(?m)^[\ufeff\s]*(\[\s*)?\{\s*"[^"\n]*"\s*:')

Table = TextFile | Sheet | ParquetFile | ArrayFile | JsonLinesFile


@contextmanager
def open_tables(names: Sequence[str], settings: ReadSettings) -> Iterator[list[Table]]:
    """The named files as tables; "-" is standard input."""
    with ExitStack() as cleanup:
        yield [_open_table(name, settings, cleanup) for name in names]


def read_all(tables: Sequence[Table], progress: bool = False) -> list[Batch]:
    """Every row of the tables, in memory."""
    batches, n_bytes = [], 0
    with progress_bar("Reading", tables, progress) as bar:
        for batch in (batch for table in tables for batch in table.batches()):
            batches.append(batch)
            n_bytes += batch.rows.nbytes
            require_memory(
                n_bytes,
                f"Going on with {batch.source.name}",
                "Fit a model on a part of it, then score it all with --model.",
            )
            bar.update(len(batch))
    if not batches:
        raise ValueError(f"{tables[0].source.name} has no data rows.")
    return batches


def progress_bar(step: str, tables: Sequence[Table], shown: bool) -> tqdm:
    """A bar over the tables' rows, on standard error."""
    sizes = [table.n_rows for table in tables]
    total = None if None in sizes else sum(filter(None, sizes))
    return tqdm(desc=step, total=total, unit=" rows", unit_scale=True, disable=not shown)


def as_file(name: str, cleanup: ExitStack) -> Path:
    """The file of this name. A stream can be read only once, so it is copied to one."""
    path = Path(name)
    if name != "-" and path.is_file():
        return path
    stream = sys.stdin.buffer if name == "-" else cleanup.enter_context(path.open("rb"))
    with (path := _scratch_file(cleanup)).open("wb") as copy:
        shutil.copyfileobj(stream, copy)
    return path


def _scratch_file(cleanup: ExitStack) -> Path:
    folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    return Path(cleanup.enter_context(folder)) / "input"


def _unzipped(path: Path, source: Source, cleanup: ExitStack) -> Path:
    """The one file in a zip archive. Any other file stands for itself."""
    sizes = zip_members(path)
    # macOS adds a hidden twin of each file.
    members = [name for name in sizes if sizes[name] and not Path(name).name.startswith(".")]
    if len(members) != 1 or members[0].endswith(".npy"):
        return path
    copy = _scratch_file(cleanup)
    if sizes[members[0]] > shutil.disk_usage(copy.parent).free:
        raise ValueError(f"{source.name} unpacks to more than the temporary folder has room for.")
    with reporting_damage(source), zipfile.ZipFile(path) as archive, copy.open("wb") as target:
        shutil.copyfileobj(archive.open(members[0]), target)
    return copy


def _open_table(name: str, settings: ReadSettings, cleanup: ExitStack) -> Table:
    path = as_file(name, cleanup)
    source = Source(
        "standard input" if name == "-" else name, settings.missing, decimal=settings.decimal
    )
    path = _unzipped(path, source, cleanup)
    start = first_bytes(path)
    if start.startswith(b"PAR1\x15"):
        return ParquetFile(path, source)
    if is_workbook(path, start):
        return Sheet(path, source, settings)
    if start.startswith((b"\x93NUMPY", b"PK\x03\x04")):
        return cleanup.enter_context(closing(ArrayFile(path, source, settings.array)))
    with reporting_damage(source), open_bytes(path) as unpacked:
        start = unpacked.read(1024)
    if found := _JSON.search(start.decode(settings.encoding, "replace")):
        if found[1]:
            raise ValueError(f"{source.name} is one JSON array. Save it with one row in each line.")
        return JsonLinesFile(path, source, settings.encoding)
    return TextFile(path, source, settings)
