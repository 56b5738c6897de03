"""The estimators against scikit-learn's MLP: training, prediction, and default fits by size.

    python -m benchmarks.estimators [solvers] [target] [prediction] [sizes]

With REFERENCE_DATA set the table is UCI concrete, and otherwise Friedman's first problem.
"""

import os
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn import neural_network
from sklearn.datasets import make_classification, make_friedman1
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

import mlp
from benchmarks import uci
from benchmarks.timing import pretty, print_header, print_row, seconds_once, seconds_per_call

NETWORK = {"hidden_layer_sizes": (50,), "activation": "tanh", "random_state": 0}


def table():
    """Standardised, so that both libraries solve the same problem."""
    if "REFERENCE_DATA" in os.environ:
        X, y, *_ = next(uci.splits(Path(os.environ["REFERENCE_DATA"]), "concrete"))
    else:
        X, y = make_friedman1(927, 8, noise=1.0, random_state=0)
    return scale(X), scale(y)


def error(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def compare(job, ours, theirs, *notes):
    ours, theirs = seconds_per_call(ours), seconds_per_call(theirs)
    print_row(job, pretty(ours), pretty(theirs), f"{theirs / ours:.1f}x", *notes)


def solvers():
    """The same solver, size and number of steps."""
    print_header("fit", "mlp", "scikit-learn", "ratio", "training RMSE, ours and theirs")
    large = tuple(map(scale, make_friedman1(20_000, 16, noise=1.0, random_state=0)))
    relu = {"hidden_layer_sizes": (100,), "activation": "relu"}
    for (X, y), solver, steps, network in [
        (table(), "adam", 200, {}),
        (table(), "sgd", 200, {}),
        (table(), "lbfgs", 200, {}),
        (table(), "adam", 200, relu),
        (large, "adam", 20, {}),
        (large, "lbfgs", 50, {}),
    ]:
        options = NETWORK | network | {"solver": solver, "max_iter": steps}
        options |= {"tol": 0.0, "n_iter_no_change": steps}
        ours = mlp.MLPRegressor(**options).fit(X, y)
        theirs = neural_network.MLPRegressor(**options).fit(X, y)
        assert ours.n_iter_ == theirs.n_iter_ == steps
        units = f"{X.shape[1]}-{ours.hidden_layer_sizes[0]}-1 {ours.activation}"
        compare(
            f"{solver}, {steps} iterations, {len(X):,} rows, {units}",
            partial(ours.fit, X, y),
            partial(theirs.fit, X, y),
            f"{error(ours, X, y):.3f}, {error(theirs, X, y):.3f}",
        )


def target():
    """The time to reach the training error of scikit-learn's best solver."""
    X, y = table()
    print_header("training RMSE to reach", "mlp", "scikit-learn", "ratio", "ours")
    for steps in (200, 2000):
        fits = [
            neural_network.MLPRegressor(solver=solver, max_iter=steps, **NETWORK).fit(X, y)
            for solver in ("lbfgs", "adam", "sgd")
        ]
        theirs = min(fits, key=lambda model: error(model, X, y))
        goal = error(theirs, X, y)
        options = []
        for solver, first in (("lm", 4), ("lbfgs", 100)):
            for count in np.unique(np.geomspace(first, 100 * first, 50).astype(int)):
                ours = mlp.MLPRegressor(solver=solver, alpha=1e-4, max_iter=count, tol=0, **NETWORK)
                seconds = seconds_once(partial(ours.fit, X, y))
                if error(ours, X, y) <= goal:
                    options.append((seconds, ours))
                    break
        _, ours = min(options, key=lambda option: option[0])
        compare(
            f"{goal:.3f} ({theirs.solver}, {theirs.n_iter_} iterations)",
            partial(ours.fit, X, y),
            partial(theirs.fit, X, y),
            f"{ours.solver}, {ours.n_iter_} iterations",
        )


def prediction():
    """Our default committee against one network of the same size."""
    X, y = table()
    many = np.random.default_rng(0).normal(size=(1_000_000, X.shape[1]))
    print_header("prediction", "mlp", "scikit-learn", "ratio")
    for kind, targets, methods in [
        ("MLPRegressor", y, ["predict"]),
        ("MLPClassifier", y > 0, ["predict", "predict_proba"]),
    ]:
        ours = getattr(mlp, kind)(random_state=0).fit(X, targets)
        theirs = getattr(neural_network, kind)(**NETWORK).fit(X, targets)
        for method in methods:
            for rows in (many[:1], many if method == "predict" else many[:10_000]):
                compare(
                    f"{kind}.{method}, {len(rows):,} rows, {len(ours.shares_)} networks",
                    partial(getattr(ours, method), rows),
                    partial(getattr(theirs, method), rows),
                )


def sizes():
    """Default fits, with compilation."""
    print_header("default fit", "rows", "inputs", "time", "posterior", "held-out score")
    X, y = table()
    images = make_classification(
        11_000, 784, n_informative=30, n_redundant=600, n_classes=10, class_sep=2, random_state=0
    )
    for name, kind, (inputs, targets), rows in [
        ("the table", mlp.MLPRegressor, (X, y), len(X)),
        ("few rows", mlp.MLPRegressor, make_friedman1(1010, 5, noise=1.0, random_state=0), 10),
        ("wide", mlp.MLPRegressor, make_friedman1(1100, 1000, noise=1.0, random_state=0), 100),
        ("long", mlp.MLPRegressor, make_friedman1(1_001_000, 8, noise=1.0, random_state=0), 10**6),
        ("10 classes", mlp.MLPClassifier, images, 10_000),
    ]:
        model = kind(random_state=0)
        seconds = seconds_once(partial(model.fit, inputs[:rows], targets[:rows]))
        score = f"{model.score(inputs[rows:], targets[rows:]):.3f}" if rows < len(inputs) else ""
        structure = model.posteriors_[0].covariance.structure
        print_row(name, f"{rows:,}", inputs.shape[1], pretty(seconds), structure, score)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    parts = {part.__name__: part for part in (sizes, solvers, target, prediction)}
    for name in sys.argv[1:] or parts:
        parts[name]()
        print()
