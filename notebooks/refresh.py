"""Run the lessons and store their outputs: `python notebooks/refresh.py [NOTEBOOK ...]`."""

import base64
import io
import os
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

LESSONS = sorted(Path(__file__).parent.glob("*.ipynb"))


def execute(path: Path, folder: Path) -> nbformat.NotebookNode:
    """The notebook with fresh outputs, from a run in this folder."""
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(notebook, timeout=300, record_timing=False, coalesce_streams=True)
    # A progress bar would be stored as output, and another backend would store no pictures.
    environment = {**os.environ, "TQDM_DISABLE": "1"}
    environment.pop("MPLBACKEND", None)
    return client.execute(cwd=str(folder), env=environment)


def shrink_pictures(notebook: nbformat.NotebookNode) -> None:
    """Store each PNG with a palette, at about a third of the size."""
    for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
        if "image/png" in output.get("data", {}):
            picture = Image.open(io.BytesIO(base64.b64decode(output.data["image/png"])))
            small = io.BytesIO()
            picture.convert("RGB").quantize().save(small, "png")
            output.data["image/png"] = base64.b64encode(small.getvalue()).decode()


if __name__ == "__main__":
    for lesson in map(Path, sys.argv[1:] or LESSONS):
        notebook = execute(lesson, lesson.parent)
        shrink_pictures(notebook)
        nbformat.write(notebook, lesson)
        print(lesson.name)
