"""Machines on which pygraphviz is not installed, or lacks the system's libraries."""

import shutil
import sys

import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter

import autograd_core as ag
from autograd_core.drawing import rendering
from tests.drawing.lecture import network
from tests.drawing.reading import arrows, box, heading

ADVICE = "apt install graphviz"


@pytest.fixture(autouse=True, params=["ModuleNotFoundError", "ImportError", "OSError"])
def _broken_pygraphviz(request, monkeypatch, tmp_path):
    (tmp_path / "pygraphviz.py").write_text(f"raise {request.param}('<libX11.so.6>')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "pygraphviz", raising=False)
    rendering._pygraphviz.cache_clear()


@pytest.fixture
def _no_dot(monkeypatch):
    monkeypatch.setenv("PATH", "")


@pytest.mark.usefixtures("_no_dot")
def test_all_but_the_pictures_work(tmp_path):
    assert ag.explain(np.sin, 0.0).total == 1
    assert "infinity starts here" in ag.find_nan(np.sqrt, 0.0).draw().source
    picture = ag.draw(np.sin, 0.0)
    picture.save(tmp_path / "graph.dot")
    assert "f = sin(x) = 0" in picture.steps().html()
    for suffix in "svg", "png", "pdf":
        with pytest.raises(ImportError, match=f"libX11.*{ADVICE}"):
            picture.save(tmp_path / f"graph.{suffix}")
    assert [path.name for path in tmp_path.glob("graph.*")] == ["graph.dot"]


@pytest.mark.usefixtures("_no_dot")
def test_a_notebook_shows_what_to_install(capsys):
    picture = ag.draw(np.sin, 0.0)
    for result in picture, picture.steps():
        shown = DisplayFormatter().format(result)[0]
        assert set(shown) == {"text/plain", "text/html"}
        assert ADVICE in shown["text/html"] and "&lt;libX11" in shown["text/html"]
    assert capsys.readouterr() == ("", "")


@pytest.mark.skipif(shutil.which("dot") is None, reason="needs Graphviz's dot on the PATH")
def test_a_system_dot_draws_the_same_picture():
    title = r'<b>"a" & \N</b>'
    picture = ag.draw(network().E, wrt="theta_5", title=title)
    assert box(picture, "u₁₁") == ["u₁₁ = θ₄ + θ₅·x₁ + θ₆·x₂", "0.95", "∂E/∂u₁₁ = −0.105"]
    assert arrows(picture)["ŷ", "E"] == "−0.652"
    assert heading(picture)[0] == title
    assert picture.png().startswith(b"\x89PNG")
