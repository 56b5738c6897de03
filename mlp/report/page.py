"""HTML for the report. Everything is inline, so the page needs no other file."""

from collections.abc import Mapping, Sequence
from html import escape
from importlib.resources import files
from string import Template
from typing import NamedTuple

from matplotlib.axes import Axes

from mlp.plots import panels


class Scores(NamedTuple):
    """A small table, whose first row is its heading."""

    title: str
    rows: list[tuple[str, ...]]

    def text(self) -> str:
        lines = [
            f"  {name:18}" + "".join(f"{cell:>12}" for cell in cells) for name, *cells in self.rows
        ]
        return "\n".join([self.title, *lines, ""])

    def html(self) -> str:
        tags = ["th", *["td"] * (len(self.rows) - 1)]
        rows = (
            "<tr>" + "".join(element(tag, cell) for cell in row) + "</tr>"
            for tag, row in zip(tags, self.rows, strict=True)
        )
        return f"<table>{element('caption', self.title)}{''.join(rows)}</table>"


def element(tag: str, text: str) -> str:
    return f"<{tag}>{escape(text)}</{tag}>"


def section(title: str, *parts: str) -> str:
    return "\n".join(["<section>", element("h2", title), *parts, "</section>"])


def captioned(html: str, caption: str) -> str:
    return f"<figure>{html}{element('figcaption', caption)}</figure>"


def folded(summary: str, html: str) -> str:
    return f"<details>{element('summary', summary)}{html}</details>"


def pictures(titled: Mapping[str, Axes], caption: str) -> str:
    return captioned(panels(*titled.values(), titles=titled).html(), caption)


def paragraph(text: str) -> str:
    return element("p", text)


def document(sections: Sequence[str]) -> str:
    template = files("mlp.report").joinpath("page.html").read_text(encoding="utf-8")
    return Template(template).substitute(sections="\n".join(sections))
