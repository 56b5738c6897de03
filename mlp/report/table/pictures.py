"""The report's plots."""

from __future__ import annotations

import matplotlib.dates as mdates
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy import stats

from mlp.estimators.columns.outliers import bulk
from mlp.plots import style
from mlp.plots.models import MOST_POINTS
from mlp.plots.web import new_axes
from mlp.report.table.effects import WEEKDAYS, Effect
from mlp.report.table.validation import LEVELS, NETWORK, Validation

# In inches: three fit across a laptop's page, and one fits a phone.
SIZE = (3.4, 2.8)
GROUPS, MOST_BINS, ROWS_PER_BIN = 5, 10, 20
RUG_MARKS = 100
LONGEST_LABEL = 16
# More curves than this cannot be told apart.
MOST_CLASSES = 6


def number(value: float) -> str:
    """Three or four digits, without an exponent where people would write none."""
    is_plain = 1000 <= abs(value) < 1e12
    return (
        f"{value:,.0f}".replace("-", "−")
        if is_plain
        else style.number(value, 4 if abs(value) >= 100 else 3)
    )


def label(text: object) -> str:
    text = " ".join(str(text).split())
    return style.literal(text if len(text) <= LONGEST_LABEL else text[: LONGEST_LABEL - 1] + "…")


def _axes(description: str) -> Axes:
    ax = new_axes(SIZE)
    ax.set_label(description)
    ax.tick_params(labelsize="small")
    ax.locator_params(nbins=5)
    return ax


