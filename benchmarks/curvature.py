"""Curvature against JAX under jit, and its memory on a million rows."""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import psutil

import mlp
from benchmarks.timing import pretty, print_header, print_row, seconds_once, seconds_per_call

# Rows, layers, skip-layer connections.
CASES = [
    (1000, (8, 50, 1), False),
    (1003, (7, 53, 1), False),
    (1000, (8, 20, 20, 1), False),
    (1000, (8, 20, 20, 1), True),
    (1000, (8, 40, 4), False),
]


def make_objective(n_rows, sizes, skip):
    rng = np.random.default_rng(0)
    net = mlp.Network(sizes, skip=skip)
    X, t = rng.normal(size=(n_rows, sizes[0])), rng.normal(size=(n_rows, sizes[-1]))
    return mlp.Objective(net, X, t), net.init(seed=0)


def jax_calls(E, w, v):
    """The same three results from JAX, with the data already on its device."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def outputs(w, X):
        z = X
        for layer, (fan_in, fan_out) in enumerate(E.net.shapes):
            W, b, w = jnp.split(w, [fan_in * fan_out, (fan_in + 1) * fan_out])
            z = jnp.tanh(z) if layer else z
            z = z if z.shape[-1] == fan_in else jnp.concatenate([z, X], axis=-1)
            z = z @ W.reshape(fan_in, fan_out) + b
        return z

    def error(w, X, t):
        return 0.5 * jnp.sum((outputs(w, X) - t) ** 2)

    @jax.jit
    def gauss_newton(w, X):
        J = jax.vmap(jax.jacrev(outputs), (None, 0))(w, X).reshape(-1, len(w))
        return J.T @ J

    @jax.jit
    def hvp(w, v, X, t):
        return jax.jvp(lambda w: jax.grad(error)(w, X, t), (w,), (v,))[1]

    hessian = jax.jit(jax.hessian(error))
    w, v, X, t = map(jnp.asarray, (w, v, E.X, E.t))
    return [
        lambda: hessian(w, X, t).block_until_ready(),
        lambda: gauss_newton(w, X).block_until_ready(),
        lambda: hvp(w, v, X, t).block_until_ready(),
    ]


def describe(n_rows, sizes, skip):
    return f"{n_rows:,}, " + "-".join(map(str, sizes)) + " with skips" * skip


def compare(case):
    E, w = make_objective(*case)
    v = np.cos(w)
    ours = {
        "exact Hessian": lambda: E.hessian(w),
        "Gauss-Newton": lambda: E.gauss_newton(w),
        "Hessian-vector product": lambda: E.hvp(w, v),
    }
    for (job, call), peer in zip(ours.items(), jax_calls(E, w, v), strict=True):
        first_calls = [pretty(seconds_once(each)) for each in (call, peer)]
        np.testing.assert_allclose(call(), peer(), rtol=1e-9, atol=1e-9)
        seconds, peer_seconds = seconds_per_call(call), seconds_per_call(peer)
        ratio = f"{peer_seconds / seconds:.1f}x"
        times = pretty(seconds), pretty(peer_seconds)
        print_row(describe(*case), job, *times, ratio, " / ".join(first_calls))


def time_and_memory(case):
    """A Hessian's seconds, and megabytes at the peak beyond the data and the libraries."""
    small, w = make_objective(10, *case[1:])
    small.hessian(w)
    E, w = make_objective(*case)
    before = psutil.Process().memory_info().rss
    seconds = seconds_once(lambda: E.hessian(w))
    return seconds, (1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1e6


def main():
    # A child inherits its parent's peak memory, so this comes before JAX is loaded.
    print_header("rows, layers", "job", "time", "extra memory")
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as fresh_process:
        for sizes in [(8, 50, 1), (8, 20, 20, 1)]:
            case = (1_000_000, sizes, False)
            seconds, megabytes = fresh_process.submit(time_and_memory, case).result()
            print_row(describe(*case), "exact Hessian", pretty(seconds), f"{megabytes:.0f} MB")
    print()
    print_header("rows, layers", "job", "mlp", "JAX", "ratio", "first call, mlp / JAX")
    for case in CASES:
        compare(case)


if __name__ == "__main__":
    main()
