"""Threads, forks, Ctrl-C and progress bars."""

import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastoutlier import FINFLO, LOF
from fastoutlier._parallel import Workers
from tests.interrupts import two_arrays

ROOT = Path(__file__).parents[1]
X = np.random.default_rng(0).normal(size=(8000, 12))
OTHER_PACKAGE = """
import numba
@numba.njit(cache=True)
def double(x): return 2 * x
@numba.vectorize(cache=True)
def halve(x): return x / 2"""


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
