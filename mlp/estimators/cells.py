"""Numbers, dates and labels, read from cells as people write them."""

from __future__ import annotations

import numbers
import re
import unicodedata
from collections.abc import Hashable

import numpy as np
import pandas as pd

_CURRENCY = r"(?:US|[ACR])?[$€£¥₹₩₽₺₪]|\b(?:USD|EUR|GBP|CHF|JPY)\b"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_CLOCK = r"(?:(?:T|,? +(?:at )?)\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m)?)?"
_EITHER_ORDER = r"(\d{1,2})[-/.] ?(\d{1,2})[-/.] ?(?:\d{4}|\d\d)"
_DATES = [
    r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}",
    r"(?:19|20)\d\d-(?:0[1-9]|1[0-2])",
    _EITHER_ORDER.replace(r"(\d", r"(?:\d"),
    rf"{_DAY}[-/ ]?{_MONTH}[-/, ]*(?:\d{{4}}|\d\d)",
    rf"{_MONTH}[-/ ](?:{_DAY}[-/, ]+)?\d{{4}}",
]
_DATE = rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?:{'|'.join(_DATES)}){_CLOCK}"
_SHORT_YEAR = r"^(\d{1,2}[-/. ]+\w+[-/. ]+)(\d\d)(?= |$)"
# A year of two digits from this on is of the 1900s. The parser's own rule follows the clock.
CENTURY_TURNS = 40
# Text is numbers or dates if at most this share of it is something else, or if all else is one of
# so few words, which then stand for "missing".
STRAY_SHARE, STRAY_SPELLINGS = 0.1, 3
_ZONE = r"(?i)(:\d\d(?:\.\d+)?) ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)$"


def folded(text: str) -> str:
    """The text without regard to letter case, spacing, Unicode's forms or a whole number's ".0"."""
    text = " ".join(unicodedata.normalize("NFC", text).split()).casefold()
    return text[:-2] if text.endswith(".0") and text[:-2].removeprefix("-").isdigit() else text


def spellings(label: Hashable) -> list[str]:
    """The text of the label and of those equal to it: a merge turns 1 into 1.0."""
    if isinstance(label, numbers.Real) and float(label).is_integer():
        whole = int(float(label))
        return [str(each) for each in (label, whole, float(whole), bool(whole)) if each == label]
    return [str(label)]


def _comparable(cell: object) -> Hashable:
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return cell if isinstance(cell, Hashable) else str(cell)


def distinct(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each row's number among the distinct values, and those values. Missing cells become ""."""
    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
        column = column.map(_comparable)
    codes, values = pd.factorize(column)
    return codes % (len(values) + 1), pd.Series([*values.astype(object), ""], dtype=object)


def as_texts(values: pd.Series) -> pd.Series:
    """The values as text without surrounding space, in which a missing one is ""."""
    return values.astype("string").fillna("").str.strip()


def unit_of(texts: pd.Series) -> str:
    """What follows the number in most of many texts, as "kg" does in "12 kg", or ""."""
    units = (
        texts[texts.str.match(r"[-+]?\d.*\D$")]
        .str.extract(r"^[-+]?\d[\d.,]*\s*([^\d\s.,%-]\D*)$")[0]
        .value_counts()
    )
    is_usual = len(units) and units.iloc[0] > max(len(texts) / 2, 4 * STRAY_SPELLINGS)
    return units.index[0] if is_usual else ""


def read_numbers(texts: pd.Series, decimal: str = ".") -> np.ndarray:
    """The number in each text, or NaN. A time of day counts hours.

    >>> read_numbers(pd.Series(["1,234.5", "$ 3", "(2)", "12%", "6:30", "1,5"])).tolist()
    [1234.5, 3.0, -2.0, 0.12, 6.5, nan]
    """
    if texts.str.contains("[０-９]").any():
        texts = texts.str.normalize("NFKC")
    group = "[" + {".": ",", ",": "."}[decimal] + " '’\u00a0\u202f\u2009]"
    mark = re.escape(decimal)
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:,\d\d)+{group}\d{{3}}"
    plain = (
        texts.str.replace(rf" ?(?:{_CURRENCY}|%$)[ \xa0]?|^\+", "", regex=True)
        .str.replace("[−–]", "-", regex=True)
        .str.strip()
        .str.replace(r"^\((.*)\)$|^([^-]+)-$", r"-\1\2", regex=True)
    )
    is_number = plain.str.fullmatch(rf"-?(?:(?:{whole})(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?")
    digits = plain[is_number].str.replace(group, "", regex=True).str.replace(",", ".")
    values = np.full(len(texts), np.nan)
    values[is_number] = digits.astype(float)
    values[texts.str.endswith("%")] /= 100
    is_clock = texts.str.fullmatch(r"\d{1,2}:[0-5]\d(?::[0-5]\d)?")
    values[is_clock] = [
        sum(int(part) / 60**place for place, part in enumerate(text.split(":")))
        for text in texts[is_clock]
    ]
    return values


