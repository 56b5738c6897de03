"""Compiling for a test, with no way to pass by running uncompiled."""

import contextlib
import platform

import numpy as np
import pytest

from autograd_core.compiler.cpu import target
from autograd_core.compiler.program import Program
from autograd_core.graph.tree import flatten
from autograd_core.transforms.capture import capture

TARGETS = {
    "host": target.host(),
    "avx2": target.Target("haswell", "+avx2,+fma"),
    "baseline": target.Target("x86-64", "+sse2"),
}


class Wide(target.Target):
    """The host's instructions, planned as for AVX-512. LLVM splits the long vectors."""

    vector_bytes = 64
    registers = 32


TARGETS["wide"] = Wide(*target.host())


@contextlib.contextmanager
def targeting(name, tuning=None):
    if name in ("avx2", "baseline") and platform.machine() not in ("x86_64", "AMD64"):
        pytest.skip("needs an x86-64 processor")
    if name == "avx2" and not target.host().has("avx2"):
        pytest.skip("needs AVX2")
    token = target.TARGET.set(TARGETS[name]._replace(tuning=tuning or target.host().tuning))
    try:
        yield
    finally:
        target.TARGET.reset(token)


def program_for(function, *args):
    graph = capture(lambda *a: flatten(function(*a))[0], [(a.shape, a.dtype) for a in args])
    return Program(graph, [a.strides for a in args])


def assert_compiles_right(function, *args, rtol=1e-11):
    program = program_for(function, *args)
    with np.errstate(all="ignore"):
        expected = flatten(function(*args))[0]
    for _ in range(2):  # the second call reuses the workspace
        for got, want in zip(program.run(*args), map(np.asarray, expected), strict=True):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            scale = np.abs(want[np.isfinite(want)] * 1.0).max(initial=0)
            np.testing.assert_allclose(got, want, rtol=rtol, atol=rtol * scale)
    return program