def _shown(n_rows: int, most: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(n_rows)[:most]


def predictions(validation: Validation) -> Axes:
    rows = _shown(len(validation.y), MOST_POINTS)
    y, predicted = validation.y.to_numpy()[rows], validation.predictions[NETWORK][rows]
    inside = validation.is_covered[-1, rows]
    (median,), (reach,) = bulk(y[:, None])
    is_far = np.abs(y - median) > reach  # It would flatten all the others.
    y, predicted, inside = y[~is_far], predicted[~is_far], inside[~is_far]
    ax = _axes("Rows lie on the diagonal where they are predicted exactly")
    ax.axline((predicted[0], predicted[0]), slope=1, color=style.GREY, linewidth=1)
    ax.scatter(predicted[inside], y[inside], 9, style.VALUE, alpha=0.5, linewidths=0)
    key = "outside its 95% interval"
    ax.scatter(predicted[~inside], y[~inside], 14, style.GRADIENT, marker="x", lw=1, label=key)
    ax.set(xlabel="predicted", ylabel="observed" + f" ({sum(is_far)} off the scale)" * any(is_far))
    ax.locator_params(axis="x", nbins=4)
    style.add_legend_on_top(ax)
    return ax


def _shares(ax: Axes, x: np.ndarray, hits: np.ndarray, counts: np.ndarray) -> None:
    """Observed shares, with Jeffreys' 95% intervals."""
    low, high = stats.beta.interval(0.95, hits + 0.5, counts - hits + 0.5)
    ax.vlines(x, low, high, color=style.VALUE, linewidth=1)
    ax.plot(x, hits / counts, "o", color=style.VALUE, markersize=4, clip_on=False)
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _diagonal(description: str, xlabel: str, ylabel: str) -> Axes:
    ax = _axes(description)
    ax.plot([0, 1], [0, 1], color=style.GREY, linewidth=1)
    ax.set(xlim=(0, 1), ylim=(0, 1), xlabel=xlabel, ylabel=ylabel)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return ax


def coverage(validation: Validation) -> Axes:
    ax = _diagonal("Honest intervals lie on the diagonal", "interval", "rows inside it")
    hits = validation.is_covered.sum(axis=1)
    _shares(ax, np.array(LEVELS), hits, np.full(len(hits), len(validation.y)))
    return ax


def coverage_by_prediction(validation: Validation) -> Axes:
    ax = _axes("The share of rows inside their 95% interval, from low predictions to high")
    groups = np.array_split(
        validation.is_covered[-1, np.argsort(validation.predictions[NETWORK])], GROUPS
    )
    ax.axhline(LEVELS[-1], color=style.GREY, linewidth=1)
    _shares(ax, np.arange(GROUPS), *np.array([(group.sum(), len(group)) for group in groups]).T)
    ax.set_xticks([0, GROUPS // 2, GROUPS - 1], ["lowest", "middle", "highest"])
    ax.set(xlabel="fifth of the predictions", ylabel="rows inside", xlim=(-0.5, GROUPS - 0.5))
    ax.set_ylim(min(0.8, ax.get_ylim()[0]), 1)
    return ax


def reliability(validation: Validation) -> Axes:
    ax = _diagonal(
        "Honest probabilities lie on the diagonal", "probability given", "how often true"
    )
    # Of two classes, the first only mirrors the second.
    classes = slice(1 if validation.is_true.shape[1] == 2 else 0, None)
    given, true = (
        validation.predictions[NETWORK][:, classes].ravel(),
        validation.is_true[:, classes].ravel(),
    )
    n_bins = int(np.clip(len(validation.y) // ROWS_PER_BIN, 3, MOST_BINS))
    _, bins = np.unique(np.minimum(given * n_bins, n_bins - 1).astype(int), return_inverse=True)
    counts = np.bincount(bins)
    _shares(ax, np.bincount(bins, given) / counts, np.bincount(bins, true), counts)
    return ax


def effect(effect: Effect, curves: list[int], ylabel: str, limits: tuple[float, float]) -> Axes:
    """The effect's curves with their bands, or for levels its points with their bars."""
    x = effect.sweep.shown
    ax = _axes(f"How the prediction changes with {style.literal(effect.sweep.title)}")
    has_levels = x.dtype == object
    is_ranked = has_levels and list(x) != WEEKDAYS
    order = np.argsort(-effect.centre[:, curves[0]]) if is_ranked else np.arange(len(x))
    for index, k in enumerate(curves):
        centre, low, high = (each[order, k] for each in (effect.centre, effect.low, effect.high))
        colour, marker = style.colour(index), style.marker(index)
        if has_levels:
            places = np.arange(len(x)) + 0.6 * ((index + 0.5) / len(curves) - 0.5)
            ax.hlines(places, low, high, color=colour, alpha=0.35, linewidth=4 / len(curves) ** 0.5)
            ax.plot(centre, places, marker, color=colour, markersize=4)
        else:
            ax.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
            marks = marker if len(curves) > 1 or len(x) <= 10 else None
            ax.plot(
                x, centre, color=colour, marker=marks, markersize=4, markevery=len(x) // 11 * 2 + 1
            )
    if has_levels:
        ax.set_yticks(range(len(x)), map(label, x[order]))
        ax.set(xlabel=ylabel, xlim=limits, ylim=(len(x) - 0.5, -0.5))
        ax.locator_params(axis="x", nbins=3)
    else:
        ax.set(ylabel=ylabel, ylim=limits, xlim=(x[0], x[-1]))
        _mark_across(ax, effect)
    return ax


def _mark_across(ax: Axes, effect: Effect) -> None:
    x, seen = effect.sweep.shown, effect.sweep.seen
    if x.dtype.kind == "M":
        locator = mdates.AutoDateLocator(minticks=2, maxticks=5)
        ax.xaxis.set(major_locator=locator, major_formatter=mdates.ConciseDateFormatter(locator))
    else:
        ax.locator_params(axis="x", nbins=4, integer=bool(np.all(x % 1 == 0)))
    if seen is not None:
        marks = seen[_shown(len(seen), RUG_MARKS)]
        ax.vlines(marks, 0, 0.035, style.INK, alpha=0.4, lw=0.7, transform=ax.get_xaxis_transform())
