"""Finds out whether Numba's OpenMP threads were left behind in a fork. Using them would kill us."""

import os
from contextlib import suppress
from pathlib import Path

import numba
import psutil

_FORKED_WITHOUT_EXEC = 0x40  # among Linux's flags of a process


def _openmp_has_started() -> bool:
    with suppress(ValueError):  # raised if Numba has started no threads
        return numba.threading_layer() == "omp"
    return False


def _forked_before_this_import() -> bool:
    """No hook saw such a fork, so the parent must show whether the threads were its own."""
    if psutil.LINUX and _openmp_has_started():
        with suppress(OSError):
            flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
            libraries = Path(f"/proc/{os.getppid()}/maps").read_bytes()
            return bool(flags & _FORKED_WITHOUT_EXEC) and b"/omppool." in libraries
    return False


_left_behind = _forked_before_this_import()


def _after_fork() -> None:
    global _left_behind
    _left_behind = _openmp_has_started()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def require_threads() -> None:
    if _left_behind:
        raise RuntimeError(
            "Approximate search cannot run in a process forked after Numba started its OpenMP "
            "threads. Start processes with multiprocessing's 'spawn', or use search='exact'."
        )
