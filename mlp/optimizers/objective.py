"""What the optimisers ask of a model's error on data. `mlp.Objective` is one."""

from typing import Protocol, runtime_checkable

import numpy as np

from mlp.optimizers.rules import Rates, Rule, State


class Model(Protocol):
    @property
    def n_weights(self) -> int: ...

    @property
    def n_outputs(self) -> int: ...

    def init(self, seed: np.random.Generator, /) -> np.ndarray:
        """Random weights to start from."""

    def canonical(self, w: np.ndarray, /) -> np.ndarray:
        """The same vector for all weights that differ only by a symmetry."""


@runtime_checkable
class ObjectiveLike(Protocol):
    """A sum over rows of data, which brings its own compiled derivatives."""

    @property
    def net(self) -> Model: ...

    @property
    def n_rows(self) -> int: ...

    def __call__(self, w: np.ndarray, /) -> float: ...

    def value_and_grad(self, w: np.ndarray, /) -> tuple[float, np.ndarray]: ...

    def hvp(self, w: np.ndarray, v: np.ndarray, /) -> np.ndarray: ...

    def hessian(self, w: np.ndarray, /) -> np.ndarray: ...

    def gauss_newton(self, w: np.ndarray, /) -> np.ndarray: ...

    def epoch(
        self,
        rule: Rule,
        state: State,
        batch_size: int,
        rates: Rates,
        random: np.random.Generator | None,
    ) -> State: ...
