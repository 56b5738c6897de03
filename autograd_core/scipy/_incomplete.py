"""SciPy's incomplete gamma and beta functions, `stdtr` and their inverses, in every argument.

Importing this registers them.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.special as sp

from autograd_core.graph.dispatch import implements, inner_ufunc
from autograd_core.graph.trace import bare
from autograd_core.ops.elementwise import Elementwise, where
from autograd_core.scipy._tails import finite_df, log_betainc, log_gammainc, log_stdtr, t_logpdf
from autograd_core.transforms.partials import Partial
from autograd_core.typing import Array


def _gamma_density(a: Array, x: Array) -> Array:
    # Near 0 the power has the right derivatives, and further out it would overflow.
    near = x ** (a - 1) * np.exp(-x - sp.gammaln(a))
    far = where(bare(x) == np.inf, 0, np.exp(sp.xlogy(a - 1, x) - x - sp.gammaln(a)))
    return where(bare(x) < 1, near, far)


def _beta_density(a: Array, b: Array, x: Array) -> Array:
    # Only the powers have derivatives at the ends, and only logarithms serve large shapes.
    scale = np.exp(-sp.betaln(a, b))
    logs = sp.xlogy(a - 1, x) + sp.xlog1py(b - 1, -x) - sp.betaln(a, b)
    at_end = ((bare(x) == 0) | (bare(x) == 1)) & np.isfinite(bare(scale))
    return where(at_end, x ** (a - 1) * (1 - x) ** (b - 1) * scale, np.exp(logs))


def _register(
    tail: np.ufunc,
    inverse: np.ufunc,
    density: Callable[..., Array],
    log_tail: Partial,
    *upper: bool,
) -> None:
    """For p = tail(*shapes, x), whose logarithm is log_tail(*shapes, x, *upper)."""
    sign = -1 if any(upper) else 1

    def by_shape(position: int, g: Array, p: Array, *operands: Array) -> Array:
        return g * p * log_tail.slope(position)(*operands, *upper)

    def inverse_by_p(g: Array, x: Array, *operands: Array) -> Array:
        return g * sign / density(*operands[:-1], x)

    def inverse_by_shape(position: int, g: Array, x: Array, *operands: Array) -> Array:
        *shapes, p = operands
        slope = inverse_by_p(by_shape(position, -g, p, *shapes, x), x, *operands)
        return where((bare(p) == 0) | (bare(p) == 1), 0, slope)

    def by_x(g: Array, p: Array, *operands: Array) -> Array:
        return g * sign * density(*operands)

    for ufunc, rule, last in (tail, by_shape, by_x), (inverse, inverse_by_shape, inverse_by_p):
        rules = [partial(rule, position) for position in range(inner_ufunc(ufunc).nin - 1)]
        implements(ufunc)(Elementwise(ufunc, *rules, last))


_register(sp.gammainc, sp.gammaincinv, _gamma_density, log_gammainc, False)
_register(sp.gammaincc, sp.gammainccinv, _gamma_density, log_gammainc, True)
_register(sp.betainc, sp.betaincinv, _beta_density, log_betainc, False)
_register(sp.betaincc, sp.betainccinv, _beta_density, log_betainc, True)
_register(sp.stdtr, sp.stdtrit, lambda df, t: np.exp(t_logpdf(finite_df(df), t)), log_stdtr)
