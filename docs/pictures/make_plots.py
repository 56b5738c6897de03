"""Redraw the pictures of docs/plots.md: run each example, and save it as the image that follows."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

PAGE = Path(__file__).parent.parent / "plots.md"
EXAMPLE = re.compile(r"```python\n(.*?)```\s+!\[.*?\]\((.*?)\)", re.DOTALL)

if __name__ == "__main__":
    plt.switch_backend("agg")
    names = {}
    for source, image in EXAMPLE.findall(PAGE.read_text(encoding="utf-8")):
        exec(source, names)
        plt.savefig(PAGE.parent / image, dpi=120)
        plt.close("all")
