"""The steps that run in NumPy, between the native stages."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from autograd_core.compiler.simplify.searches import sort
from autograd_core.graph.node import Node, Shape
from autograd_core.ops.contraction import contract
from autograd_core.transforms.capture import Graph, GraphPrimitive, Run
from autograd_core.typing import Array, Function

# From a graph's arguments to its results.
Entry = Callable[..., tuple[np.ndarray | np.generic, ...]]
Compile = Callable[[Graph, Sequence[Shape]], Entry]
# From the operands into the results, of which None is an unused one.
Fill = Callable[[list[np.ndarray], list[np.ndarray | None]], None]

_FOURIER = ("fft", "ifft", "rfft", "irfft")
_THREADED_ELEMENTS = 1 << 17  # a transform of so many takes far longer than waking threads does


def _compiling(compile_step: Compile) -> Run:
    """What runs a graph by compiling it, once for each layout of its arguments."""
    entries: dict[tuple[Graph, tuple[Shape, ...]], Entry] = {}

    def run(graph: Graph, args: Sequence[Array]) -> Sequence[Array]:
        arrays = [np.asarray(x) for x in args]
        key = graph, tuple([array.strides for array in arrays])
        if key not in entries:
            entries[key] = compile_step(*key)
        return entries[key](*arrays)  # type: ignore[return-value]

    return run


def _matrix_product(node: Node) -> Fill | None:
    """A product of two matrices straight into its place."""
    of_a, of_b, of_out = node.params["labels"]
    if not len(of_a) == len(of_b) == len(of_out) == 2 or len({*of_a, *of_b}) != 3:
        return None
    flip_a, flip_b, flip_out = of_a[1] in of_out, of_b[0] in of_out, of_out[0] in of_b

    def multiply(operands: list[np.ndarray], results: list[np.ndarray | None]) -> None:
        (a, b), (out,) = operands, results
        assert out is not None
        np.matmul(a.T if flip_a else a, b.T if flip_b else b, out=out.T if flip_out else out)

    return multiply


def _sort_in_place(operands: list[np.ndarray], results: list[np.ndarray | None], axis: int) -> None:
    (a,), (out,) = operands, results
    assert out is not None
    out[...] = a
    out.sort(axis)


def _on_scipys_threads(evaluate: Function, *operands: np.ndarray, **params: object) -> np.ndarray:
    import scipy.fft

    from autograd_core.compiler.run.runtime import thread_count  # needs llvmlite

    with scipy.fft.set_workers(thread_count()):
        return evaluate(*operands, **params)


def computing(node: Node, compile_step: Compile) -> Fill:
    """What computes `node` from its operands' arrays into its results' arrays."""
    primitive = node.primitive
    if primitive is contract and (product := _matrix_product(node)):
        return product
    if primitive is sort:
        return partial(_sort_in_place, **node.params)
    evaluate = primitive.evaluate
    if primitive.name in _FOURIER and node.size >= _THREADED_ELEMENTS:
        evaluate = partial(_on_scipys_threads, evaluate)
    if isinstance(primitive, GraphPrimitive):
        evaluate = partial(primitive.evaluate_by, _compiling(compile_step))

    def call(operands: list[np.ndarray], results: list[np.ndarray | None]) -> None:
        values = evaluate(*operands, **node.params)
        for result, value in zip(results, values if primitive.multiple else [values], strict=False):
            if result is not None:
                result[...] = value

    return call
