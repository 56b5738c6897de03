"""Running Graphviz: the copy inside pygraphviz, or else the system's `dot`."""

import functools
import os
from types import ModuleType

import graphviz

_ADVICE = (
    "Pictures need Graphviz, but pygraphviz cannot be loaded ({cause}) and there is no `dot` on "
    "the PATH. Install Graphviz with `apt install graphviz`, `brew install graphviz`, "
    "`winget install graphviz` or `conda install graphviz`."
)


@functools.cache
def _pygraphviz() -> ModuleType:
    """pygraphviz, after a first layout that shows it to work.

    Its Fontconfig complains, once, of system settings newer than itself. That is harmless, but
    Jupyter would show it above the first picture.
    """
    import pygraphviz

    with open(os.devnull, "wb") as nowhere:
        standard_error = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            pygraphviz.AGraph(string="digraph {a}").draw(format="svg", prog="dot")
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)
    return pygraphviz


def rendered(graph: graphviz.Digraph, format: str) -> bytes:
    """The contents of a file in `format`. With no Graphviz, ImportError says what to install."""
    try:
        library = _pygraphviz()
    except (ImportError, OSError, ValueError) as cause:
        try:
            return graph.pipe(format, quiet=True)
        except graphviz.ExecutableNotFound:
            raise ImportError(_ADVICE.format(cause=cause), name="pygraphviz") from None
    return library.AGraph(string=graph.source).draw(format=format, prog=graph.engine)
