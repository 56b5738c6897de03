"""Threads, processes and memory."""

import os
import subprocess
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.compiler.run import machine_code
from tests.compiler.native import program_for

gradient = ag.value_and_grad(lambda W, X: np.sum(np.tanh(X @ W) ** 2))

SCRIPT = """
import os, numpy as np, autograd_core as ag
rng = np.random.default_rng(0)
W, X = rng.normal(size=(6, 30)), rng.normal(size=(20_000, 6))
f = ag.jit(ag.grad(lambda W, X: np.sum(np.tanh(X @ W) ** 2)))
first = f(W, X).tobytes()
if not os.fork():
    os._exit(f(W, X).tobytes() != first)
assert os.wait()[1] == 0 and f(W, X).tobytes() == first
print(first.hex())
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_results_are_identical_on_any_number_of_threads_and_after_a_fork():
    def run(threads):
        environment = {**os.environ, "OMP_NUM_THREADS": threads}
        return subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, timeout=60)

    assert run("1") == run("2")


def test_calls_from_several_threads_do_not_mix():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(3000, 6)), rng.normal(size=(200, 6, 30))
    program = program_for(gradient, weights[0], X)
    alone = [program.run(W, X)[1] for W in weights]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda W: program.run(W, X)[1], weights))
    np.testing.assert_array_equal(together, alone)


def test_memory_is_flat_in_the_rows():
    W, X = np.ones((4, 64)), np.zeros((1_000_000, 4))
    program = program_for(gradient, W, X)
    tracemalloc.start()
    program.run(W, X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6


def test_a_new_number_of_rows_needs_no_new_machine_code(monkeypatch):
    W = np.ones((5, 21))
    program_for(gradient, W, np.ones((5000, 5)))
    monkeypatch.setattr(machine_code, "load", None)
    X = np.ones((5003, 5))
    np.testing.assert_allclose(program_for(gradient, W, X).run(W, X)[1], gradient(W, X)[1])


def test_machine_code_is_freed(monkeypatch):
    monkeypatch.setattr(machine_code, "_REMEMBERED_FUNCTIONS", 0)
    program = program_for(lambda x: x * 1.2345, np.ones(3))
    (function,) = program.executable.functions
    module = weakref.ref(function.module)
    del program, function
    assert module() is None
