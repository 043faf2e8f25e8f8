"""A disk cache that cannot run stale code. Whatever goes wrong costs a compilation and no more.

Importing this fails where Numba's classes are not the ones that it was written for.
"""

import hashlib
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

_KERNEL_IMPORT = re.compile(rb"^from (fastoutlier\._kernels[\w.]+) import", re.MULTILINE)

# An override that Numba no longer calls would fail in silence, and might let stale code in.
if not (
    {"_index_key", "_load_overload", "load_overload", "save_overload"} <= {*dir(FunctionCache)}
    and hasattr(IndexDataCacheFile, "_load_index")
):
    raise ImportError("Numba's cache has changed.")


@cache
def _source_digest(module: str) -> str:
    """A hash of a kernel module's source and of every kernel module that it imports."""
    spec: Any = find_spec(module)
    source = spec.loader.get_data(spec.origin)
    imported = "".join(_source_digest(name.decode()) for name in _KERNEL_IMPORT.findall(source))
    return hashlib.sha256(source + imported.encode()).hexdigest()


class _CacheFile(IndexDataCacheFile):
    """A damaged file counts as missing, so the next save replaces it."""

    def _load_index(self) -> Any:
        with suppress(Exception):  # unpickling may raise anything
            return super()._load_index()
        return {}


class Cache(FunctionCache):
    """Numba's, under a name of its own for each processor.

    Machines that share a folder would otherwise take one file for two processors' code.
    """

    def __init__(self, function: Callable[..., Any], processor: str, stamp: Any = None) -> None:
        super().__init__(function)
        self.__dict__.pop("_cache_file")  # raises if Numba keeps it elsewhere
        # A kernel's stamp is in the name, so that an index of other code is never even unpickled.
        digest = hashlib.sha256(f"{processor} {stamp}".encode()).hexdigest()
        self._stem = f"{self._impl.filename_base}-{digest[:16]}"
        stamp = stamp or self._impl.locator.get_source_stamp()
        self._cache_file = _CacheFile(self._cache_path, self._stem, stamp)

    def is_empty(self) -> bool:
        return not Path(self._cache_path, f"{self._stem}.nbi").exists()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(Exception):
            return super().load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


class KernelCache(Cache):
    """Numba's cache by itself misses edits to a callee in another file."""

    def __init__(
        self, function: Callable[..., Any], processor: str, modules: Iterable[str]
    ) -> None:
        super().__init__(function, processor, "".join(map(_source_digest, modules)))

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        # Numba would add a pickle of the enclosed helpers, which differs in every process.
        return sig, codegen.magic_tuple()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(Exception):
            # Numba would first import its whole compiler, which cached code doesn't need.
            rtsys.initialize(target_context)
            loaded = self._load_overload(sig, target_context)
            # Processes that save at the same moment can take one file name for two signatures.
            if loaded is not None and loaded.signature.args == tuple(sig):
                return loaded
        return None
