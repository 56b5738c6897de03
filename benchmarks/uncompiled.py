"""Speed without jit: a small network's gradient, scalar code, capture and import."""

import subprocess
import sys

import autograd
import autograd.numpy as anp
import numpy as np
import torch
from micrograd.engine import Value

import autograd_core as ag
from autograd_core.transforms.capture import capture
from benchmarks.timing import pretty, print_header, print_row, seconds_per_call


def squared_error(xp, params, X, t):
    W1, b1, W2, b2 = params
    return 0.5 * xp.sum((xp.tanh(X @ W1 + b1) @ W2 + b2 - t) ** 2)


def network_gradients(rows, inputs, hidden):
    """A call for each library that gives the same gradient."""
    random = np.random.default_rng(0)
    X, t = random.normal(size=(rows, inputs)), random.normal(size=(rows, 1))
    shapes = [(inputs, hidden), (hidden,), (hidden, 1), (1,)]
    params = [random.normal(size=shape) / np.sqrt(shape[0]) for shape in shapes]
    ours = ag.grad(lambda params: squared_error(np, params, X, t))
    hips = autograd.grad(lambda params: squared_error(anp, params, X, t))
    leaves = [torch.tensor(p, requires_grad=True) for p in params]
    data = torch.tensor(X), torch.tensor(t)
    return {
        "ours": lambda: ours(params),
        "HIPS autograd": lambda: hips(params),
        "PyTorch": lambda: torch.autograd.grad(squared_error(torch, leaves, *data), leaves),
    }


def scalar_regression(variable, points=100):
    """The gradient of a cubic's squared error, one number at a time."""
    coefficients = [variable(c) for c in (0.5, -1.0, 0.25, 2.0)]
    total = 0.0
    for k in range(points):
        x, y = k / points, coefficients[0]
        for c in coefficients[1:]:
            y = y * x + c
        total = total + (y - 1.0) ** 2
    total.backward()
    return [c.grad for c in coefficients]


def scalar_products(variable, count=300):
    """Scalar code in which every operand is a variable, so that micrograd wraps no constants."""
    a, b = variable(0.5), variable(0.25)
    y = a
    for _ in range(count):
        y = y * a + b
    y.backward()
    return [a.grad, b.grad]


def compare(job, calls):
    results = [np.concatenate(call(), axis=None) for call in calls.values()]
    for result in results[1:]:
        np.testing.assert_allclose(results[0], result, rtol=1e-9)
    ours, *peers = [seconds_per_call(call) for call in calls.values()]
    for name, seconds in zip(list(calls)[1:], peers, strict=True):
        print_row(job, pretty(ours), name, pretty(seconds), f"{seconds / ours:.2f}x")


def chain(x, operations=30_000):
    y = x
    for _ in range(operations // 3):
        y = np.sin(y) * x + 0.1
    return y


def seconds_in_new_process(code):
    program = f"import time; t = time.perf_counter(); {code}; print(time.perf_counter() - t)"
    return min(float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(5))


def main():
    print_header("job", "ours", "peer", "its time", "speed-up")
    for rows, inputs, hidden in [(50, 1, 3), (200, 4, 16), (1000, 8, 50)]:
        job = f"gradient, {rows} rows, {inputs}-{hidden}-1"
        compare(job, network_gradients(rows, inputs, hidden))
    for program in (scalar_regression, scalar_products):
        calls = {"ours": lambda p=program: p(ag.Tensor), "micrograd": lambda p=program: p(Value)}
        compare(program.__name__.replace("_", " "), calls)

    print()
    print_header("job", "time")
    gradient = ag.grad(chain)
    print_row(
        "gradient of 30,000 scalar operations", pretty(seconds_per_call(lambda: gradient(0.5)))
    )
    captured = seconds_per_call(lambda: capture(lambda x: [gradient(x)], [((), float)]).nodes)
    print_row("its capture, as jit's first call does it", pretty(captured))
    first_use = "import autograd_core as ag; ag.grad(abs)(1.0)"
    for code in ("import numpy", "import autograd_core", "import mlp", first_use):
        print_row(f"`{code}`", pretty(seconds_in_new_process(code)))


if __name__ == "__main__":
    main()
