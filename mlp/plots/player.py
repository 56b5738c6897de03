"""Plots whose curves move with a slider, in a browser and without a kernel.

Matplotlib draws each panel once, in its last frame. That image is the whole picture where scripts
may not run. Elsewhere a script opens it, and swaps the outline of each moving curve.
"""

import json
import os
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path as Outline
from matplotlib.transforms import Affine2D

from mlp.plots import web

# In inches. Three fit across a laptop's notebook, and two across a phone, so all move in one view.
PANEL_SIZE = (2.4, 1.9)
SVG_UNITS_PER_INCH = 72
_COMMANDS = {Outline.MOVETO: "M", Outline.LINETO: "L"}


def curve(x: np.ndarray, y: np.ndarray) -> Outline:
    return Outline(np.column_stack([x, y]))


def strokes(x: np.ndarray, low: np.ndarray | float, high: np.ndarray) -> Outline:
    """Upright lines from low to high. With round ends, those of no length are dots."""
    ends = np.stack(np.broadcast_arrays(x, low, x, high), axis=-1).reshape(-1, 2)
    outline = Outline(ends, np.tile([Outline.MOVETO, Outline.LINETO], len(x)))
    outline.should_simplify = False
    return outline


class Panel:
    """An Axes, and the outline in every frame of each curve that moves on it."""

    def __init__(self, title: str, description: str) -> None:
        self.ax: Axes = web.new_axes(PANEL_SIZE)
        self.ax.set_title(title, fontsize="medium", fontweight="bold")
        self.ax.set_label(description)
        self.ax.locator_params(nbins=4)
        self._tracks: dict[str, Sequence[Outline]] = {}

    def add(self, name: str, frames: Sequence[Outline], colour: str, width: float) -> PathPatch:
        patch = PathPatch(frames[-1], gid=name, fill=False, edgecolor=colour, linewidth=width)
        patch.set(snap=False, in_layout=False, zorder=3)
        self.ax.add_artist(patch)
        self._tracks[name] = frames
        return patch

    def render(self) -> tuple[str, dict[str, list[str]]]:
        """The image of the last frame, and each curve's SVG path data in every frame."""
        image = web.image(self.ax, "svg")  # First, because drawing settles the layout.
        return image, {name: list(map(self._svg_path, each)) for name, each in self._tracks.items()}

    def _svg_path(self, outline: Outline) -> str:
        width, height = np.multiply(PANEL_SIZE, SVG_UNITS_PER_INCH)
        scale = SVG_UNITS_PER_INCH / self.ax.figure.dpi
        to_svg = self.ax.transData + Affine2D().scale(scale, -scale).translate(0, height)
        # Clipping and simplifying keep only the points that can be seen, which keeps pages small.
        segments = to_svg.transform_path(outline).iter_segments(
            clip=(0, 0, width, height), simplify=outline.should_simplify
        )
        return "".join(
            f"{_COMMANDS[code]}{point[0]:.1f} {point[1]:.1f}" if code in _COMMANDS else "Z"
            for point, code in segments
        )


class Replay:
    """A slider through the frames of a training run. It needs no kernel and no network."""

    def __init__(
        self, panels: Sequence[Panel], captions: Sequence[str], notes: Sequence[str]
    ) -> None:
        images, tracks = zip(*(panel.render() for panel in panels), strict=True)
        frames = json.dumps({"captions": captions, "tracks": tracks}, separators=(",", ":"))
        template = Template(files("mlp.plots").joinpath("player.html").read_text(encoding="utf-8"))
        self._html = template.substitute(
            images=" ".join(images),
            frames=frames.replace("<", r"\u003c"),
            caption=escape(captions[-1]),
            notes="".join(f"<p>{escape(note)}</p>" for note in notes if note),
        )

    def html(self) -> str:
        """A fragment with its own style and script. Any number can share a page."""
        return self._html

    def page(self) -> str:
        """A whole HTML document."""
        head = (
            '<meta charset="utf-8"><title>Watch it learn</title>'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
        )
        return (
            f'<!doctype html>\n<html lang="en"><head>{head}</head><body>{self._html}</body></html>'
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page, to a file whose name ends in .html."""
        path = Path(path)
        if path.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"a replay is a web page, so end {path.name!r} in .html")
        path.write_text(self.page(), encoding="utf-8")

    def _repr_html_(self) -> str:
        return self._html

    def __repr__(self) -> str:
        return "<Replay: show it in Jupyter, or see .html() and .save(path)>"
