"""The inputs at which a fitted model's prediction is best, found by column name."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from mlp.data.types import Array, Frame
from mlp.estimators.classifier import MLPClassifier
from mlp.estimators.columns.kinds import MISSING, Category, Date, Number
from mlp.estimators.regressor import MLPRegressor
from mlp.optimizers.minimizer import minimize

Model = MLPRegressor | MLPClassifier
Loss = Callable[[Frame | Array], Array]

# The search goes on from the best few of many random rows, since a network has several optima.
RANDOM_ROWS, STARTS = 1000, 3
# A number is first tried at this many values, which also covers a short range of whole numbers.
GRID = 101
MOST_ROUNDS = 10


@dataclass(frozen=True)
class _Choices:
    """The values to try in one column."""

    values: np.ndarray
    input: int | None = None  # of the network, if a gradient can move the value between these
    is_whole: bool = False
    since: str | None = None  # the date column from which the values are durations


def optimize_inputs(
    model: Model,
    goal: Literal["max", "min"] | float = "max",
    *,
    fixed: Mapping[Hashable, object] | None = None,
    bounds: Mapping[Hashable, Sequence[object]] | None = None,
    caution: float = 0.0,
    output: Hashable = None,
) -> Frame:
    """The row, as a DataFrame, whose prediction is largest, smallest or nearest to a number.

    Categories take only levels that training saw. Numbers and dates stay in their training range,
    and whole numbers stay whole. The result is the best of several local searches.

    Args:
        fixed: Values to hold, by column.
        bounds: By column, another (low, high), or a list of the levels to try.
        caution: Counts this many standard deviations of a regressor's prediction against a row.
        output: The class whose probability is meant, or the output of a regressor with several.

    >>> X = pd.DataFrame({"heat": np.linspace(0, 10, 60), "pan": ["tin", "iron", "glass"] * 20})
    >>> y = X["heat"] + 2 * (X["pan"] == "iron")
    >>> optimize_inputs(MLPRegressor((), random_state=0).fit(X, y), fixed={"heat": 4.0})
       heat   pan
    0   4.0  iron
    """
    check_is_fitted(model)
    loss_of_rows = _loss(model, goal, caution, output)
    choices = _all_choices(model, fixed or {}, bounds or {})

    def loss(X: Frame | Array) -> Array:
        return loss_of_rows(_with_dates(choices, X) if isinstance(X, pd.DataFrame) else X)

    rng = np.random.default_rng(0)
    rows = pd.DataFrame({name: rng.choice(c.values, RANDOM_ROWS) for name, c in choices.items()})
    rows = rows.drop_duplicates(ignore_index=True)
    starts = np.argsort(np.asarray(loss(rows)))[:STARTS]
    found = pd.concat([_descend(model, loss, choices, rows.iloc[[start]]) for start in starts])
    return _with_dates(choices, _best(loss, found)).reset_index(drop=True)


def _with_dates(choices: dict[str, _Choices], rows: Frame) -> Frame:
    later = {name: each.since for name, each in choices.items() if each.since}
    return rows.assign(
        **{name: pd.to_datetime(rows[first]) + rows[name] for name, first in later.items()}
    )


def _loss(model: Model, goal: str | float, caution: float, output: Hashable) -> Loss:
    if isinstance(goal, str) and goal not in ("max", "min"):
        raise ValueError(f"goal must be 'max', 'min' or a number; got {goal!r}")
    if isinstance(model, MLPClassifier) and caution:
        raise ValueError("caution is for regressors; probabilities allow for doubt already")

    names = model.classes_.tolist() if isinstance(model, MLPClassifier) else model._output_names
    outputs: list[Hashable] = [*(names or ())]
    if output not in (outputs or [None]):
        raise ValueError(f"output must be one of {outputs or [None]}; got {output!r}")
    index = (slice(None), outputs.index(output)) if outputs else slice(None)

    def loss(X: Frame | Array) -> Array:
        doubt: Array | float = 0.0
        if isinstance(model, MLPClassifier):
            mean = model.predict_proba(X)[index]
        elif caution:
            mean, std = (each[index] for each in model.predict(X, return_std=True))
            doubt = caution * std
        else:
            mean = model.predict(X)[index]
        if isinstance(goal, str):
            return doubt + (mean if goal == "min" else -mean)
        return (mean - goal) ** 2 + doubt**2

    return loss


def _all_choices(
    model: Model, fixed: Mapping[Hashable, object], bounds: Mapping[Hashable, Sequence[object]]
) -> dict[str, _Choices]:
    columns = model._preprocessor.columns
    held = {str(name): value for name, value in fixed.items()}
    limits = {str(name): values for name, values in bounds.items()}
    if unknown := [name for name in held | limits if name not in columns.names]:
        raise ValueError(f"the model has no column {unknown[0]!r}; it has {columns.names}")
    if both := held.keys() & limits.keys():
        raise ValueError(f"column {both.pop()!r} is both fixed and bounded")
    choices = {}
    for position, column in enumerate(columns.each):
        inputs = np.flatnonzero(columns.sources == position)
        if isinstance(column, Category):
            asked = [held[column.name]] if column.name in held else limits.get(column.name)
            choices[column.name] = _levels(model, column, inputs, asked)
        elif column.name in held:
            choices[column.name] = _Choices(pd.Series([held[column.name]]).to_numpy())
        elif isinstance(column, Number):
            choices[column.name] = _range(model, column, inputs[0], limits.get(column.name))
        elif not columns.is_named:
            choices[column.name] = _Choices(np.array([np.nan]))
    return choices


def _levels(
    model: Model, column: Category, inputs: np.ndarray, asked: Sequence[object] | None
) -> _Choices:
    levels = np.array(column.levels, dtype=object)
    is_seen = ~np.isin(inputs, model._preprocessor.unseen_levels)
    seen = levels[is_seen] if type(column) is Category else levels
    if asked is None:
        return _Choices(seen[seen != MISSING] if len(seen) > 1 else seen)
    codes = column.codes(pd.Series(list(asked), dtype=object))
    for value, code in zip(asked, codes, strict=True):
        if code < 0 or levels[code] not in seen:
            raise ValueError(f"column {column.name!r} had no level {value!r} in training")
    return _Choices(levels[codes])


def _range(model: Model, column: Number, index: int, asked: Sequence[object] | None) -> _Choices:
    low, high = column.low, column.high
    since = column.since if isinstance(column, Date) and asked is None else None
    if since or not np.isfinite(low):  # A duration's range is not kept, nor any by format 1.
        scaler = model._preprocessor.inputs
        centre, spread = scaler.centre[index], scaler.spread[index]
        low, high = centre + np.array([-2, 2]) * (spread if spread < np.inf else 0)
        if not since and asked is None and np.isclose(spread**2, centre * (1 - centre), atol=0):
            return _Choices(np.array([0, 1]))  # That is a boolean's variance.
    if since:  # Two dates that moved apart freely would give durations that no row has.
        days = np.linspace(max(low, 0) if centre > 0 else low, high, GRID)
        lags = pd.to_timedelta(days, unit="D").round("D" if column.is_whole else "s")
        return _Choices(lags.unique().to_numpy(), since=since.name)
    if asked is not None:
        low, high = _limits(column, asked)
    is_whole = column.is_whole and np.ceil(low) <= np.floor(high)
    values = np.linspace(low, high, GRID)
    if is_whole:
        values = np.linspace(np.ceil(low), np.floor(high), GRID).round().astype(np.int64)
    values = np.unique(values)
    if isinstance(column, Date):
        return _Choices(pd.to_datetime(values, unit="D").round("s").to_numpy())
    return _Choices(values, index if len(values) == GRID else None, is_whole)


def _limits(column: Number, asked: Sequence[object]) -> np.ndarray:
    limits = column.read(pd.Series(list(asked)))[0]
    if len(limits) != 2 or not -np.inf < limits[0] <= limits[1] < np.inf:
        raise ValueError(f"the bounds of {column.name!r} must be finite, (low, high); got {asked}")
    return limits


def _best(loss: Loss, rows: Frame) -> Frame:
    return rows.iloc[[int(np.argmin(np.asarray(loss(rows))))]]


def _descend(model: Model, loss: Loss, choices: dict[str, _Choices], row: Frame) -> Frame:
    """Try each column's values in turn, then move all the numbers together, while that gains."""
    value = np.inf
    for _ in range(MOST_ROUNDS):
        for name, each in choices.items():
            if len(each.values) > 1:
                tried = row.iloc[np.zeros(len(each.values), int)].assign(**{name: each.values})
                row = _best(loss, pd.concat([row, tried]))
        row = _best(loss, pd.concat([row, _polished(model, loss, choices, row)]))
        value, before = float(np.asarray(loss(row))[0]), value
        if np.isclose(value, before, rtol=1e-9, atol=0):
            break
    return row


def _polished(model: Model, loss: Loss, choices: dict[str, _Choices], row: Frame) -> Frame:
    free = {name: each for name, each in choices.items() if each.input is not None}
    if not free:
        return row
    preprocessor = model._preprocessor
    inputs = np.asarray(preprocessor.filled(model._inputs(_with_dates(choices, row))))
    low, high = (np.array([each.values[end] for each in free.values()]) for end in (0, -1))
    moves = np.eye(inputs.shape[1])[np.array([each.input for each in free.values()])]
    start = inputs[0] @ moves.T

    def moved_loss(shares: Array) -> Array:
        return loss(inputs + (low + shares * (high - low) - start) @ moves)[0]

    unit = [(0, 1)] * len(free)
    shares = minimize(moved_loss, (start - low) / (high - low), "lbfgs", bounds=unit, max_iter=50).x
    values = zip(free.items(), np.clip(low + shares * (high - low), low, high), strict=True)
    return row.assign(**{name: round(x) if each.is_whole else x for (name, each), x in values})
