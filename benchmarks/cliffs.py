"""Jobs that are easy to be slow on, against JAX on one core, with the worst gap first.

A job is a value and gradient under jit unless it says otherwise. Times are the processor's.
"""

import os

if hasattr(os, "sched_setaffinity"):  # before any library counts its threads
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

import argparse
import functools
import time
import timeit

import jax
import jax.scipy.linalg
import numpy as np

import autograd_core as ag
from benchmarks import peers, programs
from benchmarks.applications import APPLICATIONS
from benchmarks.timing import pretty, print_header, print_row

JOBS = {}  # by name: what makes (function, *arguments), and the ratio aimed at


def job(name, target, **sizes):
    def register(make):
        JOBS[name] = functools.partial(make, **sizes), target
        return make

    return register


@job("Kalman filter, 4 x 4, 1,000 steps", 8)
def kalman(xp, rng, size=4):
    def loss(params, ys):
        A, H, log_q, log_r = params
        Q, R = xp.diag(xp.exp(log_q)), xp.diag(xp.exp(log_r))

        def step(state, y):
            x, P = A @ state[0], A @ state[1] @ A.T + Q
            error, S = y - H @ x, H @ P @ H.T + R
            gain = xp.linalg.solve(S, H @ P).T
            misfit = error @ xp.linalg.solve(S, error) + xp.linalg.slogdet(S)[1]
            return (x + gain @ error, P - gain @ H @ P), misfit

        return 0.5 * xp.sum(xp.scan(step, (np.zeros(size), np.eye(size)), ys)[1])

    params = *0.3 * rng.normal(size=(2, size, size)), *np.zeros((2, size))
    return loss, params, rng.normal(size=(1000, size))


@job("10,000 3 x 3 det", 2, name_in_linalg="det")
@job("10,000 3 x 3 cholesky", 3, name_in_linalg="cholesky")
@job("10,000 3 x 3 eigh", 1, name_in_linalg="eigh")
def stacked(xp, rng, name_in_linalg):
    def loss(a):
        if name_in_linalg == "det":
            return xp.sum(xp.linalg.det(a) ** 2)
        if name_in_linalg == "cholesky":
            return xp.sum(xp.linalg.cholesky((a + a.mT) / 2) ** 3)
        values, vectors = xp.linalg.eigh((a + a.mT) / 2)
        return xp.sum(xp.log(values) * vectors[:, 0] ** 2)

    a = rng.normal(size=(10_000, 3, 3))
    return loss, a @ a.mT + np.eye(3)


def gaussian_process(xp, rng, rows, by_cholesky):
    def loss(params, X, y, identity):
        if not by_cholesky:
            return programs.gaussian_process(xp, params, X, y, identity)
        log_lengths, (log_signal, log_noise) = params
        Z = X * xp.exp(-log_lengths)
        K = xp.exp(log_signal - 0.5 * xp.sum((Z[:, None] - Z[None]) ** 2, axis=-1))
        L = xp.linalg.cholesky(K + xp.exp(log_noise) * identity)
        return 0.5 * xp.sum(xp.solve_lower(L, y) ** 2) + xp.sum(xp.log(xp.diag(L)))

    params, data = programs.kernel_data(rng, rows, 3)
    return loss, params, *data


for rows in (20, 100, 800):
    for by_cholesky, route in enumerate(["solve and slogdet", "cholesky"]):
        title = f"Gaussian process, {rows} rows, by {route}"
        job(title, 1.3, rows=rows, by_cholesky=by_cholesky)(gaussian_process)


@job("cumsum in a 1,000-step scan", 4, looks_up=False)
@job("interp in a 1,000-step scan", 4, looks_up=True)
def scanned(xp, rng, looks_up):
    knots = np.linspace(-3, 3, 50)

    def loss(w, xs):
        def step(state, x):
            change = xp.interp(state, knots, w) if looks_up else xp.cumsum(state * w[:8])
            return 0.5 * state + 0.1 * change + x, xp.sum(state**2)

        return xp.sum(xp.scan(step, xs[0], xs)[1])

    return loss, 0.3 * rng.normal(size=50), rng.normal(size=(1000, 8))


@job("vander, 4,096 x 128", 2, by_vander=True)
@job("whole powers, 4,096 x 128", 2, by_vander=False)
def powers(xp, rng, by_vander):
    def loss(params):
        x, w = params
        table = xp.vander(x, 128) if by_vander else x[:, None] ** np.arange(128)
        return xp.sum((table @ w) ** 2)

    return loss, (rng.uniform(-1, 1, 4096), rng.normal(size=128))


@job("RK4 on 10,000 states, 100 steps", 2)
def runge_kutta(xp, rng, h=0.02):
    def loss(rates):
        def slope(y):
            return xp.concatenate([rates[:1], rates[1:] * y[:-1]])

        def step(y, _):
            k1 = slope(y)
            k2 = slope(y + h / 2 * k1)
            k3 = slope(y + h / 2 * k2)
            return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(y + h * k3)), None

        return xp.sum(xp.scan(step, xp.zeros(len(rates)), None, length=100)[0])

    return loss, rng.random(10_000)


@job("two 3 x 3 convolutions, float32", 1)
def convolutions(xp, rng):
    def loss(kernels, images):
        for kernel in kernels:
            images = xp.maximum(xp.convolution(images, kernel), 0)
        return xp.mean(images**2)

    shapes = (3, 3, 3, 16), (3, 3, 16, 32), (32, 28, 28, 3)
    *kernels, images = (rng.standard_normal(shape, np.float32) for shape in shapes)
    return loss, tuple(kernels), images


