"""What a model predicts, beside its data."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from mlp.data.types import Table
from mlp.objective import Objective
from mlp.plots import style
from mlp.plots.models import Z_95, Estimator, Fitted, Weights, as_fitted, index_of

# About one point a pixel along a curve, and one for every two pixels across a plane.
CURVE_POINTS = 400
GRID_POINTS = 200
# Margins round the data, as shares of their range. A plane's must show the regions' shapes.
CURVE_MARGIN = 0.04
PLANE_MARGIN = 0.12
# The strongest tint of a region, which leaves its points easy to see.
TINT = 0.3
# The half-width of a Gaussian's central 95%, in standard deviations.


def fit(
    model: Objective | Estimator,
    *data: Weights | Table,
    ax: Axes | None = None,
    column: int | str | None = None,
    at: Table | None = None,
    output: int | str = 0,
    limits: tuple[float, float] | None = None,
    hidden: bool = True,
    bands: bool = True,
    legend: bool = True,
) -> Axes:
    """The fitted curve over the data: `fit(E, w)` or `fit(estimator, X, y)`.

    A posterior in place of `w`, or an estimator, gives two 95% bands: for the curve, and for new
    data. Plain weights give one, from the maximum-likelihood noise. `hidden` adds the outputs of
    the last hidden layer of `E`'s network. With several inputs, `column` varies between `limits`
    while the others stay at the row `at` (by default their medians), and the data show as a rug.

    >>> import mlp
    >>> E = mlp.Objective(mlp.Network([1, 3, 1]), X=[-1, 0, 1], t=[1, 0, 1])
    >>> fit(E, E.net.init(seed=0)).get_xlabel()
    'x'
    """
    fitted = as_fitted(model, data)
    varied = _varied_input(fitted, column)
    observed = fitted.column(varied)
    low, high = padded(observed, CURVE_MARGIN) if limits is None else limits
    x = np.linspace(low, high, CURVE_POINTS)
    grid = fitted.rows({varied: x}, at)
    k = fitted.output_index(output)
    t, name = fitted.target(k)
    y = fitted.predict(grid)[:, k]

    ax = style.axes(ax)
    if len(fitted.inputs) == 1:
        ax.scatter(observed, t, s=14, color=style.INK, linewidths=0, zorder=3, label="data")
    else:
        rug, place = np.full(len(t), 0.02), ax.get_xaxis_transform()
        ax.plot(observed, rug, "|", color=style.GREY, transform=place, label="data")
    ax.plot(x, y, color=style.VALUE, linewidth=2, label="fit")
    if bands and fitted.noise is not None:
        curve_std = fitted.std(grid)[:, k] if fitted.std else None
        _draw_bands(ax, x, y, fitted.interval(grid)[:, :, k], curve_std)
    if hidden and fitted.hidden:
        lines = ax.plot(x, fitted.hidden(grid), "--", color=style.GRADIENT, linewidth=1, alpha=0.75)
        lines[0].set_label("hidden units")
    ax.set(xlim=x[[0, -1]], xlabel=style.literal(fitted.inputs[varied]), ylabel=style.literal(name))
    lowest, highest = style.number(np.min(y)), style.number(np.max(y))
    ax.set_label(f"A curve fitted to the data, with values from {lowest} to {highest}")
    ax.locator_params(nbins=6)
    if legend:
        style.add_legend_on_top(ax)
    return ax


def _varied_input(fitted: Fitted, column: int | str | None) -> int:
    if column is None and len(fitted.inputs) > 1:
        raise ValueError(
            f"the model has {len(fitted.inputs)} inputs; choose the one to vary with column=, "
            "or use plots.predictions"
        )
    return index_of(column or 0, fitted.inputs, "column")


def padded(values: np.ndarray, share: float) -> tuple[float, float]:
    low, high = np.nanmin(values), np.nanmax(values)
    margin = share * (high - low) or 1.0
    return low - margin, high + margin


def _draw_bands(
    ax: Axes, x: np.ndarray, y: np.ndarray, interval: np.ndarray, curve_std: np.ndarray | None
) -> None:
    bands = [(interval, 0.13, "95% of the noise" if curve_std is None else "95% for data")]
    if curve_std is not None:
        bands.insert(0, (y + Z_95 * np.outer([-1, 1], curve_std), 0.27, "95% for the curve"))
    for (low, high), alpha, label in bands:
        ax.fill_between(x, low, high, color=style.VALUE, alpha=alpha, linewidth=0, label=label)


def predictions(
    model: Objective | Estimator,
    *data: Weights | Table,
    ax: Axes | None = None,
    output: int | str = 0,
) -> Axes:
    """Observed against predicted values: `predictions(E, w)` or `predictions(estimator, X, y)`.

    Each bar is the 95% interval for its row, about the diagonal's height; about one point in
    twenty should fall outside its bar, and those that do are marked.

    >>> import mlp
    >>> E = mlp.Objective(mlp.Network([2, 1]), X=np.eye(2), t=[1, 2])
    >>> predictions(E, [1, 1, 0]).get_xlabel()
    'predicted y'
    """
    fitted = as_fitted(model, data)
    if fitted.classes or fitted.is_multilabel:
        raise ValueError("predictions is for regression; for classes use plots.decision_regions")
    k = fitted.output_index(output)
    y, t = fitted.predict(fitted.X)[:, k], fitted.t[:, k]

    ax = style.axes(ax, (4.8, 4.2))
    ax.axline((y[0], y[0]), slope=1, color=style.VALUE, linewidth=1)
    outside = np.zeros(len(t), dtype=bool)
    if fitted.noise is not None:
        low, high = fitted.interval(fitted.X)[:, :, k]
        outside = (t < low) | (t > high)
        ax.vlines(y, low, high, color=style.VALUE, alpha=0.2, label="95% interval")
        label = f"outside: {np.sum(outside)} of {len(t)}"
        ax.scatter(y[outside], t[outside], 26, style.GRADIENT, marker="x", zorder=3, label=label)
    ax.scatter(y[~outside], t[~outside], 12, style.INK, linewidths=0, zorder=3)
    name = style.literal(fitted.outputs[k])
    ax.set(xlabel=f"predicted {name}", ylabel=f"observed {name}")
    ax.set_label(f"{len(t)} rows, which lie on the diagonal where they are predicted exactly")
    ax.locator_params(nbins=6)
    if fitted.noise is not None:
        style.add_legend_on_top(ax)
    return ax


def decision_regions(
    model: Objective | Estimator,
    *data: Weights | Table,
    ax: Axes | None = None,
    output: int | str = 0,
    legend: bool = True,
) -> Axes:
    """The likeliest class over a plane of two inputs, paler where the model is less sure.

    Call it as `decision_regions(E, w)` or `decision_regions(estimator, X, y)`. For a multi-label
    model, `output` picks the label.

    >>> import mlp
    >>> E = mlp.Objective(mlp.Network([2, 1], likelihood="bernoulli"), X=np.eye(2), t=[0, 1])
    >>> decision_regions(E, [-1, 1, 0]).get_ylabel()
    'x₂'
    """
    fitted = as_fitted(model, data)
    if not (fitted.classes or fitted.is_multilabel):
        raise ValueError("decision_regions needs a classifier; for regression use plots.fit")
    if len(fitted.inputs) != 2:
        raise ValueError(f"decision_regions needs two inputs; the model has {len(fitted.inputs)}")
    points = np.stack([fitted.column(0), fitted.column(1)])
    across, up = (np.linspace(*padded(values, PLANE_MARGIN), GRID_POINTS) for values in points)
    p = fitted.predict(fitted.rows(dict(enumerate(map(np.ravel, np.meshgrid(across, up))))))
    label = fitted.output_index(output)
    p, labels = (
        fitted.by_class(p, label).reshape(GRID_POINTS, GRID_POINTS, -1),
        fitted.labels(label),
    )
    classes = fitted.classes or [f"{fitted.outputs[label]} = {value}" for value in (0, 1)]

    ax = style.axes(ax, (4.8, 4.2))
    extent = across[0], across[-1], up[0], up[-1]
    ax.imshow(_tints(p), extent=extent, origin="lower", aspect="auto", interpolation="bilinear")
    for k, name in enumerate(classes):
        margin = lead(p, k)
        if margin.min() < 0 < margin.max():
            ax.contour(across, up, margin, levels=[0], colors=style.INK, linewidths=0.8)
        x1, x2 = points[:, labels == k]
        dots = ax.scatter(x1, x2, 22, style.colour(k), marker=style.marker(k))
        dots.set(edgecolor="white", linewidth=0.4, label=style.literal(name))
    ax.set(xlabel=style.literal(fitted.inputs[0]), ylabel=style.literal(fitted.inputs[1]))
    right = np.argmax(fitted.by_class(fitted.predict(fitted.X), label), axis=1) == labels
    ax.set_label(f"Decision regions, with {np.sum(right)} of {len(right)} points in their own")
    ax.locator_params(nbins=6)
    if legend:
        style.add_legend_on_top(ax, row_height=0.09)
    return ax


def lead(p: np.ndarray, k: int) -> np.ndarray:
    """How much likelier class k is than any other. It is positive in that class's region."""
    return p[..., k] - np.max(np.delete(p, k, axis=-1), axis=-1, initial=0.0)


def _tints(p: np.ndarray) -> np.ndarray:
    """The winner's colour, fading to white as its lead over the runner-up shrinks."""
    colours = np.array([to_rgb(style.colour(k)) for k in range(p.shape[-1])])
    best_two = np.sort(p, axis=-1)[..., -2:]
    margin = np.ptp(best_two, axis=-1, keepdims=True)
    return 1 - TINT * margin * (1 - colours[np.argmax(p, axis=-1)])
