"""`fastoutlier warm-up`."""

import os

from click.testing import CliRunner

from fastoutlier.cli import warm_up
from fastoutlier.cli.main import commands
from tests.test_runtime import python


def test_a_warmed_part_compiles_nothing():
    result = CliRunner().invoke(commands, ["warm-up", "window"])
    assert (result.exit_code, result.output[:13]) == (0, "window: ready")
    code = """
import numpy as np
from numba.core import event
from fastoutlier import LOF, SlidingWindow
with event.install_recorder("numba:compile") as recorder:
    SlidingWindow(LOF(), 100).update(np.random.default_rng(1).normal(size=(150, 3)))
print(len(recorder.buffer))"""
    assert python(code) == "0"


def test_it_fails_without_a_cache(monkeypatch):
    monkeypatch.setattr(warm_up, "is_cached", lambda kernel: False)
    result = CliRunner().invoke(commands, ["warm-up"])
    assert result.exit_code == 1
    assert "NUMBA_CACHE_DIR" in result.output


def test_a_part_that_fails_is_named(monkeypatch):
    monkeypatch.setitem(warm_up.PARTS, "flows", os.getenv)  # which wants an argument
    result = CliRunner().invoke(commands, ["warm-up", "flows"])
    assert result.exit_code == 1
    assert "getenv failed: TypeError" in result.output
