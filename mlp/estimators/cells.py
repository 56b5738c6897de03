"""Numbers, dates and labels, read from cells as people write them."""

from __future__ import annotations

import numbers
import re
import unicodedata
from collections.abc import Hashable

import numpy as np
import pandas as pd

_CURRENCY = r"(?:US|[ACR])?[$€£¥₹₩₽₺₪]|\b(?:USD|EUR|GBP|CHF|JPY|kr|Rs)\b\.?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
# How the months begin in English, Dutch, French, German, Italian, Portuguese and Spanish.
_MONTHS = {
    "Jan": "j[aä]n|ene|gen", "Feb": "f[eé][bv]", "Mar": "m[aä]r|maa|mr[tz]", "Apr": "a[bpv]r",
    "May": "ma[giy]|mei", "Jun": "jui?n|giu", "Jul": "jui?l|lug", "Aug": "aug|ago|ao[uû]",
    "Sep": "se[pt]", "Oct": "o[cktu]t", "Nov": "nov", "Dec": "d[eéi][cz]",
}  # fmt: skip
_NAMED_MONTH = r"^(\d\d?)\.?[- ](?:de )?([A-Za-zäéûÄÉÛ]{3,9})\.?[- ](?:de )?(\d\d)"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_CLOCK = r"(?:(?:T|,? +(?:at )?)\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m)?)?"
_EITHER_ORDER = r"(\d{1,2})[-/.] ?(\d{1,2})[-/.] ?(?:\d{4}|\d\d)"
_DATES = [
    rf"\d{{4}}[-/. ] ?(?:\d{{1,2}}[-/.] ?|{_MONTH}[-/ ])\d{{1,2}}",
    r"(?:19|20)\d\d[-/](?:0[1-9]|1[0-2])|(?:0[1-9]|1[0-2])[-/](?:19|20)\d\d",
    _EITHER_ORDER.replace(r"(\d", r"(?:\d"),
    rf"{_DAY}[-/ ]?{_MONTH}[-/, ]*(?:\d{{4}}|\d\d)",
    rf"{_MONTH}[-/ ](?:{_DAY}[-/, ]+)?\d{{4}}",
    rf"{_MONTH} +{_DAY}(?:, \d\d| \d\d:\d\d:\d\d \d{{4}})",
]
_DATE = rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?:{'|'.join(_DATES)}){_CLOCK}"
_SHORT_YEAR = r"^(\d{1,2}[-/. ]+\w+[-/. ]+|[A-Za-z.]+ \w+, )(\d\d)(?= |$)"
# A year of two digits from this on is of the 1900s. The parser's own rule follows the clock.
CENTURY_TURNS = 40
# Text is numbers or dates if at most this share of it is something else, or if all else is one of
# so few words, which then stand for "missing".
STRAY_SHARE, STRAY_SPELLINGS = 0.1, 3
_ZONE = r"(?i)(:\d\d(?:\.\d+)?(?: ?[ap]m)?) ?(?:Z|UTC|[a-z]{2,3}T|[-+]\d\d(?::?\d\d)?)$"
_TIME = r"(\d{1,2}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([aApP][mM])?"
_DURATION = r"-?\d+ days \+?\d\d:\d\d:\d\d(?:\.\d+)?"
_ALL_SHORT = r"(\d\d)[-/.](?:0[1-9]|1[0-2])[-/.](0[1-9]|[12]\d|3[01])(?: .*)?"
# Years take few values and days many, but fewer than this many show nothing.
FEWEST_DAYS = 7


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
    ending = texts[texts.str.match(r"[-+]?\d.*(?:\D|m[23])$")]
    if len(ending) <= len(texts) / 2:
        return ""
    units = ending.str.extract(r"^[-+]?\d[\d.,]*\s*([^\d\s.,%-]\D*|[ck]?m[23])$")[0].value_counts()
    is_usual = len(units) and units.iloc[0] > max(len(texts) / 2, 4 * STRAY_SPELLINGS)
    return units.index[0] if is_usual else ""


def read_numbers(texts: pd.Series, decimal: str = ".") -> np.ndarray:
    """The number in each text, or NaN. A time of day counts hours, and pandas' durations days.

    >>> read_numbers(pd.Series(["1,234.5", "$ 3", "(2)", "12%", "6:30", "1,5"])).tolist()
    [1234.5, 3.0, -2.0, 0.12, 6.5, nan]
    """
    if not texts.str.contains("[0-9０-９]").any():
        return np.full(len(texts), np.nan)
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
    if texts.str.contains(":", regex=False).any():
        is_time, is_duration = texts.str.fullmatch(_TIME), texts.str.fullmatch(_DURATION)
        values[is_time] = _hours(texts[is_time])
        values[is_duration] = pd.to_timedelta(texts[is_duration]) / pd.Timedelta(days=1)
    return values


