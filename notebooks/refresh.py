"""Run the lessons and store their outputs: `python notebooks/refresh.py [NOTEBOOK ...]`."""

import os
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

LESSONS = sorted(Path(__file__).resolve().parent.glob("*.ipynb"))


def execute(notebook: nbformat.NotebookNode, folder: Path) -> nbformat.NotebookNode:
    """The notebook with fresh outputs, from a run in this folder."""
    client = NotebookClient(notebook, timeout=300, record_timing=False, coalesce_streams=True)
    # A progress bar would be stored as output, and another backend would store no pictures.
    environment = {**os.environ, "TQDM_DISABLE": "1"}
    environment.pop("MPLBACKEND", None)
    return client.execute(cwd=str(folder), env=environment)


if __name__ == "__main__":
    for lesson in map(Path, sys.argv[1:] or LESSONS):
        nbformat.write(execute(nbformat.read(lesson, as_version=4), lesson.parent), lesson)
        print(lesson.name)
