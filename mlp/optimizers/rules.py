"""First-order update rules, as pure functions of a state that can be stored and resumed.

A state is a dict of arrays whose entry "x" holds the parameters. The rules are plain NumPy,
so the same code runs step by step and inside a compiled epoch.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

State = dict[str, np.ndarray]
Rates = Callable[[int], np.ndarray]  # the learning rates of the next so many steps


class Rule(Hashable, Protocol):
    """Equal rules share one compiled epoch."""

    def start(self, x: np.ndarray) -> State:
        """The state before the first step from `x`."""

    def update(self, state: State, gradient: np.ndarray, rate: float) -> State:
        """The state after one step."""


def _check_fraction(name: str, value: float) -> None:
    if not 0 <= value < 1:
        raise ValueError(f"{name} must be at least 0 and below 1, but is {value!r}")


@dataclass(frozen=True)
class Sgd:
    """Descent with momentum: v <- momentum * v - rate * gradient, then x <- x + v.

    >>> rule = Sgd()
    >>> rule.update(rule.start(np.array([1.0])), np.array([2.0]), 0.25)["x"]
    array([0.5])
    """

    momentum: float = 0.0
    nesterov: bool = False

    def __post_init__(self) -> None:
        _check_fraction("momentum", self.momentum)

    def start(self, x: np.ndarray) -> State:
        return {"x": x, "velocity": np.zeros_like(x)} if self.momentum else {"x": x}

    def update(self, state: State, gradient: np.ndarray, rate: float) -> State:
        descent = rate * gradient
        if not self.momentum:
            return {"x": state["x"] - descent}
        velocity = self.momentum * state["velocity"] - descent
        step = self.momentum * velocity - descent if self.nesterov else velocity
        return {"x": state["x"] + step, "velocity": velocity}


@dataclass(frozen=True)
class Adam:
    """Adam (Kingma and Ba, 2015): x <- x - rate * m / (sqrt(v) + epsilon).

    m and v are running means of the gradient and its square, corrected for starting at zero.
    """

    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8

    def __post_init__(self) -> None:
        _check_fraction("beta_1", self.beta_1)
        _check_fraction("beta_2", self.beta_2)
        if not self.epsilon > 0:
            raise ValueError(f"epsilon must be positive, but is {self.epsilon!r}")

    def start(self, x: np.ndarray) -> State:
        return {
            "x": x,
            "mean": np.zeros_like(x),
            "square": np.zeros_like(x),
            "beta_1_power": np.ones((), x.dtype),
            "beta_2_power": np.ones((), x.dtype),
        }

    def update(self, state: State, gradient: np.ndarray, rate: float) -> State:
        mean = self.beta_1 * state["mean"] + (1 - self.beta_1) * gradient
        square = self.beta_2 * state["square"] + (1 - self.beta_2) * (gradient * gradient)
        beta_1_power = self.beta_1 * state["beta_1_power"]
        beta_2_power = self.beta_2 * state["beta_2_power"]
        spread = np.sqrt(square * (1 / (1 - beta_2_power))) + self.epsilon
        return {
            "x": state["x"] - rate / (1 - beta_1_power) * mean / spread,
            "mean": mean,
            "square": square,
            "beta_1_power": beta_1_power,
            "beta_2_power": beta_2_power,
        }


@dataclass(frozen=True)
class Averaged:
    """Another rule, with the mean of all its iterates (Polyak, 1992) kept as "average"."""

    rule: Rule

    def start(self, x: np.ndarray) -> State:
        return {**self.rule.start(x), "average": x, "count": np.zeros(())}

    def update(self, state: State, gradient: np.ndarray, rate: float) -> State:
        moved = self.rule.update(state, gradient, rate)
        count = state["count"] + 1
        average = state["average"] + (moved["x"] - state["average"]) * (1 / count)
        return {**moved, "average": average, "count": count}