def _hours(times: pd.Series) -> np.ndarray:
    fields = times.str.extract(_TIME)
    hours, minutes, seconds = fields[[0, 1, 2]].astype(float).to_numpy().T
    half = fields[3].fillna("").str.lower().to_numpy(object)
    hours = np.where(half == "", hours, hours % 12 + 12 * (half == "pm"))
    is_short = np.isnan(seconds)
    if not is_short.all() and np.any(hours[is_short] > 24):
        hours[is_short] = np.nan  # Beside 1:02:10, 59:30 may well be minutes and seconds.
    return hours + minutes / 60 + np.nan_to_num(seconds) / 3600


def decimal_mark(texts: pd.Series) -> str | None:
    """The mark that reads more of the texts as numbers, or None if they do not tell."""
    marked = texts[texts.str.contains("[.,]")]
    point, comma = (np.isfinite(read_numbers(marked, mark)).sum() for mark in ".,")
    return None if point == comma else "." if point > comma else ","


def _in_english(date: re.Match[str]) -> str:
    months = (month for month, start in _MONTHS.items() if re.match(start, date[2].lower()))
    return f"{date[1]} {next(months, date[2])} {date[3]}"


def _local(texts: pd.Series) -> pd.Series:
    """The dates in English and without a time zone, and 2024年1月31日 as 2024-1-31."""
    texts = texts.str.replace(
        r"^(\d{4})[年년.] ?(\d+)[月월.] ?(\d+)[日일.]", r"\1-\2-\3", regex=True
    )
    if texts.str.match(_NAMED_MONTH).any():
        texts = texts.str.replace(_NAMED_MONTH, _in_english, regex=True)
    return texts.str.replace(_ZONE, r"\1", regex=True)


def are_dates(texts: pd.Series) -> np.ndarray:
    """Whether each text has the shape of a date. A parser alone would take "May" or "3" for one."""
    return _local(texts).str.fullmatch(_DATE, case=False).to_numpy(bool)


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
    return "number" if holds(is_number) and not are_codes(texts, counts) else "text"


def are_codes(texts: pd.Series, counts: np.ndarray) -> bool:
    """Whether digits are padded with zeros to one length, as postal codes are. One is a stray."""
    are_digits = texts.str.fullmatch(r"\d+").to_numpy(bool)
    n_padded = counts @ texts.str.fullmatch(r"0\d{2,}").to_numpy(bool)
    is_usual = counts @ are_digits > counts.sum() / 2
    return bool(n_padded > 1 and is_usual and texts[are_digits].str.len().nunique() == 1)


def _leading_fields(texts: pd.Series) -> tuple[pd.Series, pd.Series]:
    pattern = rf"^(?:[A-Za-z]+,? )?{_EITHER_ORDER}\b"
    # Matching is much quicker than extracting.
    fields = texts[texts.str.match(pattern)].str.extract(pattern).astype(float).reindex(texts.index)
    return fields[0], fields[1]


def day_comes_first(texts: pd.Series) -> bool | None:
    """What dates such as 25/12/2024 show of the order, or None if they show neither or both."""
    first, second = _leading_fields(texts)
    day_first, month_first = (first > 12).any(), (second > 12).any()
    if not (day_first or month_first):
        if sorted([first.nunique(), second.nunique()]) == [1, 12] and first.count() > 12:
            years = texts[first.notna()].str.extract(r"\d[-/.] ?\d+[-/.] ?(\d+)")[0]
            if years.nunique() > 1:  # One day of each month, and not twelve days of each year.
                return bool(first.nunique() == 1)
        # Nobody writes the month first with points.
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


def unclear_year(texts: pd.Series) -> str | None:
    """A date such as 24-01-31, if the last field of the column varies as only days do."""
    short = texts[texts.str.fullmatch(_ALL_SHORT)]
    if len(short) < (1 - STRAY_SHARE) * texts.str.match(_EITHER_ORDER).sum() or not len(short):
        return None
    first, last = short.str.extract(_ALL_SHORT).nunique()
    return short.iloc[0] if last >= max(2 * first, FEWEST_DAYS) else None


def _with_century(date: re.Match[str]) -> str:
    return f"{date[1]}{20 if int(date[2]) < CENTURY_TURNS else 19}{date[2]}"


def with_year_first(texts: pd.Series) -> pd.Series:
    """The dates, with a century before any that begins with two digits."""
    return texts.str.replace(r"^()(\d\d)(?=[-/.]\w+[-/.]\d\d?\b)", _with_century, regex=True)


def read_dates(texts: pd.Series, day_first: bool | None) -> pd.Series:
    """The local date and time in each text, or NaT."""
    local = _local(texts).where(are_dates(texts))
    dates = pd.to_datetime(local, format="ISO8601", errors="coerce").astype("M8[us]")
    others = local[dates.isna()].dropna().str.replace(_SHORT_YEAR, _with_century, regex=True)
    dates[others.index] = pd.to_datetime(
        others, format="mixed", dayfirst=bool(day_first), errors="coerce"
    )
    return dates
