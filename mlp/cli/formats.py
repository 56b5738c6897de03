"""A file's rows of cells, whatever its format. Nothing here knows which row is the header."""

from __future__ import annotations

import csv
import decimal
import math
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import charset_normalizer

from mlp.estimators.cells import folded

# A row's number as the user's editor shows it, and its cells: text, or numbers if they are typed.
Row = tuple[int, list[str | float]]

DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
# The first that can hold the bytes is taken. Judging by the letters misreads short tables.
ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252"]
SAMPLE_BYTES = 2**22
# A longer cell is taken for a quotation mark that was never closed.
LONGEST_CELL = 2**24
PARQUET_BATCH_ROWS = 4096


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
    if len(head) == SAMPLE_BYTES:
        head = head.rstrip(bytes(range(128, 256)))  # The sample may end within a character.
    encoding = options.encoding or _encoding(path, head)
    return [
        Reading(
            partial(_text_rows, path, encoding, delimiter),
            f"{encoding.replace('_', '-')}, separated by {DELIMITERS.get(delimiter, delimiter)}",
            delimiter,
            guessed_code_page=None
            if options.encoding or not encoding.startswith("cp")
            else encoding,
        )
        for delimiter in options.delimiter or DELIMITERS
    ]


def _encoding(path: Path, head: bytes) -> str:
    found = charset_normalizer.from_bytes(
        head, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    possible = [name for name in ENCODINGS for each in found if name in each.could_be_from_charset]
    if not possible or (b"\0" in head[:2] and not found[0].bom):
        raise ValueError(f"{path} is not a table in a known format; if it is text, pass --encoding")
    return possible[0]


def _text_rows(path: Path, encoding: str, delimiter: str) -> Iterator[Row]:
    csv.field_size_limit(LONGEST_CELL)
    line = 1
    with open(path, encoding=encoding, newline="") as file:
        try:
            if file.read(1) != "\ufeff":
                file.seek(0)
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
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
        return str(int(number)) if number.is_integer() else number if number == number else ""
    return "" if value is None else str(value)


def _parquet_rows(path: Path) -> Iterator[Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
            names = [name for name in file.schema_arrow.names if not name.startswith("__index_")]
            yield 0, [*names]
            number = 1
            for batch in file.iter_batches(PARQUET_BATCH_ROWS, columns=names):
                columns = (map(_cell, column.to_pylist()) for column in batch.columns)
                yield from enumerate(map(list, zip(*columns, strict=True)), number)
                number += len(batch)
    except pa.ArrowException as error:
        raise ValueError(f"{path} is a damaged Parquet file ({error})") from error


def _sheets(path: Path, wanted: str | None) -> list[Reading]:
    from python_calamine import CalamineError, CalamineWorkbook

    def rows(name: str) -> Iterator[Row]:
        cells = sheets[name].iter_rows() if sheets[name].height else iter([])
        return ((number, list(map(_cell, row))) for number, row in enumerate(cells, 1))

    try:
        with open(path, "rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = book.sheet_names
            chosen = [name for name in names if wanted is None or folded(name) == folded(wanted)]
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False) for name in chosen
            }
    except CalamineError as error:
        raise ValueError(f"{path} is not a workbook, or is damaged or locked ({error})") from error
    if not sheets:
        raise ValueError(f"{path} has no sheet {wanted!r}; it has {', '.join(map(repr, names))}")
    return [Reading(partial(rows, name), f"sheet {name!r}", sheet=name) for name in sheets]
