"""ag.primitive: an operation of the user's own, with one derivative rule."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd_core.graph.errors import UnsupportedError
from autograd_core.graph.node import Node
from autograd_core.graph.primitive import Live, Primitive, Send
from autograd_core.graph.snapshot import is_differentiable
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.tree import flatten, leaves_like
from autograd_core.guards.tracing import retraced
from autograd_core.numpy_api.labelled import (
    common_labels,
    labelled,
    pandas_labels,
    require_same_order,
)
from autograd_core.numpy_api.operands import operand
from autograd_core.ops.elementwise import align_batched, as_cotangent, mask
from autograd_core.ops.foreign import Call, is_operand
from autograd_core.ops.layout import send_unbroadcast
from autograd_core.transforms.linearity import applied
from autograd_core.transforms.python_numbers import PythonNumber
from autograd_core.transforms.recording import copy_out
from autograd_core.transforms.scan import scan
from autograd_core.typing import Array, ArrayLike, Function


class _Foreign(Primitive):
    """Runs the Call that is its one parameter. Unless it is elementwise, `vmap` loops over it."""

    def __init__(self, name: str, pullback: Function, elementwise: bool) -> None:
        super().__init__(
            name,
            lambda *operands, call: call.evaluate(operands),
            lambda *operands, call: call.infer(operands),
            pullback,
            self._batch_elementwise if elementwise else self._loop_over_batch,
            can_raise=True,
            takes_complex=True,
        )

    def _loop_over_batch(self, args: Sequence[Array], batched: Sequence[bool], call: Call) -> Array:
        def one(carry: None, rows: list[Array | None]) -> tuple[None, Array]:
            operands = [x if row is None else row for row, x in zip(rows, args, strict=True)]
            return None, self(*operands, call=call)

        mapped = tuple(x if has else None for x, has in zip(args, batched, strict=True))
        return scan(one, None, mapped)[1]

    def _batch_elementwise(
        self, args: Sequence[Array], batched: Sequence[bool], call: Call
    ) -> Array:
        return self(*align_batched(args, batched), call=call.batched())


def _applier(name: str, pullback: Function) -> Callable[[Call, tuple[tuple, dict]], Array]:
    """What records a Call, given the (args, kwargs) that it was made from."""
    foreign = {kind: _Foreign(name, pullback, elementwise=kind) for kind in (True, False)}

    def apply(call: Call, arguments: tuple[tuple, dict]) -> Array:
        leaves = flatten(arguments)[0]
        operands = [operand(leaves[position]) for position in call.positions]
        return foreign[call.elementwise](*operands, call=call)

    return apply


class _Rule:
    """A user's rule: its answers, checked, as a pullback."""

    def __init__(self, name: str, rule: Function, elementwise: bool) -> None:
        self.name, self.rule, self.elementwise = name, rule, elementwise
        self.title = f"The {'slopes' if elementwise else 'vjp'} rule of {name}"
        self.apply_opaque = _applier(f"{name}_rule", self._refuse)
        self.last_tested: dict[str, object] = {}
        # One function for each answer, and always the same one, so that equal calls compare equal.
        self.picking = functools.cache(lambda position: functools.partial(self._answer, position))

    def _refuse(self, *_: object) -> None:
        raise UnsupportedError(
            f"{self.title} cannot be differentiated in turn, which higher orders and forward mode "
            "need. Write it with supported NumPy functions and other primitives."
        )

    @retraced
    def _answers(self, leading: Sequence[Array], args: tuple, kwargs: dict) -> list[Array]:
        """What the rule says of each leaf of `args`."""
        answer = self.rule(*leading, *args, **kwargs)
        structure = flatten(args)[1]
        in_tuple = isinstance(answer, tuple) and len(answer) == 1 and is_operand(args[0])
        if len(args) == 1 and not in_tuple:
            answer = (answer,)
        if not isinstance(answer, tuple | list) or len(answer) != len(args):
            raise ValueError(
                f"{self.title} must return a tuple with one item for each of the "
                f"{len(args)} positional arguments, but returned {answer!r:.80}."
            )
        return leaves_like(structure, answer, f"{self.title}'s result", spread=True)

    def _required(self, answers: Sequence[Array | None], position: int) -> Array:
        if position >= len(answers):
            raise UnsupportedError(f"Pass {self.name} by position what is being differentiated.")
        if (answer := answers[position]) is None:
            raise UnsupportedError(
                f"{self.title} gave None for argument {position}, which is being differentiated. "
                "Return its derivative, or zeros if the result does not depend on it."
            )
        return operand(answer)

    def _answer(self, position: int, leading: Sequence[Array], args: tuple, kwargs: dict) -> Array:
        answers = self._answers(leading, args, kwargs)
        answer = self._required(answers, position)
        return np.broadcast_to(answer, np.shape(leading[0])) if self.elementwise else answer

    def _ask(self, node: Node, leading: Sequence[Array]) -> dict[int, Array]:
        """The rule's answer for each operand that is being differentiated."""
        call = node.params["call"]
        values = [each.value for each in node.inputs]
        wanted = [k for k, each in enumerate(node.inputs) if each.trace is not None]
        try:
            copies = [copy_out(value) for value in leading]
            answers = self._answers(copies, *call.arguments([copy_out(x) for x in values]))
        except (TypeError, ValueError):
            if not call.batch_axes and not any(isinstance(x, Tensor) for x in (*leading, *values)):
                raise
        else:
            return {k: self._required(answers, call.positions[k]) for k in wanted}
        # The rule takes only plain arrays or numbers. It can still run as an opaque operation.
        arguments: Any = (leading, *call.arguments(values)), {}
        found = {}
        for k in wanted:
            asking = Call(self.picking(call.positions[k]), arguments, node.dtype, call.elementwise)
            asking.name, asking.batch_axes = self.title, call.batch_axes
            asking.shape = node.shape if self.elementwise else node.inputs[k].shape
            found[k] = self.apply_opaque(asking, arguments)
        return found

    def by_slopes(self, node: Node, g: Array, live: Live, send: Send) -> None:
        for k, slope in self._ask(node, [node.value]).items():
            if slope.ndim > node.ndim or any(
                n not in (1, m) for n, m in zip(slope.shape[::-1], node.shape[::-1], strict=False)
            ):
                raise ValueError(
                    f"{self.title} gave shape {slope.shape} for a result of shape {node.shape}."
                )
            share = as_cotangent(g * slope, node.inputs[k].dtype)
            share = share if live is None else mask(live, share)
            send_unbroadcast(send, node.inputs[k], share, live, node.shape)

    def by_vjp(self, node: Node, g: Array, live: Live, send: Send) -> None:
        used = None if live is None else operand(np.any(live))
        wanted = [x for x in node.inputs if x.trace is not None]
        values = [x.value for x in node.inputs]
        shares = applied(
            lambda g: [*self._ask(node, [g, node.value]).values()],
            [g],
            values,
            self.title,
            self.last_tested,
            (node.params["call"], [x.trace is None for x in node.inputs]),
        )
        for argument, share in zip(wanted, shares, strict=True):
            if share.shape != argument.shape:
                raise ValueError(
                    f"{self.title} gave shape {share.shape} for an argument of shape "
                    f"{argument.shape}. Sum over the axes along which the argument was broadcast."
                )
            share = as_cotangent(copy_out(share), argument.dtype)
            send(argument, share if used is None else mask(used, share), used)


