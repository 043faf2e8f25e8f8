"""Compiles on other cores. Numba compiles one function at a time, so that takes processes."""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any

_PATIENCE = 60  # seconds


def run_apart(function: Callable[[], object], timeout: float | None = None) -> None:
    """Call a module's function in a new Python, which leaves what it compiles in the disk cache.

    Raises CalledProcessError, with its `stderr`, if that fails.
    """
    code = (
        "import os, sys; sys.path[:] = sys.argv[1:]; "
        f"from {function.__module__} import {function.__name__} as run; run(); "
        "os._exit(0)"  # freeing the compiler's objects would keep the caller waiting
    )
    subprocess.run(
        [sys.executable, "-c", code, *map(os.fspath, sys.path)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=timeout,
        check=True,
    )


def compile_ahead(kernel: Any, rehearsal: Callable[[], object]) -> None:
    """Have a kernel that was never compiled ready by its first call. The rehearsal calls it."""
    # In a frozen or an embedding program, the executable is that program.
    is_python = Path(sys.executable or "").name.lower().startswith("python")
    if not (kernel.is_cold() and is_python) or hasattr(sys, "frozen"):
        return

    def rehearse() -> None:
        with suppress(OSError, subprocess.SubprocessError):  # then the first call compiles it
            run_apart(rehearsal, _PATIENCE)

    with suppress(RuntimeError):  # no thread to be had
        (thread := Thread(target=rehearse, name="fastoutlier", daemon=True)).start()
        kernel.ahead = thread
