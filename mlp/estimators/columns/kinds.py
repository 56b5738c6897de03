"""The ways in which one column becomes inputs of the network.

An input is NaN where nothing is known of it: a level that training never saw, or a missing value
in a column that had next to none.
"""

from __future__ import annotations

import numbers
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from mlp.estimators import cells
from mlp.estimators.tables import warn

DAY = pd.Timedelta(days=1)
# The periods of a date's cycles, in days.
CYCLES = {"hour": 1.0, "weekday": 7.0, "season": 365.2425}
# The level of a cell that is empty.
MISSING = ""


@dataclass(frozen=True)
class Column:
    """A column that gives no input, and the base of those that do."""

    kind: ClassVar[str] = "ignored"

    name: str
    _: KW_ONLY
    note: str = ""  # what the user should know of its treatment

    @property
    def suffixes(self) -> list[str]:
        """What each of its inputs adds to the column's name."""
        return []

    @property
    def indicators(self) -> list[bool]:
        """Whether each of its inputs is only ever 0 or 1."""
        return [False] * len(self.suffixes)

    def encode(self, table: dict[str, pd.Series], column: pd.Series) -> np.ndarray:
        """This column's inputs. `table` holds the other columns, by name."""
        return np.empty((len(column), 0))


@dataclass(frozen=True)
class Number(Column):
    """One input, and where many values are missing a second that says which."""

    kind: ClassVar[str] = "number"

    low: float = -np.inf  # the range of the training values, without any that were far off
    high: float = np.inf
    median: float = 0.0
    is_whole: bool = False
    flags_missing: bool = False
    decimal: str = "."  # for numbers that come as text
    unit: str = ""

    @property
    def suffixes(self) -> list[str]:
        return ["", "_missing"] if self.flags_missing else [""]

    @property
    def indicators(self) -> list[bool]:
        return [False, True] if self.flags_missing else [False]

    def read(self, column: pd.Series) -> tuple[np.ndarray, pd.Series]:
        """A float for each cell, and the cells that could not be read."""
        if column.dtype.kind in "biuf":
            return column.to_numpy(dtype=float, na_value=np.nan), column.iloc[:0]
        if column.dtype.kind == "m":
            return (column / DAY).to_numpy(dtype=float, na_value=np.nan), column.iloc[:0]
        if column.dtype.kind == "c":
            raise ValueError(f"column {self.name!r} is complex; convert it to real numbers")
        codes, values = cells.distinct(column)
        texts = cells.as_texts(values)
        floats = cells.read_numbers(texts.str.removesuffix(self.unit), self.decimal)
        is_real = values.map(lambda value: isinstance(value, numbers.Real | np.bool)).to_numpy(bool)
        floats[is_real] = values[is_real]
        if self.is_whole and (self.low, self.high) == (0, 1):
            for truth in False, True:
                floats[texts.str.lower() == str(truth).lower()] = truth
        return floats[codes], column[(np.isnan(floats) & (texts != "").to_numpy(bool))[codes]]

    def encode(self, table: dict[str, pd.Series], column: pd.Series) -> np.ndarray:
        values, strays = self.read(column)
        _warn_of_strays(self, strays)
        return self.from_floats(values)

    def from_floats(self, values: np.ndarray) -> np.ndarray:
        if not self.flags_missing:
            return values[:, None]
        is_missing = np.isnan(values)
        return np.column_stack([np.where(is_missing, self.median, values), is_missing])


