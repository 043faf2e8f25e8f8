"""Threads, forks, Ctrl-C, the JIT cache and other processors."""

import multiprocessing
import os
import shutil
import signal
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
from fastoutlier._parallel import Workers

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


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timer signals")
def test_ctrl_c_at_any_moment_is_a_keyboard_interrupt():
    code = """
import signal, numpy as np, fastoutlier
from scipy import sparse
rng = np.random.default_rng(0)
X = rng.normal(size=(20_000, 3))
graph = sparse.coo_array((np.ones(50_000), rng.integers(5000, size=(2, 50_000))))
jobs = [lambda: fastoutlier.FINFLO().fit(X), lambda: fastoutlier.maximum_clique(graph + graph.T)]
signal.signal(signal.SIGALRM, signal.default_int_handler)
interrupts = 0
for job in jobs:
    job()
    for delay in rng.uniform(1e-4, 0.02, 100):
        try:
            signal.setitimer(signal.ITIMER_REAL, delay)
            for _ in range(200):
                job()
        except KeyboardInterrupt:
            interrupts += 1
print(interrupts)"""
    # Python itself drops the odd one, when it lands in a finaliser.
    assert int(python(code)) > 180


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


def test_no_writable_cache_folder(package_copy):
    blocker = package_copy / "fastoutlier" / "_kernels" / "search" / "__pycache__"
    blocker.touch()  # a file where the folder would go stops even root
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocker))
    assert [python(SHORTEN, package_copy, **homes) for _ in range(2)] == ["1 0", "1 0"]


AWKWARD_INPUTS = """
from tests.awkward import check
for seed in range(60):
    check(seed)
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
