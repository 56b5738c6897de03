"""The API reference misses no public name, and shows docstrings as they were typed."""

import importlib
import inspect
import re
from pathlib import Path

import pytest
from docutils.core import publish_doctree
from docutils.nodes import subscript

from docs.site import reference
from docs.site.docstrings import converted

ROOT = Path(__file__).parent.parent
# The architecture alone shows internal modules.
GUIDES = [ROOT / "README.md", *set(ROOT.glob("docs/*.md")) - {ROOT / "docs/architecture.md"}]
MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in GUIDES)
PAGES = reference.pages()


def is_described(module, name):
    entry = rf"^\.\. py:\w+:: {name}\b|^``.*\b{name}``|^``{name}``"
    return f"{module}.{name}" in PAGES or re.search(entry, PAGES.get(module, ""), re.MULTILINE)


@pytest.mark.parametrize("name", PAGES)
def test_every_exported_name_has_an_entry_and_a_docstring(name):
    module = importlib.import_module(name)
    names = [each for each in getattr(module, "__all__", dir(module)) if each[0] != "_"]
    assert [each for each in names if not is_described(name, each)] == []
    values = {each: getattr(module, each) for each in names}
    ours = [each for each, value in values.items() if callable(value) and reference.is_ours(value)]
    assert [each for each in ours if not inspect.getdoc(values[each])] == []


def test_every_name_that_the_manual_uses_is_in_the_reference():
    used = {("autograd_core", name) for name in re.findall(r"\bag\.([a-zA-Z]\w*)", MANUAL)}
    used |= set(re.findall(r"\b(mlp|mlp\.plots)\.(\w+)\(", MANUAL))
    imports = re.findall(r"^from ((?:autograd_core|mlp)\S*) import ([\w, ]+)", MANUAL, re.MULTILINE)
    used |= {(module, name.split()[0]) for module, names in imports for name in names.split(",")}
    assert len(used) > 40 and [each for each in used if not is_described(*each)] == []


def test_methods_and_the_classes_of_results_are_described():
    for entry in "class:: Drawing", "method:: steps()", "class:: Steps", "method:: backward(":
        assert f".. py:{entry}" in PAGES["autograd_core"]


@pytest.mark.parametrize(
    "text",
    [
        "|A| / |diag(α)| + a*b*c, with n_paths and noise_ and x[1]_ and *args::",
        "1. A⁻¹ = J' J \\ <b> ** 2",
    ],
)
def test_a_formula_is_not_taken_for_markup(text):
    page = publish_doctree(converted(f"{text}\n\n`w`s and\nmore"))
    assert [paragraph.astext() for paragraph in page] == [text, "ws and more"]


def test_indices_become_subscripts():
    page = publish_doctree(converted("Σ_n J_nk z_(l-1) w_i², for max_iter"))
    assert [each.astext() for each in page.findall(subscript)] == ["n", "nk", "l-1", "i"]


def test_arguments_and_indented_formulas_keep_their_shape():
    page = publish_doctree(
        converted("Args:\n    x: One\n        two.\n    **rest: Three.\n\n    a *= b")
    )
    assert [each.tagname for each in page] == ["rubric", "definition_list", "literal_block"]
    assert page.astext().split() == ["Args", "x", "One", "two.", "**rest", "Three.", "a", "*=", "b"]
