"""Refuses a job that cannot fit in memory before it starts."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil

_ALWAYS_FITS = 1 << 26
_PROCESS = Path("/proc/self")


class TooLargeError(MemoryError, ValueError):
    """The input and settings call for more memory than is free."""


class _Names(NamedTuple):
    """What one version of cgroups calls things."""

    controller: str
    limit: str
    usage: str
    reclaimable: tuple[str, ...]  # caches, mapped or not, which the kernel drops on demand


_CGROUPS = {
    "cgroup": _Names(
        "memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
    "cgroup2": _Names(
        "", "memory.max", "memory.current", ("active_file", "inactive_file", "slab_reclaimable")
    ),
}


def _own_cgroups() -> Iterator[tuple[Path, _Names]]:
    """The folder of each memory cgroup that holds this process, and of every one above it."""
    with suppress(OSError, ValueError):
        lines = (line.split(":", 2) for line in (_PROCESS / "cgroup").read_text().splitlines())
        paths = {name: PurePosixPath(path) for _, names, path in lines for name in names.split(",")}
        for mount in (_PROCESS / "mountinfo").read_text(errors="replace").splitlines():
            _, _, _, root, folder, *_, kind, _, options = mount.split(" ")
            if (names := _CGROUPS.get(kind)) and names.controller in ("", *options.split(",")):
                with suppress(KeyError, ValueError):  # a mount of some other part of the tree
                    own = paths[names.controller].relative_to(root)
                    yield from ((Path(folder, level), names) for level in (own, *own.parents))


def _room_in_cgroups() -> Iterator[int]:
    for folder, names in _own_cgroups():
        with suppress(OSError, ValueError):  # a level without a limit has no file, or "max"
            room = int((folder / names.limit).read_text())
            with suppress(OSError):  # some sandboxes show the limit alone
                counts = map(str.split, (folder / "memory.stat").read_text().splitlines())
                caches = sum(int(count) for name, count in counts if name in names.reclaimable)
                room -= int((folder / names.usage).read_text()) - caches
            yield room


def _room_in_process() -> Iterator[int]:
    """Under `ulimit -v` and `ulimit -d`, which count what is reserved, whether touched or not."""
    process = psutil.Process()
    used = process.memory_info()
    for resource, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
        if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
            yield limit - taken


def available_bytes() -> int:
    """Free memory, within every limit on this process."""
    limited = [*_room_in_cgroups(), *_room_in_process()] if psutil.LINUX else []
    return max(0, min([psutil.virtual_memory().available, *limited]))


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Raise TooLargeError, naming `what` and the `remedy`, unless `n_bytes` are free."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (available := available_bytes()):
        raise TooLargeError(
            f"{what} needs about {n_bytes / 1e9:,.1f} GB of memory, "
            f"but {available / 1e9:,.1f} GB is free. {remedy}"
        )
