"""Make the pictures of docs/drawing.md by running its examples, which save them."""

import contextlib
import re
import shutil
import tempfile
from pathlib import Path

PICTURES = Path(__file__).resolve().parent


def main():
    page = (PICTURES.parent / "drawing.md").read_text(encoding="utf-8")
    examples = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec(examples, {})
        for picture in Path().glob("*.svg"):
            shutil.copy(picture, PICTURES)


if __name__ == "__main__":
    main()
