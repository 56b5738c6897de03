"""The inputs and the targets in a file, and whether the targets are classes."""

from __future__ import annotations

from argparse import Namespace
from typing import NamedTuple

import numpy as np
import pandas as pd

from mlp.cli.messages import counted
from mlp.cli.source import Source
from mlp.cli.values import Cells, Reader
from mlp.estimators.cells import folded
from mlp.estimators.columns.kinds import Number, describe_strays

FEWEST_ROWS = 10
# Whole numbers are classes if there are at most so many, with this many rows for each on average.
MOST_NUMBERED_CLASSES, ROWS_PER_CLASS = 10, 5


class Examples(NamedTuple):
    """The usable rows, indexed by their numbers in the file."""

    X: pd.DataFrame
    y: pd.Series
    is_classes: bool
    warnings: list[str]


def read_examples(source: Source, options: Namespace) -> Examples:
    target = source.position(options.target, "--target")
    ignored = {source.position(name, "--ignore") for name in options.ignore} - {target}
    labels = {source.position(name, "--category") for name in options.category}
    table = pd.concat([pd.DataFrame(columns=range(len(source.names))), *source.chunks()])
    notes = source.notes()
    used = [position for position in table if position not in ignored]
    if len(used) < 2:
        raise ValueError(f"{source.path} has no column to predict {options.target!r} from")
    columns = {position: Cells(table[position]) for position in used}
    kinds = {
        i: "text" if i in labels else column.kind(source.names[i]) for i, column in columns.items()
    }
    reader = Reader(source, kinds, options)
    read = {source.names[i]: reader.read(i, column) for i, column in columns.items()}
    for position in used:
        source.position(source.names[position], "")  # It raises if the name is not unique.
        if (unit := columns[position].unit) and kinds[position] == "number" and position != target:
            name = source.names[position]
            read[name] = _with_unit(read[name], unit)
    X = pd.DataFrame(read).astype({source.names[i]: "category" for i in labels - ignored})
    # A lone cell is a footnote, and would make a class of its own.
    is_lone = (X.notna().sum(axis=1) == 1) & (len(used) > 2)
    y = X.pop(source.names[target]).mask(is_lone)
    y, is_classes = _targets(y, kinds[target], options.task, notes)
    if not is_classes and _ends_in_its_sum(known := y.dropna()):
        notes.append(f"{source.place(known.index[-1])}: left out a row of totals")
        X, y = X.drop(known.index[-1]), y.drop(known.index[-1])
    if (missing := y.isna()).any():
        first = source.place(y.index[missing][0])
        notes.append(
            f"{first}: left out {counted(missing.sum(), 'row')} without a target or inputs"
        )
    X, y = X[~missing].infer_objects(), y[~missing].infer_objects()
    if len(y) < max(FEWEST_ROWS, options.folds):
        needed = max(FEWEST_ROWS, options.folds)
        raise ValueError(f"{source.path} has {counted(len(y), 'usable row')}; {needed} are needed")
    if y.nunique() == 1:
        raise ValueError(
            f"the target {y.name!r} is always {y.iloc[0]}: there is nothing to predict"
        )
    if is_classes:
        _require_classes(y)
    return Examples(X, y, is_classes, notes)


def _with_unit(numbers: pd.Series, unit: str) -> pd.Series:
    """The numbers as text with a decimal point, from which the model learns the unit."""
    return numbers.map(lambda x: x if isinstance(x, str) else f"{x} {unit}", "ignore")


def _ends_in_its_sum(y: pd.Series) -> bool:
    """Whether the last value is the total, however its row is labelled. It may be rounded."""
    others = y.iloc[:-1]
    is_large = len(others) >= FEWEST_ROWS and abs(y.iloc[-1]) > 2 * others.abs().max()
    return bool(is_large and np.isclose(y.iloc[-1], others.sum(), rtol=1e-4))


def _targets(y: pd.Series, kind: str, task: str | None, notes: list[str]) -> tuple[pd.Series, bool]:
    """The targets as numbers or as labels, and whether they are classes."""
    if kind == "date" and task != "classification":
        raise ValueError(f"the target {y.name!r} holds dates; predict a number of days instead")
    if kind != "number":
        if task == "regression" and y.notna().any():
            example = max(y.dropna().astype(str), key=lambda text: not text[-1].isdigit())
            raise ValueError(
                f"regression needs numbers, but {y.name!r} holds text such as {example!r}"
            )
        return _labels(y), True
    numbers = pd.to_numeric(y.mask(y.map(lambda cell: isinstance(cell, str))))
    strays, distinct = y[numbers.isna() & y.notna()], numbers.dropna().unique()
    is_whole = bool(np.all(distinct % 1 == 0))
    is_few = len(distinct) <= min(MOST_NUMBERED_CLASSES, numbers.count() / ROWS_PER_CLASS)
    is_classes = task == "classification" if task else len(distinct) == 2 or (is_whole and is_few)
    if is_classes and (not is_whole or strays.duplicated().any()):  # such as 1, 2, 3 and "4+"
        return _labels(y.map(lambda x: x if isinstance(x, str) else f"{x:.15g}", "ignore")), True
    if len(strays):
        notes.append(f"column {y.name!r}: {describe_strays(Number(y.name), strays)}")
    return numbers.astype("Int64").astype(object) if is_classes else numbers, is_classes


def _labels(y: pd.Series) -> pd.Series:
    """The labels, each in its commonest spelling."""
    texts = y.map(str, "ignore")
    commonest = {folded(text): text for text in reversed(texts.value_counts().index)}
    return texts.map(lambda text: commonest[folded(text)], "ignore")


def _require_classes(y: pd.Series) -> None:
    counts = y.value_counts()
    if counts.iloc[1] < 2 or len(counts) > len(y) / 2:
        raise ValueError(
            f"the target {y.name!r} has too few rows for each of its {len(counts):,} classes "
            f"(such as {counts.index[-1]!r}, with {counts.iloc[-1]})"
        )
