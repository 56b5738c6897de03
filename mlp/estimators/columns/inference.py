"""Choosing each column's treatment from its values."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy import stats

from mlp.estimators import cells
from mlp.estimators.columns.kinds import (
    CYCLES,
    MISSING,
    Category,
    Column,
    Date,
    Number,
    ScoredCategory,
    describe_strays,
)
from mlp.estimators.columns.outliers import bulk
from mlp.estimators.tables import as_text

N = TypeVar("N", bound=Number)

# More levels than this are scored instead, since each input adds a weight to every hidden unit.
MOST_LEVELS = 12
# Fewer missing values than this cannot show what it means to be missing.
FEWEST_FLAGGED = 5
# Spellings that differ in case stay apart if chance so rarely gives targets as unlike as theirs.
SIGNIFICANT = 1e-4
# Distinct whole numbers may be measurements, such as years, so an id must be named as one too.
_ID = re.compile(
    r"(?i:(.*[\W_])?(id|key|no\.?)|id[\W_].*|index|#|row[\W_]?(names?|num(ber)?|id)?|unnamed: \d+)"
    r"|.*[a-z]I[dD]|"
)
# Numbers that count the rows need less of a name, such as `customerid` or `Nr`.
_COUNTER = re.compile(r"(?i).*(id|idx|index|nr|no|num|number|#)\W*|obs|record|serial|s/?n|\.+1")
# Ids leave gaps, as in a random part of a table. Measurements so dense would have ties.
SPARSEST_COUNTER, FEWEST_COUNTED = 4, 30
# A number with a word after it, or a fraction with words around it. "C85" is rather a label.
_HOLDS_NUMBER = r"\W*\d[\d.,:]*\s*\D*|\D*\d+[.,]\d+(?:\s*[^\d\s.,]+\d*)?"
# What is said of a column that is not taken as the numbers that it mostly holds.
MOSTLY_NUMBERS = "most cells hold numbers"
# What is said of a column that may be the time, or may only show how the table was sorted.
COUNTS_ROWS = "it counts the rows"


def infer(name: str, column: pd.Series, targets: np.ndarray, in_batches: bool) -> Column:
    """The column's treatment. Later batches may hold values and levels that this one lacks."""
    if column.dtype == "category":
        return noting(_category(name, column, targets, in_batches), _doubt_of_levels(column))
    if column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
        zone = getattr(column.dtype, "tz", None)
        return _date(Date(name, zone=getattr(zone, "key", "UTC" if zone else None)), column)
    if column.dtype.kind in "biufcm" or pd.api.types.infer_dtype(column) == "boolean":
        return _number(Number(name), column)
    codes, values = cells.distinct(column)
    texts = cells.as_texts(values)
    counts = np.bincount(codes, minlength=len(texts)) * (texts != "").to_numpy(bool)
    if not counts.any():
        return Column(name, note="every cell is empty")
    unit = cells.unit_of(texts)
    number = Number(
        name, decimal=cells.decimal_mark(texts.str.removesuffix(unit)) or ".", unit=unit
    )
    is_number = np.isfinite(number.read(values)[0])
    match cells.kind_of(texts, counts, is_number):
        case "date":
            if unclear := cells.unclear_year(texts):
                raise ValueError(
                    f"cannot tell the year from the day in column {name!r} (as in {unclear!r}); "
                    "convert it with pandas.to_datetime(column, format=...)"
                )
            return _date(Date(name, day_first=cells.day_comes_first(texts)), column)
        case "number":
            return _number(number, column)
    category = _category(name, column, targets, in_batches)
    has_number = is_number
    if len(texts) > MOST_LEVELS:  # A few values such as "1st" are plainly levels.
        has_number = texts.str.fullmatch(_HOLDS_NUMBER).to_numpy(bool)
    if counts @ has_number <= counts.sum() / 2 or cells.are_codes(texts, counts):
        return category
    example = texts[~is_number].iloc[0]
    doubt = f"{MOSTLY_NUMBERS}, but too many are like {example!r} to read them as such"
    return noting(category, doubt)


def _doubt_of_levels(column: pd.Series) -> str:
    """A stray cell makes numbers text, and text is often converted to `category` unseen."""
    texts = cells.as_texts(column.cat.categories.to_series())
    strays = texts[np.isnan(cells.read_numbers(texts)) & (texts != "")]
    if len(texts) <= MOST_LEVELS or not 0 < len(strays) <= cells.STRAY_SPELLINGS:
        return ""
    return f"{MOSTLY_NUMBERS}, unlike {strays.iloc[0]!r}, but it is declared a category"


def noting(column: Column, *notes: str) -> Column:
    """The column with more to say."""
    return replace(column, note="; ".join(filter(None, [column.note, *notes])))


def _measured(number: N, values: np.ndarray, strays: pd.Series) -> N:
    known = values[np.isfinite(values)]
    if not len(known):
        return replace(number, low=0.0, high=0.0, note="every value is missing")
    (median,), (reach,) = bulk(known[:, None])
    usual, n_missing = known[np.abs(known - median) <= reach], int(np.isnan(values).sum())
    flags_missing = n_missing >= FEWEST_FLAGGED
    filling = "filled in and flagged" if flags_missing else "filled in"
    notes = [
        f"in {number.unit}" if number.unit else "",
        describe_strays(number, strays) if len(strays) else "",
        f"{n_missing:,} missing, {filling}" if n_missing else "",
        "constant" if np.ptp(known) == 0 else "",
    ]
    return replace(
        number,
        low=float(usual.min()),
        high=float(usual.max()),
        median=float(median),
        is_whole=bool(np.all(known == np.round(known))),
        flags_missing=flags_missing,
        note="; ".join(filter(None, notes)),
    )


