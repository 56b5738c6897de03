"""`mlp fit`: from a file to a saved model and a report."""

from __future__ import annotations

import time
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from mlp.cli.examples import read_examples
from mlp.cli.messages import counted, printable, require_writable, tell
from mlp.cli.source import open_table
from mlp.estimators import MLPClassifier, MLPRegressor
from mlp.estimators.columns.inference import COUNTS_ROWS
from mlp.estimators.storage import save
from mlp.estimators.storage.archive import replacing
from mlp.report import table as report


def run(options: Namespace) -> None:
    start = time.perf_counter()
    model_path = options.model or Path(f"{options.file.stem}.npz")
    report_path = options.output or Path(f"{options.file.stem}-report.html")
    require_writable({"--model": model_path, "--output": report_path}, {"the table": options.file})
    source = open_table(options, [options.target])
    X, y, is_classes, notes = read_examples(source, options)
    task = f"classification into {y.nunique()} classes" if is_classes else "regression"
    tell(f"Read {counted(len(X), 'row')} of {options.file} ({source.reading.description}).")
    for note in notes:
        tell(f"warning: {note}")
    tell(f"Fitting {y.name!r} by {task}" + ("." if options.task else "; --task overrides that."))

    model = (MLPClassifier if is_classes else MLPRegressor)(random_state=options.seed)
    with _steps(options.folds + 2) as step:
        step("fitting all the rows")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            model.fit(X, y)
        counters = model.treatments_["note"].loc[lambda note: note.str.contains(COUNTS_ROWS)]
        said = [str(each.message) for each in caught]
        said += [f"column {name!r}: {note} (--ignore)" for name, note in counters.items()]
        for note in dict.fromkeys(said):
            notes.append(note)
            tell(f"warning: {note}")
        with warnings.catch_warnings(action="ignore"):  # The folds would say it all again.
            validation = report.cross_validate(model, X, y, options.folds, options.seed, step)
            step("drawing the report")
            page = report.document(options.file.name, model, X, validation, notes)
    with replacing(report_path) as file:  # Neither is replaced until both are whole.
        file.write(page.encode())
        file.flush()
        save(model, model_path)
    print("\n".join(map(printable, report.summary(model, validation).splitlines())))
    print(f"\nWrote {model_path} and {report_path} ({time.perf_counter() - start:.1f} s in all).")


@contextmanager
def _steps(total: int) -> Iterator[Callable[[str], None]]:
    """A function that begins the next step: on a bar in a terminal, and as a line in a log."""
    numbers = iter(range(total))
    with tqdm(total=total, disable=None, leave=False, unit="step") as bar:

        def step(description: str) -> None:
            done = next(numbers)
            if bar.disable:
                tell(f"[{done + 1}/{total}] {description}")
            bar.update(done > 0)
            bar.set_description(description)

        yield step
