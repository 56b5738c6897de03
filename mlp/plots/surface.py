"""An error surface on a plane, with its quadratic approximation and optimisers' paths."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, LinearSegmentedColormap
from matplotlib.contour import ContourSet
from matplotlib.patches import Rectangle

import autograd_core as ag
from mlp.curvature.quadratic import Quadratic
from mlp.data.types import ArrayLike
from mlp.data.validation import as_floats
from mlp.objective import Objective
from mlp.plots import style
from mlp.plots.models import Weights, numbered, path_of, point_of
from mlp.plots.progress import Runs, named_runs

# Along each side: smooth contours for some thousands of calls of the function.
GRID_POINTS = 81
# The shares of the picture's area that lie below each contour.
AREAS = np.linspace(0.1, 0.95, 8) ** 2
SHADES = LinearSegmentedColormap.from_list("shades", ["white", "#C9D3DD"])
# Levels closer than this share of their size could not be told apart by three digits.
CLOSE_LEVELS = 0.01
# The picture is this many times as wide as the paths in it.
WINDOW = 1.4
# The longer eigenvector's arrow, as a share of the way to the edge, and the least share of that
# which the shorter one takes, so that it can be seen.
LONG_ARROW, SHORT_ARROW = 0.6, 0.2

ScalarFunction: TypeAlias = Callable[[np.ndarray], ArrayLike]
Directions: TypeAlias = ArrayLike | Sequence[np.ndarray]


@dataclass(frozen=True)
class Plane:
    """The points origin + c @ basis, where `basis` has two orthonormal rows."""

    origin: np.ndarray
    basis: np.ndarray
    names: list[str]

    def point(self, c: np.ndarray) -> np.ndarray:
        return self.origin + c @ self.basis

    def project(self, w: np.ndarray) -> np.ndarray:
        return (w - self.origin) @ self.basis.T


def contours(
    f: ScalarFunction,
    w: Weights,
    *,
    ax: Axes | None = None,
    paths: Runs = (),
    directions: Directions | None = None,
    span: ArrayLike | None = None,
    quadratic: bool = True,
    legend: bool = True,
) -> Axes:
    """Contours of an `Objective`, or of any scalar function of a vector, on a plane through `w`.

    Args:
        paths: Results of `minimize(..., keep_path=True)`, in a list or in a dict by name; an array
            of points serves too. They are projected onto the plane.
        directions: Two indices into the Hessian's ascending eigenvalues, or two vectors. The
            default is the eigenvectors of the two largest; two parameters keep their own axes.
        span: How far the picture reaches from `w`, or one such distance for each direction.
        quadratic: Add the quadratic approximation about `w`, dashed, at the same levels as `f`,
            and its eigenvectors within the plane, with lengths in proportion to 1 / sqrt(|λ|).

    >>> ax = contours(lambda w: w[0] ** 2 + w[0] * w[1] + w[1] ** 2, [0, 0], span=2)
    >>> [text.get_text() for text in ax.texts if text.get_text()]
    ['λ = 1', 'λ = 3']
    """
    w = point_of(w)
    if w.ndim != 1 or len(w) < 2:
        raise ValueError(f"w must be a vector of two or more parameters; got shape {w.shape}")
    plane = _choose_plane(f, w, directions)
    tracks = [(name, path_of(run, len(w), "paths")) for name, run in named_runs(paths)]

    def on_plane(c: np.ndarray) -> ArrayLike:
        return f(plane.point(c))

    centre = plane.project(w)
    value, gradient = ag.value_and_grad(on_plane)(centre)
    q = Quadratic(centre, value, gradient, ag.hessian(on_plane)(centre))
    low, high = _window(
        centre, [plane.project(_below_start(f, track)) for _, track in tracks], span
    )
    grid = np.stack(np.meshgrid(*np.linspace(low, high, GRID_POINTS).T), axis=-1)
    with np.errstate(all="ignore"):
        heights = np.ma.masked_invalid(np.apply_along_axis(on_plane, -1, grid))
    levels = np.unique(np.quantile(heights.compressed(), AREAS))

    ax = style.axes(ax, (5.6, 4.8))
    x, y = grid[..., 0], grid[..., 1]
    if len(levels) > 1:
        norm = BoundaryNorm(levels, SHADES.N, extend="both")
        shading = ax.contourf(x, y, heights, levels, cmap=SHADES, norm=norm, extend="both")
        if legend:
            _add_key(ax, shading, levels)
    _draw_lines(ax, grid, heights, levels, "error" if quadratic else "", style.GREY, "solid")
    if quadratic:
        colour = style.INK if tracks else style.VALUE
        _draw_lines(ax, grid, q(grid), levels, "quadratic", colour, "dashed")
        _draw_eigenvectors(ax, q, np.minimum(high - centre, centre - low))
    frame = Rectangle(tuple(low), *(high - low), transform=ax.transData)
    for index, (name, track) in enumerate(tracks):
        (line,) = ax.plot(*plane.project(track).T, color=style.colour(index), label=name)
        line.set(marker=style.marker(index), markersize=3.5, linewidth=1.2)
        line.set_clip_path(frame)
    ax.plot(*centre, "o", color=style.INK, markerfacecolor=style.PARAMETER, zorder=5)
    ax.set(xlim=(low[0], high[0]), xlabel=plane.names[0])
    ax.set(ylim=(low[1], high[1]), ylabel=plane.names[1])
    lowest, highest = style.number(heights.min()), style.number(heights.max())
    ax.set_label(f"Contours of the error, which runs from {lowest} to {highest}")
    ax.locator_params(nbins=4)
    if np.isclose(*(high - low)):
        ax.set_aspect("equal")  # so that right angles look right
    if legend:
        style.add_legend_on_top(ax, row_height=0.09)
    return ax


def _choose_plane(f: ScalarFunction, w: np.ndarray, directions: Directions | None) -> Plane:
    if directions is None and len(w) == 2:
        return Plane(np.zeros(2), np.eye(2), numbered("w", 2))
    if directions is None and isinstance(f, Objective):
        values, vectors = f.extreme_eigenpairs(w, k=2)  # No dense Hessian, so any size will do.
        return _eigenplane(w, values[::-1], vectors.T[::-1])
    chosen = np.asarray((-1, -2) if directions is None else directions)
    is_index = chosen.dtype.kind == "i" and np.all((-len(w) <= chosen) & (chosen < len(w)))
    if chosen.shape == (2,) and is_index and np.ptp(chosen % len(w)) > 0:
        values, vectors = np.linalg.eigh(
            f.hessian(w) if isinstance(f, Objective) else ag.hessian(f)(w)
        )
        return _eigenplane(w, values[chosen], vectors.T[chosen])
    if chosen.shape == (2, len(w)) and np.linalg.matrix_rank(chosen) == 2:
        basis, triangle = np.linalg.qr(chosen.T)
        names = ["along the first direction", "across it, towards the second"]
        return Plane(w, (basis * np.sign(np.diag(triangle))).T, names)
    raise ValueError(
        f"directions must be two different indices of the {len(w)} eigenvalues, or two "
        f"independent vectors of length {len(w)}; got {directions!r}"
    )


def _eigenplane(w: np.ndarray, values: np.ndarray, vectors: np.ndarray) -> Plane:
    # An eigenvector's sign is arbitrary; fixing it gives the same picture on every machine.
    signs = np.sign(vectors[[0, 1], np.argmax(np.abs(vectors), axis=1)])
    names = [f"along the eigenvector with λ = {style.number(value)}" for value in values]
    return Plane(w, signs[:, None] * vectors, names)


def _below_start(f: ScalarFunction, path: np.ndarray) -> np.ndarray:
    """The points no higher than the start; a diverging path must not shrink the rest to a dot."""
    with np.errstate(all="ignore"):
        heights = np.array([f(point) for point in path])
    return path[(heights <= heights[:1]) | np.isclose(heights, heights[:1], atol=0)]


def _window(
    centre: np.ndarray, tracks: list[np.ndarray], span: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray]:
    """The picture's lower left and upper right corners."""
    if span is None:
        points = np.concatenate([[centre], *tracks])
        middle = (points.min(axis=0) + points.max(axis=0)) / 2
        radius = WINDOW / 2 * np.max(np.ptp(points, axis=0)) or 1.0
        return middle - radius, middle + radius
    radius = as_floats(span, "span")
    if radius.shape not in ((), (2,)) or not np.all((radius > 0) & (radius < np.inf)):
        raise ValueError(f"span must be one or two positive numbers; got {span!r}")
    return centre - radius, centre + radius


