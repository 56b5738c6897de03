"""Pictures as HTML images, with text alternatives, for notebooks and web pages."""

import base64
import io
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from typing import Literal

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from mlp.plots import style

# In inches. Two fit across a laptop's notebook, and one can still be read on a phone.
PANEL_SIZE = (4.2, 3.5)
CSS_PIXELS_PER_INCH = 96
# Legends are 9 px high at this scale. In a narrower place the picture scrolls.
SMALLEST_SCALE = 0.82
# Sharp on a dense screen. With a palette, such a panel takes about 20 kB.
PNG_DPI = 168


@dataclass(frozen=True, repr=False)
class Panels:
    """Images in a row that wraps. It shows itself in Jupyter."""

    images: tuple[str, ...]
    descriptions: tuple[str, ...]

    def html(self) -> str:
        """A fragment that needs no script and no other file."""
        return f'<div style="overflow:auto">{" ".join(self.images)}</div>'

    def _repr_html_(self) -> str:
        return self.html()

    def __repr__(self) -> str:
        return "\n".join(self.descriptions)


def panels(*axes: Axes, titles: Iterable[str] = ()) -> Panels:
    """Plots side by side where the page is wide, and one above another where it is narrow.

    Each Axes must have a figure to itself, which is resized and closed. Its text alternative is
    made of its title, its `label` (which every plot here sets), its axis labels and its legend.

    >>> import mlp
    >>> panels(mlp.plots.training({"fast": [8, 1, 0.1]}))
    Training curves, which end at 0.1. Across: iteration. Up: error. Key: fast.
    """
    figures, titles = list(map(_own_figure, axes)), list(titles)
    if titles and len(titles) != len(axes):
        raise ValueError(f"titles must name each of the {len(axes)} plots; got {len(titles)}")
    for ax, title in zip(axes, titles, strict=False):
        ax.set_title(style.literal(title))
    for figure in figures:
        figure.set_size_inches(PANEL_SIZE)
        figure.set_layout_engine("constrained")
        plt.close(figure)  # Or Jupyter would show it a second time.
    return Panels(tuple(image(ax, "png") for ax in axes), tuple(map(description, axes)))


def new_axes(size: tuple[float, float] = PANEL_SIZE) -> Axes:
    """Axes in a figure that pyplot does not know, so that no window can open."""
    return style.axes(Figure(size, layout="constrained").subplots())


def description(ax: Axes) -> str:
    """The text alternative of a plot."""
    legend = ax.get_legend()
    key = "; ".join(text.get_text() for text in legend.texts) if legend else ""
    named = {"Across": ax.get_xlabel(), "Up": ax.get_ylabel(), "Key": key}
    parts = [ax.get_title(), str(ax.get_label()), *(f"{k}: {v}" for k, v in named.items() if v)]
    return " ".join(part.rstrip(".") + "." for part in parts if part).replace(r"\$", "$")


def image(ax: Axes, format: Literal["png", "svg"]) -> str:
    """An <img> element that holds the figure. Unlike <svg>, it shows in an untrusted notebook."""
    figure, content = _own_figure(ax), io.BytesIO()
    # A square plot's labels can pass the figure's edge. A replay needs its SVG's own coordinates.
    bounds = "tight" if format == "png" else "standard"
    # A fixed salt and no date, so that the same plot gives the same bytes.
    with plt.rc_context(
        {"savefig.bbox": bounds, "savefig.pad_inches": 0.04, "svg.hashsalt": "mlp"}
    ):
        figure.savefig(content, format=format, dpi=PNG_DPI, metadata={"Date": None})
    inches = figure.get_figwidth()
    if format == "png":
        pixels, content = Image.open(content).convert("RGB"), io.BytesIO()
        # This method keeps the ground white, and the colours of thin lines.
        pixels.quantize(method=Image.Quantize.MAXCOVERAGE).save(content, "png")
        inches = pixels.width / PNG_DPI
    kind = "svg+xml" if format == "svg" else format
    source = f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
    width = round(inches * CSS_PIXELS_PER_INCH)
    css = f"max-width:100%;min-width:{SMALLEST_SCALE * width:.0f}px;height:auto"
    return f'<img alt="{escape(description(ax))}" width="{width}" style="{css}" src="{source}">'


def _own_figure(ax: Axes) -> Figure:
    if not isinstance(ax, Axes):
        raise TypeError(f"pass Axes, as the plots return them; got a {type(ax).__name__}")
    # Twin Axes and a colour bar belong to the same panel.
    places = {each.get_subplotspec() for each in ax.figure.axes if each.get_label() != "<colorbar>"}
    if not isinstance(ax.figure, Figure) or len(places - {None}) > 1:
        raise ValueError("each panel needs a figure of its own; draw the plots without ax=")
    return ax.figure
