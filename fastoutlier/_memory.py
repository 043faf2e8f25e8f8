"""Refuses a job that cannot fit in memory before it starts."""

from contextlib import suppress
from pathlib import Path

import psutil

_ALWAYS_FITS = 1 << 26
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class TooLargeError(MemoryError, ValueError):
    """The input and settings call for more memory than is free."""


def available_bytes() -> int:
    """Free memory, within the container's limit where there is one."""
    available = psutil.virtual_memory().available
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limit = int(Path(path).read_text())
            available = min(available, limit - psutil.Process().memory_info().rss)
    return available


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Raise TooLargeError, naming `what` and the `remedy`, unless `n_bytes` are free."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (available := available_bytes()):
        raise TooLargeError(
            f"{what} needs about {n_bytes / 1e9:,.1f} GB of memory, "
            f"but {available / 1e9:,.1f} GB is free. {remedy}"
        )
