"""The commands and their options."""

import argparse
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn, TypeVar

from mlp.cli.messages import printable

T = TypeVar("T")
_FILE = "a CSV, TSV, Excel or Parquet file"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        message = re.sub(r"^argument (\S+): must", r"\1 must", message)
        self.exit(2, f"{self.prog}: error: {printable(message)}\n")


def _checked(
    kind: Callable[[str], T], holds: Callable[[T], object], rule: str
) -> Callable[[str], T]:
    def convert(text: str) -> T:
        try:
            if holds(value := kind(text)):
                return value
        except (ValueError, LookupError):
            pass
        raise argparse.ArgumentTypeError(f"must be {rule}; got {text!r}")

    return convert


_seed = _checked(int, lambda seed: 0 <= seed < 2**32, f"from 0 to {2**32 - 1}")
_level = _checked(float, lambda level: 0 < level < 1, "between 0 and 1, as 0.95")
_folds = _checked(int, lambda folds: folds >= 2, "2 or more")
_encoding = _checked(str, "a".encode, "an encoding, as cp1252")
_delimiter = _checked(
    lambda text: "\t" if text in ("tab", r"\t") else text,
    lambda text: len(text) == 1 and text not in '"\r\n',
    "one character, or tab",
)


def _add_reading_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the file", "Needed only where it is ambiguous.")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ','")
    group.add_argument(
        "--date-order", choices=["dmy", "mdy", "ymd"], help="for dates such as 01/02/2024"
    )
    group.add_argument("--delimiter", type=_delimiter, help="what separates the cells")
    group.add_argument("--encoding", type=_encoding, help="such as cp1251 or shift_jis")
    group.add_argument("--sheet", help="the name of a workbook's sheet")


def _add_fit(fit: argparse.ArgumentParser) -> None:
    fit.add_argument("file", type=Path, metavar="FILE", help=_FILE)
    fit.add_argument("--target", required=True, metavar="COLUMN", help="the column to predict")
    fit.add_argument("--model", type=Path, metavar="PATH", help="default: FILE's name with .npz")
    fit.add_argument(
        "-o", "--output", type=Path, metavar="PATH", help="default: FILE's name with -report.html"
    )
    fit.add_argument(
        "--task", choices=["regression", "classification"], help="default: judged from the target"
    )
    for option, text in [("--ignore", "to leave out"), ("--category", "whose numbers are labels")]:
        fit.add_argument(
            option,
            action="append",
            default=[],
            metavar="COLUMN",
            help=f"a column {text}; repeatable",
        )
    fit.add_argument("--folds", type=_folds, default=5, help="of the cross-validation (default: 5)")
    fit.add_argument("--seed", type=_seed, default=0, help="of the starts and folds (default: 0)")
    _add_reading_options(fit)


def _add_predict(predict: argparse.ArgumentParser) -> None:
    predict.add_argument("model", type=Path, metavar="MODEL", help="from `fit` or mlp.save")
    predict.add_argument("file", type=Path, metavar="FILE", help=_FILE)
    predict.add_argument(
        "-o", "--output", type=Path, metavar="PATH", help="a CSV or TSV (default: standard output)"
    )
    predict.add_argument(
        "--level", type=_level, default=0.95, help="the intervals' probability (default: 0.95)"
    )
    _add_reading_options(predict)


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(
        prog="mlp",
        description="Fit a table and predict from it. With no command, a demonstration: fit three "
        "tanh units to four functions and a regressor to scikit-learn's diabetes table, and write "
        "an HTML report with the fits, the backpropagation graph and the Hessian.",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        dest="page",
        metavar="PATH",
        help="the demonstration's report (default: mlp-report.html)",
    )
    parser.add_argument(
        "--seed", type=_seed, dest="page_seed", metavar="SEED", help="its seed (default: 0)"
    )
    commands = parser.add_subparsers(dest="command", title="commands")
    for name, add, text in [
        ("fit", _add_fit, "fit a column of a table, save the model and write a report"),
        ("predict", _add_predict, "write a table's rows with their predictions"),
    ]:
        add(commands.add_parser(name, help=text, description=f"{text.capitalize()}."))
    options = parser.parse_args(arguments)
    if options.command is None:
        options.output, options.seed = (
            options.page or Path("mlp-report.html"),
            options.page_seed or 0,
        )
        if options.output.is_dir() or not options.output.parent.is_dir():
            parser.error(f"--output must name a file in a folder that exists; got {options.output}")
    elif options.page is not None or options.page_seed is not None:
        parser.error(f"options go after the command: mlp {options.command} ...")
    return options
