"""`replay`: watch a network learn."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from contourpy import contour_generator
from matplotlib.colors import to_rgba
from matplotlib.path import Path as Outline

from mlp.data.types import ArrayLike
from mlp.objective import Objective
from mlp.optimizers.result import Result
from mlp.plots import fits, style
from mlp.plots.frames import MOST_FRAMES, Frame, measure
from mlp.plots.models import Fitted, as_fitted, path_of, require_objective, sample
from mlp.plots.player import Panel, Replay, curve, strokes
from mlp.plots.progress import rms_by_layer

# Every frame stores each moving point, so these bound the size of the page.
MOST_POINTS = 150
MOST_CURVES = 8
MOST_BARS = 40
CURVE_POINTS = 160
GRID_POINTS = 40
# Eigenvalues show over this many powers of ten on each side of zero.
DECADES = 6
# In points: the width that a panel's bars share, and the most that one takes.
ALL_BARS, WIDEST_BAR = 80.0, 20.0
FONT_SIZE = 9.5


def replay(
    E: Objective, run: Result | ArrayLike, *, output: int | str = 0, layer: int = -1
) -> Replay:
    """A training run with a slider, which moves the fit, the hidden units, the error, each layer's
    gradient and the Hessian's eigenvalues together. It shows itself in Jupyter, and can be saved.

    Args:
        run: A result of `minimize(E, ..., keep_path=True)`, or a row of weights for each step.
        output: Which output, label or class the fit shows.
        layer: Which hidden layer's units to show, as an index into `net.hidden`.

    >>> import mlp
    >>> E = mlp.Objective(mlp.Network([1, 1]), X=[-1, 0, 1], t=[0, 1, 2])
    >>> run = mlp.minimize(E, [0, 0], "gd", learning_rate=0.1, max_iter=5, keep_path=True)
    >>> "Iteration 5 of 5" in replay(E, run).html()
    True
    """
    require_objective(E)
    path = path_of(run, E.net.n_weights, "run")
    if len(path) == 0:
        raise ValueError("run holds no finite weights")
    last = run.nit if isinstance(run, Result) else len(np.asarray(run)) - 1
    n_hidden = len(E.net.sizes) - 2
    if not isinstance(layer, int | np.integer) or (n_hidden and not -n_hidden <= layer < n_hidden):
        raise ValueError(f"layer must index one of the {n_hidden} hidden layers; got {layer!r}")
    data = as_fitted(E, (path[0],))
    k = data.output_index(output)
    frames = measure(E, path)

    captions = [frame.caption(last) for frame in frames]
    if frames[-1].iteration < last:
        captions[-1] += " After this the run diverges."
    notes = [
        "A layer with a short gradient bar hardly learns.",
        "Each eigenvalue is the curvature in one direction. At a minimum none is negative.",
        f"At the end: {run.message}" if isinstance(run, Result) else "",
    ]
    with plt.style.context(["default", {"font.size": FONT_SIZE}]), np.errstate(all="ignore"):
        panels = [
            _fit(E, data, frames, k),
            *([_hidden_units(E, data, frames, layer % n_hidden)] if n_hidden else []),
            _error(frames),
            _gradients(E, frames),
            _eigenvalues(frames),
        ]
        return Replay(panels, captions, notes)


def _fit(E: Objective, data: Fitted, frames: Sequence[Frame], k: int) -> Panel:
    if len(data.inputs) == 1:
        return _fitted_curve(E, data, frames, k)
    if not (data.classes or data.is_multilabel):
        return _predictions(E, data, frames, k)
    return (_regions if len(data.inputs) == 2 else _confidence)(E, data, frames, k)


def _grid(data: Fitted) -> np.ndarray:
    return np.linspace(*fits.padded(data.column(0), fits.CURVE_MARGIN), CURVE_POINTS)


def _fitted_curve(E: Objective, data: Fitted, frames: Sequence[Frame], k: int) -> Panel:
    x, rows = _grid(data), sample(len(data.t), MOST_POINTS)
    t, name = data.target(k)
    panel = Panel("Fit", "The network's output, over the data")
    panel.ax.scatter(data.column(0)[rows], t[rows], 22, style.GREY, alpha=0.6, linewidths=0)
    panel.add("fit", [curve(x, E.net(frame.w, x)[:, k]) for frame in frames], style.VALUE, 1.6)
    panel.ax.set(xlim=x[[0, -1]], ylim=fits.padded(t, fits.PLANE_MARGIN), xlabel="x", ylabel=name)
    return panel


def _predictions(E: Objective, data: Fitted, frames: Sequence[Frame], k: int) -> Panel:
    rows = sample(len(data.t), MOST_POINTS)
    X, t, name = data.X[rows], data.t[rows, k], data.outputs[k]
    panel = Panel("Fit", "A dot for each row, which lies on the diagonal if it is fitted exactly")
    limits = fits.padded(t, fits.PLANE_MARGIN)
    panel.ax.plot(limits, limits, color=style.GREY, linewidth=1)
    predicted = [E.net(frame.w, X)[:, k] for frame in frames]
    panel.add("fit", [strokes(y, t, t) for y in predicted], style.VALUE, 3).set_capstyle("round")
    panel.ax.set(xlim=limits, ylim=limits, xlabel=f"predicted {name}", ylabel=f"observed {name}")
    return panel


def _regions(E: Objective, data: Fitted, frames: Sequence[Frame], k: int) -> Panel:
    across, up = (np.linspace(*fits.padded(x, fits.PLANE_MARGIN), GRID_POINTS) for x in data.X.T)
    grid = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    maps = [
        data.by_class(E.net(f.w, grid), k).reshape(GRID_POINTS, GRID_POINTS, -1) for f in frames
    ]
    rows = sample(len(data.t), MOST_POINTS)
    X, labels = data.X[rows], data.labels(k)[rows]
    panel = Panel("Fit", "The region of each class, under the data")
    for c in range(maps[0].shape[-1]):
        outlines = [_where_positive(across, up, fits.lead(p, c)) for p in maps]
        region = panel.add(f"class{c}", outlines, style.INK, 0.6)
        region.set(fill=True, facecolor=to_rgba(style.colour(c), fits.TINT / 2), zorder=0)
        x1, x2 = X[labels == c].T
        panel.ax.scatter(x1, x2, 9, style.colour(c), marker=style.marker(c), lw=0)
    panel.ax.set(xlim=across[[0, -1]], ylim=up[[0, -1]], xlabel="x₁", ylabel="x₂")
    return panel


def _where_positive(x: np.ndarray, y: np.ndarray, heights: np.ndarray) -> Outline:
    pieces = contour_generator(x, y, heights, fill_type="OuterCode").filled(0.0, np.inf)
    return Outline.make_compound_path(*map(Outline, *pieces))


def _confidence(E: Objective, data: Fitted, frames: Sequence[Frame], k: int) -> Panel:
    labels, share = data.labels(k), np.linspace(0, 1, CURVE_POINTS)
    given = [data.by_class(E.net(f.w, data.X), k)[np.arange(len(labels)), labels] for f in frames]
    panel = Panel("Fit", "The probability that each row's own class is given, sorted")
    panel.add("fit", [curve(100 * share, np.quantile(p, share)) for p in given], style.VALUE, 2)
    panel.ax.set(xlim=(0, 100), xlabel="% of rows, sorted")
    panel.ax.set(ylim=fits.padded(share, fits.CURVE_MARGIN), ylabel="p(true class)")
    return panel


def _hidden_units(E: Objective, data: Fitted, frames: Sequence[Frame], layer: int) -> Panel:
    has_curves = len(data.inputs) == 1
    size = E.net.sizes[layer + 1]
    shown = min(size, MOST_CURVES if has_curves else MOST_BARS)
    title = "Hidden units" if len(E.net.sizes) == 3 else f"Hidden layer {layer + 1}"
    title += f"\n({shown} of {size})" * (shown < size)
    X = _grid(data) if has_curves else data.X
    outputs = [E.net.hidden(frame.w, X)[layer][:, :shown] for frame in frames]
    if has_curves:
        panel = Panel(title, "A curve for each unit's output")
        for j in range(shown):
            panel.add(f"unit{j}", [curve(X, z[:, j]) for z in outputs], style.colour(j + 1), 1.3)
        panel.ax.set(xlim=X[[0, -1]], xlabel="x", ylabel="output, z")
    else:
        panel = Panel(title, "A bar for each unit's outputs: thin for all rows, thick for half")
        units = np.arange(1, shown + 1)
        quartiles = [np.quantile(z, [0, 0.25, 0.75, 1], axis=0) for z in outputs]
        whiskers = panel.add("all", [strokes(units, *q[::3]) for q in quartiles], style.VALUE, 1.2)
        whiskers.set_capstyle("round")  # so that a unit that never changes shows as a dot
        boxes = [strokes(units, *q[1:3]) for q in quartiles]
        panel.add("half", boxes, style.VALUE, _lay_out_bars(panel, shown))
        panel.ax.set(xlabel="unit", ylabel="output, z")
    panel.ax.set_ylim(fits.padded(_in_descent(frames, outputs), fits.CURVE_MARGIN))
    return panel


def _error(frames: Sequence[Frame]) -> Panel:
    x, y = np.array([(frame.iteration, frame.value) for frame in frames]).T
    panel = Panel("Error", f"It goes from {style.number(y[0])} to {style.number(y[-1])}")
    panel.ax.plot(x, y, color=style.GREY, linewidth=1.2)
    dots = [strokes(x[[n]], y[[n]], y[[n]]) for n in range(len(frames))]
    panel.add("now", dots, style.VALUE, 8).set_capstyle("round")
    if x[-1] >= MOST_FRAMES:
        panel.ax.set_xscale("symlog", linthresh=1, linscale=0.3)  # as the frames are spaced
        panel.ax.xaxis.set_major_formatter("{x:,.0f}")
    else:
        style.count_along_x(panel.ax)
    is_wide = 0 < 10 * y.min() < y.max()
    panel.ax.set_xlabel("iteration")
    panel.ax.set(yscale="log" if is_wide else "linear", ylabel="E")
    panel.ax.minorticks_off()
    return panel


def _gradients(E: Objective, frames: Sequence[Frame]) -> Panel:
    sizes = np.array([rms_by_layer(E.net, frame.gradient) for frame in frames])
    positive = sizes[sizes > 0] if sizes.any() else np.ones(1)
    bottom, top = _power_of_ten_above(positive.min()) / 100, _power_of_ten_above(positive.max())
    layers = np.arange(1, sizes.shape[1] + 1)
    panel = Panel("Gradient", "A bar for each layer of weights")
    bars = [strokes(layers, bottom, np.maximum(each, bottom)) for each in sizes]
    panel.add("gradient", bars, style.GRADIENT, _lay_out_bars(panel, len(layers)))
    panel.ax.set(yscale="log", ylim=(bottom, top), ylabel="RMS of ∂E/∂w")
    panel.ax.set_xlabel("layer of weights")
    panel.ax.minorticks_off()
    return panel


def _eigenvalues(frames: Sequence[Frame]) -> Panel:
    count = len(frames[0].eigenvalues)
    ranks = np.linspace(1, count, min(count, MOST_BARS)).round().astype(int)
    values = [frame.eigenvalues[ranks - 1] for frame in frames]
    title = "Curvatures" if frames[0].has_all_eigenvalues else "Largest curvatures"
    panel = Panel(title, "The Hessian's eigenvalues as bars, which point down if negative")
    width = _lay_out_bars(panel, len(ranks), count)
    panel.add("positive", [strokes(ranks, 0, np.maximum(v, 0)) for v in values], style.VALUE, width)
    bars = [strokes(ranks, 0, np.minimum(v, 0)) for v in values]
    panel.add("negative", bars, style.GRADIENT, width)
    top = _power_of_ten_above(np.max(np.abs(_in_descent(frames, values))) or 1.0)
    middle = top / 10 ** (DECADES // 2)
    panel.ax.set_yscale("symlog", linthresh=top / 10**DECADES, linscale=0.3)
    panel.ax.axhline(0, color=style.INK, linewidth=0.6)
    panel.ax.set(yticks=[-top, -middle, 0, middle, top], ylim=(-top, top))
    panel.ax.set(xlabel="rank", ylabel="eigenvalue, λ")
    panel.ax.minorticks_off()
    return panel


def _lay_out_bars(panel: Panel, count: int, last: int = 0) -> float:
    """Make room for bars from 1 to `last`, by default at each whole number; return their width."""
    last = last or count
    margin = last / count * 0.7
    panel.ax.set_xlim(1 - margin, last + margin)
    style.count_along_x(panel.ax)
    return min(ALL_BARS / count, WIDEST_BAR)


def _in_descent(frames: Sequence[Frame], values: Sequence[np.ndarray]) -> np.ndarray:
    """The values of frames no higher than the first. A diverging run must not set the scales."""
    return np.array(values)[[frame.value <= frames[0].value for frame in frames]]


def _power_of_ten_above(size: float) -> float:
    return float(10 ** np.ceil(np.log10(size)))
