"""The JIT options of every kernel, and a disk cache that cannot run stale code.

No other file imports from `numba.core`, which may change with any release.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from gc import get_referents
from importlib.util import find_spec
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

import numba
from llvmlite.binding import get_process_triple
from numba.core import cgutils as cgutils
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import get_host_cpu_features
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

_KERNEL_IMPORT = re.compile(rb"^from (fastoutlier\._kernels[\w.]+) import", re.MULTILINE)
_FEATURES = numba.config.CPU_FEATURES
_FEATURES = get_host_cpu_features() if _FEATURES is None else _FEATURES


def target_has(feature: str) -> bool:
    # Every 64-bit ARM processor has NEON, but on Apple's llvmlite reports no features at all.
    if feature == "neon" and get_process_triple().startswith(("aarch64", "arm64")):
        return True
    return f"+{feature}" in _FEATURES.split(",")


@cache
def _source_digest(module: str) -> str:
    """A hash of a kernel module's source and of every kernel module that it imports."""
    spec: Any = find_spec(module)
    source = spec.loader.get_data(spec.origin)
    imported = "".join(_source_digest(name.decode()) for name in _KERNEL_IMPORT.findall(source))
    return hashlib.sha256(source + imported.encode()).hexdigest()


def _parts(function: Any) -> list[Any]:
    """A function, and the helpers that it was built around. It may enclose only those and None."""
    enclosed = filter(None, (cell.cell_contents for cell in function.__closure__ or ()))
    return [function, *(part for inner in enclosed for part in _parts(inner.py_func))]


def _name_apart(function: Any) -> None:
    """Functions of one name would share a cache file, and a symbol once loaded."""
    function.__qualname__ = "_".join(part.__name__ for part in _parts(function))


class _KernelCache(FunctionCache):
    """Numba's cache, which by itself misses edits to a callee in another file."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        sources = [_source_digest(part.__module__) for part in _parts(function)]
        digest = hashlib.sha256("".join(sources).encode()).hexdigest()
        # In the file's name, so that an index of other code is never even unpickled.
        name = f"{self._impl.filename_base}-{digest[:16]}"
        self._cache_file = IndexDataCacheFile(self._cache_path, name, digest)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        # Numba would add a pickle of the enclosed helpers, which differs in every process.
        return sig, codegen.magic_tuple()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import its whole compiler, which cached code doesn't need.
        rtsys.initialize(target_context)
        with suppress(OSError, EOFError, UnpicklingError):
            loaded = self._load_overload(sig, target_context)
            # Processes that save at the same moment can take one file name for two signatures.
            if loaded is not None and loaded.signature.args == tuple(sig):
                return loaded
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        # A full disk or a damaged index costs the next process a compilation, no more.
        with suppress(OSError, EOFError, UnpicklingError):
            super().save_overload(sig, data)


class _Kernel(CPUDispatcher):
    """Handing arrays back runs Python code, where a pending Ctrl-C turns into a SystemError."""

    def __call__(self, *arguments: Any) -> Any:
        try:
            result = CPUDispatcher.__call__(self, *arguments)
        except SystemError as error:
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__:
                cause = cause.__cause__
            raise cause from None
        # On a first call the error is dropped instead, and leaves a hole where an array should be.
        if type(result) is tuple and len(get_referents(result)) < len(result):
            raise KeyboardInterrupt
        return result


def kernel(function: Function) -> Function:
    """Compile on first call, release the GIL, and cache on disk where a folder is writable.

    Return no named tuple to Python: a Ctrl-C while Numba builds one crashes the process.
    """
    _name_apart(function)
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    dispatcher.__class__ = _Kernel
    # The cache key leaves out bounds checking, so checked runs must neither read nor fill it.
    if not numba.config.BOUNDSCHECK:
        with suppress(RuntimeError, OSError):
            dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call. It is inlined, and may not allocate arrays.

    Without reference counts, passing it an array costs no atomic operation.
    """
    _name_apart(function)
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(error_model="numpy", forceinline=True, **options)(function))
