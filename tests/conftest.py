import json
import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# Hypothesis also tries constants from whichever of our modules are loaded, which would make a
# test's examples depend on the tests that ran before it.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture(scope="module")
def data_folder():
    """The folder of public data sets; tests that need it are skipped without one."""
    folder = os.environ.get("FASTOUTLIER_DATA")
    if not folder:
        pytest.skip("FASTOUTLIER_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="module")
def cases():
    """Small examples with known values."""
    return json.loads((Path(__file__).parent / "cases.json").read_text())


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_interrupts():
    """A shell's background job starts with Ctrl-C ignored, and so would its children."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
