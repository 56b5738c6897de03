"""The colours, labels and legends that all the pictures share."""

import math
import re
from collections.abc import Sequence
from typing import Literal

import matplotlib.pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator

# The same meanings as in the core's drawings of graphs.
VALUE = "#0B5394"
GRADIENT = "#B34700"
PARAMETER = "#FFF2CC"
DATA = "#EEEEEE"
INK = "#333333"
GREY = "#8C8C8C"

SIGNED = LinearSegmentedColormap.from_list("signed", [GRADIENT, "white", VALUE], N=255)

# After the first two, Okabe and Ito's colours. Series differ in their markers too, so that
# nothing rests on colour alone.
_COLOURS = (VALUE, GRADIENT, "#009E73", "#E69F00", "#CC79A7", "#56B4E9", INK)
_MARKERS = "os^DvPX*<>"
# Three legend entries fit across an Axes if they have no more characters than this in all.
_LEGEND_CHARACTERS = 30


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def marker(index: int) -> str:
    return _MARKERS[index % len(_MARKERS)]


def axes(ax: Axes | None, size: tuple[float, float] = (6.0, 3.8)) -> Axes:
    """The caller's Axes, or those of a new figure of this size in inches."""
    if ax is None:
        ax = plt.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(text: object) -> str:
    """The user's text as typed, which matplotlib would otherwise read as a formula."""
    # A control character would make a whole SVG picture invalid.
    return re.sub(r"[\0-\t\v-\x1f\ufffe\uffff]", " ", str(text)).replace("$", r"\$")


def number(value: float, digits: int = 3) -> str:
    return f"{value:.{digits}g}".replace("-", "−")


def add_legend(ax: Axes, loc: Literal["best", "lower right"] = "best") -> None:
    ax.legend(loc=loc, fontsize="small", framealpha=0.9, edgecolor="none")


def add_legend_on_top(ax: Axes, row_height: float = 0.12, handles: Sequence[Artist] = ()) -> None:
    """A legend above the data. The y range grows by the share `row_height` for each of its rows."""
    handles = handles or ax.get_legend_handles_labels()[0]
    labels = [str(handle.get_label()) for handle in handles]
    if not labels:
        return
    rows = math.ceil(len(labels) / (3 if sum(map(len, labels[:3])) <= _LEGEND_CHARACTERS else 2))
    low, high = ax.get_ylim()
    ax.set_ylim(low, high + row_height * rows * (high - low))
    ax.legend(
        handles=handles,
        loc="upper center",
        ncols=math.ceil(len(labels) / rows),
        columnspacing=1.2,
        borderaxespad=0.0,
        fontsize="small",
        framealpha=0.9,
        edgecolor="none",
    )


def count_along_x(ax: Axes) -> None:
    """Put the horizontal ticks on round whole numbers."""
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5], integer=True, min_n_ticks=1))
