"""The error function as a pure graph, and its compiled derivatives.

A coefficient or a sample weight of None is left out of the graph. The data are a batch of rows,
or a single row without its first axis.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

import autograd_core as ag
from mlp.data.types import Array
from mlp.model.network import Network

T = TypeVar("T")
Coefficient: TypeAlias = Array | float | None


def error_terms(
    net: Network, a: Array, precision: Coefficient, t: Array, sample_weight: Array | None
) -> Array:
    """s_n β_k error(a_nk, t_nk), with one row of terms for each row of data."""
    if a.ndim == 1:
        a, t = a[None], t[None]
    terms = net.likelihood.error(a, ag.name(t, "t"))
    if np.shape(terms) == a.shape[:1]:
        terms = terms[:, None]
    if np.shape(terms) not in (a.shape, t.shape, (len(a), 1)):
        raise ValueError(
            "the likelihood's error(a, t) must return one value a row or one an element; for a of "
            f"shape {a.shape} and t of shape {t.shape} it returned shape {np.shape(terms)}"
        )
    if precision is not None:
        terms = precision * terms
    if sample_weight is not None:
        terms = np.reshape(ag.name(sample_weight, "s"), (len(a), 1)) * terms
    return terms


def output_error(
    net: Network, a: Array, precision: Coefficient, t: Array, sample_weight: Array | None
) -> Array:
    """The data's error as a function of the output units' activations."""
    return np.sum(error_terms(net, a, precision, t, sample_weight))


def output_hessian(
    net: Network, precision: Coefficient, a: Array, t: Array, sample_weight: Array | None
) -> Array:
    """∂²E/∂a_k ∂a_l for one row."""
    return ag.hessian(lambda a: output_error(net, a, precision, t, sample_weight))(a)


def penalty(w: Array, decay: Array | float) -> Array:
    """Σ_i α_i w_i² / 2."""
    return 0.5 * np.sum(decay * w**2)


def error(
    net: Network,
    w: Array,
    decay: Coefficient,
    precision: Coefficient,
    X: Array,
    t: Array,
    sample_weight: Array | None,
) -> Array:
    """E(w) = Σ_n s_n Σ_k β_k error(a_nk, t_nk) + Σ_i α_i w_i² / 2."""
    total = output_error(net, net.logits(w, X), precision, t, sample_weight)
    if decay is not None:
        total = total + penalty(w, decay)
    return ag.name(total, "E")


value = ag.jit(error)


@ag.jit
def value_and_grad(net: Network, w: Array, *terms: Any) -> tuple[Array, Array]:
    """E and its gradient. Here and below, `terms` are the arguments of `error` that follow w."""
    return ag.value_and_grad(error, argnums=1)(net, w, *terms)


@ag.jit
def hvp(net: Network, w: Array, v: Array, *terms: Any) -> Array:
    """The Hessian of E, times v."""
    return ag.hvp(lambda w: error(net, w, *terms))(w, v)


@ag.jit
def gauss_newton_vp(
    net: Network,
    w: Array,
    v: Array,
    decay: Coefficient,
    precision: Coefficient,
    X: Array,
    *targets: Any,
) -> Array:
    """The Gauss-Newton matrix times v: J' (∂²E/∂a²) J v, plus the penalty's Hessian times v."""
    a, change = ag.jvp(lambda w: net.logits(w, X), (w,), (v,))
    pull = ag.hvp(lambda a: output_error(net, a, precision, *targets))(a, change)
    (product,) = ag.vjp(lambda w: net.logits(w, X), w)[1](pull)
    return product if decay is None else product + ag.hvp(penalty)(w, v, decay)


@ag.jit
def penalty_expansion(w: Array, decay: Array | float) -> tuple[Array, Array, Array]:
    """The penalty's value, its gradient, and the diagonal that is all of its Hessian."""
    return *ag.value_and_grad(penalty)(w, decay), ag.hvp(penalty)(w, np.ones(w.shape), decay)


def output_errors(net: Network, w: Array, X: Array, t: Array, sample_weight: Array | None) -> Array:
    """Σ_n s_n error(a_nk, t_nk) for each output k."""
    return np.sum(error_terms(net, net.logits(w, X), None, t, sample_weight), axis=0)


@ag.jit
def row_gradients(net: Network, w: Array, precision: Coefficient, *rows: Any) -> Array:
    """The gradient of each row's share of the data's error."""
    gradient = ag.grad(error, argnums=1)
    return for_each_row(lambda *row: gradient(net, w, None, precision, *row), *rows)


def for_each_row(function: Callable[..., T], X: Array, t: Array, sample_weight: Array | None) -> T:
    """`function(x, t, s)` for every row, stacked."""
    in_axes = (0, 0, None if sample_weight is None else 0)
    return ag.vmap(function, in_axes)(X, t, sample_weight)
