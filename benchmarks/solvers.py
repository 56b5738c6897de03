"""Differential equations: gradients beside Diffrax's, and a fit beside SciPy's.

    python -m benchmarks.solvers [--cpu]

Both gradients use Dormand and Prince's method at the same tolerances, compiled, in double
precision. Diffrax gets the fastest of its ways to differentiate. Each fit runs in a new process,
after the imports. `--cpu` counts processor time in place of the wall clock, for a busy machine.
"""

import subprocess
import sys
import time
import timeit

import numpy as np
import scipy.integrate
import scipy.optimize

import autograd_core as ag
from autograd_core.scipy import integrate
from benchmarks.timing import pretty, print_header, print_row

CLOCK = time.process_time if "--cpu" in sys.argv else time.perf_counter
TOLERANCE = {"rtol": 1e-8, "atol": 1e-8}
TIMES = np.linspace(0, 10, 40)
ROUNDS, CALLS, FITS = 5, 20, 3


def predation(xp, t, y, p):
    return xp.stack([y[0] * (p[0] - p[1] * y[1]), y[1] * (p[2] * y[0] - p[3])])


def epidemic(xp, t, y, p):
    infections = p[0] * (1 + p[3] * xp.cos(t)) * y[0] * y[2]
    return xp.stack([-infections, infections - p[1] * y[1], p[1] * y[1] - p[2] * y[2], p[2] * y[2]])


def pendulum(xp, t, y, p):
    return xp.stack([y[1], p[2] * xp.cos(2 * t) - p[0] * xp.sin(y[0]) - p[1] * y[1]])


SYSTEMS = {
    "Lotka-Volterra": (predation, [1.0, 1.0], [1.5, 1.0, 1.0, 3.0]),
    "epidemic": (epidemic, [0.99, 0.0, 0.01, 0.0], [2.0, 1.5, 0.5, 0.2]),
    "forced pendulum": (pendulum, [1.0, 0.0], [9.8, 0.3, 0.5]),
}


def solved(library, f, y0, p):
    def slope(t, y):
        return f(np, t, y, p)

    return library.solve_ivp(slope, (0, 10), y0, t_eval=TIMES, **TOLERANCE).y


def diffrax_gradients(f, y0):
    import diffrax
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def gradient(transform, adjoint):
        def loss(p):
            term = diffrax.ODETerm(lambda t, y, p: f(jnp, t, y, p))
            options = {
                "saveat": diffrax.SaveAt(ts=TIMES),
                "stepsize_controller": diffrax.PIDController(**TOLERANCE),
                "adjoint": adjoint,
            }
            start = jnp.array(y0)
            ys = diffrax.diffeqsolve(term, diffrax.Dopri5(), 0, 10, None, start, p, **options).ys
            return jnp.sum(ys**2)

        compiled = jax.jit(transform(loss))
        return lambda p: np.asarray(compiled(p))

    return [
        gradient(jax.grad, diffrax.RecursiveCheckpointAdjoint()),
        gradient(jax.jacfwd, diffrax.ForwardMode()),
    ]


def once(call, *args):
    start = CLOCK()
    return call(*args), CLOCK() - start


def compare_gradients():
    print_header("gradient", "ours", "Diffrax", "ratio", "first call", "Diffrax's", "share")
    for name, (f, y0, p) in SYSTEMS.items():
        p = np.array(p)
        ours = ag.jit(ag.grad(lambda p, f=f, y0=y0: np.sum(solved(integrate, f, y0, p) ** 2)))
        contenders = [ours, *diffrax_gradients(f, y0)]
        results, firsts = zip(*[once(each, p) for each in contenders], strict=True)
        assert ours.if_compiled(p) is not None
        for result in results[1:]:
            np.testing.assert_allclose(results[0], result, atol=1e-5 * np.abs(result).max())
        rounds = [
            [timeit.timeit(lambda g=g, p=p: g(p), timer=CLOCK, number=CALLS) for g in contenders]
            for _ in range(ROUNDS)
        ]
        mine, *theirs = np.min(rounds, axis=0) / CALLS
        first, peers = firsts[0], min(firsts[1:])
        cells = pretty(mine), pretty(min(theirs)), f"{min(theirs) / mine:.1f}"
        print_row(name, *cells, pretty(first), pretty(peers), f"{first / peers:.2f}")


def fit(who):
    """Prints the seconds of a first and a second fit, and the parameters."""
    import mlp

    f, y0, p = SYSTEMS["Lotka-Volterra"]
    noise = np.random.default_rng(0).normal(0, 0.1, (2, len(TIMES)))
    data = solved(scipy.integrate, f, y0, p) + noise
    library = scipy.integrate if who == "scipy" else integrate
    least_squares = scipy.optimize.least_squares if who == "scipy" else mlp.least_squares
    if who == "loaded":
        ag.jit(np.negative)(1.0)

    def slope(t, y, p):
        return [y[0] * (p[0] - p[1] * y[1]), y[1] * (p[2] * y[0] - p[3])]

    def residuals(p):
        result = library.solve_ivp(slope, (0, 10), y0, t_eval=TIMES, args=(p,), **TOLERANCE)
        return (result.y - data).ravel()

    (result, first), (_, second) = [
        once(least_squares, residuals, [1.4, 1.1, 0.9, 2.8]) for _ in "12"
    ]
    assert result.success
    print(first, second, *result.x)


def compare_fits():
    names = {
        "scipy": "SciPy, with differences",
        "loaded": "ours",
        "cold": "ours, loading the compiler too",
    }
    runs = {who: [] for who in names}
    for who in list(names) * FITS:
        output = subprocess.check_output(
            [sys.executable, "-m", __spec__.name, who, *sys.argv[1:]], text=True
        )
        runs[who].append(np.array(output.split(), float))
    print_header("Lotka-Volterra fit", "first", "second")
    for who, name in names.items():
        np.testing.assert_allclose(runs[who][0][2:], runs["scipy"][0][2:], rtol=1e-5)
        print_row(name, *map(pretty, np.min(runs[who], axis=0)[:2]))


if __name__ == "__main__":
    if sys.argv[1:] and not sys.argv[1].startswith("--"):
        fit(sys.argv[1])
    else:
        ag.jit(np.negative)(1.0)  # loads the compiler, as importing JAX loads XLA
        compare_gradients()
        print()
        compare_fits()
