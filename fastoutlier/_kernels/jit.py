"""The JIT options of every kernel.

No other file but `caching.py` imports from `numba.core`, which may change with any release.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from threading import Thread
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
import numba
from llvmlite.binding import get_process_triple
from numba.core import cgutils as cgutils
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary, get_host_cpu_features
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.np.ufunc import ufuncbuilder

Function = TypeVar("Function", bound=Callable[..., Any])

_NAME = llvm.get_host_cpu_name() if numba.config.CPU_NAME is None else numba.config.CPU_NAME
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
    machine = llvm.Target.from_triple(get_process_triple()).create_target_machine(_NAME, _FEATURES)
    return str(machine.emit_assembly(llvm.parse_assembly(code)))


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
        before = getattr(owner, name, None)
        setattr(owner, name, value)
    try:
        yield
    finally:
        with global_compiler_lock:
            setattr(owner, name, before)


def _jit_enabled() -> AbstractContextManager[None]:
    """NUMBA_DISABLE_JIT is for the user's own code. Ours has intrinsics, which Python can't run."""
    return _replaced(numba.config, "DISABLE_JIT", 0)


def _cache_for(function: Callable[..., Any], is_kernel: bool = False) -> Any:
    """No cache where no folder is writable, or where Numba's internals have changed."""
    with suppress(Exception):
        from fastoutlier._kernels.caching import Cache, KernelCache

        processor = f"{get_process_triple()} {_NAME} {_FEATURES}"
        if is_kernel:
            return KernelCache(function, processor, [part.__module__ for part in _parts(function)])
        return Cache(function, processor)
    return NullCache()


@contextmanager
def like_our_kernels() -> Iterator[None]:
    """Import and run another package's Numba code: always compiled, and cached where it can be."""
    with (
        _jit_enabled(),
        _replaced(numba.core.dispatcher, "FunctionCache", _cache_for),
        _replaced(ufuncbuilder, "FunctionCache", _cache_for),
    ):
        yield


class _HelperLibrary(JITCodeLibrary):
    """A helper's code. Its callers inline it, so it needs no machine code itself."""

    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()  # or its callers would run up to 6% slower
        if not hasattr(self, "_shared_module"):  # which is what Numba links into the callers
            return
        self._shared_module = self._final_module.clone()
        for function in self._final_module.functions:
            if not function.is_declaration:
                if function.linkage == llvm.Linkage.external:
                    self._shared_module.get_function(function.name).linkage = "linkonce_odr"
                function.linkage = "available_externally"


class _HelperCompiler(Compiler):
    def define_pipelines(self) -> Any:
        with suppress(AttributeError, TypeError):  # then Numba makes its usual library
            state = self.state
            state.library = _HelperLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        return super().define_pipelines()


class _Callee(CPUDispatcher):
    """Numba would compile it anew for each constant that a caller passes."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        return super().get_call_template(tuple(map(numba.types.unliteral, args)), kws)


@contextmanager
def _no_collection() -> Iterator[None]:
    """The compiler makes so many objects that looking for cycles among them slows it."""
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Kernel(_Callee):
    """Handing arrays back runs Python code, where a pending Ctrl-C turns into a SystemError."""

    ahead: Thread | None = None  # it ends once another process has compiled this kernel

    def is_cold(self) -> bool:
        """Whether it has a disk cache, and nothing is compiled, there or here, or on its way."""
        if self.overloads or self.ahead or not is_cached(self):
            return False
        return self._cache.is_empty()

    def compile(self, sig: Any) -> Any:
        if self.ahead:
            self.ahead.join()
        # NumPy's functions are compiled along with their caller, and heed the setting too.
        with global_compiler_lock, _jit_enabled(), _no_collection():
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
        if type(result) is tuple and len(gc.get_referents(result)) < len(result):
            raise KeyboardInterrupt
        return result


def is_cached(kernel: Any) -> bool:
    """Whether what it compiles is kept on disk."""
    return not isinstance(kernel._cache, NullCache)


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
        dispatcher._cache = _cache_for(function, is_kernel=True)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call. It is inlined, and may not allocate arrays.

    Without reference counts, passing it an array costs no atomic operation.
    """
    _name_apart(function)
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    dispatcher = compiled(
        error_model="numpy", forceinline=True, pipeline_class=_HelperCompiler, **options
    )(function)
    dispatcher.__class__ = _Callee
    return dispatcher
