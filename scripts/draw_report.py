"""Draws docs/images/report.png from the I-94 traffic file. It needs Chromium and the test extra."""

import argparse
import shutil
from pathlib import Path

import pandas as pd
from PIL import Image
from playwright.sync_api import sync_playwright

from fastoutlier import AutoDetector, report


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="i94.csv.gz")
    table = pd.read_csv(parser.parse_args().file, keep_default_na=False)
    page, picture = Path("build/i94.html").resolve(), "docs/images/report.png"
    page.parent.mkdir(exist_ok=True)
    report(AutoDetector().fit(table), table).save(page)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1000, "height": 700})
        tab.goto(page.as_uri())
        last = tab.locator("#causes li").nth(4).bounding_box()
        clip = {"x": 0, "y": 0, "width": 1000, "height": last["y"] + last["height"]}
        tab.screenshot(path=picture, clip=clip, full_page=True)
    Image.open(picture).quantize(128).save(picture, optimize=True)


if __name__ == "__main__":
    main()
