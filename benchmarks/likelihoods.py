"""Value and gradient of likelihoods from `autograd_core.scipy.stats`, compiled, beside JAX's.

    python -m benchmarks.likelihoods [--cpu] [NAME ...]

Both run the same function, with the data as arguments, in double precision. `--cpu` counts the
processor time of all threads in place of the wall clock, for a machine that is busy.
"""

import sys
import time
import timeit
from functools import partial

import jax
import jax.numpy as jnp
import jax.scipy.stats
import numpy as np

import autograd_core as ag
from autograd_core.scipy import stats
from benchmarks.timing import pretty, print_header, print_row

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)
SIZES = 100, 100_000
ROUNDS, SECONDS_A_ROUND = 5, 0.03
random = np.random.default_rng(0)


def normal(xp, stats, p, x):
    return xp.sum(stats.norm.logpdf(x, p[0], p[1]))


def student(xp, stats, p, x):
    return xp.sum(stats.t.logpdf(x, p[0], p[1], p[2]))


def gamma(xp, stats, p, x):
    return xp.sum(stats.gamma.logpdf(x, p[0], scale=p[1]))


def beta(xp, stats, p, x):
    return xp.sum(stats.beta.logpdf(x, p[0], p[1]))


def poisson_regression(xp, stats, p, X, k):
    return xp.sum(stats.poisson.logpmf(k, xp.exp(X @ p)))


def negative_binomial(xp, stats, p, k):
    return xp.sum(stats.nbinom.logpmf(k, p[0], p[1]))


def tobit(xp, stats, p, X, y):
    law = X @ p[1:], p[0]
    return xp.sum(xp.where(y > 0, stats.norm.logpdf(y, *law), stats.norm.logcdf(0.0, *law)))


def censored_gamma(xp, stats, p, x, seen):
    law = {"a": p[0], "scale": p[1]}
    return xp.sum(xp.where(seen, stats.gamma.logpdf(x, **law), stats.gamma.logsf(x, **law)))


def multivariate_normal(xp, stats, p, X):
    factor = p[3:].reshape(3, 3)
    return xp.sum(stats.multivariate_normal.logpdf(X, p[:3], factor @ factor.T + xp.eye(3)))


def cases(n):
    """Each likelihood, with its parameters and data."""
    X, times = random.normal(size=(n, 3)), random.gamma(2.0, 3.0, n)
    counts = random.poisson(3.0, n).astype(float)
    return [
        (normal, [0.3, 1.2], random.normal(size=n)),
        (student, [4.0, 0.3, 1.2], random.standard_t(4, n)),
        (gamma, [2.2, 2.5], times),
        (beta, [2.2, 2.5], random.beta(2, 3, n)),
        (poisson_regression, [0.3, -0.2, 0.1], X, counts),
        (negative_binomial, [2.5, 0.4], counts),
        (tobit, [1.2, 0.3, -0.2, 0.1], X, np.maximum(random.normal(size=n), 0)),
        (censored_gamma, [2.2, 2.5], times, random.random(n) < 0.7),
        (multivariate_normal, np.linspace(-1, 1, 12), X),
    ]


def best_times(calls, clock):
    """The least time that each call took, over rounds in which they take turns."""
    numbers = [1 + int(SECONDS_A_ROUND / timeit.timeit(call, number=3) * 3) for call in calls]
    rounds = [
        [
            timeit.timeit(call, number=n, timer=clock) / n
            for call, n in zip(calls, numbers, strict=True)
        ]
        for _ in range(ROUNDS)
    ]
    return np.min(rounds, axis=0)


def compare(likelihood, *data, clock):
    args = [np.asarray(each) for each in data]
    ours = partial(ag.jit(ag.value_and_grad(partial(likelihood, np, stats))), *args)
    compiled = jax.jit(jax.value_and_grad(partial(likelihood, jnp, jax.scipy.stats)))
    on_device = jax.device_put(args)

    def theirs():
        return compiled(*on_device)[1].block_until_ready()

    for got, want in zip(ours(), compiled(*on_device), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-8)
    our_time, their_time = best_times([ours, theirs], clock)
    return pretty(our_time), pretty(their_time), f"{their_time / our_time:.1f}x"


if __name__ == "__main__":
    clock = time.process_time if "--cpu" in sys.argv else time.perf_counter
    names = set(sys.argv[1:]) - {"--cpu"}
    print_header("likelihood", *[each for n in SIZES for each in (f"{n:,} points", "JAX", "ratio")])
    for sized in zip(*map(cases, SIZES), strict=True):
        name = sized[0][0].__name__
        if name in names or not names:
            cells = [cell for case in sized for cell in compare(*case, clock=clock)]
            print_row(name.replace("_", " "), *cells)
