"""Which nodes run as NumPy calls between the native parts, and why."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd_core.compiler.cpu.operations import has_native_form
from autograd_core.compiler.lower.fusion import REDUCTIONS
from autograd_core.graph.node import Node
from autograd_core.graph.primitive import CONSTANT, INPUT, RESULT
from autograd_core.ops.contraction import contract, label_sizes
from autograd_core.ops.gathering import gather, scatter_add
from autograd_core.ops.layout import broadcast, reshape, transpose
from autograd_core.ops.slicing import embed, overwrite, take_slice
from autograd_core.transforms.loop import iterate, loop

_ALWAYS_NATIVE = {
    *(INPUT, CONSTANT, RESULT, reshape, transpose, broadcast),
    *(take_slice, embed, overwrite, scatter_add, *REDUCTIONS),
}
# A native product streams past its smallest matrix, which must stay in cache; in elements.
# The second limit is for so many rows that BLAS's need of whole operands would cost much memory.
_LARGEST_NATIVE_MATRIX = (300 * 300, 512 * 512)
_TOO_LARGE_TO_STORE = 1 << 22
# BLAS computes only half of a symmetric product.
_LARGEST_NATIVE_SQUARE = 80 * 80
# A step that touches this many elements gains more from tiles and threads than a call costs.
_LARGE_STEP = 1 << 18


def _suits_blas(node: Node) -> bool:
    labels = node.params["labels"]
    sizes = label_sizes(labels, *[x.shape for x in node.inputs])
    batch = math.prod(sizes[label] for label in set.intersection(*map(set, labels)))
    smallest, _, largest = sorted(x.size // batch for x in (node, *node.inputs))
    if node.inputs[0] is node.inputs[1] and node.ndim == 2:
        return smallest > _LARGEST_NATIVE_SQUARE
    return smallest > _LARGEST_NATIVE_MATRIX[largest > _TOO_LARGE_TO_STORE]


def why_not_native(node: Node) -> str | None:
    primitive = node.primitive
    if primitive in _ALWAYS_NATIVE:
        return None
    if primitive.elementwise and has_native_form(node):
        return None
    if primitive is contract:
        large = node.dtype.kind == "f" and _suits_blas(node)
        return "a large product, for BLAS" if large else None
    if primitive is gather:
        return None if node.inputs[0].size else "indexes an empty array"
    if primitive is loop:
        body = node.params["body"].nodes
        if any(map(why_not_native, body)):
            return "a Python loop over a compiled step that calls NumPy"
        large = sum(each.size for each in body if each.inputs) > _LARGE_STEP
        return "a Python loop over a large compiled step" if large else None
    return "has no native form"


def _compiled_loop(node: Node) -> Callable[..., Any]:
    from autograd_core.compiler.program import Program  # a program's loop holds a program

    body = node.params["body"]
    programs: dict[Any, Program] = {}

    def step(arrays: list[Any]) -> Any:
        strides = tuple([array.strides for array in arrays])
        if strides not in programs:
            programs[strides] = Program(body, strides)
        return programs[strides].run(*arrays)

    return lambda *operands: iterate(step, operands, **node.params)


def _matrix_product(node: Node) -> Callable[[list[Any], list[Any]], None] | None:
    """A product of two matrices straight into its place."""
    of_a, of_b, of_out = node.params["labels"]
    if not len(of_a) == len(of_b) == len(of_out) == 2 or len({*of_a, *of_b}) != 3:
        return None
    flip_a, flip_b, flip_out = of_a[1] in of_out, of_b[0] in of_out, of_out[0] in of_b

    def multiply(operands: list[Any], results: list[Any]) -> None:
        (a, b), (out,) = operands, results
        np.matmul(a.T if flip_a else a, b.T if flip_b else b, out=out.T if flip_out else out)

    return multiply


def call_function(node: Node) -> Callable[[list[Any], list[Any]], None]:
    """What computes `node` from its operands' arrays into its results' arrays."""
    primitive = node.primitive
    if primitive is contract and (product := _matrix_product(node)):
        return product
    looped = _compiled_loop(node) if primitive is loop else None

    def call(operands: list[Any], results: list[Any]) -> None:
        values = looped(*operands) if looped else primitive.evaluate(*operands, **node.params)
        for result, value in zip(results, values if primitive.multiple else [values], strict=False):
            if result is not None:
                result[...] = value

    return call
