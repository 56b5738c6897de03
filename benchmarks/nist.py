"""NIST's 27 certified regressions from both starts, with default settings, against SciPy's.

Run as `REFERENCE_DATA=folder python -m benchmarks.nist`; the folder holds nist/*.dat.
"""

import os
import time
from pathlib import Path

import numpy as np
import scipy.optimize

import mlp
from benchmarks.timing import pretty, print_header, print_row
from tests.models import nist


def ours(residuals, start):
    fit = mlp.least_squares(residuals, start)
    return fit.x, fit.stderr


def scipys(residuals, start):
    with np.errstate(all="ignore"):
        fit = scipy.optimize.least_squares(residuals, start)
    rows, parameters = fit.jac.shape
    pseudo_inverse = np.linalg.pinv(fit.jac)
    variance = 2 * fit.cost / (rows - parameters)
    return fit.x, np.sqrt(variance * np.sum(pseudo_inverse**2, axis=1))


def main():
    folder = Path(os.environ["REFERENCE_DATA"])
    problems = {name: nist.load(folder, name) for name in nist.MODELS}
    print_header(
        "solver",
        "parameters to 6 digits",
        "fewest digits",
        "errors to 4 digits, without Lanczos1",
        "fewest digits",
        "time for all",
    )
    for label, solve in [("mlp.least_squares", ours), ("scipy.optimize.least_squares", scipys)]:
        parameters, errors = [], []
        began = time.perf_counter()
        for name, problem in problems.items():
            for start in problem.starts:
                x, stderr = solve(problem.residuals, start)
                parameters.append(nist.digits(x, problem.parameters))
                if name != "Lanczos1":
                    errors.append(nist.digits(stderr, problem.stderr))
        seconds = time.perf_counter() - began
        print_row(
            label,
            f"{sum(found >= 6 for found in parameters)} of {len(parameters)}",
            f"{max(min(parameters), 0):.1f}",
            f"{sum(found >= 4 for found in errors)} of {len(errors)}",
            f"{max(min(errors), 0):.1f}",
            pretty(seconds),
        )


if __name__ == "__main__":
    main()
