"""`mlp predict`: a file's rows with their predictions, a chunk at a time."""

from __future__ import annotations

import csv
import io
import itertools
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.exceptions import DataConversionWarning
from tqdm import tqdm

from mlp.cli.messages import counted, require_writable, tell
from mlp.cli.source import Source, open_table
from mlp.cli.values import Cells, Reader
from mlp.estimators import MLPClassifier, MLPRegressor
from mlp.estimators.cells import folded, read_numbers
from mlp.estimators.columns.kinds import Category, Column, Number
from mlp.estimators.storage import load
from mlp.estimators.storage.archive import replacing

Model = MLPRegressor | MLPClassifier

# A spreadsheet runs a cell that begins so, unless it is a number.
_FORMULA = r"\s*[-+=@][\s\S]|[\t\r]"
_NOT_TEXT = {".xlsx", ".xls", ".ods", ".parquet", ".npz"}


def run(options: Namespace) -> None:
    path = options.output
    suffix = path.suffix.lower() if path else ""
    if path:
        require_writable(
            {"--output": path}, {"the table": options.file, "the model": options.model}
        )
    if suffix in _NOT_TEXT:
        raise ValueError(f"--output is written as CSV or TSV, not as {suffix}; got {path}")
    model = load(options.model)
    columns = model._preprocessor.columns
    source = open_table(options, [each.name for each in columns.each if each.suffixes])
    used = _find_columns(model, source)
    reader = Reader(source, {position: each.kind for position, each in used.items()}, options)
    names = _new_names(_result_names(model), source.names)
    delimiter, n_rows = "\t" if suffix == ".tsv" else ",", 0
    unknown = list(map(_Unknown, used.values()))
    with (
        replacing(path) if path else nullcontext(sys.stdout.buffer) as file,
        tqdm(disable=None if path else True, leave=False, unit=" rows", delay=1) as bar,
    ):
        header = _csv([_as_text(pd.Series([*source.names, *names]))], delimiter)
        for chunk in source.chunks():
            X = pd.DataFrame({c.name: reader.read(i, Cells(chunk[i], c)) for i, c in used.items()})
            for each in unknown:
                each.add(X[each.column.name], source)
            with warnings.catch_warnings(action="ignore", category=DataConversionWarning):
                results = _results(model, X, options.level)
            cells = [*(_as_text(chunk[position]) for position in chunk), *results]
            file.write(header * (not n_rows) + _csv(zip(*cells, strict=True), delimiter))
            n_rows += len(chunk)
            bar.update(len(chunk))
        notes = [note for each in unknown if n_rows for note in each.warnings()]
        file.write(header * (not n_rows))
        file.flush()
    for note in source.notes() + notes:
        tell(f"warning: {note}")
    if path:
        print(f"Wrote {counted(n_rows, 'row')} to {path}.")


def _find_columns(model: Model, source: Source) -> dict[int, Column]:
    """The columns that the model uses, by their positions in the file."""
    columns = model._preprocessor.columns
    if not columns.is_named and not set(columns.names) <= set(source.names):
        names = ", ".join(columns.names[:3])
        raise ValueError(
            f"the model was fitted on an array, so {source.path} must name its columns {names}, ..."
        )
    try:
        positions = columns.positions([*source.names])
    except ValueError as error:
        raise ValueError(f"{source.path}: {error}") from error
    pairs = zip(positions, columns.each, strict=True)
    return {position: each for position, each in pairs if position is not None and each.suffixes}


@dataclass
class _Unknown:
    """A count of the cells of one column that say nothing to the model, or are new to it."""

    column: Column
    first: str = ""
    count: int = 0
    filled: int = 0
    outside: int = 0

    def add(self, values: pd.Series, source: Source) -> None:
        column = self.column
        if isinstance(column, Number):
            (numbers, cells), why = column.read(values), f"is not a {column.kind}"
            self.outside += int(np.sum((numbers < column.low) | (numbers > column.high)))
        else:
            assert isinstance(column, Category)
            cells, why = values[column.codes(values) < 0].dropna(), "was not seen in training"
        if len(cells) and not self.first:
            place = source.place(cells.index[0])
            self.first = f"{place}: {cells.iloc[0]!r} in column {column.name!r} {why}"
        self.count += len(cells)
        self.filled += values.count()

    def warnings(self) -> list[str]:
        """Raises if the column is written in a way that cannot be read at all."""
        if isinstance(self.column, Number) and self.count > max(self.filled / 2, 1):
            raise ValueError(f"{self.first}, nor are most of its cells; write them as in training")
        if not self.filled:
            return [f"column {self.column.name!r} is empty"]
        more = f" ({self.count:,} such cells)" if self.count > 1 else ""
        notes = [f"{self.first}, and counts as unknown{more}"] if self.count else []
        if self.outside > self.filled / 2:  # as when 12 is written for 12%, or metres for km
            notes.append(
                f"column {self.column.name!r} lies mostly outside its range in training; "
                "check that it is written in the same way and the same unit"
            )
        return notes


def _result_names(model: Model) -> list[str]:
    if isinstance(model, MLPClassifier):
        labels = [f"_{label}" for label in model.classes_]
        chosen = [f"prediction{label}" for label in (labels if model._is_multilabel else [""])]
        return chosen + [f"probability{label}" for label in labels]
    outputs = [f"_{name}" for name in model._output_names or ()] if model.n_outputs_ > 1 else [""]
    return [name + output for name in ("prediction", "lower", "upper") for output in outputs]


def _new_names(names: list[str], taken: list[str]) -> list[str]:
    """The names, all numbered alike if the file already has one of them."""
    present = set(map(folded, taken))
    suffixes = itertools.chain([""], (f"_{number}" for number in itertools.count(2)))
    suffix = next(s for s in suffixes if present.isdisjoint(folded(name + s) for name in names))
    if suffix:
        tell(f"warning: the file has such columns already, so the new ones end in {suffix}")
    return [name + suffix for name in names]


def _results(model: Model, X: pd.DataFrame, level: float) -> list[Sequence[str]]:
    """A column of text for each of `_result_names`."""
    if not model._preprocessor.columns.is_named:
        X = X.reindex(columns=model._preprocessor.columns.names)
    if isinstance(model, MLPClassifier):
        chosen = [_as_text(pd.Series(each)) for each in model.predict(X).reshape(len(X), -1).T]
        numbers = model.predict_proba(X)
    else:
        chosen, numbers = [], np.column_stack([model.predict(X), *model.predict_interval(X, level)])
    # Ten digits hide the rounding that depends on where a row falls in its chunk.
    return [*chosen, *([f"{x:.10g}" for x in column] for column in numbers.T.tolist())]


def _as_text(cells: pd.Series) -> list[str]:
    """The cells as they were, with an apostrophe before any that a spreadsheet would run."""
    texts = cells.astype("string")
    risky = texts[texts.str.match(_FORMULA)]
    if risky.empty:
        return texts.tolist()
    is_text = np.isnan(read_numbers(risky, ".")) & np.isnan(read_numbers(risky, ","))
    texts[risky.index[is_text]] = "'" + risky[is_text]
    return texts.tolist()


def _csv(rows: Iterable[Sequence[str]], delimiter: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue().encode()
