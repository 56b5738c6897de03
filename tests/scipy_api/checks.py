"""What every function must pass: SciPy's values, its derivatives, and `vmap` and `jit`."""

import warnings

import numpy as np
import scipy

import autograd_core as ag
import autograd_core.scipy as ours
from autograd_core.testing import check_grad


def joined(result):
    flat = np.concatenate([np.ravel(leaf) for leaf in ag.tree.flatten(result)[0]])
    return np.concatenate([flat.real, flat.imag]) if flat.dtype.kind == "c" else flat


def compiled(function, *args):
    """The result of compiled code, which a plain first call may have had to clear."""
    jitted = ag.jit(function)
    with warnings.catch_warnings(action="error"):
        for _ in range(3):
            if (result := jitted.if_compiled(*args)) is not None:
                return result
            jitted(*args)
    raise AssertionError(jitted.report(*args))


def assert_close(got, expected, tolerance):
    got, expected = (ag.tree.flatten(each)[0] for each in (got, expected))
    for one, other in zip(got, expected, strict=True):
        assert np.isfinite(other).all()
        scale = np.abs(other).max(initial=0)
        np.testing.assert_allclose(one, other, rtol=tolerance, atol=tolerance * scale, strict=True)


def assert_same_values(call, *args, tolerance=1e-10):
    """`call(module, *args)` gives on Tensors, in this package, what it gives in SciPy."""
    result = call(ours, *map(ag.Tensor, args))
    values = ag.tree.map(lambda x: x.value if isinstance(x, ag.Tensor) else x, result)
    assert_close(values, call(scipy, *args), tolerance)


def assert_transforms(function, *args, tolerance=1e-10):
    """The value and gradient under `jit` of `vmap` are those of plain calls."""
    both = ag.value_and_grad(lambda *a: np.sum(np.sin(joined(function(*a)))), range(len(args)))
    batch = [np.stack([x, 1.01 * np.asarray(x)]) for x in args]
    rows = [both(*row) for row in zip(*batch, strict=True)]
    expected = ag.tree.map(lambda *each: np.stack(each), *rows)
    assert_close(compiled(ag.vmap(both), *batch), expected, tolerance)


def assert_supported(call, *args):
    assert_same_values(call, *args)
    confirmed, inconclusive = check_grad(lambda *a: joined(call(ours, *a)), *args)
    assert confirmed > 2 * inconclusive
    assert_transforms(lambda *a: call(ours, *a), *args)
