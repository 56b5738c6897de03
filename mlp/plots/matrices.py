"""The Hessian, entry by entry and by its eigenvalues."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, SymLogNorm
from scipy import sparse

from mlp.curvature.quadratic import Quadratic
from mlp.model.network import Network
from mlp.objective import Objective
from mlp.plots import style
from mlp.plots.models import Weights, point_of, require_objective

# The heat map's colours span this many powers of ten on each side of zero.
DECADES = 3
# More eigenvalues than this need small markers to stay apart.
MOST_LARGE_MARKERS = 60
# A pattern with more rows or columns than this shares cells, so that no entry is too small to see.
MOST_CELLS = 150


def hessian(
    E: Objective, w: Weights, *, ax: Axes | None = None, gauss_newton: bool = False
) -> Axes:
    """The Hessian, or the Gauss-Newton matrix, as a heat map with a block for each pair of layers.

    >>> import mlp
    >>> E = mlp.Objective(mlp.Network([1, 3, 1]), X=[-1, 0, 1], t=[1, 0, 1])
    >>> hessian(E, E.net.init(seed=0)).images[0].get_array().shape
    (10, 10)
    """
    matrix = _matrix(E, w, gauss_newton)
    top = 10 ** np.ceil(np.log10(np.max(np.abs(matrix)) or 1.0))
    ax = style.axes(ax, (5.2, 4.2))
    norm = SymLogNorm(linthresh=top / 10**DECADES, linscale=0.5, vmin=-top, vmax=top)
    image = ax.imshow(matrix, cmap=style.SIGNED, norm=norm)
    decades = top / 10.0 ** np.arange(DECADES)
    label = "Gauss-Newton matrix" if gauss_newton else "∂²E/∂wᵢ∂wⱼ"
    ticks = [*-decades, 0, *decades]
    ax.figure.colorbar(image, cax=ax.inset_axes((1.04, 0, 0.04, 1)), ticks=ticks, label=label)
    _mark_layers(ax, E.net)
    ax.set_label(f"A heat map of the {len(matrix)} × {len(matrix)} entries of {label}")
    return ax


def sparsity(matrix: sparse.sparray | np.ndarray, *, ax: Axes | None = None) -> Axes:
    """Where a matrix has entries, as from `ag.sparse_hessian` or `ag.sparse_jacobian`.

    >>> sparsity(np.eye(4)).get_title()
    '4 of 16 entries'
    """
    entries = sparse.coo_array(matrix)
    (rows, columns), ax = entries.shape, style.axes(ax, (4.2, 4.2))
    counts = min(rows, MOST_CELLS), min(columns, MOST_CELLS)
    cells = np.histogram2d(entries.row, entries.col, counts, [(0, rows), (0, columns)])[0]
    extent = (-0.5, columns - 0.5, rows - 0.5, -0.5)
    colours = ListedColormap(["white", style.INK])
    ax.imshow(cells > 0, colours, vmin=0, vmax=1, extent=extent, aspect="auto")
    ax.set_box_aspect(1)
    ax.spines[:].set_visible(True)
    ax.set(title=f"{entries.nnz:,} of {rows * columns:,} entries", xlabel="column", ylabel="row")
    ax.set_label(f"The pattern of a {rows} × {columns} matrix, with {entries.nnz} entries")
    return ax


def _matrix(E: Objective, w: Weights, gauss_newton: bool) -> np.ndarray:
    require_objective(E)
    return (E.gauss_newton if gauss_newton else E.hessian)(point_of(w))


def _mark_layers(ax: Axes, net: Network) -> None:
    edges = np.array([-1, *(position.max() for position in net.positions)]) + 0.5
    for edge in edges[1:-1]:
        ax.axhline(edge, color=style.INK, linewidth=0.8)
        ax.axvline(edge, color=style.INK, linewidth=0.8)
    centres, names = (edges[1:] + edges[:-1]) / 2, [str(n) for n in range(1, len(edges))]
    ax.set_xticks(centres, names)
    ax.set_yticks(centres, names)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(True)
    ax.set(xlabel="layer of wⱼ", ylabel="layer of wᵢ")


def spectrum(
    E: Objective | Quadratic,
    w: Weights | None = None,
    *,
    ax: Axes | None = None,
    gauss_newton: bool = False,
) -> Axes:
    """The Hessian's eigenvalues, largest first: `spectrum(E, w)` or `spectrum(quadratic)`.

    The scale is logarithmic, so negative eigenvalues show by their size, with their own marker.
    Those that rounding cannot tell from zero lie at the level of that rounding.

    >>> q = Quadratic(point=[0, 0], value=0, gradient=[0, 0], hessian=[[2, 0], [0, -1]])
    >>> spectrum(q).get_legend_handles_labels()[1]
    ['1 positive', '1 negative']
    """
    if isinstance(E, Quadratic) and w is None and not gauss_newton:
        matrix = E.hessian
    elif not isinstance(E, Quadratic) and w is not None:
        matrix = _matrix(E, w, gauss_newton)
    else:
        raise TypeError("pass an Objective and its weights, as (E, w), or a Quadratic alone")
    values = np.linalg.eigvalsh(matrix)[::-1]
    rounding = rounding_of(values)
    rank, sizes = np.arange(1, len(values) + 1), np.maximum(np.abs(values), rounding)

    ax = style.axes(ax)
    for name, chosen, colour, marker in [
        ("positive", values > rounding, style.VALUE, "o"),
        ("negative", values < -rounding, style.GRADIENT, "v"),
        ("zero, to rounding", np.abs(values) <= rounding, style.GREY, "x"),
    ]:
        if chosen.any():
            label, size = f"{np.sum(chosen)} {name}", 6 if len(values) <= MOST_LARGE_MARKERS else 3
            ax.plot(rank[chosen], sizes[chosen], marker, color=colour, markersize=size, label=label)
    style.count_along_x(ax)
    ax.set(yscale="log", xlabel="rank", ylabel="size of eigenvalue, |λ|")
    ax.grid(axis="y", color=style.DATA)
    ax.set_label(f"Eigenvalues from {style.number(values[0])} to {style.number(values[-1])}")
    style.add_legend(ax)
    return ax


def rounding_of(eigenvalues: np.ndarray) -> float:
    """The size below which an eigenvalue cannot be told from zero."""
    return float(len(eigenvalues) * np.finfo(float).eps * (np.max(np.abs(eigenvalues)) or 1.0))