def _add_key(ax: Axes, shading: ContourSet, levels: np.ndarray) -> None:
    """A bar of the shades, with the height of each contour."""
    # Near a minimum the levels differ only in their last digits, so those are what is shown.
    base = levels[0] if np.any(np.diff(levels) < CLOSE_LEVELS * np.abs(levels[1:])) else 0.0
    sign = "−" if base > 0 else "+"
    label = f"error {sign} {abs(base):.6g}" if base else "error"
    cax = ax.inset_axes((1.03, 0, 0.04, 1))
    bar = ax.figure.colorbar(shading, cax=cax, drawedges=True, label=label)
    bar.set_ticks(list(levels), labels=[style.number(level - base) for level in levels])
    bar.ax.tick_params(labelsize="small")


def _draw_lines(
    ax: Axes,
    grid: np.ndarray,
    heights: np.ndarray,
    levels: np.ndarray,
    label: str,
    colour: str,
    dashes: Literal["solid", "dashed"],
) -> None:
    x, y = grid[..., 0], grid[..., 1]
    ax.contour(x, y, heights, levels, colors=colour, linestyles=dashes, linewidths=0.9)
    ax.plot([], [], color=colour, linestyle=dashes, linewidth=0.9, label=label)


def _draw_eigenvectors(ax: Axes, q: Quadratic, radius: np.ndarray) -> None:
    roots = np.sqrt(np.abs(q.eigenvalues))
    if not roots.any():
        return
    # Lengths go as 1 / sqrt(|λ|). The floor keeps the direction of an arrow with no length.
    arrows = np.maximum(roots[::-1] / roots.max(), 1e-9)[:, None] * q.eigenvectors.T
    # Point up and to the right; the tilt settles the common case of an exact diagonal.
    arrows *= np.where(arrows @ [1.0, 1.1] < 0, -1, 1)[:, None]
    shares = np.max(np.abs(arrows) / radius, axis=1, keepdims=True)
    arrows *= LONG_ARROW * np.maximum(shares / shares.max(), SHORT_ARROW) / shares
    box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": "none", "alpha": 0.85}
    pen = {"arrowstyle": "-|>", "color": style.INK, "shrinkA": 0, "shrinkB": 0, "linewidth": 1.4}
    for value, arrow in zip(q.eigenvalues, arrows, strict=True):
        tip, onward = q.point + arrow, arrow / radius / np.linalg.norm(arrow / radius)
        ax.annotate("", tip, tuple(q.point), arrowprops=pen)
        ax.annotate(
            f"λ = {style.number(value)}",
            tip,
            xytext=tuple(onward * [32, 11]),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize="small",
            bbox=box,
        )
