"""Python loops that are turned back into scans, against the same loops run as they are."""

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.compiler.cpu.tuning import Tuning
from autograd_core.compiler.simplify import simplify
from autograd_core.jitting.signature import Signature
from autograd_core.transforms import rerolling
from autograd_core.transforms.capture import with_subgraphs
from tests.compiler.calls import runs_natively

pytestmark = pytest.mark.filterwarnings("error::autograd_core.CompileWarning")


def two_lags(p, data, steps):
    older, old, total = p[0], p[1], 0.0
    for i in range(steps):
        older, old = old, p[2] * np.sin(old) - 0.3 * older + 1 / (i + 1)
        total += (old - data[i]) ** 2
    return total


def filled_rows(p, data, steps):
    y = np.ones((steps + 1, 9), p.dtype, like=p)
    for i in range(steps):
        y[i + 1] = 0.9 * y[i] + np.tanh(p[0] * y[i, ::-1] + data[-1 - i]) * np.float32(i % 3)
    return np.sum(y**2)


def with_kinks(p, data, steps):
    level, seen = p[0], []
    for i in range(steps):
        level = np.maximum(level + p[1] * data[i], 0) * np.where(level > 1, 0.5, p[2])
        seen.append(level)
    return np.sum(np.stack(seen[::2]) ** 2)


def with_solves(p, data, steps):
    x = p[:2]
    for i in range(steps):
        matrix = np.eye(2, dtype=p.dtype) + np.outer(x, x)
        x = np.linalg.solve(matrix, p[1:] + data[i]) * np.linalg.slogdet(matrix + 1)[1]
    return x @ x


def by_elements(p, data, steps):
    table = np.ones((steps, 12), p.dtype, like=p)
    for i in range(1, steps):
        for j in range(1, 12):
            table[i, j] = p[0] * table[i - 1, j] + p[1] * table[i, j - 1] + data[i]
    return np.sum(table**2)


def nodes_of(compiled, *args):
    simple, _ = simplify(compiled._capture(Signature(args, {})).graph, Tuning())
    return len(list(with_subgraphs(simple.nodes)))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("loop", [two_lags, filled_rows, with_kinks, with_solves, by_elements])
def test_a_loop_keeps_its_value_and_slopes(loop, dtype, monkeypatch):
    monkeypatch.setattr(rerolling, "LONG_GRAPH", 100)
    args = np.array([0.3, 0.4, 0.8], dtype), np.random.default_rng(0).random(40, dtype), 40
    plain = ag.value_and_grad(loop, (0, 1))
    compiled = ag.jit(plain)
    for found, wanted in zip(
        *[ag.tree.flatten(f(*args))[0] for f in (compiled, plain)], strict=True
    ):
        np.testing.assert_allclose(found, wanted, rtol=1e4 * np.finfo(dtype).eps, strict=True)
    assert runs_natively(compiled, *args)


@pytest.mark.parametrize("loop", [two_lags, filled_rows, with_kinks])
def test_the_graph_does_not_grow_with_the_steps(loop):
    compiled, p = ag.jit(ag.grad(loop)), np.array([0.3, 0.4, 0.8])
    assert nodes_of(compiled, p, np.ones(600), 600) < 400


def test_second_derivatives_and_python_numbers(monkeypatch):
    monkeypatch.setattr(rerolling, "LONG_GRAPH", 100)

    def loop(p, rate):
        x = p
        for i in range(30):
            x = x + rate * i * np.cos(x * p[::-1])
        return np.sum(x)

    args = np.array([0.3, 0.4], "f4"), 0.01
    expected = ag.hessian(loop)(*args)
    np.testing.assert_allclose(ag.jit(ag.hessian(loop))(*args), expected, 1e-4, strict=True)
