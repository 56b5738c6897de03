"""The default MLPRegressor on the UCI regression benchmark of Hernández-Lobato and Adams (2015).

    REFERENCE_DATA=FOLDER python -m benchmarks.uci [SET ...] [--splits N]

FOLDER/uci holds SET.csv (a header, the inputs, then the target) and SET.splits.txt, whose line k
lists the test rows of split k.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np

import mlp
from benchmarks.timing import pretty, print_header, print_row

SETS = ["yacht", "energy", "concrete", "wine-quality-red", "power-plant", "kin8nm", "naval"]


def splits(folder, name):
    """(X, y, test X, test y) for each of the standard splits."""
    table = np.loadtxt(folder / "uci" / f"{name}.csv", delimiter=",", skiprows=1)
    for line in (folder / "uci" / f"{name}.splits.txt").read_text().splitlines():
        rows = np.array(line.split(), dtype=int)
        train, test = np.delete(table, rows, axis=0), table[rows]
        yield train[:, :-1], train[:, -1], test[:, :-1], test[:, -1]


def evaluate(seed, X, y, test_X, test_y):
    """RMSE, log-likelihood a row, coverage of the 95% interval, and the fit's processor time."""
    start = time.process_time()
    model = mlp.MLPRegressor(random_state=seed).fit(X, y)
    seconds = time.process_time() - start
    low, high = model.predict_interval(test_X)
    return (
        np.sqrt(np.mean((test_y - model.predict(test_X)) ** 2)),
        np.mean(model.log_density(test_X, test_y)),
        np.mean((low <= test_y) & (test_y <= high)),
        seconds,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--splits", type=int, default=20)
    options = parser.parse_args()
    if "REFERENCE_DATA" not in os.environ:
        parser.error("set REFERENCE_DATA to the folder that holds uci/")
    folder = Path(os.environ["REFERENCE_DATA"])
    print_header("set", "splits", "RMSE", "log-likelihood", "95% coverage", "processor time a fit")
    for name in options.sets:
        chosen = zip(range(options.splits), splits(folder, name), strict=False)
        results = np.array([evaluate(seed, *split) for seed, split in chosen])
        rmse, log_likelihood, coverage, seconds = results.mean(axis=0)
        errors = results.std(axis=0) / np.sqrt(max(len(results) - 1, 1))
        print_row(
            name,
            len(results),
            f"{rmse:.3g} ± {errors[0]:.2g}",
            f"{log_likelihood:.3f} ± {errors[1]:.3f}",
            f"{coverage:.1%}",
            pretty(seconds),
        )


if __name__ == "__main__":
    main()
