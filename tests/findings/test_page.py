"""The page of a report, as text and in a browser."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

from fastoutlier import AutoDetector
from fastoutlier.findings.causes import Cause
from fastoutlier.findings.page import page_of
from fastoutlier.findings.report import report

NAME, CELL = "<img src=x onerror=alert(1)>", "</td><script>alert(2)</script>"


@pytest.fixture(scope="module")
def orders():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"amount": rng.normal(85, 10, 2000), "kg": rng.normal(20, 2, 2000)})
    table[NAME] = rng.choice([CELL, "shop"], 2000)
    table.loc[7, "amount"], table.loc[100:104, "kg"] = 1499, -999
    return AutoDetector().fit(table), table


@pytest.fixture
def tab():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no Chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        yield browser.new_page()
        browser.close()


def test_in_a_browser(orders, tab, tmp_path):
    found, path = report(*orders), tmp_path / "report.html"
    found.save(path)
    problems, requests = [], []
    for event in "console", "pageerror", "dialog":
        tab.on(event, lambda problem: problems.append(problem))
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto(path.as_uri())

    def column(nth):
        return tab.locator(f"#rows tbody tr:visible td:nth-child({nth})").all_inner_texts()

    assert tab.locator("h2").all_inner_texts() == ["Causes", "Rows", "Scores", "Columns"]
    assert tab.locator("#causes svg").count() == len(found.causes)
    assert column(1) == [str(name) for name in found.rows.index]
    amounts = sorted(column(6), key=float)
    tab.get_by_role("button", name="amount").click()
    assert column(6) == amounts
    tab.keyboard.press("Enter")
    assert column(6) == amounts[::-1]

    tab.select_option("#cause", str(found.rows.cause[100] + 1))
    assert sorted(column(1)) == ["100", "101", "102", "103", "104"]
    tab.locator("#causes a").nth(int(found.rows.cause[7])).press("Enter")
    assert tab.locator("#rows mark:visible").all_inner_texts() == ["1499"]
    tab.select_option("#cause", "")
    assert len(column(1)) == len(found.rows)

    assert CELL in column(8)
    assert tab.locator("#rows th").last.inner_text() == NAME
    assert (tab.locator("img").count(), tab.locator("script").count()) == (0, 1)
    assert problems == []
    assert requests == [path.as_uri()]


@pytest.mark.parametrize("n_rows", [0, 1, 50])
def test_nothing_flagged(orders, n_rows):
    detector, table = orders
    page = page_of(report(detector, table.iloc[np.argsort(detector.outlier_scores_)[:n_rows]]))
    assert "Nothing is flagged" in page
    assert re.findall("<h2.*>(.*)</h2>", page) == ["Scores", "Columns"]


def test_gaps_stray_words_and_new_labels(orders):
    rows = pd.DataFrame({"amount": ["85", "oops"], "kg": [20, None], NAME: ["shop", "fax"]})
    page = page_of(report(orders[0], rows))
    assert '<td data-key="">missing</td><td>(a new value)</td>' in page
    assert "<mark>oops</mark>" in page
    assert '="nan"' not in page


def test_long_texts_and_many_causes_stay_under_3_mb():
    rng, long = np.random.default_rng(0), "&" * 70
    table = pd.DataFrame({f"{long}{n}": rng.choice([long, long + "b"], 1500) for n in range(22)})
    table["x"] = rng.normal(size=1500)
    found = report(AutoDetector().fit(table), table.assign(x=1e6).rename(lambda n: f"{long}{n}"))
    found._flagged.reasons.sentences[:] = long * 100
    parts = np.split(np.arange(1500), range(1400, 1500))
    found._causes = [Cause("far", 22, rows, long * 100) for rows in parts]
    page = page_of(found)
    assert len(page.encode()) < 3_000_000
    assert {*map(int, re.findall(r'<tr data-group="(\d+)"', page))} == {*range(1, 51)}
    for left_off in "51 more causes, with 51 rows", "1,350 flagged rows", "3 columns":
        assert f"Left off: {left_off}" in page
