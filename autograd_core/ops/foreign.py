"""Calls of users' functions that the graph cannot see into, as `ag.primitive` makes them."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import numpy as np

from autograd_core.graph.errors import ConversionError, UnknownValueError, UnsupportedError
from autograd_core.graph.node import Node, Shape
from autograd_core.graph.snapshot import as_array
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import INNERMOST
from autograd_core.graph.tree import flatten, unflatten
from autograd_core.guards.tracing import retraced
from autograd_core.ops.elementwise import broadcast_shape
from autograd_core.typing import Array, Function


class Call:
    """A function with its arguments, less the arrays among them, which are a node's operands.

    `shape` is the result's, where it is known beforehand. An elementwise call has none: its
    operands broadcast, and `vmap` adds `batch_axes` in front of them.
    """

    def __init__(
        self, function: Function, arguments: tuple[tuple, dict], dtype: np.dtype, elementwise: bool
    ) -> None:
        leaves, self.structure = flatten(arguments)
        self.function, self.dtype, self.elementwise = function, dtype, elementwise
        self.name = getattr(function, "__name__", type(function).__name__)
        self.positions = [k for k, leaf in enumerate(leaves) if is_operand(leaf)]
        self.fixed = [None if is_operand(leaf) else leaf for leaf in leaves]
        self.shape: Shape | None = None
        self.batch_axes = 0

    def _identity(self) -> tuple[object, ...]:
        fixed = [repr(x) if isinstance(x, int | float | str) else id(x) for x in self.fixed]
        return self.function, self.structure, self.dtype, self.batch_axes, *fixed

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Call) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity()[1:])

    def arguments(self, operands: Sequence[Array]) -> tuple[tuple, dict]:
        """The (args, kwargs) with `operands` put back."""
        given = dict(zip(self.positions, operands, strict=True))
        return unflatten(self.structure, map(given.get, range(len(self.fixed)), self.fixed))

    def batched(self) -> Call:
        call = copy.copy(self)
        call.batch_axes += 1
        return call

    @retraced
    def _once(self, operands: Sequence[Array], shape: Shape | None) -> np.ndarray:
        # Copies both ways: the function may write to its arguments, or reuse its result's memory.
        args, kwargs = self.arguments([np.array(operand)[()] for operand in operands])
        token = INNERMOST.set(None)  # the function is outside every transform
        try:
            result = self.function(*args, **kwargs)
        finally:
            INNERMOST.reset(token)
        if isinstance(result, Tensor):
            raise ConversionError(
                f"The primitive {self.name} uses a Tensor that is not one of its arguments, "
                "which its rule cannot differentiate. Pass that Tensor as an argument."
            )
        if result is None or isinstance(result, tuple | dict):
            raise TypeError(f"The primitive {self.name} must return one number or array.")
        if np.iscomplexobj(result) and self.dtype.kind != "c":
            raise UnsupportedError(
                f"The primitive {self.name} gave complex numbers for real arguments. Return the "
                "real part, or pass it a complex argument, as x + 0j."
            )
        result = np.array(as_array(result), self.dtype)
        if shape is not None and result.shape != shape:
            reason = (
                "slopes= is for elementwise functions; give vjp= instead"
                if self.elementwise
                else "under jit and vmap its shape cannot depend on its arguments' values"
            )
            raise ValueError(f"{self.name} returned shape {result.shape}, not {shape}: {reason}.")
        return result

    def evaluate(self, operands: Sequence[Array]) -> Array:
        if not self.elementwise:
            return self._once(operands, self.shape)[()]
        shape = broadcast_shape(*map(np.shape, operands))
        try:
            return self._once(operands, shape)[()]
        except (TypeError, ValueError):
            if not self.batch_axes:
                raise
        # The function takes one example at a time, as math.erf does.
        result = np.empty(shape, self.dtype)
        spread = np.broadcast_arrays(*operands)
        for index in np.ndindex(shape[: self.batch_axes]):
            result[index] = self._once([x[index] for x in spread], shape[self.batch_axes :])
        return result

    def infer(self, operands: Sequence[Node]) -> tuple[Shape, np.dtype]:
        if self.elementwise:
            return broadcast_shape(*[operand.shape for operand in operands]), self.dtype
        if self.shape is None:
            try:
                with np.errstate(all="ignore"):
                    self.shape = self._once([made_up(node) for node in operands], None).shape
            except (ArithmeticError, AssertionError, ValueError, RuntimeError) as error:
                raise UnknownValueError(
                    f"To learn its result's shape, {self.name} was called on made-up values, and "
                    f"raised {error!r}. Give ag.primitive the keyword shape=."
                ) from error
        return self.shape, self.dtype


def is_operand(leaf: object) -> bool:
    return hasattr(leaf, "__array__") and not isinstance(leaf, type | str)


def made_up(node: Node) -> Array:
    """A value that most functions accept: within (0, 1), and positive definite if square."""
    if node.value is not None and not isinstance(node.value, Tensor):
        return node.value
    sample = np.random.default_rng(0).uniform(0.25, 0.75, node.shape)
    if node.ndim >= 2 and node.shape[-1] == node.shape[-2]:
        sample = (sample + sample.mT) / (8 * max(node.shape[-1], 1)) + np.eye(node.shape[-1]) / 2
    return sample.astype(node.dtype)
