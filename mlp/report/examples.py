"""The fits that the report shows."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mlp
from mlp.plots.fits import Z_95

CURVES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sin(pi x)": lambda x: np.sin(np.pi * x),
    "x^2": np.square,
    "|x|": np.abs,
    "step": lambda x: np.heaviside(x, 0.5),
}
POINTS = 50
# One start often ends in a poor local minimum.
STARTS = 3
# Just enough to keep the weights finite on the corner and the step.
WEIGHT_DECAY = 1e-4


class Curve(NamedTuple):
    name: str
    E: mlp.Objective
    result: mlp.Result
    rmse: float
    seconds: float

    @property
    def start(self) -> np.ndarray:
        assert self.result.history.path is not None
        return np.asarray(self.result.history.path[0])


class Score(NamedTuple):
    name: str
    rmse: float
    seconds: float


class Table(NamedTuple):
    model: mlp.MLPRegressor
    columns: list[str]
    train: tuple[np.ndarray, np.ndarray]
    test: tuple[np.ndarray, np.ndarray]
    scores: list[Score]
    coverage: float  # the share of test rows inside their 95% interval


def fit_curve(name: str, seed: int) -> Curve:
    """Three tanh units, fitted to evenly spaced points of one of the `CURVES`."""
    x = np.linspace(-1, 1, POINTS)
    t = CURVES[name](x)
    start = time.perf_counter()
    net = mlp.Network([1, 3, 1])
    E = mlp.Objective(net, x, t, weight_decay=WEIGHT_DECAY)
    result = mlp.multistart(E, starts=STARTS, seed=seed, keep_path=True)
    seconds = time.perf_counter() - start
    return Curve(name, E, result, _rmse(net(result.x, x)[:, 0], t), seconds)


def fit_table(seed: int) -> Table:
    """The default regressor, and ridge regression to compare, on the diabetes table."""
    data = load_diabetes(scaled=False)
    X, X_test, y, y_test = train_test_split(data.data, data.target, random_state=seed)
    network = mlp.MLPRegressor(random_state=seed)
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 3, 20)))
    scores = []
    for name, model in {"MLPRegressor": network, "ridge regression": ridge}.items():
        start = time.perf_counter()
        model.fit(X, y)
        seconds = time.perf_counter() - start
        scores.append(Score(name, _rmse(model.predict(X_test), y_test), seconds))
    scores.append(Score("the mean alone", _rmse(np.mean(y), y_test), 0.0))
    mean, std = network.predict(X_test, return_std=True, include_noise=True)
    coverage = float(np.mean(np.abs(y_test - mean) <= Z_95 * std))
    return Table(network, data.feature_names, (X, y), (X_test, y_test), scores, coverage)


def _rmse(y: np.ndarray | float, t: np.ndarray) -> float:
    return float(np.sqrt(np.mean((y - t) ** 2)))
