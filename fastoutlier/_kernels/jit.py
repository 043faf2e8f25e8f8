"""The JIT options of every kernel, and a disk cache that cannot run stale code.

No other file imports from `numba.core`, which may change with any release.
"""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from gc import get_referents
from importlib.util import find_spec
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
import numba
from llvmlite.binding import get_process_triple
from numba.core import cgutils as cgutils
from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.np.ufunc import ufuncbuilder

Function = TypeVar("Function", bound=Callable[..., Any])

_KERNEL_IMPORT = re.compile(rb"^from (fastoutlier\._kernels[\w.]+) import", re.MULTILINE)
_FEATURES = numba.config.CPU_FEATURES
_FEATURES = get_host_cpu_features() if _FEATURES is None else _FEATURES
_BYTE_DOT = """define i32 @dot(<16 x i8> %a, <16 x i8> %b) {
    %x = sext <16 x i8> %a to <16 x i32>
    %y = sext <16 x i8> %b to <16 x i32>
    %products = mul <16 x i32> %x, %y
    %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
    ret i32 %sum
}"""


def target_has(feature: str) -> bool:
    # LLVM lists few of an Arm processor's features, and none of Apple's. It goes by their names.
    if get_process_triple().startswith(("aarch64", "arm64")):
        return feature == "neon" or (feature == "dotprod" and "sdot" in _assembly(_BYTE_DOT))
    return f"+{feature}" in _FEATURES.split(",")


def _assembly(code: str) -> str:
    """What the kernels' target makes of this LLVM code."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name = llvm.get_host_cpu_name() if numba.config.CPU_NAME is None else numba.config.CPU_NAME
    machine = llvm.Target.from_triple(get_process_triple()).create_target_machine(name, _FEATURES)
    return str(machine.emit_assembly(llvm.parse_assembly(code)))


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


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Change one of Numba's globals for a while, but never under another thread's compilation."""
    with global_compiler_lock:
        before = getattr(owner, name)
        setattr(owner, name, value)
    try:
        yield
    finally:
        with global_compiler_lock:
            setattr(owner, name, before)


def _jit_enabled() -> AbstractContextManager[None]:
    """NUMBA_DISABLE_JIT is for the user's own code. Ours has intrinsics, which Python can't run."""
    return _replaced(numba.config, "DISABLE_JIT", 0)


class _CacheFile(IndexDataCacheFile):
    """A damaged file counts as missing, so the next save replaces it."""

    def _load_index(self) -> Any:
        with suppress(Exception):  # unpickling may raise anything
            return super()._load_index()
        return {}

    def _load_data(self, name: str) -> Any:
        with suppress(Exception):
            return super()._load_data(name)
        return None


class _Cache(FunctionCache):
    """Numba's cache, where a fault of the disk costs a compilation and no more."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CacheFile(self._cache_path, *self._name_and_stamp(function))

    @classmethod
    def where_writable(cls, function: Callable[..., Any]) -> Any:
        with suppress(RuntimeError, OSError):
            return cls(function)
        return NullCache()

    def _name_and_stamp(self, function: Callable[..., Any]) -> tuple[str, Any]:
        return self._impl.filename_base, self._impl.locator.get_source_stamp()

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


class _KernelCache(_Cache):
    """Numba's cache by itself misses edits to a callee in another file."""

    def _name_and_stamp(self, function: Callable[..., Any]) -> tuple[str, Any]:
        sources = [_source_digest(part.__module__) for part in _parts(function)]
        digest = hashlib.sha256("".join(sources).encode()).hexdigest()
        # In the file's name, so that an index of other code is never even unpickled.
        return f"{self._impl.filename_base}-{digest[:16]}", digest

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        # Numba would add a pickle of the enclosed helpers, which differs in every process.
        return sig, codegen.magic_tuple()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import its whole compiler, which cached code doesn't need.
        rtsys.initialize(target_context)
        loaded = self._load_overload(sig, target_context)
        # Processes that save at the same moment can take one file name for two signatures.
        return loaded if loaded is not None and loaded.signature.args == tuple(sig) else None


@contextmanager
def like_our_kernels() -> Iterator[None]:
    """Import and run another package's Numba code: always compiled, and cached where it can be."""
    with (
        _jit_enabled(),
        _replaced(numba.core.dispatcher, "FunctionCache", _Cache.where_writable),
        _replaced(ufuncbuilder, "FunctionCache", _Cache.where_writable),
    ):
        yield


class _Kernel(CPUDispatcher):
    """Handing arrays back runs Python code, where a pending Ctrl-C turns into a SystemError."""

    def compile(self, sig: Any) -> Any:
        # NumPy's functions are compiled along with their caller, and heed the setting too.
        with global_compiler_lock, _jit_enabled():
            return super().compile(sig)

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


def compiled(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit`, whatever NUMBA_DISABLE_JIT says."""

    def decorate(function: Function) -> Function:
        with global_compiler_lock, _jit_enabled():
            return cast(Function, numba.njit(**options)(function))

    return decorate


def kernel(function: Function) -> Function:
    """Compile on first call, release the GIL, and cache on disk where a folder is writable.

    Return no named tuple to Python: a Ctrl-C while Numba builds one crashes the process.
    """
    _name_apart(function)
    dispatcher: Any = compiled(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    dispatcher.__class__ = _Kernel
    # The cache key leaves out bounds checking, so checked runs must neither read nor fill it.
    if not numba.config.BOUNDSCHECK:
        dispatcher._cache = _KernelCache.where_writable(function)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call. It is inlined, and may not allocate arrays.

    Without reference counts, passing it an array costs no atomic operation.
    """
    _name_apart(function)
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return compiled(error_model="numpy", forceinline=True, **options)(function)
