import shlex

import pytest
from click.testing import CliRunner

from fastoutlier.cli.main import commands


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs the command in an empty folder. With `fails`, it must give a short error."""
    monkeypatch.chdir(tmp_path)

    def run(command, fails=False, stdin=None):
        result = CliRunner().invoke(commands, shlex.split(command), stdin, catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        if fails:
            assert len(result.stderr.splitlines()) == 1
        return result

    return run
