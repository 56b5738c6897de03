"""`python -m mlp`: fit two examples, print their errors and times, and write a report."""

import argparse
import io
import sys
import time
from collections.abc import Sequence
from pathlib import Path


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m mlp",
        description="Fit three tanh units to four functions, and a regressor with error bars to "
        "scikit-learn's diabetes table. Print the errors and times, and write a self-contained "
        "HTML report with the fits, the backpropagation graph and the Hessian.",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("mlp-report.html"),
        metavar="PATH",
        help="where to write the report (default: %(default)s)",
    )
    parser.add_argument(
        "--seed", type=int, default=0, help="seeds the starts and the test rows (default: 0)"
    )
    options = parser.parse_args(arguments)
    if not 0 <= options.seed < 2**32:
        parser.error(f"--seed must be from 0 to {2**32 - 1}; got {options.seed}")
    if options.output.is_dir() or not options.output.parent.is_dir():
        parser.error(f"--output must name a file in a folder that exists; got {options.output}")

    start = time.perf_counter()
    from mlp import report  # Only now, so that --help answers at once.

    summary, page = report.build(options.seed)
    print(summary)
    try:
        options.output.write_text(page, encoding="utf-8")
    except OSError as error:
        parser.exit(1, f"cannot write {options.output}: {error.strerror}\n")
    print(f"Wrote {options.output} ({time.perf_counter() - start:.1f} s in all).")


if __name__ == "__main__":
    if isinstance(sys.stdout, io.TextIOWrapper):  # On Windows, a pipe lacks most characters.
        sys.stdout.reconfigure(errors="backslashreplace")
    main()
