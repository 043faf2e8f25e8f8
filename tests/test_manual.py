"""The manual's examples run, its links lead somewhere, and its API reference is current."""

import re
import runpy
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from click.testing import CliRunner

import fastoutlier
from fastoutlier.cli.main import commands

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# A comment that is just a number, a list or a string is the value of its line.
CLAIM = re.compile(r'^(\S.*)  # (\d+|\[.*\]|".*")$', re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def as_python(language, block):
    if language == "python":
        return CLAIM.sub(r"assert_equal(\1, \2)", block)
    lines = block.splitlines() if language == "sh" else []
    return "\n".join(f"command({line!r})" for line in lines if line.startswith("fastoutlier "))


def program_of(page):
    return "\n".join(as_python(*block) for block in BLOCK.findall(page.read_text("utf-8"))).strip()


def command(line):
    result = CliRunner().invoke(commands, shlex.split(line, comments=True)[1:])
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("page", filter(program_of, PAGES), ids=lambda page: page.name)
def test_the_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    # A file, since Dask's worker processes import the main script again.
    script = tmp_path / "examples.py"
    lines = ["from numpy.testing import assert_equal", program_of(page), "reached_the_end = True"]
    script.write_text("\n".join(lines), "utf-8")
    try:
        assert runpy.run_path(str(script), {"command": command}, "__main__")["reached_the_end"]
    finally:
        plt.close("all")


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.is_file(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)$", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_api_reference_is_current():
    written = (ROOT / "docs" / "api.md").read_text("utf-8")
    generated = runpy.run_path(str(ROOT / "scripts" / "write_api.py"))["page"]()
    assert written == generated, "Run python scripts/write_api.py."
    assert set(fastoutlier.__all__) <= set(re.findall(r"^### (\w+)$", written, re.MULTILINE))
