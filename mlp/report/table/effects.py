"""How the prediction moves with one column while the others are held."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

from mlp.estimators import MLPRegressor
from mlp.estimators.columns.kinds import DAY, Category, Column, Date, Number
from mlp.report.table.validation import (
    NETWORK,
    SMALLEST_PROBABILITY,
    Model,
    Validation,
    probabilities,
)

POINTS = 25
MOST_LEVELS = 12
# At one typical row a classifier may be sure whatever a column holds, so it is averaged over these.
AVERAGED_ROWS = 16
WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]


@dataclass(frozen=True)
class Sweep:
    """The values that one picture shows, and what the columns hold at each."""

    title: str
    shown: np.ndarray  # numbers, dates, or text for levels
    values: dict[str, np.ndarray]
    seen: np.ndarray | None = None  # the training values, for a rug


@dataclass(frozen=True)
class Effect:
    column: str
    sweep: Sweep
    centre: np.ndarray  # (points, curves)
    low: np.ndarray  # the 95% band
    high: np.ndarray


def effects(model: Model, X: pd.DataFrame, validation: Validation, most: int) -> list[Effect]:
    """Those of the `most` columns that matter most, in that order."""
    columns = [each for each in model._preprocessor.columns.each if each.suffixes]
    typical = {column.name: _typical(column, X) for column in columns}
    columns.sort(key=lambda column: -model.relevance_[column.name])
    if validation.classes is None:
        held = pd.DataFrame([typical])
    else:
        # Evenly spaced by prediction, so that so few rows still stand for the table.
        predicted = validation.predictions[NETWORK]
        order = np.lexsort([predicted.max(axis=1), predicted.argmax(axis=1)])
        held = X.iloc[
            order[((np.arange(AVERAGED_ROWS) + 0.5) / AVERAGED_ROWS * len(X)).astype(int)]
        ]
    return [
        _effect(model, validation, column, sweep, held)
        for column in columns[:most]
        for sweep in _sweeps(column, columns, X)
        if len(sweep.shown) > 1
    ]


def _effect(
    model: Model, validation: Validation, column: Column, sweep: Sweep, held: pd.DataFrame
) -> Effect:
    values = {name: np.repeat(each, len(held)) for name, each in sweep.values.items()}
    rows = pd.concat([held] * len(sweep.shown), ignore_index=True).assign(**values)
    if isinstance(model, MLPRegressor):
        mean, std = (x[:, None] for x in model.predict(rows, return_std=True, include_noise=False))
        reach = special.ndtri(0.975) * std
        return Effect(column.name, sweep, mean, mean - reach, mean + reach)
    curves = np.array([probabilities(m, rows, model.classes_) for m in [model, *validation.models]])
    curves = curves.reshape(len(curves), len(sweep.shown), len(held), -1).mean(axis=2)
    centre, *folds = special.logit(np.clip(curves, SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY))
    # The jackknife's standard error, from the fits that each left out one fold.
    error = np.sqrt(len(folds) - 1) * np.std(folds, axis=0)
    reach = stats.t.ppf(0.975, len(folds) - 1) * error
    return Effect(column.name, sweep, *special.expit([centre, centre - reach, centre + reach]))


def _typical(column: Column, X: pd.DataFrame) -> object:
    if isinstance(column, Category):
        codes = column.codes(X[column.name])
        return column.levels[np.bincount(codes[codes >= 0]).argmax()]
    if isinstance(column, Date) and column.since:
        return _dates(column.since.median + np.nanmedian(_lags(column, column.since, X)))
    assert isinstance(column, Number)
    return _dates(column.median) if isinstance(column, Date) else column.median


def _lags(date: Date, since: Date, X: pd.DataFrame) -> np.ndarray:
    return date.read(X[date.name])[0] - since.read(X[since.name])[0]


def _dates(days: np.ndarray | float) -> np.ndarray:
    return (np.asarray(days) * DAY.total_seconds()).round().astype("M8[s]")[()]


def _sweeps(column: Column, columns: list[Column], X: pd.DataFrame) -> Iterator[Sweep]:
    name = column.name
    if isinstance(column, Category):
        codes = column.codes(X[name])
        counts = np.bincount(codes[codes >= 0], minlength=len(column.levels))
        commonest = np.argsort(-counts, kind="stable")[: min(MOST_LEVELS, np.count_nonzero(counts))]
        levels = np.array(column.levels, dtype=object)[commonest]
        title = name if len(counts) <= MOST_LEVELS else f"{name}: the commonest levels"
        yield Sweep(title, np.where(levels == "", "(empty)", levels), {name: levels})
    elif isinstance(column, Date):
        yield from _date_sweeps(column, [each for each in columns if isinstance(each, Date)], X)
    elif isinstance(column, Number):
        grid = np.linspace(column.low, column.high, POINTS)
        grid = np.unique(grid.round() if column.is_whole else grid)
        yield Sweep(name, grid, {name: grid}, column.read(X[name])[0])


def _date_sweeps(column: Date, dates: list[Date], X: pd.DataFrame) -> Iterator[Sweep]:
    name = column.name
    if column.since:
        lags = _lags(column, column.since, X)
        low, high = np.nanquantile(lags, [0.005, 0.995])
        unit, per_day = ("days", 1) if high - low > 2 else ("minutes", 24 * 60)
        grid, start = np.unique(np.linspace(low, high, POINTS)), column.since.median
        values = {name: _dates(start + grid), column.since.name: _dates(start + 0 * grid)}
        title = f"{name}: {unit} since {column.since.name}"
        yield Sweep(title, grid * per_day, values, lags * per_day)
        return

    def sweep(title: str, shown: np.ndarray, times: np.ndarray) -> Sweep:
        """Later dates move along, so that durations stay as they were."""
        moved = [each for each in dates if name in (each.name, each.since and each.since.name)]
        lags = {each.name: np.nanmedian(_lags(each, column, X)) for each in moved}
        return Sweep(title, shown, {each: _dates(times + lag) for each, lag in lags.items()})

    # Steps of whole weeks or days keep the shorter cycles out of the trend.
    step = 7 if "weekday" in column.cycles else 1 if "hour" in column.cycles else None
    offsets = np.linspace(column.low, column.high, 2 * POINTS) - column.median
    times = column.median + np.unique(np.trunc(offsets / step) * step if step else offsets)
    yield sweep(name, _dates(times), times)
    if "hour" in column.cycles:
        hours = np.arange(25.0)
        yield sweep(f"{name}: hour", hours, np.floor(column.median) + hours / 24)
    if "weekday" in column.cycles:
        monday = column.median - (np.floor(column.median) + 3) % 7  # 1970 began on a Thursday.
        yield sweep(f"{name}: weekday", np.array(WEEKDAYS, dtype=object), monday + np.arange(7))
