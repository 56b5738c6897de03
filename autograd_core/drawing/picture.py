"""draw: the backpropagation graph, with its values and gradients."""

import contextlib
import os
from html import escape
from pathlib import Path

from autograd_core.drawing.boxes import MAX_BOXES
from autograd_core.drawing.dot import digraph
from autograd_core.drawing.rendering import rendered
from autograd_core.drawing.scene import Scene
from autograd_core.drawing.steps import Steps
from autograd_core.drawing.subject import Subject, subject_of
from autograd_core.drawing.svg import image, tidied
from autograd_core.drawing.types import Target, Variable
from autograd_core.typing import Argnums

_PNG_DPI = 144


def draw(
    target: Target,
    *args: object,
    wrt: Variable | None = None,
    detail: str = "auto",
    max_nodes: int = MAX_BOXES,
    title: str | None = None,
    argnums: Argnums | None = None,
) -> "Drawing":
    """Draw the graph behind a Tensor y, or behind `y = target(*args)`, with each dy/d(node).

    It needs no `backward()` and changes no `.grad`. `draw(ag.grad(f), x)` draws the backward pass.

    wrt         a Tensor or a name: its paths to y are highlighted, with their local slopes
    detail      "names" folds unnamed operations into formulas; "ops" gives each one a box;
                "auto" is "ops" for a small graph in which no operation is named
    max_nodes   the most boxes to show; the rest are summarised
    argnums     which of `args` are variables: by default the first, and every float if all
                are numbers. The others are data.

    >>> x = ag.Tensor(2.0, name="x")
    >>> picture = ag.draw(np.sin(x * x), wrt=x)
    >>> "∂y/∂x = −2.61" in picture.svg()
    True
    """
    return Drawing(subject_of(target, args, argnums, wrt), wrt, detail, max_nodes, title)


class Drawing:
    """A picture of a graph, which shows itself in Jupyter.

    `digraph` is the `graphviz.Digraph`; changes to it appear in every format.
    """

    def __init__(
        self,
        subject: Subject,
        wrt: Variable | None = None,
        detail: str = "auto",
        max_nodes: int = MAX_BOXES,
        title: str | None = None,
    ) -> None:
        self._scene = Scene(subject, wrt, detail, max_nodes)
        self.digraph = digraph(self._scene, title)
        self._description = self._scene.description(title)

    @property
    def source(self) -> str:
        """The graph in Graphviz's DOT language."""
        return self.digraph.source

    def svg(self) -> str:
        """An <svg> element on a white ground, which can be saved or put inline on a page."""
        return tidied(rendered(self.digraph, "svg"), self._description)

    def png(self) -> bytes:
        """The contents of a PNG file."""
        graph = self.digraph.copy()
        graph.graph_attr["dpi"] = str(_PNG_DPI)
        return rendered(graph, "png")

    def html(self) -> str:
        """A fragment that fits the picture to a page or, with no Graphviz, says what to install."""
        try:
            return image(self.svg(), self._description)
        except ImportError as advice:
            return f"<p>{escape(str(advice))}</p>"

    def steps(self) -> Steps:
        """A step-through of the forward and backward passes, as self-contained HTML."""
        return Steps(self._scene, self.html())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write .svg, .png, .pdf, .dot or .gv, or the step-through as .html."""
        writers = {
            ".svg": lambda: self.svg().encode(),
            ".png": self.png,
            ".pdf": lambda: rendered(self.digraph, "pdf"),
            ".dot": self.source.encode,
            ".gv": self.source.encode,
            ".html": lambda: self.steps().page().encode(),
        }
        path = Path(path)
        if path.suffix.lower() not in writers:
            raise ValueError(f"Cannot save {path.name!r}: end it in one of {', '.join(writers)}.")
        path.write_bytes(writers[path.suffix.lower()]())

    # Notebooks prefer the HTML, and if untrusted refuse the SVG, which is for consoles and export.
    _repr_html_ = html

    def _repr_svg_(self) -> str | None:
        with contextlib.suppress(ImportError):
            return self.svg()
        return None

    def __repr__(self) -> str:
        return f"<Drawing of {len(self._scene.boxes)} nodes: see .svg(), .save(path), .steps()>"
