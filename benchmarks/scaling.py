"""How compiled code scales with rows, graph length and threads, and the costs around it."""

import argparse
import functools
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import numpy as np

import autograd_core as ag
import mlp
from autograd_core.testing import check_grad
from benchmarks import peers
from benchmarks.networks import squared_error
from benchmarks.programs import PROGRAMS, problem, regression
from benchmarks.timing import pretty, print_header, print_row, seconds_once, seconds_per_call


def network(rows, *widths):
    return regression(np.random.default_rng(0), rows, *widths)


def flat_network(xp, params, X, t):
    """An 8-50-1 network on one vector of weights, whose Hessian is then one matrix."""
    (w,) = params
    return squared_error(xp, (w[:400].reshape(8, 50), w[400:450], w[450:500, None], w[500:]), X, t)


def hessian():
    params, data = network(1000, 8, 50, 1)
    task = "hessian", flat_network, (np.concatenate(params, axis=None),), data
    ours, jax = peers.compare({"ours": peers.ours(*task), "JAX": peers.jax_jit(*task)}).values()
    found = (
        f"{pretty(ours.seconds)}, {jax.seconds / ours.seconds:.1f}x JAX, {ours.megabytes:.0f} MB"
    )
    print_row("a user's jit(hessian), 1,000 rows, 8-50-1", found, "3x JAX, under 200 MB")


def chain(x, operations):
    y = x
    for _ in range(operations // 3):
        y = np.sin(y) * x + 0.1
    return y


def length():
    for title, function in [("value", chain), ("gradient", ag.grad(chain))]:
        calls = [functools.partial(ag.jit(function), 0.5, count) for count in (3000, 30_000)]
        firsts = [seconds_once(call) for call in calls]
        np.testing.assert_allclose(calls[1](), function(0.5, 30_000), rtol=1e-9)
        short, long = map(seconds_per_call, calls)
        print_row(
            f"first call, {title} of 30,000 scalar operations", pretty(firsts[1]), "under 1 s"
        )
        growth = f"first call {firsts[1] / firsts[0]:.1f}x, later calls {long / short:.1f}x"
        print_row(f"ten times the graph's length, {title}", growth, "at most 12x")


def tiny():
    x = np.array([0.5, -1.0, 2.0])
    calls = {
        "x * y + 1 on two floats": (lambda x, y: x * y + 1, 2.0, 3.0),
        "sum(x * x) on 3 elements": (lambda x: np.sum(x * x), x),
        "its value and gradient": (ag.value_and_grad(lambda x: np.sum(x * x)), x),
        "the same, closing over an array": (ag.value_and_grad(lambda w: np.sum(w * x)), x),
    }
    for title, (function, *args) in calls.items():
        seconds = seconds_per_call(functools.partial(ag.jit(function), *args))
        print_row(f"one call: {title}", pretty(seconds), "under 3 µs")


def time_and_result(name):
    call = peers.ours("gradient", PROGRAMS[name].terms, *problem(name, "large", "float64"))
    return seconds_per_call(call), peers.leaves_of(call())


def threads():
    names = ["deep_tanh", "logistic", "gaussian_mixture", "lennard_jones", "total_variation"]
    runs = []
    for count in ("1", "2"):
        fresh_process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        with mock.patch.dict(os.environ, OMP_NUM_THREADS=count), fresh_process:
            runs.append(list(fresh_process.map(time_and_result, names)))
    for name, (one, expected), (two, result) in zip(names, *runs, strict=True):
        agreement = "identical" if all(map(np.array_equal, result, expected)) else "different"
        print_row(f"two threads, {name}", f"{one / two:.2f}x, {agreement}", "1.8x, identical")


def rows():
    calls = [peers.ours("gradient", squared_error, *network(n, 8, 50, 1)) for n in (10**5, 10**6)]
    few, many = (peers.compare({"ours": call})["ours"] for call in calls)
    found = f"{many.seconds / few.seconds:.1f}x; {few.megabytes:.0f} MB, then {many.megabytes:.0f}"
    print_row("from 100,000 to 1,000,000 rows", found, "at most 12x; flat memory")


def objective():
    net = mlp.Network([8, 50, 1])
    w = net.init(seed=0)
    for count in (1000, 1_000_000):
        build = functools.partial(mlp.Objective, net, *network(count, 8, 1)[1])
        print_row(f"building an Objective, {count:,} rows", pretty(seconds_per_call(build)), "")
    objectives = [mlp.Objective(net, *network(count, 8, 1)[1]) for count in range(920, 926)]
    for method in ("value_and_grad", "gauss_newton"):
        first, *later = [seconds_once(functools.partial(getattr(E, method), w)) for E in objectives]
        found = f"{pretty(np.median(later))}, against {pretty(first)} at the first"
        print_row(f"first {method} at a new length", found, "no full compilation")


def inspection():
    net = mlp.Network([8, 50, 1])
    E, w = mlp.Objective(net, *network(1000, 8, 1)[1]), net.init(seed=0)
    calls = {
        "drawing an Objective as SVG": lambda: ag.draw(E, w).svg(),
        "drawing 3,000 scalar operations": lambda: ag.draw(lambda x: chain(x, 3000), 0.5).svg(),
        "check_grad of sin, to second order": lambda: check_grad(np.sin, np.arange(5.0)),
        "check_grad of that Objective": lambda: check_grad(E, w),
    }
    for title, call in calls.items():
        print_row(title, pretty(seconds_per_call(call)), "")


PARTS = {
    part.__name__: part for part in (tiny, hessian, length, rows, threads, objective, inspection)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parts = parser.parse_args().parts
    peers.warm_up([peers.ours])
    print_header("what", "measured", "target")
    for name in parts:
        PARTS[name]()


if __name__ == "__main__":
    main()
