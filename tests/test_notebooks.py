"""The lessons run as they stand, and are stored with their pictures."""

import re

import nbformat
import pytest

from notebooks.refresh import LESSONS, execute

each_lesson = pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def kinds_of_output(notebook):
    """For each cell, the streams that it prints to and the formats that it displays."""
    return [
        [output.get("name") or sorted(output.data) for output in cell.outputs]
        for cell in code_cells(notebook)
    ]


@each_lesson
def test_runs_without_warnings_and_shows_what_is_stored(lesson, tmp_path):
    fresh = execute(lesson, tmp_path)
    outputs = [output for cell in code_cells(fresh) for output in cell.outputs]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert kinds_of_output(fresh) == kinds_of_output(nbformat.read(lesson, as_version=4))


@each_lesson
def test_is_stored_in_order_with_pictures_and_without_local_paths(lesson):
    cells = code_cells(nbformat.read(lesson, as_version=4))
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    text = lesson.read_text(encoding="utf-8")
    assert '"image/' in text
    assert not re.findall(r"site-packages|ipykernel_\d+|[\s\"'(]/(?:home|Users|tmp|var)/", text)
    assert len(text) < 600_000
