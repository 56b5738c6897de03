"""Sparse Jacobians and Hessians against CasADi on one core, and their memory."""

import resource
import time

import casadi as ca
import numpy as np

import autograd_core as ag
import mlp
from benchmarks.timing import pretty, print_header, print_row, seconds_per_call


# Each problem is written once, for `xp`, which is NumPy or CasADi.
def join(xp, *parts):
    return np.concatenate([np.ravel(each) for each in parts]) if xp is np else ca.veccat(*parts)


def total(xp, x):
    return np.sum(x) if xp is np else ca.sum1(ca.vec(x))


def square(xp, x):
    side = round(x.shape[0] ** 0.5)
    return x.reshape(side, side) if xp is np else ca.reshape(x, side, side)


def broyden(xp, x):
    return (3 - 2 * x) * x - join(xp, [0.0], x[:-1]) - 2 * join(xp, x[1:], [0.0]) + 1


def rosenbrock(xp, x):
    return total(xp, 100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def bratu(xp, x):
    u = square(xp, x)
    inner = u[1:-1, 1:-1]
    return join(
        xp, u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * inner + xp.exp(inner)
    )


def minimal_surface(xp, x):
    u = square(xp, x)
    return total(xp, xp.sqrt(1 + (u[1:, 1:] - u[:-1, 1:]) ** 2 + (u[1:, 1:] - u[1:, :-1]) ** 2))


def bordered(xp, x):
    return join(xp, total(xp, x**2), xp.sin(x[1:] * x[0]))


def random_effects(xp, x):
    return total(xp, xp.log(1 + (x[1:] - x[0]) ** 2) + xp.exp(-x[1:]))


PROBLEMS = {
    "banded Jacobian": broyden,
    "banded Hessian": rosenbrock,
    "grid Jacobian": bratu,
    "grid Hessian": minimal_surface,
    "arrow Jacobian": bordered,
    "arrow Hessian": random_effects,
}


def ours(name):
    transform = ag.sparse_hessian if "Hessian" in name else ag.sparse_jacobian
    return transform(lambda x: PROBLEMS[name](np, x))


def casadi(name, x, symbols):
    """Its function, and a quicker call that only writes the non-zeros into a buffer."""
    symbol = symbols.sym("x", len(x))
    y = PROBLEMS[name](ca, symbol)
    matrix = ca.hessian(y, symbol)[0] if "Hessian" in name else ca.jacobian(y, symbol)
    function = ca.Function("f", [symbol], [matrix])
    buffer, run = function.buffer()
    entries = np.empty(matrix.nnz())
    buffer.set_arg(0, memoryview(x))
    buffer.set_res(0, memoryview(entries))
    return function, lambda: (run(), buffer, entries)[-1]


def timed(make, *args):
    start = time.process_time()
    return make(*args), time.process_time() - start


def compare(name, size):
    x = np.random.default_rng(0).uniform(0.5, 1.5, size)
    function = ours(name)
    matrix, set_up = timed(function, x)
    peers = [timed(casadi, name, x, symbols) for symbols in (ca.SX, ca.MX)]
    raw = [seconds_per_call(into_buffer, 0.2) for (_, into_buffer), _ in peers]
    (peer, into_buffer), peer_set_up = peers[np.argmin(raw)]
    np.testing.assert_allclose(np.sort(matrix.data), np.sort(into_buffer()), rtol=1e-9, atol=1e-9)
    each = seconds_per_call(lambda: function(x), 0.2)
    whole = seconds_per_call(lambda: peer(x), 0.2)
    ratios = whole / each, min(raw) / each, peer_set_up / set_up, peers[1][1] / set_up
    shown = [f"{ratio:.1f}x" for ratio in ratios]
    print_row(f"{name}, {size:,}", pretty(each), *shown[:2], pretty(set_up), *shown[2:])


def main():
    ours("banded Hessian")(np.ones(9))  # loads LLVM
    matrix, seconds = timed(ours("banded Hessian"), np.ones(1_000_000))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(f"{matrix.nnz:,} entries: set-up {pretty(seconds)}, {peak:.0f} MB in the process\n")
    fit, seconds = timed(mlp.least_squares, lambda x: broyden(np, x), -np.ones(20_000))
    assert fit.success
    print(f"A fit of 20,000 tridiagonal unknowns: {pretty(seconds)}\n")
    print_header("variables", "call", "ratio", "to its buffer", "set-up", "ratio", "to MX's")
    for name in PROBLEMS:
        compare(name, 4096 if name == "arrow Jacobian" else 10_000)  # CasADi's set-up is quadratic


if __name__ == "__main__":
    main()