@dataclass(frozen=True)
class Date(Number):
    """The time in days, from 1970 or from an earlier column, and a sine and cosine for each cycle.

    `low`, `high` and `median` count days from 1970.
    """

    kind: ClassVar[str] = "date"

    cycles: list[str] = field(default_factory=list)
    day_first: bool | None = None  # for dates that come as text
    zone: str | None = None
    since: Date | None = None

    @property
    def suffixes(self) -> list[str]:
        waves = [f"_{cycle}_{wave}" for cycle in self.cycles for wave in ("sin", "cos")]
        return super().suffixes + waves

    @property
    def indicators(self) -> list[bool]:
        return super().indicators + [False] * (2 * len(self.cycles))

    def read(self, column: pd.Series) -> tuple[np.ndarray, pd.Series]:
        strays = column.iloc[:0]
        if isinstance(column.dtype, pd.PeriodDtype):
            column = column.dt.to_timestamp()
        if column.dtype.kind == "M" and column.dtype.name.startswith(("datetime", "timestamp")):
            dates = pd.DatetimeIndex(column)
            if dates.tz is not None and self.zone is not None:
                dates = dates.tz_convert(self.zone)
            return _days(dates.tz_localize(None)), strays
        codes, values = cells.distinct(column)
        texts = cells.as_texts(values)
        day_first = cells.day_comes_first(texts) if self.day_first is None else self.day_first
        if unclear := cells.unclear_date(texts, day_first):
            raise ValueError(
                f"cannot tell the day from the month in column {self.name!r} (as in {unclear!r}); "
                "convert it with pandas.to_datetime(column, dayfirst=True or False)"
            )
        days = _days(pd.DatetimeIndex(cells.read_dates(texts, day_first)))
        return days[codes], column[(np.isnan(days) & (texts != "").to_numpy(bool))[codes]]

    def encode(self, table: dict[str, pd.Series], column: pd.Series) -> np.ndarray:
        days, strays = self.read(column)
        _warn_of_strays(self, strays)
        time = self.from_floats(days)
        if self.since is not None:
            time[:, 0] = days - self.since.read(table[self.since.name])[0]
        # A weekday is the same all day.
        times = [np.floor(days) if cycle == "weekday" else days for cycle in self.cycles]
        angles = [2 * np.pi * (t / CYCLES[c] % 1) for t, c in zip(times, self.cycles, strict=True)]
        return np.column_stack([time, *(wave(a) for a in angles for wave in (np.sin, np.cos))])


def _days(dates: pd.DatetimeIndex) -> np.ndarray:
    return ((dates.as_unit("us") - pd.Timestamp(0).as_unit("us")) / DAY).to_numpy(float, copy=True)


def _warn_of_strays(column: Number, strays: pd.Series) -> None:
    if len(strays):
        warn(f"column {column.name!r}: {describe_strays(column, strays)}")


def describe_strays(column: Number, strays: pd.Series) -> str:
    example = f"{str(strays.iloc[0])!r} in row {strays.index[0]}"
    if len(strays) == 1:
        return f"{example} is not a {column.kind}, and counts as missing"
    return f"{len(strays):,} cells are not {column.kind}s ({example}), and count as missing"


@dataclass(frozen=True)
class Category(Column):
    """One input for each level."""

    kind: ClassVar[str] = "category"

    levels: list[str]
    # Whether a declared level without training rows is unknown. In format 1 it is not.
    doubts_unseen: bool = field(default=True, kw_only=True)

    @property
    def suffixes(self) -> list[str]:
        return [f"_{level or 'missing'}" for level in self.levels]

    @property
    def indicators(self) -> list[bool]:
        return [True] * len(self.levels)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        exact = {level: number for number, level in enumerate(self.levels)}
        return {cells.folded(level): exact[level] for level in reversed(self.levels)} | exact

    def codes(self, column: pd.Series) -> np.ndarray:
        """Each row's level, or -1. One not found as written is sought in any case and spacing."""
        codes, values = cells.distinct(column)

        def number(value: object) -> int:
            texts = cells.spellings(value)
            found = (self._numbers.get(text) for text in [*texts, *map(cells.folded, texts)])
            return next((each for each in found if each is not None), -1)

        return np.array([number(value) for value in values])[codes]

    def encode(self, table: dict[str, pd.Series], column: pd.Series) -> np.ndarray:
        codes = self.codes(column)[:, None]
        return np.where(codes < 0, np.nan, codes == np.arange(len(self.levels)))


@dataclass(frozen=True)
class ScoredCategory(Category):
    """A category of many levels, each replaced by its estimated effect on the target."""

    scores: np.ndarray  # (levels, inputs)
    # The scores without each fold of the training rows, so that no row's input holds its target.
    held_out: np.ndarray

    @property
    def suffixes(self) -> list[str]:
        width = self.scores.shape[1]
        return [f"_score{number + 1 if width > 1 else ''}" for number in range(width)]

    @property
    def indicators(self) -> list[bool]:
        return [False] * self.scores.shape[1]

    def encode(self, table: dict[str, pd.Series], column: pd.Series) -> np.ndarray:
        codes = self.codes(column)
        return np.where(codes[:, None] < 0, np.nan, self.scores[codes])
