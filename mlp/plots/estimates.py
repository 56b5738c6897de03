"""The pictures of a `Fit`: its curve with bands and residuals, and its profiles."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from mlp.data.types import ArrayLike
from mlp.plots import style
from mlp.plots.fits import CURVE_POINTS

# The opacity of the band for the curve, and of that for new data.
CURVE_BAND, DATA_BAND = 0.27, 0.13
# More points than this are drawn smaller, without error bars, and as an image in a vector file.
MANY_POINTS = 500
# A profile is drawn at so many points, out to this multiple of the interval's half-width.
PROFILE_POINTS, PROFILE_REACH = 21, 1.6

# The fitted values at some x, and their standard errors.
Curve = Callable[[ArrayLike], tuple[np.ndarray, np.ndarray]]


class Data(NamedTuple):
    x: ArrayLike
    y: np.ndarray
    errors: np.ndarray | None
    x_name: str
    y_name: str


def curve(
    data: Data, at: Curve, noise: float, quantile: float, level: float, ax: Axes | None
) -> Axes:
    """The data and the curve above, the residuals below. A `noise` of 0 draws no band for data."""
    y, name = data.y.ravel(), style.literal(data.y_name)
    fitted, errors = (np.broadcast_to(np.ravel(part), y.shape) for part in at(data.x))
    has_one_input = (
        np.shape(data.x) in (y.shape, (len(y), 1)) and np.asarray(data.x).dtype.kind in "fiu"
    )
    x = np.asarray(data.x, dtype=float).ravel() if has_one_input else fitted
    order = np.argsort(x)
    grid, values, errors = x[order], fitted[order], errors[order]
    if has_one_input:
        grid, values, errors = _between_points(at, x, fitted) or (grid, values, errors)

    ax = style.axes(ax, (6.0, 4.8))
    below = _split(ax)
    _points(ax, x, y, data.errors, "data")
    _points(below, x, y - fitted, data.errors, None)
    ax.plot(grid, values, color=style.VALUE, linewidth=2, zorder=4, label="fit")
    below.axhline(0, color=style.VALUE, linewidth=1)
    bands = [(errors, CURVE_BAND, "the curve")]
    bands += [(np.hypot(errors, noise), DATA_BAND, "data")] if noise > 0 else []
    for std, alpha, what in bands if np.isfinite(errors).any() else ():
        _band(ax, grid, values, quantile * std, alpha, f"{_percent(level)} for {what}")
        _band(below, grid, 0.0, quantile * std, alpha, None)
    ax.set_ylabel(name)
    below.set(xlabel=style.literal(data.x_name) if has_one_input else f"fitted {name}")
    below.set_ylabel("data − fit")
    below.locator_params(axis="y", nbins=3)
    ax.locator_params(nbins=6)
    style.add_legend_on_top(ax)
    return ax


def _between_points(
    at: Curve, x: np.ndarray, fitted: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The curve on a finer grid, if the model's value at a point does not depend on the others."""
    grid = np.union1d(x, np.linspace(x.min(), x.max(), CURVE_POINTS))
    with suppress(ValueError, IndexError, AttributeError), np.errstate(all="ignore"):
        values, errors = (np.broadcast_to(part, grid.shape) for part in at(grid))
        if np.allclose(values[np.searchsorted(grid, x)], fitted, atol=0):
            return grid, values, errors
    return None


def _split(ax: Axes) -> Axes:
    """New Axes in the lowest quarter of those given."""
    if (place := ax.get_subplotspec()) is None:
        below = ax.inset_axes((0, -0.38, 1, 0.33), sharex=ax)
    else:
        grid = place.subgridspec(2, 1, height_ratios=(3, 1), hspace=0.06)
        ax.set_subplotspec(grid[0])
        below = ax.figure.add_subplot(grid[1], sharex=ax)
    ax.tick_params(labelbottom=False)
    return style.axes(below)


def _points(
    ax: Axes, x: np.ndarray, y: np.ndarray, errors: np.ndarray | None, label: str | None
) -> None:
    many = len(x) > MANY_POINTS
    if errors is not None and not many:
        ax.vlines(x, y - errors, y + errors, color=style.GREY, linewidth=0.8, zorder=2)
    dots = ax.scatter(x, y, 2 if many else 14, style.INK, linewidths=0, zorder=3, label=label)
    dots.set(alpha=max(MANY_POINTS / len(x), 0.25) if many else 1, rasterized=many)


def _band(
    ax: Axes,
    x: np.ndarray,
    centre: np.ndarray | float,
    half_width: np.ndarray | float,
    alpha: float,
    label: str | None,
) -> None:
    low, high = np.subtract(centre, half_width), np.add(centre, half_width)
    ax.fill_between(x, low, high, color=style.VALUE, alpha=alpha, linewidth=0, label=label)


def _percent(level: float) -> str:
    return f"{100 * level:.3g}%"


def are_unweighted(residuals: np.ndarray, fitted: ArrayLike, data: Data) -> bool:
    """Whether the residuals are the distances from the curve, so that their noise is the data's."""
    distances = np.abs(np.ravel(np.asarray(fitted)) - data.y.ravel())
    return distances.shape == residuals.shape and np.allclose(distances, np.abs(residuals), atol=0)


def residuals(values: np.ndarray, half_width: float, level: float, ax: Axes | None) -> Axes:
    """The residuals in their order, over the band that should hold the share `level` of them."""
    ax, rows = style.axes(ax), np.arange(len(values))
    _points(ax, rows, values, None, "residuals")
    ax.axhline(0, color=style.VALUE, linewidth=1)
    _band(ax, rows[[0, -1]], 0.0, half_width, DATA_BAND, f"{_percent(level)} of the noise")
    ax.set(xlabel="row", ylabel="residual")
    style.count_along_x(ax)
    style.add_legend_on_top(ax)
    return ax


def profile_steps(quantile: float) -> np.ndarray:
    return PROFILE_REACH * quantile * np.linspace(-1, 1, PROFILE_POINTS)


def profiles(
    curves: Mapping[str, tuple[np.ndarray, np.ndarray]],
    quantile: float,
    level: float,
    ax: Axes | None,
) -> Axes:
    """Each profile, given as distances and heights in standard errors, and the errors' parabola."""
    ax, reach = style.axes(ax), PROFILE_REACH * quantile
    for index, (label, (distances, heights)) in enumerate(curves.items()):
        (line,) = ax.plot(
            distances, heights**2, color=style.colour(index), marker=style.marker(index)
        )
        line.set(markersize=4, markevery=2, label=style.literal(label))
    steps = np.linspace(-reach, reach, CURVE_POINTS)
    ax.plot(steps, steps**2, "--", color=style.GREY, zorder=1, label="from the errors")
    ax.axhline(quantile**2, color=style.INK, linewidth=0.8, label=f"{_percent(level)} limit")
    ax.set(xlim=(-reach, reach), ylim=(0, reach**2), ylabel="likelihood ratio statistic")
    ax.set_xlabel("distance from the estimate, in standard errors")
    style.add_legend_on_top(ax)
    return ax
