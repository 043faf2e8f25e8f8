"""When kernels compile, and their cache."""

import shutil
from pathlib import Path

import llvmlite.binding as llvm
import numba
import numpy as np
import pytest

import fastoutlier
from fastoutlier._kernels.jit import compiled, helper
from fastoutlier._kernels.search import walk
from tests.test_runtime import OTHER_PACKAGE, python


def test_importing_compiles_nothing():
    code = """
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    from fastoutlier import *
print(len(recorder.buffer))"""
    assert python(code) == "0"


@pytest.fixture
def package_copy(tmp_path):
    source = Path(fastoutlier.__file__).parent
    shutil.copytree(source, tmp_path / "fastoutlier", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


SHORTEN = """
import numpy as np
from fastoutlier._kernels.search.lists import Lists, shortened_stops
lists = Lists(np.array([0]), np.array([3]), np.arange(3, dtype="i4"), np.array([1, 1.5, 9]))
print(shortened_stops(lists, 1)[0], sum(shortened_stops.stats.cache_hits.values()))"""


def test_editing_an_imported_kernel_file_renews_the_cache(package_copy):
    assert [python(SHORTEN, package_copy) for _ in range(2)] == ["1 0", "1 1"]
    imported = package_copy / "fastoutlier" / "_kernels" / "search" / "distance.py"
    imported.write_text(imported.read_text().replace("TIE = 1 + 1e-9", "TIE = 2.0"))
    assert python(SHORTEN, package_copy) == "2 0"


NESTED = {
    "outer": "from fastoutlier._kernels.middle.part import middle\n"
    "@kernel\ndef outer(): return middle() + 100",
    "middle": "from fastoutlier._kernels.inner.part import inner\n"
    "@kernel\ndef middle(): return inner() + 10",
    "inner": "@helper\ndef inner(): return 1",
}
CALL_OUTER = """
from fastoutlier._kernels.outer.part import outer
print(outer(), sum(outer.stats.cache_hits.values()))"""


def test_editing_a_callee_two_folders_away_recompiles_its_callers(package_copy):
    kernels = package_copy / "fastoutlier" / "_kernels"
    for name, source in NESTED.items():
        (kernels / name).mkdir()
        (kernels / name / "__init__.py").touch()
        (kernels / name / "part.py").write_text(
            f"from fastoutlier._kernels.jit import helper, kernel\n{source}\n"
        )
    assert [python(CALL_OUTER, package_copy) for _ in range(2)] == ["111 0", "111 1"]
    inner = kernels / "inner" / "part.py"
    inner.write_text(inner.read_text().replace("return 1", "return 1 + 1"))
    assert python(CALL_OUTER, package_copy) == "112 0"


def test_no_writable_cache_folder(package_copy):
    blocker = package_copy / "fastoutlier" / "_kernels" / "search" / "__pycache__"
    blocker.touch()  # a file where the folder would go stops even root
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocker))
    assert [python(SHORTEN, package_copy, **homes) for _ in range(2)] == ["1 0", "1 0"]


DAMAGES = {
    "empty": lambda data: b"",
    "cut": lambda data: data[: len(data) // 2],
    "garbled": lambda data: b"cno_such_module\nname\n.",
}
CALL_OTHER = """
from fastoutlier._kernels.jit import like_our_kernels
with like_our_kernels():
    from other import double, halve
    print(double(halve(1)), sum(double.stats.cache_hits.values()))"""


@pytest.mark.parametrize(
    ("suffix", "damage"), [("nbi", "empty"), ("nbi", "cut"), ("nbi", "garbled"), ("nbc", "cut")]
)
def test_a_damaged_cache_file_is_replaced(tmp_path, suffix, damage):
    (tmp_path / "other.py").write_text(OTHER_PACKAGE)
    code = f"import sys; sys.path.append({str(tmp_path)!r}){SHORTEN}{CALL_OTHER}"
    python(code, NUMBA_CACHE_DIR=str(tmp_path))
    for file in tmp_path.rglob(f"*.{suffix}"):
        file.write_bytes(DAMAGES[damage](file.read_bytes()))
    runs = [python(code, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert runs == ["1 0\n1.0 0", "1 1\n1.0 1"]


def test_disabling_the_jit_leaves_our_kernels_compiled_and_the_users_code_not(tmp_path):
    (tmp_path / "other.py").write_text(OTHER_PACKAGE)
    code = f"""import sys; sys.path.append({str(tmp_path)!r}){CALL_OTHER}
import numba, numpy
from fastoutlier import *
print(maximum_clique(numpy.ones((3, 3))), type(numba.njit(lambda: 0)).__name__)"""
    printed = python(code, NUMBA_DISABLE_JIT="1", NUMBA_CACHE_DIR=str(tmp_path))
    assert printed == "1.0 0\n[0 1 2] function"


def test_each_processor_has_cache_files_of_its_own(tmp_path):
    for name in "generic", llvm.get_host_cpu_name():
        python(SHORTEN, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES="")
    assert len(list(tmp_path.rglob("*shortened_stops*.nbi"))) == 2


@pytest.mark.parametrize(
    "change",
    [
        "del caching.IndexDataCacheFile",
        "del caching.Cache._index_key",
        "caching.Cache.__init__ = lambda self, function, more: None",
        "caching.Cache._save_overload = caching.Cache._load_overload = lambda self: None",
    ],
)
def test_a_numba_with_other_internals_runs_without_a_cache(tmp_path, change):
    code = f"from numba.core import caching; {change}{SHORTEN}"
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)) == "1 0"
    assert not list(tmp_path.rglob("*.nbi"))


def test_a_helper_is_compiled_once_for_all_constants():
    double = helper(lambda x: 2 * x)
    assert compiled()(lambda x: double(1) + double(2) + double(x))(3) == 12
    assert len(double.signatures) == 1


def test_the_rehearsed_walk_is_the_one_that_a_fit_needs(monkeypatch):
    seen = []

    def noting(*arguments):
        seen.append(tuple(map(numba.typeof, arguments)))
        return original(*arguments)

    original = walk.walk
    monkeypatch.setattr(walk, "walk", noting)
    monkeypatch.setattr("fastoutlier.index.tree.walk", noting)
    walk.rehearse_walk()
    fastoutlier.LOF().fit(np.random.default_rng(0).normal(size=(2000, 3)))
    assert seen[0] == seen[1]


@pytest.mark.parametrize(("rehearsal", "printed"), [("run", "1 1"), ("fail", "1 0")])
def test_another_process_compiles_ahead(tmp_path, rehearsal, printed):
    (tmp_path / "other.py").write_text(f"def run(): exec({SHORTEN!r})\ndef fail(): 1 / 0")
    code = f"""import sys; sys.path.append({str(tmp_path)!r}); import other
from fastoutlier._kernels.ahead import compile_ahead
from fastoutlier._kernels.search.lists import shortened_stops
compile_ahead(shortened_stops, other.{rehearsal}){SHORTEN}"""
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)) == printed
