"""A short cut for operators in scalar code: `Trace.record` in two thirds of its time."""

from autograd_core.graph.dispatch import HOOKS
from autograd_core.graph.node import NO_PARAMS, Node
from autograd_core.graph.primitive import Primitive
from autograd_core.graph.snapshot import FLOAT64
from autograd_core.graph.tensor import ArrayTensor, Tensor
from autograd_core.graph.trace import Trace, constant
from autograd_core.typing import Array, ArrayLike

_new = object.__new__


def record_pair(
    trace: Trace,
    primitive: Primitive,
    first: Node | ArrayLike,
    second: Node | ArrayLike,
    scalar: type[Tensor] = Tensor,
) -> Array:
    """The trace must be `direct`, and each operand a node of it or plain data."""
    x = first if type(first) is Node else constant(first)
    y = second if type(second) is Node else constant(second)
    value = primitive.evaluate(x.value, y.value)
    dtype = value.dtype
    if dtype is not FLOAT64 and not primitive.has_slope(dtype):
        if primitive.may_tie:
            trace.note_tie(primitive, (x, y), value)
        else:
            trace.note_choice(primitive, (x, y), value)
        return value
    result = _new(ArrayTensor if (shape := value.shape) else scalar)
    result.node = Node(primitive, (x, y), NO_PARAMS, shape, dtype, value, trace)
    return result


HOOKS.record_pair = record_pair
