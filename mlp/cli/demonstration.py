"""`mlp` alone: fit two examples, print their errors and times, and write a report."""

import time
from argparse import Namespace

from mlp import report
from mlp.estimators.storage.archive import replacing


def run(options: Namespace) -> None:
    start = time.perf_counter()
    summary, page = report.build(options.seed)
    print(summary)
    with replacing(options.output) as file:
        file.write(page.encode())
    print(f"Wrote {options.output} ({time.perf_counter() - start:.1f} s in all).")
