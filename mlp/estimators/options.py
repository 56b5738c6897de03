"""The estimators' parameters, with scikit-learn's names and meanings where it has them."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, ClassVar

from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import Interval, StrOptions

_COUNT = Interval(Integral, 1, None, closed="left")
_POSITIVE = Interval(Real, 0, None, closed="neither")
_NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
_FRACTION = Interval(Real, 0, 1, closed="left")
_AUTO = StrOptions({"auto"})


@dataclass(repr=False, eq=False)
class Options(BaseEstimator):
    hidden_layer_sizes: Any = (50,)
    activation: Any = "tanh"
    _: KW_ONLY
    solver: str = "auto"
    alpha: Any = "auto"
    n_starts: Any = "auto"
    max_iter: int | None = None
    random_state: Any = None
    verbose: bool = False
    warm_start: bool = False
    # For training with a fixed penalty.
    tol: float = 1e-4
    max_fun: int = 15000
    # For "adam" and "sgd".
    batch_size: Any = "auto"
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

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "hidden_layer_sizes": ["array-like", _COUNT],
        "activation": [StrOptions({"tanh", "logistic", "relu", "softplus", "identity"}), callable],
        "solver": [StrOptions({"auto", "lm", "lbfgs", "adam", "sgd"})],
        "alpha": [_AUTO, _NOT_NEGATIVE],
        "n_starts": [_AUTO, _COUNT],
        "max_iter": [None, _COUNT],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
        "warm_start": ["boolean"],
        "tol": [_NOT_NEGATIVE],
        "max_fun": [_COUNT],
        "batch_size": [_AUTO, _COUNT],
        "shuffle": ["boolean"],
        "learning_rate": [StrOptions({"constant", "invscaling", "adaptive"})],
        "learning_rate_init": [_POSITIVE],
        "power_t": [_NOT_NEGATIVE],
        "momentum": [_FRACTION],
        "nesterovs_momentum": ["boolean"],
        "beta_1": [_FRACTION],
        "beta_2": [_FRACTION],
        "epsilon": [_POSITIVE],
        "early_stopping": ["boolean"],
        "validation_fraction": [_FRACTION],
        "n_iter_no_change": [Interval(Real, 1, None, closed="both")],
    }
