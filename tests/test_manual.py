"""The manual's examples run, and its API reference is current."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import fastoutlier

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {page.name: EXAMPLE.findall(page.read_text("utf-8")) for page in PAGES}


@pytest.mark.parametrize("page", [page for page, blocks in EXAMPLES.items() if blocks])
def test_the_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    # A file, since Dask's worker processes import the main script again.
    script = tmp_path / "examples.py"
    script.write_text("\n".join([*EXAMPLES[page], "reached_the_end = True"]), "utf-8")
    try:
        assert runpy.run_path(str(script), run_name="__main__")["reached_the_end"]
    finally:
        plt.close("all")


def test_the_api_reference_is_current():
    written = (ROOT / "docs" / "api.md").read_text("utf-8")
    generated = runpy.run_path(str(ROOT / "scripts" / "write_api.py"))["page"]()
    assert written == generated, "Run python scripts/write_api.py."
    assert set(fastoutlier.__all__) <= set(re.findall(r"^### (\w+)$", written, re.MULTILINE))
