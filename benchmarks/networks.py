"""The value and gradient of a tanh network's squared error, NumPy in and out, against its peers."""

import argparse
import functools

import numpy as np

import mlp
from benchmarks import peers
from benchmarks.programs import forward, regression
from benchmarks.timing import pretty, print_header, print_row

# Rows and layers; each size has a neighbour that is no multiple of a tile or a vector.
CASES = [
    (50, 1, 3, 1),
    (53, 2, 5, 1),
    (1000, 8, 50, 1),
    (1003, 7, 53, 1),
    (100_000, 16, 64, 1),
    (99_991, 17, 61, 1),
    (512, 784, 256, 10),
    (509, 781, 251, 11),
]
PEERS = ("JAX", "PyTorch", "HIPS")


def squared_error(xp, params, X, t):
    return 0.5 * (forward(xp.tanh, params, X) - t) ** 2


def describe(rows, *widths):
    return f"{rows:,}, " + "-".join(map(str, widths))


def objective_call(widths, params, data):
    objective = mlp.Objective(mlp.Network(widths), *data)
    return functools.partial(objective.value_and_grad, np.concatenate(params, axis=None))


def compare(case, dtype):
    drawn = regression(np.random.default_rng(0), *case)
    params, data = (tuple(array.astype(dtype) for array in arrays) for arrays in drawn)
    task = "gradient", squared_error, params, data
    calls = {"jit": peers.ours(*task)} | {name: peers.PEERS[name](*task) for name in PEERS}
    measured = peers.compare(calls)
    best = min(measured[name].seconds for name in PEERS)
    ours = {"jit": measured["jit"]}
    if dtype == "float64":  # an Objective has no other
        call = objective_call(case[1:], params, data)
        ours |= peers.compare({"Objective": call})
        value, gradient = calls["jit"]()
        peers.require_equal(call(), (value, np.concatenate(gradient, axis=None)))
    for name, found in ours.items():
        times = [pretty(measured[peer].seconds) for peer in PEERS]
        firsts = f"{pretty(found.first_call)} / {pretty(measured['JAX'].first_call)}"
        ratio = f"{best / found.seconds:.1f}x"
        print_row(describe(*case), name, pretty(found.seconds), *times, ratio, firsts)


def print_memory(case):
    params, data = regression(np.random.default_rng(0), *case)
    task = "gradient", squared_error, params, data
    calls = {
        "jit": peers.ours(*task),
        "Objective": objective_call(case[1:], params, data),
        "JAX": peers.jax_jit(*task),
    }
    print_header("rows, layers", *[f"{name}: MB beyond the inputs" for name in calls])
    print_row(describe(*case), *[f"{peers.extra_megabytes(c)[1]:.0f}" for c in calls.values()])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--most-rows", type=int, default=1_000_000, help="skip larger cases")
    parser.add_argument("--dtype", choices=["float64", "float32"], default="float64")
    options = parser.parse_args()
    peers.warm_up([peers.ours, *[peers.PEERS[name] for name in PEERS]])
    print_header("rows, layers", "through", "ours", *PEERS, "ratio", "first call, ours / JAX")
    for case in CASES:
        if case[0] <= options.most_rows:
            compare(case, options.dtype)
    print()
    print_memory((options.most_rows, 16, 64, 1))


if __name__ == "__main__":
    main()
