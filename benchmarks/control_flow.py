"""Derivatives through branches and loops against JAX, and the cost of closed-over data.

JAX cannot reverse a `while`, so it uses forward mode there. Run this on one core.
"""

import time
import timeit
from functools import partial
from types import SimpleNamespace

import autograd
import autograd.numpy as anp
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import autograd_core as ag
from benchmarks.timing import pretty, print_header, print_row

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)  # faster when each call is awaited

OURS = SimpleNamespace(
    np=np, cond=ag.cond, loop=ag.while_loop, vmap=ag.vmap, grad=ag.grad, loop_grad=ag.grad
)
JAX = SimpleNamespace(
    np=jnp,
    cond=jax.lax.cond,
    loop=jax.lax.while_loop,
    vmap=jax.vmap,
    grad=jax.grad,
    loop_grad=jax.jacfwd,
)


def anomaly(lib, eccentricity, mean):
    """Kepler's equation, by Newton's method."""

    def error(x):
        return x - eccentricity * lib.np.sin(x) - mean

    def step(x):
        return x - error(x) / (1 - eccentricity * lib.np.cos(x))

    return lib.loop(lambda x: abs(error(x)) > 1e-12, step, mean)


def newton(lib):
    return lib.loop_grad(lambda p: anomaly(lib, p[0], p[1]))


def python_newton(lib):
    def solve(p):
        x = p[1]
        while abs(error := x - p[0] * np.sin(x) - p[1]) > 1e-12:
            x = x - error / (1 - p[0] * np.cos(x))
        return x

    return ag.grad(solve) if lib is OURS else newton(lib)


def newton_for_each(lib):
    def total(p, means):
        return lib.vmap(lambda mean: anomaly(lib, p[0], mean + p[1]))(means).sum()

    return lib.loop_grad(total)


def box_cox(lib):
    """We write Python's `if`, and JAX its `cond`."""

    def loss(p, x, y):
        def power():
            return (y ** p[0] - 1) / p[0]

        if lib is OURS:
            z = power() if abs(p[0]) > 1e-8 else np.log(y)
        else:
            z = lib.cond(abs(p[0]) > 1e-8, power, lambda: lib.np.log(y))
        return lib.np.sum((z - p[1] - p[2] * x) ** 2)

    return lib.grad(loss)


def argmin(lib, f, start):
    """Gradient descent to a tolerance, with a step that adapts."""
    slope, norm = lib.loop_grad(f), lambda x: lib.np.sqrt(lib.np.sum(x * x))

    def step(state):
        x, value, gradient, rate = state
        trial = x - rate * gradient
        lower = f(trial)
        return lib.cond(
            lower < value,
            lambda: (trial, lower, slope(trial), rate * 1.1),
            lambda: (x, value, gradient, rate / 2),
        )

    def goes_on(state):
        return (norm(state[2]) > 1e-5) & (state[3] * norm(state[2]) > 1e-7)

    return lib.loop(goes_on, step, (start, f(start), slope(start), 1e-3))[0]


def saddle(lib):
    """Minimise over x the maximum over y: the outer slope goes through the inner descent."""

    def payoff(x, y):
        return lib.np.sum(x * x) - lib.np.sum(y * y) + 0.5 * lib.np.sum(lib.np.sin(x * y))

    def solve(start):
        return argmin(lib, lambda x: payoff(x, argmin(lib, lambda y: -payoff(x, y), start)), start)

    return solve


def particle(lib):
    """Descend on a charge's position, to steer a particle that a `while` simulates."""

    def miss(w):
        def potential(x):
            near, far = x - np.array([10.0, 0]), x - 10 + w * np.array([0, 1.0])
            return lib.np.sum(near * near) ** -0.5 + lib.np.sum(far * far) ** -0.5

        def step(state):
            x, v = state
            return x + 0.1 * v, v - 0.1 * lib.grad(potential)(x)

        start = np.array([0, 8.0]), np.array([0.75, 0])
        x, v = lib.loop(lambda state: state[0][1] + 0.1 * state[1][1] > 0, step, start)
        return (x[0] - x[1] / v[1] * v[0]) ** 2

    return lambda w: argmin(lib, miss, w)


def best_seconds(*calls, rounds=7):
    """Each call's least CPU time, from rounds in which they take turns."""
    timers = [timeit.Timer(call, timer=time.process_time) for call in calls]
    numbers = [max(1, int(0.03 / max(timer.timeit(3) / 3, 1e-6))) for timer in timers]
    pairs = list(zip(timers, numbers, strict=True))
    return np.min([[timer.timeit(n) / n for timer, n in pairs] for _ in range(rounds)], axis=0)


def print_ratio(job, ours, peer):
    np.testing.assert_allclose(ours(), peer(), rtol=1e-6, atol=1e-5)
    own, other = best_seconds(ours, peer)
    print_row(job, pretty(own), pretty(other), f"{other / own:.1f}x")


def against_jax(job, program, *args):
    ours, peer, placed = ag.jit(program(OURS)), jax.jit(program(JAX)), jax.device_put(args)
    assert ours.report(*args).startswith("native")
    print_ratio(job, lambda: ours(*args), lambda: peer(*placed).block_until_ready())


def closed_over(random):
    table = pd.DataFrame({f"c{k}": random.normal(size=500_000) for k in range(20)})
    x, y, p = table["c0"].to_numpy(), table["c1"].to_numpy(), np.ones(2)

    def loss(p, x, y):
        return np.sum((p[0] + p[1] * x - y) ** 2)

    closing = ag.jit(ag.grad(lambda p: loss(p, table["c0"], table["c1"])))
    taking = ag.jit(ag.grad(loss))
    for _ in range(2):
        np.testing.assert_allclose(closing(p), taking(p, x, y))
    framed, given = best_seconds(lambda: closing(p), lambda: taking(p, x, y))
    print_header("two of 20 columns, 500,000 rows", "gradient")
    print_row("from a closed-over DataFrame", pretty(framed))
    print_row("as arguments", pretty(given))


def uncompiled(random):
    x, y, p = random.uniform(0, 4, 60), random.normal(size=60), np.array([2.0, 0.7, 0.1])
    X, W = random.normal(size=(60, 4)), random.normal(size=(4, 8))
    jobs = {
        "a curve": (lambda xp, p: xp.sum((p[0] * xp.exp(-p[1] * x) + p[2] - y) ** 2), p),
        "a layer": (lambda xp, W: xp.mean((xp.sum(xp.tanh(X @ W), axis=1) - y) ** 2), W),
    }
    print_header("uncompiled gradient, 60 rows", "ours", "HIPS autograd", "speed-up")
    for job, (loss, at) in jobs.items():
        ours = partial(ag.grad(partial(loss, np)), at)
        print_ratio(job, ours, partial(autograd.grad(partial(loss, anp)), at))


def main():
    random, orbit = np.random.default_rng(0), np.array([0.6, 1.0])
    print_header("job", "ours", "JAX", "speed-up")
    against_jax("Newton's method, `ag.while_loop`", newton, orbit)
    against_jax("Newton's method, Python's `while`", python_newton, orbit)
    against_jax("the same for 1,000 orbits", newton_for_each, orbit, random.uniform(0, 2, 1000))
    for rows in (100, 100_000):
        data = random.uniform(1, 2, (2, rows))
        against_jax(f"one `if` on a parameter, {rows:,} rows", box_cox, np.full(3, 0.5), *data)
    against_jax("a descent nested in another", saddle, np.ones(2))
    against_jax("a descent around a simulation", particle, np.float64(0))
    print()
    closed_over(random)
    print()
    uncompiled(random)


if __name__ == "__main__":
    main()
