"""Deciding whether a sweep's results can stand, or need the careful one in careful.py.

They cannot where they hold a NaN, or where several kinks met at a tie. With the values at hand
that is seen at once. Under a capture it is left to a node, which costs one look at the results
when it runs. The careful graph is not even built until it is needed.
"""

import cmath
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import reduce
from typing import Any

import numpy as np

from autograd_core.graph.node import Node
from autograd_core.graph.primitive import Primitive, Send
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import bare, constant
from autograd_core.ops.elementwise import Elementwise
from autograd_core.ops.layout import expand
from autograd_core.transforms.batching import run_batched
from autograd_core.transforms.capture import capture
from autograd_core.transforms.ties import SWITCHES, compound_ties

# Whether the careful results are wanted even before anything is known to be wrong.
SETTLING: ContextVar[bool] = ContextVar("settling", default=False)

# Whether the graph is for a program that hands a call to NumPy unless all that is `required` holds.
HAS_FALLBACK: ContextVar[bool] = ContextVar("has fallback", default=False)
_SMALL = 4096  # elements
# Known values settle most of the careful work, so this many lanes are quicker one by one.
_FEW_LANES = 16


def may_hold_nan(value: Any) -> bool:
    if type(value) is not np.ndarray:
        if not isinstance(value, Tensor):
            return cmath.isnan(value)
        if isinstance(value := bare(value), Tensor):
            return True
    # For a small array, a sum of squares is the quickest search that NumPy has.
    return cmath.isnan(np.vdot(value, value) if value.size < _SMALL else value.max())


def doubt_about(nodes: Sequence[Node], comparisons: Sequence[Node]) -> Any:
    """Whether there is a compound tie among `nodes`, or in a derivative that they use."""
    found = [node for node in nodes if node.primitive in _NOTABLE]
    if not found and not comparisons:
        return np.False_
    doubts = [node.inputs[0].value for node in found if node.primitive is recheck]
    switches = [node for node in found if node.primitive is not recheck]
    doubts += [np.any(at) for _, at in compound_ties([*switches, *comparisons], nodes)]
    doubts = [each for each in doubts if isinstance(each, Tensor) or each]
    return reduce(np.logical_or, doubts) if doubts else np.False_


def small_nodes(nodes: Sequence[Node]) -> int:
    """How many take NumPy next to no time, though they take as long to compile as any."""
    return sum(node.size < _SMALL for node in nodes)


class Redo:
    """The careful results, from the `count` plain ones and the operands that follow them.

    Its `size` is that of `small_nodes`, for the graph that it goes through.
    """

    def __init__(self, function: Callable[..., Sequence[Any]], count: int, size: int) -> None:
        self.function, self.count, self.size = function, count, size

    # A node's operands say all that it computes, so two captures of it compare equal.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Redo) and other.count == self.count

    def __hash__(self) -> int:
        return self.count

    def __repr__(self) -> str:
        return "careful"


class _Recheck(Primitive):
    def apply(self, args: Sequence[Any], params: dict[str, Any]) -> Any:
        watched = args[: 1 + params["redo"].count]
        if SETTLING.get() or not any(isinstance(bare(value), Tensor) for value in watched):
            return _settled(*args, **params)
        return super().apply(args, params)


def _settled(doubt: Any, *operands: Any, redo: Redo) -> tuple[Any, ...]:
    plain = operands[: redo.count]
    needed = isinstance(doubt, Tensor) or doubt or any(map(may_hold_nan, plain))
    return tuple(redo.function(*operands) if needed else plain)


def _pullback(node: Node, gs: dict[int, Any], lives: dict[int, Any], send: Send) -> None:
    """Through the plain results, since this sweep is rechecked in its turn."""
    for k, g in gs.items():
        if (plain := node.inputs[1 + k]).trace is not None:
            send(plain, g, lives[k])


def _batch(args: Sequence[Any], batched: Sequence[bool], redo: Redo) -> Any:
    size = args[batched.index(True)].shape[0]
    plain = [
        x if has else expand(x, (size, *x.shape))
        for x, has in zip(args[1 : 1 + redo.count], batched[1:], strict=False)
    ]
    flags = [True] * redo.count + list(batched[1 + redo.count :])

    def for_each(*operands: Any) -> list[Any]:
        """Operands that the lanes share stay known, and so does whatever they settle."""
        mapped = {k: x for k, x in enumerate(operands) if flags[k]}

        def one(*slices: Any) -> Sequence[Any]:
            own = dict(zip(mapped, slices, strict=True))
            return redo.function(*[own.get(k, x) for k, x in enumerate(operands)])

        if 0 < size <= _FEW_LANES and not any(isinstance(bare(x), Tensor) for x in operands):
            lanes = [one(*[x[lane] for x in mapped.values()]) for lane in range(size)]
            return [np.stack(each) for each in zip(*lanes, strict=True)]
        graph = capture(one, [(x.shape[1:], x.dtype) for x in mapped.values()])
        return run_batched(graph, list(mapped.values()), [True] * len(mapped))

    doubt = np.any(args[0]) if batched[0] else args[0]
    return recheck(
        doubt, *plain, *args[1 + redo.count :], redo=Redo(for_each, redo.count, redo.size)
    )


# recheck(doubt, *plain, doubt, *operands, redo) is `plain`, or what `redo` makes of it if there is
# a `doubt` or a NaN.
recheck: Primitive = _Recheck(
    "recheck",
    evaluate=_settled,
    infer=lambda doubt, *operands, redo: [(x.shape, x.dtype) for x in operands[: redo.count]],
    pullback=_pullback,
    batch=_batch,
    multiple=True,
    takes_complex=True,
)

_NOTABLE = {*SWITCHES, recheck}


def without_doubt(node: Node) -> list[Node]:
    """The node's operands, for points off the ties that a recheck among them was in doubt of."""
    operands = list(node.inputs)
    for k in (0, 1 + node.params["redo"].count) if node.primitive is recheck else ():
        operands[k] = constant(np.zeros(operands[k].shape, bool))
    return operands


class NanSeenError(Exception):
    """From a step that NumPy runs, to the program that it is part of."""


def _nan_checked(x: np.ndarray) -> np.ndarray:
    if np.isnan(x).any():
        raise NanSeenError
    return x


# x, whose NaN is reported here because it might not show in the program's results.
nan_checked = Elementwise(_nan_checked, name="nan_checked")


def _required(condition: np.ndarray) -> np.ndarray:
    if not np.all(condition):
        raise NanSeenError
    return condition


# A condition without which compiled code cannot vouch for its results, and NumPy runs the call.
required = Elementwise(_required, name="required")
