"""What a user's type checker sees."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import fastoutlier


def test_top_level_names_have_their_real_types(tmp_path):
    pytest.importorskip("mypy")
    lines = ["import fastoutlier"]
    for name in fastoutlier.__all__:
        home = getattr(fastoutlier, name).__module__
        lines += [f"import {home}", f"reveal_type(fastoutlier.{name})"]
        lines += [f"reveal_type({home}.{name})"]
    # Reading the dependencies too would take most of the time.
    options = ["--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent"]
    options += ["--config-file=", f"--cache-dir={tmp_path}"]
    result = subprocess.run(
        [sys.executable, "-m", "mypy", *options, "-c", "\n".join(lines)],
        cwd=Path(fastoutlier.__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    types = re.findall(r'Revealed type is "(.*)"', result.stdout)
    assert len(types) == 2 * len(fastoutlier.__all__)
    assert types[::2] == types[1::2]
    assert "Any" not in types