def _result_dtype(leaves: Sequence[ArrayLike]) -> np.dtype:
    dtypes = [operand(x).dtype for x in leaves if is_operand(x) and type(x) is not PythonNumber]
    return np.result_type(
        *[dtype for dtype in dtypes if is_differentiable(dtype)] or [np.dtype(float)]
    )


def primitive(
    fun: Function | None = None,
    *,
    slopes: Function | None = None,
    vjp: Function | None = None,
    shape: Function | None = None,
) -> Function:
    """Make `fun`, which sees only plain arrays, differentiable by one of two rules.

    slopes(out, *args)   for an elementwise function: d out / d arg
    vjp(g, out, *args)   for any other: g . d out / d arg, in the argument's shape

    With several positional arguments the rule returns a tuple, with None for those that are
    never differentiated. Keywords are passed on to it. A rule written in NumPy gives both
    modes and every order. With `vjp`, jit and vmap learn the result's shape from one call on
    made-up values, or from `shape(*args)`.

    >>> import scipy.special
    >>> @primitive(slopes=lambda w, x: np.exp(-w) / (1 + w))
    ... def lambertw(x):
    ...     return scipy.special.lambertw(x).real
    >>> ag.grad(ag.grad(lambertw))(0.0)
    np.float64(-2.0)
    """
    rule = slopes if vjp is None else vjp
    if not callable(rule) or (slopes is not None and vjp is not None):
        raise TypeError("ag.primitive takes exactly one rule, a function: slopes= or vjp=.")
    if fun is None:
        return functools.partial(primitive, slopes=slopes, vjp=vjp, shape=shape)
    elementwise = vjp is None
    name = getattr(fun, "__name__", type(fun).__name__)
    checked = _Rule(name, rule, elementwise)
    apply = _applier(name, checked.by_slopes if elementwise else checked.by_vjp)

    @functools.wraps(fun)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if elementwise:
            args = tuple(operand(arg) if isinstance(arg, list) else arg for arg in args)
        # An array keyword, such as a polynomial's coefficients, need not broadcast with the rest.
        has_table = any(is_operand(leaf) and np.ndim(leaf) for leaf in flatten(kwargs)[0])
        broadcasts = elementwise and not has_table
        require_same_order(leaves := flatten((args, kwargs))[0])
        call = Call(fun, (args, kwargs), _result_dtype(leaves), broadcasts)
        if shape is not None:
            call.shape = tuple(shape(*args, **kwargs))
        result = apply(call, (args, kwargs))
        named = tuple(arg for arg in args if elementwise and pandas_labels(arg))
        fits = any(arg.shape == result.shape for arg in named)
        return labelled(result, common_labels(named)) if fits else result

    wrapper.rule = rule  # type: ignore[attr-defined]
    return wrapper
