"""The JIT options of every kernel, and a disk cache that cannot run stale code."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

_KERNEL_IMPORT = re.compile(rb"^from fastoutlier\._kernels\.(\w+) import", re.MULTILINE)


@cache
def _source_digest(module: str) -> str:
    """A hash of a kernel module's source and of every kernel module that it imports."""
    source = files("fastoutlier._kernels").joinpath(f"{module}.py").read_bytes()
    imported = "".join(_source_digest(name.decode()) for name in _KERNEL_IMPORT.findall(source))
    return hashlib.sha256(source + imported.encode()).hexdigest()


class _KernelCache(FunctionCache):
    """Numba's cache, which by itself misses edits to a callee in another file."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _source_digest(function.__module__.rpartition(".")[2])

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import its whole compiler, which cached code doesn't need.
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs the next process a compilation, no more
            super().save_overload(sig, data)


def kernel(function: Function) -> Function:
    """Compile on first call, release the GIL, and cache on disk where a folder is writable."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    # The cache key leaves out bounds checking, so checked runs must neither read nor fill it.
    if not numba.config.BOUNDSCHECK:
        with suppress(RuntimeError, OSError):
            dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call. It is inlined, and may not allocate arrays.

    Without reference counts, passing it an array costs no atomic operation.
    """
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(error_model="numpy", forceinline=True, **options)(function))
