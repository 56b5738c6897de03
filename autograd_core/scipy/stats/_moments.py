"""The means and variances of the common distributions, at loc 0 and scale 1."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import gamma

from autograd_core.graph.trace import bare
from autograd_core.ops.elementwise import where
from autograd_core.typing import Array

Moments = tuple[Array | float, Array | float]


def _student(df: Array) -> Moments:
    known = bare(df)
    variance = where(known > 2, 1 / (1 - 2 / df), where(known > 1, np.inf, np.nan))
    return where(known > 1, 0.0, np.inf), variance


def _invgamma(a: Array) -> Moments:
    mean = where(bare(a) > 1, 1 / (a - 1), np.inf)
    return mean, where(bare(a) > 2, mean**2 / (a - 2), np.inf)


def _betabinom(n: Array, a: Array, b: Array) -> Moments:
    total = a + b
    return n * a / total, n * a * b * (total + n) / (total**2 * (total + 1))


MOMENTS: dict[str, Callable[..., Moments]] = {
    "norm": lambda: (0.0, 1.0),
    "t": _student,
    "laplace": lambda: (0.0, 2.0),
    "logistic": lambda: (0.0, math.pi**2 / 3),
    "gumbel_l": lambda: (-np.euler_gamma, math.pi**2 / 6),
    "gumbel_r": lambda: (np.euler_gamma, math.pi**2 / 6),
    "expon": lambda: (1.0, 1.0),
    "gamma": lambda a: (a, a),
    "chi2": lambda df: (df, 2 * df),
    "invgamma": _invgamma,
    "invgauss": lambda mu: (mu, mu**3),
    "lognorm": lambda s: (np.exp(s * s / 2), np.exp(s * s) * np.expm1(s * s)),
    "halfnorm": lambda: (math.sqrt(2 / math.pi), 1 - 2 / math.pi),
    "weibull_min": lambda c: (gamma(1 + 1 / c), gamma(1 + 2 / c) - gamma(1 + 1 / c) ** 2),
    "rayleigh": lambda: (math.sqrt(math.pi / 2), 2 - math.pi / 2),
    "beta": lambda a, b: (a / (a + b), a * b / ((a + b) ** 2 * (a + b + 1))),
    "uniform": lambda: (0.5, 1 / 12),
    "bernoulli": lambda p: (p, p * (1 - p)),
    "binom": lambda n, p: (n * p, n * p * (1 - p)),
    "betabinom": _betabinom,
    "poisson": lambda mu: (mu, mu),
    "nbinom": lambda n, p: (n * (1 - p) / p, n * (1 - p) / p**2),
    "geom": lambda p: (1 / p, (1 - p) / p**2),
}
