"""Redraw the pictures of docs/plots.md: run each example, and save it as the image that follows."""

import contextlib
import re
import shutil
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from playwright.sync_api import sync_playwright

PAGE = Path(__file__).resolve().parent.parent / "plots.md"
EXAMPLE = re.compile(r"```python\n(.*?)```\s+(?:!\[.*?\]\((.*?)\))?", re.DOTALL)


def photograph(replay, path):
    """The replay as Chromium shows it, a few frames in."""
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(device_scale_factor=1.5)
        page.set_content(replay.html())
        page.get_by_role("slider").evaluate(
            "s => { s.value = 4; s.dispatchEvent(new Event('input')) }"
        )
        page.locator(".mlp-replay").screenshot(path=path)


if __name__ == "__main__":
    plt.switch_backend("agg")
    names = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for source, image in EXAMPLE.findall(PAGE.read_text(encoding="utf-8")):
            exec(source, names)
            if image.endswith("replay.png"):
                photograph(names["replay"], PAGE.parent / image)
            elif image:
                plt.savefig(PAGE.parent / image, dpi=120)
            plt.close("all")
