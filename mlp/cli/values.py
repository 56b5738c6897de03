"""From a file's cells to numbers and dates, by conventions that hold for the whole file."""

from __future__ import annotations

import re
from argparse import Namespace
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd

from mlp.cli.source import MISSING, Source
from mlp.estimators import cells
from mlp.estimators.columns.kinds import Category, Column, Number

T = TypeVar("T")

# Spreadsheets count days from this date. The range is from 1954 to 2064.
SERIAL_EPOCH, SERIAL_DAYS = pd.Timestamp("1899-12-30"), (20_000, 60_000)
_DATE_NAME = re.compile(r"(?:\b|_)(?i:date)|Date")


class Cells:
    """A column of a chunk, as its distinct values."""

    def __init__(self, column: pd.Series, trained: Column | None = None) -> None:
        """A trained column gives the unit, and any level that looks missing, such as "NA"."""
        levels = trained.levels if isinstance(trained, Category) else []
        self.index = column.index
        self.codes, values = cells.distinct(column)
        texts = cells.as_texts(values)
        self.texts = texts.mask(texts.str.lower().isin({*MISSING} - {*map(str.lower, levels)}), "")
        self.typed = np.array([np.nan if isinstance(value, str) else value for value in values])
        self.unit = trained.unit if isinstance(trained, Number) else cells.unit_of(self.texts)

    def numbers(self, decimal: str) -> np.ndarray:
        read = cells.read_numbers(self.texts.str.removesuffix(self.unit), decimal)
        return np.where(np.isnan(self.typed), read, self.typed)

    @cached_property
    def either_way(self) -> tuple[np.ndarray, np.ndarray]:
        """The numbers with a decimal point, and with a decimal comma."""
        point = self.numbers(".")
        return point, self.numbers(",") if self.texts.str.contains("[.,．，]").any() else point

    def kind(self, name: str) -> str:
        """What the cells hold. Only its name can show that a count of days is a date."""
        n_filled = sum(self.texts != "")
        may_be_dates = _DATE_NAME.search(name) or (
            n_filled >= cells.FEWEST_DAYS and self.texts.str.fullmatch(r"\d{8}|").all()
        )
        if may_be_dates and self.numbered_dates().count() == n_filled > 0:
            return "date"
        counts = np.bincount(self.codes, minlength=len(self.texts))
        return cells.kind_of(self.texts, counts, np.isfinite(np.fmin(*self.either_way)))

    def decimal(self) -> str | None:
        """The mark that more of the cells can only be read with."""
        point, comma = (np.isfinite(numbers).sum() for numbers in self.either_way)
        return None if point == comma else "." if point > comma else ","

    def numbered_dates(self) -> pd.Series:
        """The dates that are written as a spreadsheet's count of days, or as 20240131."""
        numbers = pd.Series(np.fmin(*self.either_way))
        days = pd.to_timedelta(numbers.where(numbers.between(*SERIAL_DAYS)), unit="D")
        digits = self.texts.where(self.texts.str.fullmatch(r"(?:19|20)\d{6}"))
        dates = pd.to_datetime(digits, format="%Y%m%d", errors="coerce").astype("M8[us]")
        return dates.fillna((SERIAL_EPOCH + days).dt.round("s"))

    def first_row(self, text: str) -> int:
        return int(self.index[np.argmax((self.texts == text).to_numpy(bool)[self.codes])])

    def by_row(self, values: np.ndarray | pd.Series | None = None) -> pd.Series:
        """Each row's value. One that could not be read stays as text, for the model to name."""
        texts = self.texts.astype(object).mask(self.texts == "", None)
        column = texts if values is None else pd.Series(values)
        if (is_stray := column.isna() & texts.notna()).any():
            column = column.astype(object).mask(is_stray, texts)
        return column.take(self.codes).set_axis(self.index)


class Reader:
    """Reads the columns of a source as the kinds given for their positions.

    A cell that could be read in two ways follows the first chunk of the file to show a convention.
    """

    def __init__(self, source: Source, kinds: Mapping[int, str], options: Namespace) -> None:
        self.source, self.kinds, self.options = source, kinds, options

    def read(self, position: int, column: Cells) -> pd.Series:
        match self.kinds[position]:
            case "number":
                return column.by_row(self._numbers(position, column))
            case "date":
                return column.by_row(self._dates(position, column).fillna(column.numbered_dates()))
        return column.by_row()

    def _numbers(self, position: int, column: Cells) -> np.ndarray:
        if self.options.decimal:
            return column.numbers(self.options.decimal)
        point, comma = column.either_way
        is_unclear = np.isfinite(point) & np.isfinite(comma) & (point != comma)
        if not is_unclear.any():
            return np.where(np.isnan(point), comma, point)
        unclear = column.texts[is_unclear]
        decimal = self._decimals.get(position)
        # With nothing against it, a point is decimal wherever a comma is not the custom.
        is_doubted = (
            self.source.reading.delimiter == ";"
            or "," in "".join(unclear)
            or np.any((point == comma) & (point >= 100) & (point < 1000))  # as 312 beside 3.752
        )
        decimal = decimal or (None if is_doubted else ".")
        numbers, others = (comma, point) if decimal == "," else (point, comma)
        if not decimal or np.any(np.isnan(numbers) & np.isfinite(others)):
            raise self._unclear(
                position,
                column,
                unclear.iloc[0],
                "may have a decimal mark or a thousands separator; pass --decimal . or --decimal ,",
            )
        return numbers

    def _dates(self, position: int, column: Cells) -> pd.Series:
        if self.options.date_order == "ymd":
            column.texts = cells.with_year_first(column.texts)
        if not self.options.date_order and (unclear := cells.unclear_year(column.texts)):
            fix = "could have the year first or last; pass --date-order ymd, dmy or mdy"
            raise self._unclear(position, column, unclear, fix)
        day_first = {"dmy": True, "mdy": False}.get(self.options.date_order)
        if day_first is None and cells.unclear_date(column.texts, None):
            day_first = self._date_orders.get(position)
        elif day_first is None:  # Each date shows its own order.
            return cells.read_dates(column.texts, None)
        if unclear := cells.unclear_date(column.texts, day_first):
            fix = "could have the day or the month first; pass --date-order dmy or --date-order mdy"
            if day_first is not None:
                fix = f"does not have the {'day' if day_first else 'month'} first, as others do"
            raise self._unclear(position, column, unclear, fix)
        return cells.read_dates(column.texts, day_first)

    def _unclear(self, position: int, column: Cells, text: str, fix: str) -> ValueError:
        place, name = self.source.place(column.first_row(text)), self.source.names[position]
        return ValueError(f"{place}: {text!r} in column {name!r} {fix}")

    @cached_property
    def _decimals(self) -> dict[int, str]:
        return self._convention("number", Cells.decimal)

    @cached_property
    def _date_orders(self) -> dict[int, bool]:
        return self._convention("date", lambda column: cells.day_comes_first(column.texts))

    def _convention(self, kind: str, shown_by: Callable[[Cells], T | None]) -> dict[int, T]:
        """Each column's own convention, or else the one that all the others share."""
        positions = [position for position, each in self.kinds.items() if each == kind]
        for chunk in self.source.chunks():
            shown = {position: shown_by(Cells(chunk[position])) for position in positions}
            if own := {position: each for position, each in shown.items() if each is not None}:
                shared = set(own.values())
                return dict.fromkeys(positions, shared.pop()) if len(shared) == 1 else own
        return {}