def decimal_mark(texts: pd.Series) -> str | None:
    """The mark that reads more of the texts as numbers, or None if they do not tell."""
    marked = texts[texts.str.contains("[.,]")]
    point, comma = (np.isfinite(read_numbers(marked, mark)).sum() for mark in ".,")
    return None if point == comma else "." if point > comma else ","


def are_dates(texts: pd.Series) -> np.ndarray:
    """Whether each text has the shape of a date. A parser alone would take "May" or "3" for one."""
    local = texts.str.replace(_ZONE, r"\1", regex=True)
    return local.str.fullmatch(_DATE, case=False).to_numpy(bool)


def kind_of(texts: pd.Series, counts: np.ndarray, is_number: np.ndarray) -> str:
    """What distinct texts with these counts hold, but for strays: "date", "number" or "text"."""
    counts = counts * (texts != "").to_numpy(bool)

    def holds(is_read: np.ndarray) -> bool:
        strays = counts[~is_read & (counts > 0)]
        is_few = strays.sum() <= max(STRAY_SHARE * counts.sum(), 1) < counts[is_read].sum()
        are_markers = len(strays) <= STRAY_SPELLINGS and is_read.sum() > 4 * STRAY_SPELLINGS
        return bool(is_read.any() and (not len(strays) or is_few or are_markers))

    if holds(are_dates(texts)):
        return "date"
    return "number" if holds(is_number) and not are_codes(texts) else "text"


def are_codes(texts: pd.Series) -> bool:
    """Whether digits are padded with zeros to one length, as postal codes are."""
    lengths = texts[texts.str.fullmatch(r"\d+")].str.len()
    return bool(texts.str.fullmatch(r"0\d{2,}").any() and lengths.nunique() == 1)


def _leading_fields(texts: pd.Series) -> tuple[pd.Series, pd.Series]:
    pattern = rf"^(?:[A-Za-z]+,? )?{_EITHER_ORDER}\b"
    # Matching is much quicker than extracting.
    fields = texts[texts.str.match(pattern)].str.extract(pattern).astype(float).reindex(texts.index)
    return fields[0], fields[1]


def day_comes_first(texts: pd.Series) -> bool | None:
    """What dates such as 25/12/2024 show of the order, or None if they show neither or both."""
    first, second = _leading_fields(texts)
    day_first, month_first = (first > 12).any(), (second > 12).any()
    if not (day_first or month_first):  # Nobody writes the month first with points.
        return True if texts[first.notna()].str.match(r"\d+\.").any() else None
    return None if day_first == month_first else bool(day_first)


def unclear_date(texts: pd.Series, day_first: bool | None) -> str | None:
    """A date that goes against this order or, without one, that could be read in two ways."""
    first, second = _leading_fields(texts)
    if day_first is None:
        is_unclear = (first <= 12) & (second <= 12) & (first != second)
    else:
        day, month = (first, second) if day_first else (second, first)
        is_unclear = (month > 12) & (day <= 12)
    return next(iter(texts[is_unclear]), None)


def _with_century(date: re.Match[str]) -> str:
    return f"{date[1]}{20 if int(date[2]) < CENTURY_TURNS else 19}{date[2]}"


def read_dates(texts: pd.Series, day_first: bool | None) -> pd.Series:
    """The local date and time in each text, or NaT."""
    local = texts.str.replace(_ZONE, r"\1", regex=True).where(are_dates(texts))
    dates = pd.to_datetime(local, format="ISO8601", errors="coerce").astype("M8[us]")
    others = local[dates.isna()].dropna().str.replace(_SHORT_YEAR, _with_century, regex=True)
    dates[others.index] = pd.to_datetime(
        others, format="mixed", dayfirst=bool(day_first), errors="coerce"
    )
    return dates
