"""The table within a file: its header, and its rows a chunk at a time."""

from __future__ import annotations

import difflib
import itertools
import re
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from mlp.cli.formats import Reading, Row, readings
from mlp.cli.messages import counted
from mlp.estimators.cells import folded

# The header is sought among this many rows.
FIRST_ROWS = 200
CHUNK_CELLS = 200_000
# What programs and spreadsheets write for a missing value. "None" is often a level.
MISSING = ["na", "n/a", "#n/a", "nan", "nat", "null", "<na>", r"\n", "?"]
_UNIT = r"[^\d?]+(?:[23]\D*)?"
_TOTAL = re.compile(r"((grand )?totals?|sum|average|mean):?")


@dataclass
class Source:
    """Rows under a header. A chunk's columns are positions, and its index the rows' numbers."""

    path: Path
    reading: Reading
    header_row: int
    names: list[str]
    units_row: int | None
    # The numbers of the first and the count of all rows that were not taken as they stood, by why.
    irregular: dict[str, tuple[int, int]] = field(default_factory=dict)

    def place(self, row: int) -> str:
        return f"{self.path}, {'line' if self.reading.delimiter else 'row'} {row}"

    def position(self, name: str, option: str) -> int:
        """Where the column is, as written or else in any case and spacing."""
        loose = [i for i, each in enumerate(self.names) if folded(each) == folded(name)]
        found = [i for i in loose if self.names[i] == name] or loose
        if len(found) > 1:
            raise ValueError(f"{self.path} has several columns named {name!r}; rename all but one")
        if not found:
            near = difflib.get_close_matches(name, self.names, n=1)
            hint = f"did you mean {near[0]!r}?" if near else f"it has {_listed(self.names)}"
            if len(self.names) == 1 and self.reading.delimiter:
                hint += "; if that is several columns, pass --delimiter"
            raise ValueError(f"{option}: {self.path} has no column {name!r}; {hint}")
        return found[0]

    def notes(self) -> list[str]:
        """What was guessed, and what the last complete pass did with irregular rows."""
        page = self.reading.guessed_code_page
        guess = f"{self.path} was read as {page}; if its letters come out wrong, pass --encoding"
        return [guess] * bool(page) + [
            f"{self.place(first)}: {what}" + (f" ({count:,} such rows)" if count > 1 else "")
            for what, (first, count) in self.irregular.items()
        ]

    def chunks(self) -> Iterator[pd.DataFrame]:
        rows, size = self._rows(), max(1, CHUNK_CELLS // len(self.names))
        while chunk := dict(itertools.islice(rows, size)):
            yield pd.DataFrame(list(chunk.values()), list(chunk), dtype=object)

    def _rows(self) -> Iterator[Row]:
        irregular: dict[str, tuple[int, int]] = {}
        words = set()
        footer: list[Row] = []  # a total and the notes below it, unless more data follow

        def note(number: int, what: str) -> None:
            first, count = irregular.get(what, (number, 0))
            irregular[what] = first, count + 1

        for row in self._records(note):
            first = _first(row[1])
            # A word that has begun an earlier row is a level, and no sum.
            if _TOTAL.fullmatch(first.lower()) and first not in words:
                words.add(first)
                footer.append(row)
            elif footer and _filled(row[1]) == 1:
                footer.append(row)
            else:
                yield from (*footer, row)
                footer = []
        for number, _ in footer:
            note(number, "left out a row of totals, or a note below it")
        self.irregular = irregular

    def _records(self, note: Callable[[int, str], None]) -> Iterator[Row]:
        """The rows below the header, all of its width, without units, remarks and repeats."""
        width, header = len(self.names), list[str]()
        for number, cells in self.reading.rows():
            if number == self.header_row:
                header = _names(cells)
            if number <= self.header_row or not (first := _first(cells)):
                continue
            is_comment = first.startswith("#") and len(cells) < width
            if folded(first) in header and sorted(names := _names(cells)) == sorted(header):
                if names != header:
                    raise ValueError(
                        f"{self.place(number)} repeats the header in another order; "
                        "keep one table in the file"
                    )
                note(number, "left out a repeat of the header")
            elif number == self.units_row:
                note(number, "left out a row of units")
            elif is_comment or (len(cells) == 1 and width > 2):
                note(number, "left out a remark")
            elif _filled(cells[width:]):
                raise ValueError(
                    f"{self.place(number)}: {len(cells)} cells, but the header has {width}; "
                    "name every column, and quote any cell that holds the delimiter"
                )
            else:
                if len(cells) < width:
                    note(number, "too few cells, so the last columns count as empty")
                yield number, (cells + [""] * (width - len(cells)))[:width]


def _first(cells: Sequence[str | float]) -> str:
    return next((text for cell in cells if (text := str(cell).strip())), "")


def _names(cells: Sequence[str | float]) -> list[str]:
    return [name for cell in cells if (name := folded(str(cell)))]


def _filled(cells: Sequence[str | float]) -> int:
    return sum(bool(str(cell).strip()) for cell in cells)


def _listed(names: Sequence[str], most: int = 20) -> str:
    more = f" and {counted(len(names) - most, 'other')}" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def open_table(options: Namespace, wanted: Sequence[str]) -> Source:
    """The table whose header holds the most of these names, below any title."""
    found, failure = [], None
    for reading in readings(options):
        rows: list[Row] = []
        try:
            for row in itertools.islice((r for r in reading.rows() if _filled(r[1])), FIRST_ROWS):
                rows.append(row)
        except ValueError as error:  # Perhaps only with this delimiter; if not, it comes again.
            failure = failure or error
        if rows:
            found.append(_header(options.file, reading, rows, set(map(folded, wanted))))
    if not found:
        raise failure or ValueError(f"{options.file} is empty")
    merit, source = max(found, key=lambda each: each[0])
    if failure and not merit[0] and len(source.names) == 1:
        raise failure
    rivals = [each.reading.sheet for other, each in found if other[0] == merit[0] > 0]
    if source.reading.sheet and len(rivals) > 1:
        listed = ", ".join(map(repr, rivals))
        raise ValueError(f"{options.file} has such a table on the sheets {listed}; pass --sheet")
    return source


def _header(
    path: Path, reading: Reading, rows: list[Row], wanted: set[str]
) -> tuple[tuple[int, bool, int], Source]:
    """The likeliest header, and its merit: the names it has, whether rows fit it, its width."""

    def merit(row: Row) -> tuple[int, int]:
        names = set(_names(row[1]))
        # Gaps count, or a header that lacks a name would lose to a row that holds a wanted word.
        reach = max(position for position, cell in enumerate(row[1]) if _filled([cell]))
        return len(names & wanted), reach

    fullest = max(_filled(cells) for _, cells in rows)
    number, cells = max(rows, key=merit)
    matches, _ = merit((number, cells))
    if not matches:  # A title has fewer cells than a header, which may lack a name or two.
        number, cells = next(row for row in rows if _filled(row[1]) > fullest / 2)
    below = [each for row, each in rows if row > number]
    # A delimiter at the end of every line makes no column.
    while not _filled(cells[-1:]) and not any(_filled(each[len(cells) - 1 :]) for each in below):
        cells = cells[:-1]
    names = [" ".join(str(cell).split()) or f"Unnamed: {i}" for i, cell in enumerate(cells)]
    fits = not any(_filled(each[len(names) :]) for each in below)
    source = Source(path, reading, number, names, _units_row([r for r in rows if r[0] > number]))
    return (matches, len(names) > 1 or fits, len(names)), source


def _units_row(rows: list[Row]) -> int | None:
    """The number of the first row, if all it holds is words above numbers, or words in brackets."""
    if len(rows) < 2 or len(rows[0][1]) < 2:
        return None
    (number, cells), (_, below) = rows[:2]
    pairs = [(text, str(x)) for cell, x in zip(cells, below, strict=False) if (text := str(cell))]
    is_unit = (
        re.fullmatch(r"[(\[]\D.*[)\]]", text)
        or (re.match(r"\W*\d", x) and re.fullmatch(_UNIT, text) and text.lower() not in MISSING)
        for text, x in pairs
    )
    return number if pairs and all(is_unit) else None
