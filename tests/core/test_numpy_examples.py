"""Every registered function against NumPy's own result and against differences."""

from collections import Counter
from contextlib import nullcontext, suppress

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.graph.dispatch import HOOKS, REGISTRY, load_all, spelling
from autograd_core.graph.tree import flatten
from autograd_core.numpy_api.operands import known
from autograd_core.testing import check_grad
from autograd_core.transforms.capture import Capture, kind_of
from tests.compiler.calls import natively
from tests.core.numpy_examples import EXAMPLES
from tests.core.supported import PAGE, array_attributes, supported_section


def identifiers():
    seen = Counter()
    for example in EXAMPLES:
        name = example.key if isinstance(example.key, str) else spelling(example.key)
        seen[name] += 1
        yield f"{name}-{seen[name]}"


every_example = pytest.mark.parametrize("example", EXAMPLES, ids=list(identifiers()))


def arrays_of(result):
    return [np.asarray(leaf) for leaf in flatten(known(result))[0]]


def assert_same(got, want, tolerance=1e-11):
    for ours, theirs in zip(arrays_of(got), arrays_of(want), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def with_gradient(function):
    """The function's result, and the gradient of a sum in which each element has its own weight."""

    def weighted(*variables):
        result = function(*variables)
        total = 0.0
        for leaf in flatten(result)[0]:
            weights = np.arange(1.0, np.size(leaf) + 1).reshape(np.shape(leaf))
            total = total + np.sum(
                np.real(leaf * (1 + 2j) if np.iscomplexobj(leaf) else leaf) * weights
            )
        return total, result

    return lambda *variables: ag.grad(weighted, tuple(range(len(variables))), True)(*variables)


@pytest.fixture
def calls(example, monkeypatch):
    """The calls that have reached the example's registered function, hook or method."""
    load_all()
    seen, key = [], example.key

    def spying(implementation):
        return lambda *args, **options: seen.append(args) or implementation(*args, **options)

    if key in REGISTRY:
        monkeypatch.setitem(REGISTRY, key, spying(REGISTRY[key]))
    elif hasattr(HOOKS, key):
        monkeypatch.setattr(HOOKS, key, spying(getattr(HOOKS, key)))
    else:
        getter = spying(getattr(ag.Tensor, key[1:]).__get__)
        monkeypatch.setattr(ag.Tensor, key[1:], property(getter))
    return seen


def test_every_registered_function_has_an_example():
    load_all()
    methods = {f".{name}" for name in array_attributes()}
    assert {*REGISTRY, *methods} <= {example.key for example in EXAMPLES}


@every_example
def test_the_example_reaches_its_function(example, calls):
    with suppress(ag.UnknownValueError), Capture() as trace:
        kinds = [kind_of(variable) for variable in example.variables]
        trace.graph_of(lambda *variables: flatten(example.function(*variables))[0][:0], kinds)
    assert calls


@every_example
def test_results_are_numpys(example):
    for dtype, tolerance in ((np.float64, 1e-11), (np.float32, 2e-4)):
        variables = [variable.astype(dtype) for variable in example.variables]
        got = example.function(*map(ag.Tensor, variables))
        assert_same(got, example.function(*variables), tolerance)


@every_example
def test_any_argument_may_be_the_only_tensor(example, calls):
    for position, variable in enumerate(example.variables):
        calls.clear()
        mixed = list(example.variables)
        mixed[position] = ag.Tensor(variable)
        try:
            got = example.function(*mixed)
        except (TypeError, ValueError) as error:
            # NumPy hands a call over only for a Tensor among its main arguments.
            assert position and (not calls or "into a plain array" in str(error))
        else:
            assert_same(got, example.function(*example.variables))


@every_example
def test_derivatives_agree_with_differences(example):
    checked = check_grad(example.function, *example.variables, order=2)
    assert checked.confirmed >= checked.inconclusive


# These need only truth values, which jit guards.
GUARDED = {np.nonzero, np.flatnonzero, np.argwhere, np.allclose, np.array_equal, ".nonzero"}


@every_example
@pytest.mark.filterwarnings("error::autograd_core.CompileWarning")
def test_vmap_and_jit_agree_with_plain_calls(example):
    function = with_gradient(example.function)
    if example.needs_values:
        compiled = ag.jit(function)
        with nullcontext() if example.key in GUARDED else pytest.warns(ag.CompileWarning):
            for _ in range(2):
                assert_same(compiled(*example.variables), function(*example.variables))
        return
    points = [[x * scale for x in example.variables] for scale in (1.0, 0.9)]
    results = [arrays_of(function(*point)) for point in points]
    batched = ag.vmap(function)(*map(np.stack, zip(*points, strict=True)))
    assert_same(batched, [np.stack(pair) for pair in zip(*results, strict=True)])
    assert_same(natively(function)(*points[0]), results[0])
    if len(example.variables) > 1:
        first, *others = points[0]
        batched = ag.vmap(lambda x: function(x, *others))(np.stack([first, first]))
        assert_same([leaf[1] for leaf in arrays_of(batched)], results[0])


def test_the_manual_lists_what_is_registered():
    assert PAGE.read_text("utf-8").endswith(supported_section())
