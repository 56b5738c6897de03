"""The estimators' parameters, with scikit-learn's names and meanings where it has them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np

from mlp.estimators.sklearn_bases import BaseEstimator
from mlp.model.activations import ACTIVATIONS, Transfer


class _Rule(NamedTuple):
    text: str
    holds: Callable[[Any], object]


def _one_of(*choices: str | None) -> _Rule:
    text = " or ".join(map(repr, choices))
    return _Rule(text, lambda x: isinstance(x, str | None) and x in choices)


_COUNT = _Rule("a whole number > 0", lambda x: isinstance(x, Integral) and int(x) > 0)
_POSITIVE = _Rule("a number > 0", lambda x: isinstance(x, Real) and 0 < float(x) < np.inf)
_NOT_NEGATIVE = _Rule("a number >= 0", lambda x: isinstance(x, Real) and 0 <= float(x) < np.inf)
_FRACTION = _Rule("a number in [0, 1)", lambda x: isinstance(x, Real) and 0 <= float(x) < 1)
_BOOLEAN = _Rule("True or False", lambda x: isinstance(x, bool | np.bool))
_COUNTS = _Rule("a sequence of them", lambda x: np.iterable(x) and all(map(_COUNT.holds, x)))
_WEIGHTS = _Rule(
    "a dict of numbers >= 0",
    lambda x: isinstance(x, Mapping) and all(map(_NOT_NEGATIVE.holds, x.values())),
)
_SEED = _Rule(
    "an integer or a RandomState", lambda x: isinstance(x, Integral | np.random.RandomState)
)

# A parameter must meet one of its rules.
_RULES: dict[str, Sequence[_Rule]] = {
    "hidden_layer_sizes": [_COUNT, _COUNTS],
    "activation": [_one_of(*ACTIVATIONS), _Rule("a function", callable)],
    "solver": [_one_of("auto", "lm", "lbfgs", "adam", "sgd")],
    "loss": [_one_of("squared_error", "poisson")],
    "learning_rate": [_one_of("constant", "invscaling", "adaptive")],
    "alpha": [_one_of("auto"), _NOT_NEGATIVE],
    "max_iter": [_one_of(None), _COUNT],
    "class_weight": [_one_of(None, "balanced"), _WEIGHTS],
    "max_fun": [_COUNT],
    "random_state": [_one_of(None), _SEED],
    "verbose": [_BOOLEAN, _NOT_NEGATIVE],
    "n_iter_no_change": [_Rule("a number >= 1", lambda x: isinstance(x, Real) and float(x) >= 1)],
    **dict.fromkeys(["n_starts", "batch_size"], (_one_of("auto"), _COUNT)),
    **dict.fromkeys(["tol", "power_t"], (_NOT_NEGATIVE,)),
    **dict.fromkeys(["learning_rate_init", "epsilon"], (_POSITIVE,)),
    **dict.fromkeys(["momentum", "beta_1", "beta_2", "validation_fraction"], (_FRACTION,)),
    **dict.fromkeys(["warm_start", "shuffle", "nesterovs_momentum", "early_stopping"], (_BOOLEAN,)),
}


@dataclass(repr=False, eq=False)
class Options(BaseEstimator):
    hidden_layer_sizes: int | Sequence[int] = (50,)
    activation: str | Transfer = "tanh"
    _: KW_ONLY
    solver: str = "auto"
    alpha: float | Literal["auto"] = "auto"
    n_starts: int | Literal["auto"] = "auto"
    max_iter: int | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: bool = False
    warm_start: bool = False
    # For training with a fixed penalty.
    tol: float = 1e-4
    max_fun: int = 15000
    # For "adam" and "sgd".
    batch_size: int | Literal["auto"] = "auto"
    shuffle: bool = True
    learning_rate: str = "constant"
    learning_rate_init: float = 1e-3
    power_t: float = 0.5
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 10

    def _check_parameters(self) -> None:
        for name, rules in _RULES.items():
            if name in vars(self) and not any(rule.holds(vars(self)[name]) for rule in rules):
                allowed = " or ".join(rule.text for rule in rules)
                raise ValueError(f"{name} must be {allowed}; got {vars(self)[name]!r}")
