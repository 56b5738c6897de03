"""Loops that read and write a few elements of a large array, at indices that they compute."""

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.compiler.cpu.tuning import Tuning
from autograd_core.compiler.ir.tasks import Block
from autograd_core.compiler.lower import lower
from autograd_core.compiler.simplify import simplify
from autograd_core.transforms.faults import capture_checked
from tests.compiler.native import assert_compiles_right

RNG = np.random.default_rng(0)
PAIRS = RNG.integers(-5, 5, (30, 2))


def ratings(start, pairs, reads_old=False):
    def step(old, pair):
        r, (i, j) = old.copy(), pair
        unrelated, surprise = np.sin(r[j - 1]), np.tanh(r[i] - 2 * r[j])
        r[i] += surprise
        r[j] = 0.5 * r[j] - surprise
        return r, unrelated * (old[i] if reads_old else r[i])

    final, seen = ag.scan(step, start, pairs)
    return np.sum(final**2) + np.sum(seen**2)


def looked_up(table, pairs):
    def step(x, pair):
        return np.tanh(x * table[pair[0]] + table[pair[1]]), None

    return np.sum(ag.scan(step, table[0], pairs)[0])


@pytest.mark.parametrize("shape", [(300,), (40, 19)])
@pytest.mark.parametrize("loss", [ratings, looked_up, lambda *args: ratings(*args, True)])
def test_values_and_slopes(loss, shape):
    assert_compiles_right(ag.value_and_grad(loss), RNG.normal(size=shape), PAIRS)


def test_under_vmap_and_twice_differentiated():
    def curvature(start, pairs):
        return ag.vmap(lambda x, p: ag.hvp(ratings)(x, x, p))(start, pairs)

    assert_compiles_right(curvature, RNG.normal(size=(3, 50)), np.stack([PAIRS, -PAIRS, PAIRS]))


def test_in_a_while_loop():
    def filled(x):
        def step(state):
            k, y = state[0], state[1].copy()
            y[k + 1] = np.sin(y[k]) + y[k + 1]
            return k + 1, y

        return np.sum(ag.while_loop(lambda state: state[0] < 21, step, (0, x))[1] ** 2)

    assert_compiles_right(ag.value_and_grad(filled), RNG.normal(size=100))


@pytest.mark.parametrize("loss", [ratings, looked_up])
def test_no_step_passes_over_the_array(loss):
    x = np.ones(5000)
    kinds = [(x.shape, x.dtype), (PAIRS.shape, PAIRS.dtype)]
    graph, _ = capture_checked(lambda *args: [ag.grad(loss)(*args)], kinds, compiling=True)
    tasks = lower(simplify(graph, Tuning())[0], [x.strides, PAIRS.strides], Tuning())
    assert max(nest.size for each in tasks if isinstance(each, Block) for nest in each.nests) < 10
