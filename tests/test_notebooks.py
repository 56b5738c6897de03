"""The lessons run in any order, their exercises can be done, and they are stored with pictures."""

import re
import symtable
from collections import Counter

import nbformat
import pytest

from notebooks.refresh import LESSONS, execute

SOLUTIONS = LESSONS[0].with_name("solutions.md").read_text(encoding="utf-8")


def code_cells(lesson):
    return [cell for cell in nbformat.read(lesson, as_version=4).cells if cell.cell_type == "code"]


def solutions(lesson):
    """For each exercise, the cells to run: the lesson's if they are edited, then the answer."""
    text = SOLUTIONS.split("\n## ")[LESSONS.index(lesson) + 1]
    for answer in re.split(r"^\*\*\d\.\*\*", text, flags=re.MULTILINE)[1:]:
        edits = re.findall(r"^-(.*)\n\+(.*)$", answer, re.MULTILINE)
        sources = [cell.source for cell in code_cells(lesson)] if edits else []
        for old, new in edits:
            assert any(old in source for source in sources)
            sources = [source.replace(old, new) for source in sources]
        yield [*sources, re.search(r"```python\n(.*?)```", answer, re.DOTALL)[1]]


@pytest.fixture(scope="module", params=LESSONS, ids=lambda lesson: lesson.stem)
def lesson(request):
    return request.param


def shown(cell):
    return [output.get("text") or output.data for output in cell.outputs]


def kinds_of_output(cells):
    """For each cell, the streams that it prints to and the formats that it displays."""
    return [[out.get("name") or sorted(out.data) for out in cell.outputs] for cell in cells]


def test_run_all_then_rerun_each_cell_then_do_the_exercises(lesson, tmp_path):
    stored, answers = code_cells(lesson), list(solutions(lesson))
    exercises = nbformat.read(lesson, as_version=4).cells[-1].source
    assert len(answers) == len(re.findall(r"^\d\. ", exercises, re.MULTILINE)) > 0

    sources = [cell.source for cell in stored]
    sources += sources[::-1] + [source for answer in answers for source in answer]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    cells = execute(notebook, tmp_path).cells
    first, again = cells[: len(stored)], cells[len(stored) : 2 * len(stored)][::-1]
    assert [out.text for cell in cells for out in cell.outputs if out.get("name") == "stderr"] == []
    assert kinds_of_output(first) == kinds_of_output(stored), "run notebooks/refresh.py"
    assert [a.source for a, b in zip(first, again, strict=True) if shown(a) != shown(b)] == []


def global_names(table):
    names = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_global()}
    return names.union(*map(global_names, table.get_children()))


def test_a_name_that_cells_share_is_set_by_only_one(lesson):
    setters, shared = Counter(), set()
    for cell in code_cells(lesson):
        table = symtable.symtable(cell.source, lesson.name, "exec")
        own = {s.get_name() for s in table.get_symbols() if s.is_assigned() or s.is_imported()}
        setters.update(own)
        shared |= global_names(table) - own
    assert [name for name in shared if setters[name] > 1] == []


def test_is_stored_in_order_and_without_local_paths(lesson):
    cells = code_cells(lesson)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    text = lesson.read_text(encoding="utf-8")
    assert not re.findall(r"site-packages|ipykernel_\d+|[\s\"'(]/(?:home|Users|tmp|var)/", text)
    assert len(text) < 600_000


def test_every_picture_shows_untrusted_and_has_a_text_alternative(lesson):
    displays = [out.data for cell in code_cells(lesson) for out in cell.outputs if "data" in out]
    assert all("text/html" in data for data in displays if "image/" in " ".join(data))
    images = re.findall(r"<img [^>]*>", "".join(data.get("text/html", "") for data in displays))
    assert images and all(re.search(r'alt="[^"]{30,}"', image) for image in images)
