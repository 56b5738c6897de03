"""The elementwise family, and its members that select, convert and stop gradients.

"Discarded" is not "happens to be zero". A blanket 0 * inf = 0 would give cbrt(x)**3 the
finite, wrong slope 0 at x = 0. So a cotangent travels with a mask of the live elements,
and only the dead ones are forced to zero.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any

import numpy as np

from autograd_core.graph.dispatch import inner_ufunc
from autograd_core.graph.errors import UnsupportedError
from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import Live, Primitive, Send
from autograd_core.graph.snapshot import FLOAT64, NUMBER_KINDS
from autograd_core.ops.layout import reshape_to, send_unbroadcast, shape_of
from autograd_core.typing import Array, DType, Function

Rule = Callable[..., Any] | None

_value_of = attrgetter("value")


def type_of(node: Node) -> type | np.dtype:
    """What decides a node's part in type promotion: Python's numbers adapt to arrays."""
    kind = type(node.value)
    return kind if kind is float or kind is int else node.dtype


@lru_cache(maxsize=1024)
def broadcast_shape(*shapes: Shape) -> Shape:
    return np.broadcast_shapes(*shapes)


class Elementwise(Primitive):
    """An operation on broadcast operands, element by element.

    There is one rule for each operand: rule(g, out, *operands) is g times the slope. None,
    as a rule or from one, means no slope. A selection also says, for each operand,
    used(out, *operands): where the result came from it. The rest of it is discarded.
    """

    elementwise = True

    def __init__(
        self,
        function: Function,
        *rules: Rule,
        used: Sequence[Rule] = (),
        name: str | None = None,
        evaluate: Function | None = None,
        **traits: bool,
    ) -> None:
        function = inner_ufunc(function)
        name, evaluate = name or function.__name__, evaluate or function
        super().__init__(name, evaluate, self._infer, self._pull, self._batch, **traits)
        self.function = function
        self.rules = rules
        self.used = used
        self._differentiable = [(k, rule) for k, rule in enumerate(rules) if rule is not None]
        self._plain_pair: Any = len(rules) == 2 and all(rules) and not used and rules
        self._dtypes: dict[Any, np.dtype] = {}

    def _infer(self, *operands: Node, **params: object) -> tuple[Shape, np.dtype]:
        shape = operands[0].shape
        key: tuple[Any, ...] = tuple(params.values()) if params else ()
        for operand in operands:
            key += operand.dtype, type(operand.value)
            if operand.shape != shape:
                shape = broadcast_shape(shape, operand.shape)
        dtype = self._dtypes.get(key)
        if dtype is None:
            types = map(type_of, operands)
            samples = [kind(1) if isinstance(kind, type) else np.ones(1, kind) for kind in types]
            with np.errstate(all="ignore"):
                dtype = self._dtypes[key] = np.asarray(self.function(*samples, **params)).dtype
        return shape, dtype

    def _pull(self, node: Node, g: Array, live: Live, send: Send) -> None:
        operands = node.inputs
        if live is None and self._plain_pair and not node.params:
            x, y = operands
            if x.shape == y.shape and x.dtype is y.dtype is g.dtype is FLOAT64:
                # Nothing to mask, sum or convert: most of scalar code.
                by_x, by_y = self._plain_pair
                if x.trace and (share := by_x(g, node.value, x.value, y.value)) is not None:
                    send(x, share, None)
                if y.trace and (share := by_y(g, node.value, x.value, y.value)) is not None:
                    send(y, share, None)
                return
        arguments = g, node.value, *map(_value_of, operands)
        for position, rule in self._differentiable:
            operand = operands[position]
            if operand.trace is None:
                continue
            share = rule(*arguments, **node.params) if node.params else rule(*arguments)
            if share is None:
                continue
            reached = live
            if self.used and (used := self.used[position]):
                chosen = used(*arguments[1:])
                share = mask(chosen, share) if self is mask else where(chosen, share, 0)
                reached = chosen if live is None else chosen & live
            elif live is not None and share is not g:
                share = mask(live, share)
            if operand.dtype is not share.dtype:
                share = as_cotangent(share, operand.dtype)
            if operand.shape == node.shape:
                send(operand, share, reached)
            else:
                send_unbroadcast(send, operand, share, reached, node.shape)

    def _batch(self, args: Sequence[Array], batched: Sequence[bool], **params: object) -> Array:
        return self.apply(align_batched(args, batched), params)


def align_batched(args: Sequence[Array], batched: Sequence[bool]) -> list[Array]:
    """Pad the batched operands' shapes, so that broadcasting keeps the batch axis in front."""
    rank = max(len(shape_of(arg)) - has for arg, has in zip(args, batched, strict=True))
    return [
        reshape_to(arg, (arg.shape[0], *[1] * (rank + 1 - arg.ndim), *arg.shape[1:]))
        if has
        else arg
        for arg, has in zip(args, batched, strict=True)
    ]


def unchanged(
    g: Array, out: Array, x: Array, y: object = None, z: object = None, dtype: object = None
) -> Array:
    """The rule for a slope of one."""
    return g


def cast(value: Any, dtype: DType) -> Array:
    return value if getattr(value, "dtype", None) is dtype else _cast(value, np.dtype(dtype))


def _cast(value: Array, dtype: np.dtype) -> Array:
    if dtype.kind not in NUMBER_KINDS:
        raise UnsupportedError(f"A Tensor holds numbers, and cannot become {dtype}.")
    if dtype.kind not in "cb" and is_complex(value):
        raise UnsupportedError(
            f"Complex numbers would lose their imaginary part here, as {dtype}. Take .real first, "
            "or make complex the array that receives them."
        )
    return value if hasattr(value, "dtype") and value.dtype == dtype else astype(value, dtype=dtype)


def is_complex(value: Any) -> bool:
    return value.dtype.kind == "c" if hasattr(value, "dtype") else isinstance(value, complex)


def as_cotangent(g: Array, dtype: np.dtype) -> Array:
    """g for an operand of this dtype. A real one cannot move in the imaginary direction."""
    return cast(real(g) if g.dtype.kind == "c" != dtype.kind else g, dtype)


# For operations whose rules hold for complex numbers too.
general = partial(Elementwise, takes_complex=True)

real = general(np.real, unchanged)

astype = general(
    lambda x, dtype: np.asarray(x).astype(dtype)[()], unchanged, name="astype", passes_nan=True
)

identity = general(lambda x: np.asarray(x)[()], unchanged, name="identity")

stop_gradient = general(lambda x: np.asarray(x)[()], None, name="stop_gradient", passes_nan=True)

# also_known_as(x, cheaper) is x, for which the compiler may take the equal value `cheaper`.
also_known_as = general(
    lambda x, cheaper: np.asarray(x)[()], unchanged, None, name="identity", passes_nan=True
)


def _choose(condition: Array, x: Array, y: Array | int) -> Array:
    return np.where(condition, x, y)[()]


# The condition must be boolean.
where = general(
    _choose,
    None,
    unchanged,
    unchanged,
    used=(
        None,
        lambda out, condition, x, y: cast(condition, bool),
        lambda out, condition, x, y: np.logical_not(condition),
    ),
    name="where",
    passes_nan=True,
)

# where(live, x, 0) for an x whose dead elements are, or will be, multiplied by zero. It can
# therefore only remove NaNs, which lets the compiler leave it out until one appears.
mask = general(
    lambda live, x: _choose(live, x, 0),
    None,
    unchanged,
    used=(None, lambda out, live, x: live),
    name="mask",
    passes_nan=True,
)
