"""How training goes: the error by iteration, and the gradient by layer."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias, cast

import numpy as np
from matplotlib.axes import Axes

from mlp.data.types import ArrayLike
from mlp.data.validation import as_floats
from mlp.model.network import Network
from mlp.objective import Objective
from mlp.optimizers.result import Result
from mlp.plots import style
from mlp.plots.models import Run, Weights, point_of, require_objective

QUANTITIES = {"value": "error", "gradient_norm": "gradient norm"}
# Enough to tell the curves apart without hiding them.
MARKERS_PER_CURVE = 12

Runs: TypeAlias = Run | Sequence[Result] | Mapping[str, Run]


def named_runs(runs: Runs) -> list[tuple[str, Run]]:
    """(name, run) pairs from one run, a list of results, or a dict of runs by name."""
    if isinstance(runs, Mapping):
        return [(style.literal(name), run) for name, run in runs.items()]
    if isinstance(runs, list | tuple) and all(isinstance(run, Result) for run in runs):
        return [(run.method, run) for run in runs]
    return [(runs.method if isinstance(runs, Result) else "", cast(Run, runs))]


def training(
    runs: Runs, *, ax: Axes | None = None, quantity: str = "value", floor: float | None = None
) -> Axes:
    """Training curves of a result of `minimize`, a list of them, or a dict of them by name.

    A fitted estimator or an array of values serves as a run too. `quantity` is "value" or
    "gradient_norm". With `floor`, the least possible error, the curves show the excess over it.
    The vertical scale is logarithmic unless some value is negative.

    >>> training({"slow": [8, 4, 2], "fast": [8, 1, 0.1]}).get_yscale()
    'log'
    """
    if quantity not in QUANTITIES:
        raise ValueError(f"quantity must be 'value' or 'gradient_norm'; got {quantity!r}")
    if floor is not None and quantity != "value":
        raise ValueError("floor is the least error, and does not apply to the gradient norm")
    curves = [(name, _curve(run, quantity)) for name, run in named_runs(runs)]
    if not curves:
        raise ValueError("runs is empty")
    if floor is not None:
        # What is left below the floor's own rounding error is noise.
        least = np.finfo(float).eps * abs(floor)
        curves = [(name, np.maximum(values - floor, least)) for name, values in curves]

    ax = style.axes(ax)
    for index, (name, values) in enumerate(curves, start=len(ax.lines)):
        (line,) = ax.plot(values, color=style.colour(index), marker=style.marker(index), label=name)
        line.set(markevery=max(len(values) // MARKERS_PER_CURVE, 1), markersize=4)
    shown = np.concatenate([line.get_ydata() for line in ax.lines])
    ax.set_yscale("log" if np.any(shown > 0) and not np.any(shown < 0) else "linear")
    style.count_along_x(ax)
    ends = ", ".join(style.number(np.asarray(line.get_ydata())[-1]) for line in ax.lines)
    ax.set(xlabel="iteration", label=f"Training curves, which end at {ends}")
    ax.set_ylabel(QUANTITIES[quantity] if floor is None else "error above the minimum")
    if any(name for name, _ in curves):
        style.add_legend(ax)
    return ax


def _curve(run: Run, quantity: str) -> np.ndarray:
    if isinstance(run, Result):
        return run.history.value if quantity == "value" else run.history.gradient_norm
    if quantity != "value":
        raise ValueError("only a result of mlp.minimize records the gradient norm")
    values = as_floats(cast(ArrayLike, getattr(run, "loss_curve_", run)), "a run")
    if values.ndim != 1 or not len(values):
        raise ValueError(f"a run must hold one value for each iteration; got shape {values.shape}")
    return values


def gradient_sizes(E: Objective, w: Weights, *, ax: Axes | None = None, label: str = "") -> Axes:
    """The root mean square of ∂E/∂w over each layer's weights and biases.

    Call it again with the same `ax` and another `label` to compare networks.

    >>> import mlp
    >>> E = mlp.Objective(mlp.Network([1, 4, 4, 1]), X=[0, 1], t=[1, 0])
    >>> gradient_sizes(E, E.net.init(seed=0)).lines[0].get_xdata()
    array([1, 2, 3])
    """
    require_objective(E)
    sizes = rms_by_layer(E.net, E.value_and_grad(point_of(w))[1])

    ax = style.axes(ax)
    index = len(ax.lines)
    colour = style.colour({0: 1, 1: 0}.get(index, index))  # The gradients' own colour comes first.
    layer = np.arange(1, len(sizes) + 1)
    ax.plot(layer, sizes, color=colour, marker=style.marker(index), label=style.literal(label))
    if np.any(sizes > 0):
        ax.set_yscale("log")
    style.count_along_x(ax)
    ax.set(xlabel="layer of weights, from inputs to outputs", ylabel="RMS of ∂E/∂w")
    ends = (map(style.number, np.asarray(line.get_ydata())[[0, -1]]) for line in ax.lines)
    ax.set_label("The gradient's size by layer, " + "; ".join(f"from {a} to {b}" for a, b in ends))
    if label:
        style.add_legend(ax, loc="lower right" if sizes[-1] >= sizes[0] else "best")
    return ax


def rms_by_layer(net: Network, gradient: np.ndarray) -> np.ndarray:
    layers = [gradient[position[position >= 0]] for position in net.positions]
    # hypot sums squares without the underflow that a vanishing gradient would meet.
    return np.array([np.hypot.reduce(layer, initial=0) / np.sqrt(len(layer)) for layer in layers])
