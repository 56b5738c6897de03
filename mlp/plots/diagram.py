"""A network as units and weights."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from mlp.data.validation import as_vector
from mlp.model.network import Network
from mlp.objective import Objective
from mlp.plots import style
from mlp.plots.models import Weights, numbered, point_of

# A wider layer shows its first and last units only.
MOST_UNITS = 10
# With more edges than this, numbers on them would collide.
MOST_NUMBERS = 24
NEGLIGIBLE = 1e-6  # as a share of the largest number
THINNEST, THICKEST = 0.4, 4.0  # in points
DASHES = (0, (2.5, 1.2))
UNIT_DIAMETER = 28.0  # in points, unless the units would then touch
NUMBER_SIZE = (36, 14)  # the width and height of a number's box, in points
# Skip-layer connections run this far below the units, in rows: the first of them, the gap between
# two, and the most that all the gaps may take.
SKIP_DEPTH, SKIP_GAP, SKIP_BAND = 0.8, 0.5, 1.5
# How a number's place is scored. Covering a unit or a number is worse than crossing an edge, and
# the middle of the edge only breaks ties.
OVERLAP_WEIGHT, CENTRE_WEIGHT = 4.0, 0.05
ENOUGH_CLEARANCE = 1.15  # in box sizes


class Edge(NamedTuple):
    weight: int  # its index in w
    curve: np.ndarray  # of shape (points, 2)

    def at(self, shares: np.ndarray) -> np.ndarray:
        """The points at these shares of the way along."""
        x, y = self.curve.T
        along = x[0] + shares * (x[-1] - x[0])
        return np.stack([along, np.interp(along, x, y)], axis=1)


def network(
    model: Network | Objective,
    w: Weights | None = None,
    *,
    ax: Axes | None = None,
    edges: str = "weight",
) -> Axes:
    """Units as circles and weights as lines: thicker when larger, and dashed when negative.

    `network(net)` draws the architecture alone, `network(net, w)` the weights, and
    `network(E, w, edges="gradient")` ∂E/∂w. Biases come from units fixed at 1, skip-layer
    connections pass below the hidden layers, and masked connections are absent.

    >>> ax = network(Network([2, 2, 1], skip=True))
    >>> len(ax.collections[0].get_segments())
    11
    """
    net = model.net if isinstance(model, Objective) else model
    if not isinstance(net, Network):
        raise TypeError(f"model must be a Network or an Objective; got {type(model).__name__}")
    values = _edge_values(model, net, w, edges)
    units = [_place_units(size) for size in net.sizes]
    top = max(max(layer.values()) for layer in units)
    lines = [*_layer_edges(net, units), *_skip_edges(net, units)]
    bottom = min(-top, *(edge.curve[:, 1].min() for edge in lines))

    size = min(1.4 * len(units), 12.0), max(1.6 + 0.42 * (top - bottom), 3.5)
    ax = style.axes(ax, size)
    colour = style.GRADIENT if edges == "gradient" else style.VALUE
    ax.set(xlim=(-0.3, len(units) - 0.7), ylim=(bottom - 0.6, top + 1.6))
    _draw_edges(ax, lines, values, colour)
    _draw_units(ax, net, units)
    if values is not None and len(lines) <= MOST_NUMBERS:
        _write_numbers(ax, lines, values, colour, is_weight=edges == "weight")
    if values is not None:
        _add_key(ax, values, colour, "∂E/∂w" if edges == "gradient" else "w")
    ax.set_xticks(range(len(units)), _captions(net), fontsize="small")
    ax.set_yticks([])
    ax.set_label(f"A network of {', '.join(_captions(net))}, joined by {net.n_weights} weights")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


def _edge_values(
    model: Network | Objective, net: Network, w: Weights | None, edges: str
) -> np.ndarray | None:
    if edges not in ("weight", "gradient"):
        raise ValueError(f"edges must be 'weight' or 'gradient'; got {edges!r}")
    if edges == "weight":
        return None if w is None else as_vector(point_of(w), "w", net.n_weights)
    if w is None or not isinstance(model, Objective):
        raise ValueError("gradients need an Objective and weights: network(E, w, edges='gradient')")
    return model.value_and_grad(point_of(w))[1]


def _place_units(size: int) -> dict[int, float]:
    """The height of each unit that is shown. Those left out leave a gap at zero."""
    half = MOST_UNITS // 2
    slots = range(size) if size <= MOST_UNITS else [*range(half), None, *range(size - half, size)]
    middle = (len(slots) - 1) / 2
    return {unit: middle - slot for slot, unit in enumerate(slots) if unit is not None}


def _bias_height(layer: dict[int, float]) -> float:
    return max(layer.values()) + 1


def _layer_edges(net: Network, units: list[dict[int, float]]) -> Iterator[Edge]:
    for layer, position in enumerate(net.positions):
        sources = {**units[layer], -1: _bias_height(units[layer])}
        for i, start in sources.items():
            for j, end in units[layer + 1].items():
                if position[i, j] >= 0:
                    yield Edge(position[i, j], np.array([[layer, start], [layer + 1, end]]))


def _skip_edges(net: Network, units: list[dict[int, float]]) -> Iterator[Edge]:
    if not net.skip:
        return
    position = net.positions[-1][net.sizes[-2] : -1]
    pairs = [(i, j) for i in units[0] for j in units[-1] if position[i, j] >= 0]
    lowest = min(min(layer.values()) for layer in units[1:-1])
    last = len(units) - 1
    x = np.linspace(0, last, 40 * last + 1)
    leaving, arriving = (np.sin(np.pi / 2 * np.clip(d, 0, 1)) for d in (x, last - x))
    for rank, (i, j) in enumerate(pairs):
        depth = lowest - SKIP_DEPTH - rank * min(SKIP_GAP, SKIP_BAND / len(pairs))
        y = depth + (1 - leaving) * (units[0][i] - depth) + (1 - arriving) * (units[-1][j] - depth)
        yield Edge(position[i, j], np.stack([x, y], axis=1))


def _draw_edges(ax: Axes, lines: list[Edge], values: np.ndarray | None, colour: str) -> None:
    curves = [edge.curve for edge in lines]
    if values is None:
        ax.add_collection(LineCollection(curves, colors=style.GREY, linewidths=1))
        return
    shown = values[[edge.weight for edge in lines]]
    shares = np.abs(shown) / (np.max(np.abs(values)) or 1.0)
    collection = LineCollection(
        curves,
        colors=colour,
        linewidths=THINNEST + (THICKEST - THINNEST) * shares,
        linestyles=[DASHES if value < 0 else "solid" for value in shown],
    )
    collection.set_alpha(0.35 + 0.6 * shares)
    ax.add_collection(collection)


def _draw_units(ax: Axes, net: Network, units: list[dict[int, float]]) -> None:
    row_points = 72 * ax.bbox.height / ax.figure.dpi / np.ptp(ax.get_ylim())
    diameter = min(UNIT_DIAMETER, 0.85 * row_points)
    letters = ["x", *"z" * (len(units) - 2), "y"]
    for x, (layer, size, letter) in enumerate(zip(units, net.sizes, letters, strict=True)):
        names = numbered(letter, size)
        circles = [(y, names[unit]) for unit, y in layer.items()]
        faces = [style.DATA if x == 0 else "white"] * len(circles)
        if x < len(units) - 1:
            circles, faces = [*circles, (_bias_height(layer), "1")], [*faces, style.PARAMETER]
        heights = [y for y, _ in circles]
        ax.scatter([x] * len(heights), heights, diameter**2, faces, edgecolors=style.INK, zorder=3)
        for y, name in circles:
            ax.text(x, y, name, ha="center", va="center", fontsize=0.4 * diameter, color="black")
        if len(layer) < size:
            ax.text(x, 0, "⋮", ha="center", va="center")


def _write_numbers(
    ax: Axes, lines: list[Edge], values: np.ndarray, colour: str, is_weight: bool
) -> None:
    """Put each number on its edge: clear of units and numbers, and if it can be, of other edges."""
    face = style.PARAMETER if is_weight else "white"
    # The outline keeps a line from passing for a minus sign.
    box = {"boxstyle": "round,pad=0.22", "facecolor": face, "edgecolor": style.GREY, "lw": 0.5}
    label_size = np.array(NUMBER_SIZE) * ax.figure.dpi / 72

    def clearance(spots: np.ndarray, others: np.ndarray) -> np.ndarray:
        gaps = ax.transData.transform(spots)[:, None] - ax.transData.transform(others)
        return np.min(np.max(np.abs(gaps) / label_size, axis=-1), axis=-1)

    traces = np.array([edge.at(np.linspace(0, 1, 50)) for edge in lines])
    taken = [*traces[:, 0], *traces[:, -1]]
    for index, edge in enumerate(lines):
        spots = edge.at(np.linspace(0.22, 0.78, 29))
        others = np.concatenate([traces[:, 0], *np.delete(traces, index, axis=0)])
        score = OVERLAP_WEIGHT * np.minimum(clearance(spots, np.array(taken)), ENOUGH_CLEARANCE)
        score += np.minimum(clearance(spots, others), 1.0)
        score -= CENTRE_WEIGHT * np.abs(np.linspace(-1, 1, len(spots)))
        x, y = spots[np.argmax(score)]
        taken.append((x, y))
        value = values[edge.weight]
        text = (
            "≈ 0" if 0 < abs(value) < NEGLIGIBLE * np.max(np.abs(values)) else style.number(value)
        )
        ax.text(x, y, text, ha="center", va="center", fontsize=8, color=colour, bbox=box)


def _add_key(ax: Axes, values: np.ndarray, colour: str, symbol: str) -> None:
    largest = style.number(np.max(np.abs(values)))
    handles = [
        Line2D([], [], color=colour, label=f"{symbol} > 0"),
        Line2D([], [], color=colour, linestyle=DASHES, label=f"{symbol} < 0"),
        Line2D([], [], color=colour, linewidth=THICKEST, label=f"|{symbol}| = {largest}"),
    ]
    style.add_legend_on_top(ax, row_height=0.08, handles=handles)


def _captions(net: Network) -> list[str]:
    activation = style.literal(getattr(net.activation, "__name__", net.activation))
    inputs, *hidden, outputs = net.sizes
    return [
        f"{inputs} input" + "s" * (inputs > 1),
        *(f"{size} {activation}" for size in hidden),
        f"{outputs} output" + "s" * (outputs > 1),
    ]
