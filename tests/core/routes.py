"""The ways to a first or second derivative, each of which must give the same."""

from unittest.mock import patch

import numpy as np

import autograd_core as ag
from autograd_core.compiler import program
from autograd_core.transforms.capture import Capture


def forward(function):
    """The Jacobian by forward mode, with the axes of x first."""

    def jacobian(x):
        directions = np.eye(x.size).reshape(x.size, *x.shape)
        rows = np.stack([ag.jvp(function, (x,), (v,))[1] for v in directions])
        return rows.reshape(x.shape + rows.shape[1:])

    return jacobian


def in_batch(function):
    return lambda x: ag.vmap(function)(np.stack([x, x]))[1]


def native(function):
    """`function` as machine code, with no way to run in NumPy, even after a NaN."""

    def run(*args):
        with Capture(compiling=True) as trace:
            graph = trace.graph_of(lambda *a: [function(*a)], [(x.shape, x.dtype) for x in args])
        with patch.multiple(
            program, _PATIENCE=0, _CALLS_LIKE_COMPILING=0, _in_numpy=lambda *args: 1 / 0
        ):
            return program.Program(graph, [x.strides for x in args]).run(*args)[0]

    return run


FIRST = {
    "reverse": ag.grad,
    "forward": forward,
    "vmap_of_grad": lambda f: in_batch(ag.grad(f)),
    "grad_of_vmap": lambda f: ag.grad(in_batch(f)),
    "jit": lambda f: ag.jit(ag.grad(f)),
}
SECOND = {
    "hessian": ag.hessian,
    "forward_of_reverse": lambda f: forward(ag.grad(f)),
    "reverse_of_forward": lambda f: ag.jacobian(forward(f)),
    "forward_of_forward": lambda f: forward(forward(f)),
    "vmap": lambda f: in_batch(ag.hessian(f)),
    "jit": lambda f: ag.jit(ag.hessian(f)),
}
