"""Threads, forks, Ctrl-C, the JIT cache and other processors."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastoutlier
from fastoutlier import FINFLO, LOF
from fastoutlier._kernels.jit import target_has
from fastoutlier._kernels.search.byte_products import PRODUCTS
from fastoutlier._parallel import Workers
from tests.interrupts import two_arrays

ROOT = Path(__file__).parents[1]
X = np.random.default_rng(0).normal(size=(8000, 12))


def python(code, cwd=ROOT, **environment):
    result = subprocess.run(
        [sys.executable, "-c", code],
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def scores(_=None):
    return FINFLO(n_jobs=3).fit(X).outlier_scores_


def test_concurrent_callers():
    model = FINFLO(n_jobs=3).fit(X)
    with ThreadPoolExecutor(4) as pool:
        fits, batches = pool.map(scores, range(4)), pool.map(model.score_samples, [X + 0.1] * 4)
    for fit, batch in zip(fits, batches, strict=True):
        assert_array_equal(fit, model.outlier_scores_)
        assert_array_equal(batch, model.score_samples(X + 0.1))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child():
    expected = scores()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(scores).get(120), expected)


@pytest.mark.parametrize("in_caller", [True, False])
def test_a_failure_on_any_thread_abandons_the_waiting_tasks(in_caller):
    done, both_started = [], threading.Barrier(2)

    def work(task):
        if task < 2:
            both_started.wait(60)
        if (threading.current_thread() is threading.main_thread()) == in_caller:
            raise IndexError("from a task")
        done.append(time.sleep(0.01))

    with pytest.raises(IndexError, match="from a task"):
        Workers(2).map(work, range(10_000))
    assert len(done) < 9_000


def test_nested_steps_keep_their_order():
    def inner(a):
        return Workers(3).map(lambda b: a * b, range(20))

    assert_array_equal(Workers(3).map(inner, range(30)), np.outer(range(30), range(20)))


def test_ctrl_c_pending_when_a_kernel_returns_arrays_is_a_keyboard_interrupt():
    for _ in range(2):  # a kernel's first call hands arrays back in another way
        with pytest.raises(KeyboardInterrupt):
            two_arrays(True)
        assert_array_equal(two_arrays(False), [[0, 0, 0], [1, 1, 1]])


@pytest.mark.parametrize("job", ["fit", "clique"])
def test_ctrl_c_at_any_call_is_a_keyboard_interrupt(job):
    # In a process of its own, since the fault to fear is a crash or a lock left held.
    interrupts = python(f"from tests import interrupts; print(interrupts.at_every_call({job!r}))")
    assert int(interrupts) > 50


def test_progress_is_shown_only_on_request(capsys):
    LOF().fit(X)
    assert capsys.readouterr().err == ""
    LOF(progress=True).fit(X)
    assert "100%" in capsys.readouterr().err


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
OTHER_PACKAGE = """
import numba
@numba.njit(cache=True)
def double(x): return 2 * x
@numba.vectorize(cache=True)
def halve(x): return x / 2"""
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


AWKWARD_INPUTS = """
from tests.awkward import check
for seed in range(60):
    check(seed, ["INFLO"])  # which takes both kinds of search
print("same")"""


@pytest.mark.parametrize(("cpu", "features"), [("generic", ""), ("haswell", "+avx2,+fma,+bmi2")])
def test_plainer_processors(cpu, features, tmp_path):
    if features and not target_has("avx512bw"):
        pytest.skip("this processor either is an AVX2 target already, or cannot run one")
    settings = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    assert python(AWKWARD_INPUTS, NUMBA_CACHE_DIR=str(tmp_path), **settings) == "same"


@pytest.mark.skipif(target_has("avx512bw"), reason="every other test runs these shapes")
def test_the_tile_shapes_of_avx_512(tmp_path):
    pretend = "from fastoutlier._kernels import jit; jit._FEATURES += ',+avx512bw'"
    assert python(pretend + AWKWARD_INPUTS, NUMBA_CACHE_DIR=str(tmp_path)) == "same"


@pytest.mark.skipif(PRODUCTS.group == 4, reason="every other test runs this layout")
def test_the_byte_layout_of_vnni_and_arm(tmp_path):
    code = """from fastoutlier._kernels.search import byte_products as way
way.PRODUCTS = way.ByteProducts(group=4, rows=8)
from tests.awkward import check
for seed in range(6, 140, 7):  # the wide inputs
    check(seed, ["KNN"])
print("same")"""
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)) == "same"
