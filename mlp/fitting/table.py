"""A fit's estimates as text, and as HTML with their correlations."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

import numpy as np

_TITLES = ("estimate", "std. error", "2.5%", "97.5%")
# A notebook's cell has room for the correlations of so many parameters.
MOST_CORRELATED = 12
# The strongest tint of a correlation, which leaves its figure readable on light and dark pages.
_TINT = 0.45
_POSITIVE, _NEGATIVE = "11, 83, 148", "179, 71, 0"  # the plots' colours


class Row(NamedTuple):
    label: str
    estimate: float
    error: float
    low: float
    high: float
    note: str  # in place of the error

    def cells(self) -> list[str]:
        ends = ["", ""] if self.note == "fixed" else [f"{self.low:.6g}", f"{self.high:.6g}"]
        return [f"{self.estimate:.7g}", self.note or f"{self.error:.4g}", *ends]


def as_text(rows: Sequence[Row], remarks: Sequence[str]) -> str:
    table = [("parameter", _TITLES), *((row.label, row.cells()) for row in rows)]
    width = max(len(label) for label, _ in table)
    lines = [label.ljust(width) + "".join(f" {c:>13}" for c in cells) for label, cells in table]
    return "\n".join([*map(str.rstrip, lines), *remarks])


def as_html(rows: Sequence[Row], remarks: Sequence[str], correlations: np.ndarray | None) -> str:
    labels = [f"<th>{escape(row.label)}</th>" for row in rows]
    head = "<th></th>" + "".join(f"<th>{title}</th>" for title in _TITLES)
    body = [
        label + "".join(f"<td>{cell}</td>" for cell in row.cells())
        for label, row in zip(labels, rows, strict=True)
    ]
    parts = [_table(head, body)]
    if correlations is not None and len(shown := np.flatnonzero(np.diag(correlations) > 0)) > 1:
        head = "<th>correlation</th>" + "".join(labels[j] for j in shown[:-1])
        body = [
            labels[i]
            + "".join(_tinted(correlations[i, j]) if j < i else "<td></td>" for j in shown[:-1])
            for i in shown[1:]
        ]
        parts.append(_table(head, body))
    tables = "".join(parts)
    layout = "display: flex; flex-wrap: wrap; align-items: start; gap: 0 2em; overflow-x: auto"
    # MathJax would read dollar signs in a name as a formula.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><div style="{layout}">{tables}</div>'
        f"<p>{'<br>'.join(map(escape, remarks))}</p></div>"
    )


def _table(head: str, body: Sequence[str]) -> str:
    rows = "".join(f"<tr>{row}</tr>" for row in body)
    style = "margin: 0 0 1em; text-align: right"
    return f'<table style="{style}"><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table>'


def _tinted(correlation: float) -> str:
    colour = f"rgba({_POSITIVE if correlation > 0 else _NEGATIVE}, {_TINT * correlation**2:.2f})"
    return f'<td style="background: {colour}">{correlation:.3f}</td>'
