"""The record of one operation: how it evaluates, differentiates and batches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeAlias

import numpy as np

from autograd_core.graph.dispatch import HOOKS
from autograd_core.graph.errors import UnsupportedError
from autograd_core.graph.node import NO_PARAMS, Node, Params
from autograd_core.graph.snapshot import is_differentiable
from autograd_core.graph.tensor import PLAIN_TYPES, Tensor
from autograd_core.typing import Array, Function

if TYPE_CHECKING:
    from autograd_core.graph.trace import Trace

# Which elements of a cotangent were not discarded, as booleans that broadcast to it; None for all.
Live: TypeAlias = Array | None
# The elements that a basic index takes: for each axis a range, or an index that drops the axis.
Key: TypeAlias = tuple[int | range, ...]


class Send(Protocol):
    """Adds `g` to the cotangent of `operand`, or to the part of it that `key` slices out.

    `g` is zero wherever `live` is False. Without a key, both need only broadcast to the
    operand's shape.
    """

    def __call__(self, operand: Node, g: Array, live: Live, key: Key | None = None) -> None: ...


# Code that may never run is captured with the operations on outer Tensors that it contains, which
# would otherwise be recorded outside it. This gives the capture that takes one, if any does.
CLAIMANT: ContextVar[Callable[[Primitive, Params], Trace | None] | None] = ContextVar(
    "claimant", default=None
)


def _no_rule(*args: object, **params: object) -> None:
    raise UnsupportedError("This operation lacks a rule that the transform needs.")


@dataclass(eq=False, repr=False)
class Primitive:
    """An operation that is one node of the graph. Call it on arrays or Tensors.

    evaluate(*arrays, **params)      the NumPy computation
    infer(*nodes, **params)          the result's (shape, dtype)
    pullback(node, g, live, send)    passes the cotangent to each operand that has a trace
    batch(args, batched, **params)   the result for operands with an extra leading axis where
                                     `batched` says so

    With `multiple`, the results of evaluate, infer and batch are tuples, and the pullback's
    `g` and `live` are dicts by position that hold only the results which were used.

    The other fields are all that later passes need to know of it.
    """

    name: str
    evaluate: Function = _no_rule
    infer: Function = _no_rule
    pullback: Callable[..., None] = _no_rule
    batch: Function = _no_rule
    _: KW_ONLY
    multiple: bool = False
    # Its result is NaN wherever a NaN operand has any bearing on it.
    passes_nan: bool = False
    # It only picks or rearranges elements, and so costs next to nothing.
    moves: bool = False
    # It combines the elements along params["axes"].
    reduces: bool = False
    # It works on each matrix of a stack by itself.
    on_matrices: bool = False
    # It is elementwise, yet slower to compute again than to read back from memory.
    is_costly: bool = False
    # It raises for some values, and so is never dead code.
    can_raise: bool = False
    # It may run for ever, for some values.
    may_not_end: bool = False
    # It is <, <=, > or >=, whose outcome at a tie says which branch the function took.
    is_inequality: bool = False
    # It is that, or a user's == or !=. A trace notes those that may be at a tie.
    may_tie: bool = False
    # Its pullback is right for complex numbers (see ops/complex.py). `moves` implies this.
    takes_complex: bool = False
    # The same result from other operations, which the compiler puts in its place.
    written_out: Function | None = field(default=None, init=False)

    # Whether the pullback accepts a cotangent that merely broadcasts to the result's shape.
    elementwise: ClassVar[bool] = False

    def __call__(self, *args: Any, **params: Any) -> Any:
        return self.apply(args, params or NO_PARAMS)

    def apply(self, args: Sequence[Any], params: Params) -> Any:
        """Record on the innermost trace among the operands, or evaluate if there is none."""
        innermost: Trace | None = None
        for arg in args:
            if type(arg) in PLAIN_TYPES:
                continue
            if isinstance(arg, Tensor):
                trace: Trace = arg.node.trace  # type: ignore[assignment]
                if trace.finished:
                    return self.apply([HOOKS.current(x) for x in args], params)
                if innermost is None or trace.level > innermost.level:
                    innermost = trace
            elif isinstance(arg, (list, tuple)):  # it may hold Tensors
                stack = HOOKS.operand
                return self.apply([stack(x) if x is arg else x for x in args], params)
            elif type(arg) is complex:  # `1j * np.float64(1)` would be Python's, with no dtype
                number = np.result_type(arg, *[getattr(x, "dtype", 0) for x in args]).type(arg)
                return self.apply([number if x is arg else x for x in args], params)
        if innermost is None:
            return self.evaluate(*args, **params) if params else self.evaluate(*args)
        if not innermost.direct and (claimant := CLAIMANT.get()):
            capture = claimant(self, params)
            innermost = capture if capture and capture.level > innermost.level else innermost
        return innermost.record(self, args, params)

    def has_slope(self, dtype: np.dtype) -> bool:
        """Whether a value of this dtype is differentiated. Raises if that lacks a rule."""
        if dtype.kind == "c" and not (self.takes_complex or self.moves):
            raise UnsupportedError(
                f"{self.name} is not supported on complex Tensors. Apply it to the real and "
                "imaginary parts, or give it a rule with ag.primitive."
            )
        return is_differentiable(dtype)

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"


INPUT = Primitive("input")
CONSTANT = Primitive("constant")
# Selects result number params["index"] of a primitive that has several.
RESULT = Primitive("result", moves=True)
