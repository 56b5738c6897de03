"""Hidden-unit activation functions."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy

from mlp.data.rows import keeps_rows_apart
from mlp.data.types import Array

# A function of a matrix of activations. Its author may annotate it for arrays alone.
Transfer: TypeAlias = Callable[[Any], Any]


def logistic(a: Array) -> Array:
    """σ(a) = 1 / (1 + exp(-a))."""
    return scipy.special.expit(a)


def relu(a: Array) -> Array:
    """max(a, 0)."""
    return np.maximum(a, 0.0)


def softplus(a: Array) -> Array:
    """log(1 + exp(a)), without overflow."""
    return np.logaddexp(a, 0.0)


def identity(a: Array) -> Array:
    """a itself."""
    return a


class Activation(NamedTuple):
    """A function h of a layer's activations, and what is known about it."""

    function: Transfer
    # Each unit sees only its own activation. A user's function may mix units, as softmax does.
    elementwise: bool = False
    # The constant c for which h(-a) = c - h(a), if there is one.
    reflection: float | None = None
    # The variance of the initial weights, times the fan-in.
    gain: float = 1.0


ACTIVATIONS = {
    "tanh": Activation(np.tanh, elementwise=True, reflection=0.0),
    "logistic": Activation(logistic, elementwise=True, reflection=1.0),
    "relu": Activation(relu, elementwise=True, gain=2.0),
    "softplus": Activation(softplus, elementwise=True, gain=2.0),
    "identity": Activation(identity, elementwise=True, reflection=0.0),
}


def as_activation(activation: str | Transfer, widths: tuple[int, ...]) -> Activation:
    """The activation that a name or a function stands for, in hidden layers of these widths."""
    if isinstance(activation, str) and activation in ACTIVATIONS:
        return ACTIVATIONS[activation]
    if not callable(activation):
        names = ", ".join(map(repr, ACTIVATIONS))
        raise ValueError(f"activation must be a function or one of {names}; got {activation!r}")
    for known in ACTIVATIONS.values():
        if activation is known.function:
            return known
    for width in set(widths):
        _check_acts_on_rows(activation, width)
    return Activation(activation)


def _check_acts_on_rows(function: Transfer, width: int) -> None:
    a = np.random.default_rng(0).normal(size=(3, width))
    with np.errstate(all="ignore"):
        shape = np.shape(function(a.copy()))
    if shape != a.shape:
        raise ValueError(f"activation must keep its argument's shape; {a.shape} became {shape}")
    if not keeps_rows_apart(function, a):
        raise ValueError(
            "activation must give each row a result that depends on that row alone; "
            "reduce over units with axis=-1, and draw no random numbers"
        )