for title, make in APPLICATIONS.items():
    job(title.replace("_", " "), 0.9)(make)


def scalar_steps(p):
    x = p[0]
    for _ in range(10_000):
        x = x + 0.001 * (p[1] * np.sin(x) - x)
    return x


def elimination(a):
    a = a.copy()
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            a[i, k] = a[i, k] / a[k, k]
            a[i, k + 1 :] = a[i, k + 1 :] - a[i, k] * a[k, k + 1 :]
    return np.sum(np.log(np.abs(np.diag(a))))


def dynamic_programme(costs):
    total = costs.copy()
    for i in range(1, len(costs)):
        for j in range(1, len(costs)):
            total[i, j] = costs[i, j] + 0.5 * (total[i - 1, j] + total[i, j - 1])
    return total[-1, -1]


# Each with its argument, and the seconds aimed at.
FIRST_CALLS = {
    "first call: 10,000 scalar steps": (scalar_steps, np.array([0.5, 2.0]), 0.5),
    "first call: LU of 60 x 60 by loops": (elimination, 1 + 60 * np.eye(60), 2),
    "first call: a 100 x 100 table by elements": (dynamic_programme, np.ones((100, 100)), 2),
}
AGAINST_NUMPY = {"sort of 1,000,000": np.sort, "median of 1,000,000": np.median}


def ours():
    def summed_at(shape, index, values):
        total = np.zeros(shape, like=values)
        np.add.at(total, index, values)
        return total

    def convolution(x, kernel):
        rows, columns = x.shape[1] - 2, x.shape[2] - 2
        return sum(x[:, i : i + rows, j : j + columns] @ kernel[i, j] for i, j in np.ndindex(3, 3))

    more = {"summed_at": summed_at, "convolution": convolution, "solve_lower": np.linalg.solve}
    return peers.namespace(peers.NUMPY, jacobian=ag.jacobian, **more)


def theirs():
    xp = peers.jax_namespace()
    xp.jacobian = jax.jacfwd
    xp.summed_at = lambda shape, index, values: xp.zeros(shape).at[index].add(values)
    xp.solve_lower = functools.partial(jax.scipy.linalg.solve_triangular, lower=True)
    xp.convolution = lambda x, kernel: jax.lax.conv_general_dilated(
        x, kernel, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    return xp


def best_times(calls, budget, rounds=5):
    """Each call's best mean time, over rounds in which they take turns."""
    timers = [timeit.Timer(call, timer=time.process_time) for call in calls]
    counts = [max(1, int(budget / rounds / max(timer.timeit(1), 1e-6))) for timer in timers]
    times = [[t.timeit(n) / n for t, n in zip(timers, counts, strict=True)] for _ in range(rounds)]
    return np.min(times, axis=0)


def against_jax(make):
    loss, *args = make(ours(), np.random.default_rng(0))
    call = functools.partial(ag.jit(ag.value_and_grad(loss)), *args)
    loss, *args = make(theirs(), np.random.default_rng(0))
    compiled, placed = jax.jit(jax.value_and_grad(loss)), jax.device_put(args)
    return (
        call,
        lambda: jax.tree.leaves(compiled(*placed))[-1].block_until_ready(),
        compiled(*placed),
    )


def compared(name, target, call, rival, expected, budget):
    call()  # a function that must be seen to be pure compiles at its second call
    for found, wanted in zip(jax.tree.leaves(call()), jax.tree.leaves(expected), strict=True):
        tolerance = np.finfo(found.dtype).eps ** 0.45 * np.max(np.abs(wanted))
        np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance, err_msg=name)
    mine, other = best_times([call, rival], budget)
    return (
        other / mine / target,
        name,
        pretty(mine),
        pretty(other),
        f"{other / mine:.2f}x",
        f"{target}x",
    )


def measurements(is_wanted, budget):
    for name in filter(is_wanted, JOBS):
        make, target = JOBS[name]
        yield compared(name, target, *against_jax(make), budget)
    x = np.random.default_rng(0).normal(size=1_000_000)
    for name in filter(is_wanted, AGAINST_NUMPY):
        plain = AGAINST_NUMPY[name]
        calls = functools.partial(ag.jit(plain), x), functools.partial(plain, x)
        yield compared(f"{name}, no derivative, against NumPy", 0.9, *calls, plain(x), budget)
    ag.jit(ag.grad(np.sum))(x[:3])  # the compiler's imports are no part of a first call
    for name in filter(is_wanted, FIRST_CALLS):
        function, argument, target = FIRST_CALLS[name]
        call = functools.partial(ag.jit(ag.value_and_grad(function)), argument)
        seconds = timeit.timeit(call, "import gc; gc.enable()", time.process_time, number=1)
        yield target / seconds, name, pretty(seconds), "", "", pretty(target)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=[""], help="parts of names")
    parser.add_argument("--budget", type=float, default=0.2, help="seconds for each timing")
    options = parser.parse_args()
    rows = sorted(measurements(lambda name: any(x in name for x in options.jobs), options.budget))
    print_header("job", "ours", "rival", "ratio", "target")
    for _, *cells in rows:
        print_row(*cells)


if __name__ == "__main__":
    main()
