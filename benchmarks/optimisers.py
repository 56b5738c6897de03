"""The optimisers: an epoch against JAX, overhead for each step, and two whole fits.

Run as `python -m benchmarks.optimisers [epoch] [overhead] [rk4] [concrete]`. The concrete fit
needs REFERENCE_DATA, the folder that holds uci/concrete.csv.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np

import mlp
from benchmarks.timing import pretty, print_header, print_row, seconds_per_call
from mlp.optimizers.rules import Sgd


def regression(rows, sizes):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, sizes[0]))
    t = np.sin(X.sum(axis=1, keepdims=True)) + 0.1 * random.normal(size=(rows, 1))
    return mlp.Network(sizes), X, t


def jax_epoch(net, w, X, t, rate):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def error(layers, x, target):
        (W1, b1), (W2, b2) = layers
        return jnp.sum((jnp.tanh(x @ W1 + b1) @ W2 + b2 - target) ** 2) / 2

    def step(layers, row):
        gradient = jax.grad(error)(layers, *row)
        return jax.tree.map(lambda a, g: a - rate * g, layers, gradient), None

    sweep = jax.jit(lambda layers, data: jax.lax.scan(step, layers, data)[0])
    placed = jax.device_put((net.unpack(w), (X, t)))
    return lambda: jax.block_until_ready(sweep(*placed))


def epoch():
    """One step for each row. Unlike JAX, `minimize` also finds each epoch's value and gradient."""
    contenders = "the compiled epoch", "`minimize`, each of 20 epochs", "`minimize`, one epoch"
    print_header("sequential descent", "JAX `lax.scan`", *contenders)
    for rows, sizes in [(1000, [8, 50, 1]), (1013, [7, 45, 1])]:
        peer, *times = time_epochs(*regression(rows, sizes))
        cells = [f"{pretty(seconds)} ({peer / seconds:.1f}x)" for seconds in times]
        print_row(f"{rows:,} rows, {'-'.join(map(str, sizes))}", pretty(peer), *cells)


def time_epochs(net, X, t, rate=0.01):
    objective, w = mlp.Objective(net, X, t), net.init(0)

    def compiled_epoch():
        return objective.epoch(Sgd(), Sgd().start(w), 1, lambda n: np.full(n, rate), None)["x"]

    def train(epochs):
        return mlp.minimize(objective, w, "sgd", learning_rate=rate, max_iter=epochs).x

    theirs = jax_epoch(net, w, X, t, rate)
    expected = net.pack([tuple(map(np.asarray, layer)) for layer in theirs()])
    np.testing.assert_allclose([compiled_epoch(), train(1)], [expected] * 2, atol=1e-10)
    return (
        seconds_per_call(theirs),
        seconds_per_call(compiled_epoch),
        seconds_per_call(lambda: train(20)) / 20,
        seconds_per_call(lambda: train(1)),
    )


def overhead():
    """A small network, where the optimiser's own work shows, and one where derivatives rule."""
    methods = ["lm", "lbfgs", "trust-newton", "newton", "gd", "sgd", "adam"]
    print_header("time for a step", "value and gradient", *methods)
    for rows, sizes in [(50, [1, 3, 1]), (1000, [8, 50, 1])]:
        net, X, t = regression(rows, sizes)
        objective, w = mlp.Objective(net, X, t, weight_decay=1e-3), net.init(0)
        times = [seconds_per_call(lambda f=objective, w=w: f.value_and_grad(w))]
        for method in methods:
            options = {"max_iter": 10 if method in ("lm", "trust-newton", "newton") else 100}
            if method in ("gd", "sgd"):
                options["learning_rate"] = 1e-5

            def run(f=objective, w=w, method=method, options=options):
                return mlp.minimize(f, w, method, **options)

            times.append(seconds_per_call(run) / run().nit)
        print_row(f"{rows:,} rows, {'-'.join(map(str, sizes))}", *map(pretty, times))


def predator_prey_in_arrays(p, steps=200, dt=0.05):
    def slope(y):
        return np.stack([p[0] * y[0] - p[1] * y[0] * y[1], p[2] * y[0] * y[1] - p[3] * y[1]])

    y, path = np.array([2.0, 1.0]), []
    for _ in range(steps):
        k1 = slope(y)
        k2 = slope(y + dt / 2 * k1)
        k3 = slope(y + dt / 2 * k2)
        k4 = slope(y + dt * k3)
        y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path.append(y)
    return np.stack(path)


def predator_prey_in_scalars(p, steps=200, dt=0.05):
    a, b, c, d = p

    def slope(u, v):
        return a * u - b * u * v, c * u * v - d * v

    u, v, path = 2.0, 1.0, []
    for _ in range(steps):
        u1, v1 = slope(u, v)
        u2, v2 = slope(u + dt / 2 * u1, v + dt / 2 * v1)
        u3, v3 = slope(u + dt / 2 * u2, v + dt / 2 * v2)
        u4, v4 = slope(u + dt * u3, v + dt * v3)
        u, v = u + dt / 6 * (u1 + 2 * u2 + 2 * u3 + u4), v + dt / 6 * (v1 + 2 * v2 + 2 * v3 + v4)
        path.append(np.stack([u, v]))
    return np.stack(path)


def rk4():
    """Four rate constants through a Python loop of 200 Runge-Kutta steps, compilation included."""
    truth, start = np.array([1.1, 0.6, 0.5, 0.9]), [1.0, 0.5, 0.4, 1.0]
    noise = 0.02 * np.random.default_rng(0).normal(size=(200, 2))
    print_header("RK4 fit, state in", "least_squares", "steps", "minimize", "steps")
    for label, model in ("arrays", predator_prey_in_arrays), ("scalars", predator_prey_in_scalars):
        observed = model(truth) + noise

        def residuals(p, model=model, observed=observed):
            return model(p) - observed

        fit, fit_time = timed(mlp.least_squares, residuals, start)
        result, time_taken = timed(mlp.minimize, lambda p: np.sum(residuals(p) ** 2), start)
        assert fit.success and result.success
        np.testing.assert_allclose(result.x, fit.x, rtol=1e-6)
        print_row(label, pretty(fit_time), fit.nit, pretty(time_taken), result.nit)


def concrete():
    """The first standard split, standardised, 8-50-1 by "lm"; the first time has compilation."""
    folder = Path(os.environ["REFERENCE_DATA"]) / "uci"
    table = np.loadtxt(folder / "concrete.csv", delimiter=",", skiprows=1)
    test = np.loadtxt(folder / "concrete.splits.txt", dtype=int)[0]
    train = np.setdiff1d(np.arange(len(table)), test)
    spread = table[train].std(axis=0)
    table = (table - table[train].mean(axis=0)) / spread
    net = mlp.Network([8, 50, 1])
    objective = mlp.Objective(net, table[train, :-1], table[train, -1], weight_decay=0.2)
    print_header("concrete, weight decay 0.2", "steps", "status", "test RMSE", "time")
    for label, max_iter in ("max_iter=50", 50), ("default", None):
        result, seconds = timed(mlp.minimize, objective, net.init(0), "lm", max_iter=max_iter)
        errors = spread[-1] * (net(result.x, table[test, :-1])[:, 0] - table[test, -1])
        rmse = np.sqrt(np.mean(errors**2))
        print_row(label, result.nit, result.status, f"{rmse:.2f} MPa", pretty(seconds))


def timed(function, *args, **kwargs):
    began = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - began


if __name__ == "__main__":
    for part in (epoch, overhead, rk4, concrete):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
            print()