def _number(number: Number, column: pd.Series) -> Column:
    number = _measured(number, *number.read(column))
    if not number.is_whole or len(column) <= MOST_LEVELS:
        return number
    name, span = number.name.strip(), number.high - number.low + 1
    is_dense = len(column) >= max(FEWEST_COUNTED, span / SPARSEST_COUNTER)
    is_counter = is_dense and column.is_unique
    is_id = _ID.fullmatch(name) and _is_mostly_unique(column.value_counts(dropna=False).to_numpy())
    if is_id or (is_counter and _COUNTER.fullmatch(name)):
        return Column(number.name, note="an id, by its name and its distinct whole numbers")
    if is_counter and span == len(column) and number.low in (0, 1):
        return noting(number, f"{COUNTS_ROWS}, so leave it out unless their order matters")
    return number


def _is_mostly_unique(counts: np.ndarray) -> bool:
    return bool(np.sum(counts == 1) > counts.sum() / 2)


def _date(date: Date, column: pd.Series) -> Date:
    days, strays = date.read(column)
    date, days = _measured(date, days, strays), days[np.isfinite(days)]
    if date.low == date.high:
        return date
    step = np.median(np.diff(np.unique(days)))
    varies = {
        "hour": np.ptp(np.round(days % 1, 6)) > 0,
        "weekday": np.ptp(np.floor(days) % 7) > 0 and step < CYCLES["season"] / 13,  # not monthly
        "season": step < CYCLES["season"] / 2,
    }
    # A cycle must come round again to be told from the trend.
    cycles = [name for name, period in CYCLES.items() if varies[name] and np.ptp(days) > period]
    return replace(date, cycles=cycles)


def relate_dates(columns: list[Column], table: dict[str, pd.Series]) -> list[Column]:
    """With later date columns measured from the first: a duration is lost in two large times."""
    first, related = None, []
    for column in columns:
        if isinstance(column, Date):
            if first is not None and not first.flags_missing:
                lag = np.abs(column.read(table[column.name])[0] - first.read(table[first.name])[0])
                is_same_day = np.sum(lag < 1) > np.sum(lag >= 1)
                column = replace(column, since=first, cycles=[] if is_same_day else column.cycles)
            first = first or column
            time = f"time since {column.since.name}" if column.since else "time"
            column = noting(replace(column, note=", ".join([time, *column.cycles])), column.note)
        related.append(column)
    return related


def _category(name: str, column: pd.Series, targets: np.ndarray, in_batches: bool) -> Column:
    is_declared, merged = column.dtype == "category", ""
    keeps_levels = in_batches and is_declared
    written = np.bincount(cells.distinct(column)[0])
    if np.count_nonzero(written) > MOST_LEVELS and _is_mostly_unique(written) and not keeps_levels:
        return Column(name, note="an id or free text: most values occur only once")
    if is_declared:
        levels = as_text(column.cat.categories, f"levels of column {name!r}")
        levels += [MISSING] if column.isna().any() and MISSING not in levels else []
    else:
        levels, merged = _levels_of_text(column, targets)
    category = Category(name, levels)
    counts = np.bincount(category.codes(column), minlength=len(levels))
    n_missing = counts[levels.index(MISSING)] if MISSING in levels else 0
    missing = f"{n_missing:,} missing, as a level of their own" if n_missing else ""
    if len(levels) <= MOST_LEVELS or keeps_levels:
        return noting(category, f"{len(levels)} level{'s' * (len(levels) > 1)}", missing, merged)
    levels = [level for level, count in zip(levels, counts, strict=True) if count]
    note = f"{len(levels):,} levels, each scored by its effect on the target"
    unscored = ScoredCategory(name, levels, np.empty((len(levels), 0)), np.empty(0))
    return noting(unscored, note, missing, merged)


def _levels_of_text(column: pd.Series, targets: np.ndarray) -> tuple[list[str], str]:
    """The levels, each in its commonest spelling, and a note if some had several."""
    codes, values = cells.distinct(column)
    texts = cells.as_texts(values).to_numpy(object)[codes]
    groups: dict[str, list[str]] = {}
    for text in pd.Series(texts).value_counts().index:
        groups.setdefault(cells.folded(text), []).append(text)
    levels, note = [], ""
    rows = pd.Series(texts).groupby(texts).indices
    for group in groups.values():
        if len(group) > 1 and not _differ([targets[rows[text]] for text in group]):
            note, group = f"spellings such as {group[1]!r} count as {group[0]!r}", group[:1]
        levels += group
    return sorted(levels, key=lambda level: (level == MISSING, cells.folded(level), level)), note


def _differ(samples: list[np.ndarray]) -> bool:
    if sum(map(len, samples)) <= len(samples):
        return False
    varies = np.ptp(np.concatenate(samples), axis=0) > 0
    tests = (stats.kruskal(*(each[:, k] for each in samples)) for k in np.flatnonzero(varies))
    return any(test.pvalue < SIGNIFICANT for test in tests)
