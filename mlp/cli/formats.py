"""A file's rows of cells, whatever its format. Nothing here knows which row is the header."""

from __future__ import annotations

import codecs
import csv
import datetime
import decimal
import json
import re
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from mlp.estimators.cells import folded

# A row's number as the user's editor shows it, and its cells: text, or numbers if they are typed.
Row = tuple[int, list[str | float]]

DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
# For text that is not Unicode. Judging the code page by the letters misreads short tables.
CODE_PAGE = "cp1252"
SAMPLE_BYTES = 2**22
# A longer cell is taken for a quotation mark that was never closed.
LONGEST_CELL = 2**24
PARQUET_BATCH_ROWS = 4096
# Many programs write tabs with no quoting at all, which a cell like `"Big" deal` shows.
_UNQUOTED_TABS = re.compile(rb'(?m)(?:^|\t)"(?:[^"\t\n]|"")+"[^"\t\r\n\0]')


@dataclass(frozen=True)
class Reading:
    """One way to read the file: a delimiter, or a sheet."""

    rows: Callable[[], Iterator[Row]]
    description: str
    delimiter: str | None = None
    sheet: str | None = None
    guessed_code_page: str | None = None


def readings(options: Namespace) -> list[Reading]:
    """The ways to read `options.file` that the other options leave open."""
    path: Path = options.file
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise ValueError(f"{path} can be read only once; save it as a file first")
    with open(path, "rb") as file:
        head = file.read(SAMPLE_BYTES)
    if head.startswith(b"PAR1"):
        return [Reading(partial(_parquet_rows, path), "Parquet")]
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _sheets(path, options.sheet)
    encoding = options.encoding or _encoding(path, head)
    quotes_tabs = not _UNQUOTED_TABS.search(head)
    return [
        Reading(
            partial(_text_rows, path, encoding, delimiter, delimiter != "\t" or quotes_tabs),
            f"{encoding}, separated by {DELIMITERS.get(delimiter, delimiter)}",
            delimiter,
            guessed_code_page=CODE_PAGE if encoding == CODE_PAGE != options.encoding else None,
        )
        for delimiter in options.delimiter or DELIMITERS
    ]


def _encoding(path: Path, head: bytes) -> str:
    # JSON's rule tells the forms of Unicode apart, by a byte-order mark or by where zeros fall.
    for encoding in json.detect_encoding(head), CODE_PAGE:
        with suppress(UnicodeError):
            decode = codecs.getincrementaldecoder(encoding)().decode
            if "\0" not in decode(head, final=len(head) < SAMPLE_BYTES).rstrip("\0"):
                return encoding
    raise ValueError(f"{path} is not a table in a known format; if it is text, pass --encoding")


def _text_rows(path: Path, encoding: str, delimiter: str, is_quoted: bool) -> Iterator[Row]:
    csv.field_size_limit(LONGEST_CELL)
    line = 1
    with open(path, encoding=encoding, newline="") as file:
        try:
            if file.read(1) != "\ufeff":
                file.seek(0)
            quote = '"' if is_quoted else None
            reader = csv.reader(
                file, delimiter=delimiter, quotechar=quote, skipinitialspace=True, strict=True
            )
            for cells in reader:
                yield line, cells  # type: ignore[misc]
                line = reader.line_num + 1
        except csv.Error as error:
            raise ValueError(
                f"{path}, line {line}: a quotation mark is not closed, or not doubled ({error})"
            ) from error
        except UnicodeError as error:
            raise ValueError(f"{path} is not {encoding} throughout; pass --encoding") from error


def _cell(value: object) -> str | float:
    if isinstance(value, float | decimal.Decimal):
        number = float(value)
        return str(int(value)) if number.is_integer() else number if number == number else ""
    return "" if value is None else str(value)


def _parquet_cell(value: object) -> str | float:
    # Python writes a short duration as a time of day, which would count hours, and not days.
    return _cell(pd.Timedelta(value) if isinstance(value, datetime.timedelta) else value)


def _parquet_rows(path: Path) -> Iterator[Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
            names = [name for name in file.schema_arrow.names if not name.startswith("__index_")]
            yield 0, [*names]
            number = 1
            for batch in file.iter_batches(PARQUET_BATCH_ROWS, columns=names):
                columns = (map(_parquet_cell, column.to_pylist()) for column in batch.columns)
                yield from enumerate(map(list, zip(*columns, strict=True)), number)
                number += len(batch)
    except pa.ArrowException as error:
        raise ValueError(f"{path} is a damaged Parquet file ({error})") from error


def _sheets(path: Path, wanted: str | None) -> list[Reading]:
    from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported

    def rows(name: str) -> Iterator[Row]:
        sheet, above = sheets[name], list[str | float]()
        left = sheet.start[1] if sheet.start else 0
        # Cells that are merged downwards hold their value in the top one alone.
        merged = defaultdict(list)
        for (top, column), (bottom, _) in ranges.get(name) or ():
            for row in range(top + 1, min(bottom, sheet.total_height) + 1):
                merged[row].append(column - left)
        for row, cells in enumerate(sheet.iter_rows() if sheet.height else ()):
            above = [
                above[i] if i in merged.get(row, ()) else _cell(x) for i, x in enumerate(cells)
            ]
            yield row + 1, above

    try:
        with open(path, "rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = book.sheet_names
            chosen = [name for name in names if wanted is None or folded(name) == folded(wanted)]
            read, ranges = book.get_sheet_by_name, {}
            try:
                sheets = {name: read(name, load_merged_cells=True) for name in chosen}
                ranges = {name: sheet.merged_cell_ranges for name, sheet in sheets.items()}
            except MergedCellsNotSupported:  # as in OpenDocument
                sheets = {name: read(name, load_merged_cells=False) for name in chosen}
    except CalamineError as error:
        raise ValueError(f"{path} is not a workbook, or is damaged or locked ({error})") from error
    if not sheets:
        raise ValueError(f"{path} has no sheet {wanted!r}; it has {', '.join(map(repr, names))}")
    return [Reading(partial(rows, name), f"sheet {name!r}", sheet=name) for name in sheets]
