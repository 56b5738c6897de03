"""The record of one operation: how it evaluates, differentiates and batches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from autograd_core.graph.dispatch import HOOKS
from autograd_core.graph.node import NO_PARAMS, Node
from autograd_core.graph.tensor import PLAIN_TYPES, Tensor


class Send(Protocol):
    """Adds `g` to the cotangent of `operand`, or to the part of it that `key` slices out.

    `live` is False where the operand was discarded (g is zero there); None means all live.
    Without a key, both need only broadcast to the operand's shape.
    """

    def __call__(self, operand: Node, g: Any, live: Any, key: Any = None) -> None: ...


class Primitive:
    """An operation that is one node of the graph. Call it on arrays or Tensors.

    evaluate(*arrays, **params)      the NumPy computation
    infer(*nodes, **params)          the result's (shape, dtype)
    pullback(node, g, live, send)    passes the cotangent to each operand that has a trace
    batch(args, batched, **params)   the result for operands with an extra leading axis where
                                     `batched` says so; with None, `vmap` loops

    With `multiple`, the results of evaluate, infer and batch are tuples, and the pullback's
    `g` and `live` are dicts by position that hold only the results which were used.
    """

    # Whether the pullback accepts a cotangent that merely broadcasts to the result's shape.
    elementwise = False
    # Whether it is <, <=, > or >=, whose outcome at a tie says which branch the function took.
    is_inequality = False

    def __init__(
        self,
        name: str,
        evaluate: Any = None,
        infer: Any = None,
        pullback: Any = None,
        batch: Callable[..., Any] | None = None,
        multiple: bool = False,
    ) -> None:
        self.name = name
        self.evaluate = evaluate
        self.infer = infer
        self.pullback = pullback
        self.batch = batch
        self.multiple = multiple

    def __call__(self, *args: Any, **params: Any) -> Any:
        return self.apply(args, params or NO_PARAMS)

    def apply(self, args: Sequence[Any], params: dict[str, Any]) -> Any:
        """Record on the innermost trace among the operands, or evaluate if there is none."""
        innermost: Any = None
        for arg in args:
            if type(arg) in PLAIN_TYPES:
                continue
            if isinstance(arg, Tensor):
                trace: Any = arg.node.trace
                if innermost is None or trace.level > innermost.level:
                    innermost = trace
            elif isinstance(arg, (list, tuple)):  # it may hold Tensors
                stack = HOOKS.operand
                return self.apply([stack(x) if x is arg else x for x in args], params)
        if innermost is None:
            return self.evaluate(*args, **params)
        return innermost.record(self, args, params)

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"


INPUT = Primitive("input")
CONSTANT = Primitive("constant")
# Selects result number params["index"] of a primitive that has several.
RESULT = Primitive("result")
