"""Effects that leave state equal to what it was, or that no line spells out; and vmap's reuse."""

import argparse
import collections
import functools
import types

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
from tests.compiler.calls import runs_natively

pytestmark = pytest.mark.filterwarnings("ignore::autograd_core.CompileWarning")

X = np.array([0.5, -1.0, 2.0])
ROWS = np.array([X, 2 * X, 3 * X])


def history(source, transform, argument):
    names = {"np": np, "pd": pd, "collections": collections, "functools": functools}
    names["box"] = types.SimpleNamespace(last=np.zeros(3), best=np.float64(0))
    exec(source, names)
    function = transform(names["f"])
    return [function(argument) for _ in range(5)]


@pytest.mark.parametrize(
    "source",
    [
        "def f(x):\n step = x - box.last\n box.last = x\n return step",
        "def f(x):\n box.best = np.minimum(box.best, x @ x)\n return x + box.best",
        "def f(x):\n setattr(box, 'best', np.minimum(box.best, x @ x))\n return x + box.best",
        "last = collections.deque([np.float64(0)], 1)\n"
        "def f(x):\n last.append(last[0] * (x @ x))\n return x + last[0]",
        "w = np.arange(3.0)\ndef f(x): return x * np.random.default_rng(0).permuted(w, out=w)",
        "seen = collections.defaultdict(int)\n"
        "def f(x): return (seen[len(seen)] + len(seen)) * (x if x[0] > 0 else -x)",
        "@functools.singledispatch\ndef g(x): return 2\ndef f(x): return g(x) * x",
        "def f(x): return x * (2 if pd.api.types.is_scalar(x[0]) else 3)",
        "def f(x): return x * (2 if pd.api.types.is_number(x[0]) else 3)",
        "def f(x): return x * (2 if (x[0] > 0) is np.True_ else 3)",
    ],
)
def test_repeated_calls_agree_with_the_plain_function(source):
    def scanned(f):
        return ag.jit(lambda xs: ag.scan(lambda carry, x: (carry, f(x)), None, xs)[1])

    assert_allclose(history(source, ag.jit, X), history(source, lambda f: f, X))
    looped = history(source, lambda f: lambda xs: [f(x) for x in xs], ROWS)
    assert_allclose(history(source, ag.vmap, ROWS), looped)
    assert_allclose(history(source, scanned, ROWS), looped)


def test_a_scripts_options_compile():
    options = argparse.Namespace(scale=2.0)
    compiled = ag.jit(lambda x: options.scale * x)
    for options.scale in (2.0, 3.0):
        assert_allclose(compiled(X), options.scale * X)
        assert runs_natively(compiled, X)


def counts(x, log):
    log.append(1)
    return x * len(log)


def test_a_shared_argument_is_the_callers_own():
    mapped, log = ag.vmap(counts, (0, None)), []
    assert_allclose([mapped(np.ones(2), log) for _ in range(3)], [[1, 2], [3, 4], [5, 6]])
    assert ag.grad(lambda x: ag.checkpoint(counts)(x, log=log))(1.0) == len(log) == 7


def test_vmap_reuses_its_graph_while_only_its_arrays_change():
    settings = {"scale": 2.0}

    def f(layer, x, power):
        return settings["scale"] * (layer["w"] @ x) ** power, 2 * layer["w"]

    mapped, layer = ag.vmap(f, (None, 0, None), (0, None)), {"w": np.ones(3)}
    for power, settings["scale"] in [(1, 2.0), (2, 2.0), (2, 5.0)]:
        for _ in range(3):
            layer["w"] += 1
            values, doubled = mapped(layer, ROWS, power)
            assert_allclose(values, [f(layer, x, power)[0] for x in ROWS])
            assert_allclose(doubled, 2 * layer["w"])
        assert runs_natively(mapped, layer, ROWS, power) == (settings["scale"] == 2)


def test_a_reused_graph_is_differentiated():
    mapped = ag.vmap(lambda w, x: (w @ x) ** 2, (None, 0))
    for w in ROWS:
        assert_allclose(ag.grad(lambda w: mapped(w, ROWS).sum())(w), 2 * ROWS.T @ ROWS @ w)


def test_vmap_may_branch_on_an_array_that_it_does_not_map():
    mapped = ag.vmap(lambda w, x: x if w[0] > 0 else -x, (None, 0))
    for sign in (1, 1, 1, -1):
        assert_allclose(mapped(sign * X, X), sign * X)


@pytest.mark.parametrize("start", [1.0, np.float64(1)])
def test_adding_to_a_number_is_no_write(start):
    @ag.jit
    def advance(t):
        t += 1
        return t

    assert advance(start) == 2
    assert runs_natively(advance, start)
