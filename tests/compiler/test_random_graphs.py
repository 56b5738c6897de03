"""Compiled against uncompiled, on randomly composed programs and their derivatives."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

import autograd_core as ag
from autograd_core.compiler.cpu.target import host
from autograd_core.compiler.cpu.tuning import Tuning
from autograd_core.numpy_api import filling
from autograd_core.transforms import rerolling
from tests.compiler.calls import runs_natively
from tests.compiler.native import TARGETS, targeting
from tests.compiler.random_programs import Composer

pytestmark = pytest.mark.filterwarnings(
    "error::autograd_core.CompileWarning", "ignore::RuntimeWarning"
)

RUNNABLE = list(TARGETS) if host().has("avx2") else ["host", "wide"]


def values(program, floats):
    return program


def loss_of(program, floats):
    """(a loss of the float arguments, those arguments), given all the arguments."""

    def split(args):
        def loss(chosen):
            given = dict(zip(floats, chosen, strict=True))
            outputs = program(*[given.get(*pair) for pair in enumerate(args)])
            return 1.0 * np.sum(outputs[-1] * outputs[-1]) + sum(map(np.sum, outputs[:-1]))

        return loss, [args[k] for k in floats]

    return split


def gradients(program, floats):
    def job(*args):
        loss, point = loss_of(program, floats)(args)
        value, gradient = ag.value_and_grad(loss)(point)
        return [value, *gradient]

    return job


def curvatures(program, floats):
    def job(*args):
        loss, point = loss_of(program, floats)(args)
        return ag.hvp(loss)(point, point)

    return job


def batches(program, floats):
    def job(*args):
        axes = tuple(0 if k in floats[:2] else None for k in range(len(args)))
        stacked = [
            x if axis is None else np.stack([x, -x, x]) for x, axis in zip(args, axes, strict=True)
        ]
        return ag.vmap(gradients(program, floats), axes)(*stacked) if floats else []

    return job


def hessians(program, floats):
    def job(*args):
        loss, point = loss_of(program, floats)(args)
        if not floats or point[0].size > 100:
            return []
        return [ag.hessian(lambda x: loss([x, *point[1:]]))(point[0])]

    return job


def largest(array):
    return np.max(np.abs(1.0 * array[np.isfinite(array)]), initial=1)


def check(composer, outputs, job):
    args = [composer.values[name] for name in composer.inputs]
    floats = [k for k, arg in enumerate(args) if arg.dtype.kind == "f"]
    function = job(composer.function(outputs), floats)
    before = [np.array(arg) for arg in args]
    with np.errstate(all="ignore"):
        expected, compiled = function(*args), ag.jit(function)
        _, first, second = [compiled(*args) for _ in range(3)]
        assert runs_natively(compiled, *args)
        if composer.asks and composer.exact and job is values:  # on another path, perhaps
            others = [np.negative(x) if k in floats else x for k, x in enumerate(args)]
            with contextlib.suppress(ValueError, IndexError):  # a mask's result has another shape
                wanted = function(*others)
                np.testing.assert_equal(compiled(*others), wanted)

    # A sum's rounding error is relative to its terms, which may be much larger than it is.
    everything = [np.asarray(each) for each in [*composer.values.values(), *expected]]
    scale = max(map(largest, everything))
    rounding = 2e-3 if any(each.dtype == np.float32 for each in everything) else 1e-10
    for found, again, wanted in zip(first, second, expected, strict=True):
        np.testing.assert_array_equal(found, again)
        if (composer.exact and job is values) or np.asarray(wanted).dtype.kind != "f":
            np.testing.assert_array_equal(found, wanted, strict=True)
        else:
            np.testing.assert_allclose(found, wanted, rtol=0, atol=rounding * scale, strict=True)
    for arg, original in zip(args, before, strict=True):
        np.testing.assert_array_equal(arg, original)


def some_outputs(composer):
    *earlier, last = composer.lines or composer.inputs[:1]
    return [
        *composer.random.sample(earlier, composer.random.randint(0, min(2, len(earlier)))),
        last,
    ]


@pytest.mark.parametrize("job", [values, gradients, curvatures, hessians, batches])
@settings(max_examples=settings().max_examples * 3 // 2)
@given(random=st.randoms(use_true_random=True), target=st.sampled_from(RUNNABLE))
def test_compiled_equals_uncompiled(job, random, target):
    composer = Composer(random, asks=job is not batches)
    outputs = some_outputs(composer)
    note(composer.describe(outputs))
    # Half the time, short loops and small arrays go the way of long and large ones.
    is_eager = random.random() < 0.5
    tuning = Tuning(stencil_elements=1, stencil_share=np.inf) if is_eager else None
    with targeting(target, tuning), pytest.MonkeyPatch.context() as patch:
        if is_eager:
            patch.setattr(rerolling, "LONG_GRAPH", 1)
            patch.setattr(filling, "WORTH_WAITING", 0)
        check(composer, outputs, job)
