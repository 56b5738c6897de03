"""A user's function, as a solver takes it: on values, or as a graph of all that it closes over."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, lru_cache, wraps
from itertools import count, pairwise
from types import MethodType

import numpy as np

from autograd_core.graph.errors import UnknownValueError
from autograd_core.graph.node import Node
from autograd_core.graph.primitive import CONSTANT
from autograd_core.graph.tensor import PLAIN_TYPES, Tensor, handle
from autograd_core.graph.trace import PLAIN, bare, comparing
from autograd_core.graph.tree import flatten, tree_map
from autograd_core.guards.tracing import retraced, untraced
from autograd_core.ops.arithmetic import power
from autograd_core.ops.complex import from_parts
from autograd_core.ops.elementwise import cast, is_complex
from autograd_core.ops.foreign import Call
from autograd_core.ops.slicing import take_slice
from autograd_core.scipy._overriding import holds_tensor
from autograd_core.transforms.batching import run_batched
from autograd_core.transforms.bodies import purely
from autograd_core.transforms.capture import (
    Graph,
    Kind,
    capture,
    kinds_of,
    new_input,
    split,
    with_subgraphs,
)
from autograd_core.transforms.faults import holds
from autograd_core.transforms.implicit import of_some
from autograd_core.transforms.recording import Recording
from autograd_core.typing import Array, ArrayLike, Function, P, R

REAL = np.dtype(float)
# How many graphs keep their compiled code.
MOST_KEPT = 128
# With arrays no larger than this, Python's work around a call outweighs careful machine code.
_SMALL = 10_000


class TensorSeenError(Exception):
    """Ends a run of SciPy's solver that has turned out to need derivatives."""


class Values:
    """Runs a SciPy solver on the values of any Tensors, and notes whether it met one."""

    def __init__(self, stops: bool = False) -> None:
        self.stops, self.met_tensor = stops, False

    def of(self, tree: R) -> R:
        if type(tree) in PLAIN_TYPES or not holds_tensor(*flatten(tree)[0]):
            return tree
        return tree_map(self._value, tree)

    def _value(self, leaf: object) -> object:
        if not isinstance(leaf, Tensor):
            return leaf
        if not PLAIN.owns(leaf):
            self._meet()
        return leaf.value.copy()

    def _meet(self) -> None:
        self.met_tensor = True
        if self.stops:
            raise TensorSeenError

    def returning(self, function: R) -> R:
        """A function, or each of a list, with values as its results. Anything else is kept."""
        if isinstance(function, list | tuple):
            return list(map(self.returning, function))  # type: ignore[return-value]
        if not callable(function):
            return function
        observed = retraced(function)

        @wraps(function)
        def on_values(*args: object, **options: object) -> object:
            with comparing() as compared:
                result = observed(*args, **options)
            if compared:  # a Tensor may have chosen a plain result
                self._meet()
            return self.of(result)

        return on_values  # type: ignore[return-value]

    def run(self, solver: Callable[P, R], *args: P.args, **options: P.kwargs) -> R:
        args, options = self.of((args, options))
        return untraced(solver)(*args, **options)


def compared_in(made: Sequence[Node]) -> list[Tensor]:
    """The Tensors behind what `comparing` gathered, which may bear on a result without a slope."""
    return [handle(x) for x in dict.fromkeys(x for each in made for x in each.inputs) if x.trace]


def _outline(graph: Graph) -> Hashable:
    """What is equal for two graphs of one computation."""
    numbers = {node: k for k, node in enumerate(dict.fromkeys([*graph.inputs, *graph.nodes]))}

    def setting(value: Hashable) -> Hashable:
        if isinstance(value, Call):  # its rule may read what has changed since an earlier capture
            return object()
        return _outline(value) if isinstance(value, Graph) else value

    def line(node: Node) -> tuple:
        params = map(setting, node.params.values())
        value = node.primitive is CONSTANT and (type(node.value), np.array(node.value).tobytes())
        operands = tuple([numbers[x] for x in node.inputs])
        return node.primitive, node.shape, node.dtype, operands, value, tuple(params)

    return tuple(map(line, numbers)), tuple([numbers[node] for node in graph.outputs])


class Routine:
    """A graph with one result, which equals any other of the same computation."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.shape, self.dtype = graph.outputs[0].shape, graph.outputs[0].dtype

    @property
    def kinds(self) -> list[Kind]:
        return kinds_of(self.graph.inputs)

    @cached_property
    def _outline(self) -> Hashable:
        return _outline(self.graph)

    @cached_property
    def _hash(self) -> int:
        return hash(self._outline)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Routine) and self._outline == other._outline

    def __call__(self, *args: Array) -> Array:
        return self.graph.typed(self.graph.run(args))[0]

    def given(self, *operands: Array, is_long: bool = False) -> Callable[..., np.ndarray]:
        """The function of the first arguments, for plain arrays.

        It is compiled once that has paid, over all equal routines, or at once if it `is_long`.
        """
        program, calls, patience = _kept(self)
        kinds, fixed_kinds = split(self.kinds, len(self.kinds) - len(operands))
        fixed = _laid_out(operands, fixed_kinds)

        def run(*args: np.ndarray) -> np.ndarray:
            arrays = [*_laid_out(args, kinds), *fixed]
            if is_long or next(calls) > patience:
                return program()(*arrays)[0]
            with np.errstate(all="ignore"):
                return np.array(self(*[x[()] for x in arrays]))[()]

        return run


def _laid_out(values: Sequence[Array], kinds: Sequence[Kind]) -> list[np.ndarray]:
    """The values as compiled code trusts them to be."""
    pairs = zip(values, kinds, strict=True)
    return [np.asarray(x, dtype, "C").reshape(shape) for x, (shape, dtype) in pairs]


@lru_cache(maxsize=MOST_KEPT)
def _kept(routine: Routine) -> tuple[Callable[[], Function], count, float]:
    from autograd_core.compiler.program import Program, break_even  # slow to import

    is_small = all(node.size <= _SMALL for node in with_subgraphs(routine.graph.nodes))

    @lru_cache(maxsize=1)
    @untraced
    def program() -> Function:
        strides = [np.empty(*kind).strides for kind in routine.kinds]
        return Program(routine.graph, strides, hasty=is_small).run

    return program, count(), break_even(routine.graph)


def routine_of(function: Callable[..., Array], *kinds: Kind) -> Routine:
    """The graph of one of this package's own functions. Equal objects share that of a method."""
    if isinstance(function, MethodType):
        return _routine_of(function.__func__, (function.__self__,), kinds)
    return _routine_of(function, (), kinds)


@lru_cache(maxsize=MOST_KEPT)
def _routine_of(function: Function, bound: tuple[Hashable, ...], kinds: Sequence[Kind]) -> Routine:
    return Routine(untraced(capture)(lambda *args: [function(*bound, *args)], kinds))


class Caller:
    """Calls this package's own methods as routines, on plain arrays and then on the parameters."""

    def __init__(self, parameters: Sequence[np.ndarray]) -> None:
        self._parameters = parameters
        self._given: dict[tuple, Function] = {}

    def __call__(self, method: Function, *args: ArrayLike) -> np.ndarray:
        if (key := (method.__name__, np.shape(args[0]))) not in self._given:
            routine = routine_of(method, *kinds_of([*map(np.asarray, args), *self._parameters]))
            self._given[key] = routine.given(*self._parameters)
        return self._given[key](*args)


def _with_numbers_as_input(graph: Graph) -> tuple[Graph, np.ndarray]:
    """The graph with its float64 constants in a last input, so that its code serves any others."""
    uses = [
        (node, k)
        for node in graph.nodes
        for k, x in enumerate(node.inputs)
        if x.primitive is CONSTANT and x.dtype == node.dtype == REAL and node.primitive is not power
    ]
    numbers = new_input((len(uses),), REAL)
    values = np.array([node.inputs[k].value for node, k in uses], REAL)
    for position, (node, k) in enumerate(uses):
        number = Node(take_slice, (numbers,), {"key": (position,)}, (), REAL, None, node.trace)
        number.serial, numbers.serial = -1, -2  # before all their users
        node.inputs = (*node.inputs[:k], number, *node.inputs[k + 1 :])
    return Graph([*graph.inputs, numbers], graph.outputs), values


def captured(
    function: Callable[..., list[Array]], kinds: Sequence[Kind], roots: Sequence[object]
) -> tuple[Graph, list[Array]]:
    """The graph of a function that reads from `roots`, and the real values of its further inputs.

    Raises a TypeError if one graph cannot stand for all its calls.
    """
    whole = capture(lambda *args: purely(function, args, roots, "A solver's function"), kinds)
    graph, operands = whole.closed()
    graph, numbers = _with_numbers_as_input(graph)
    operands.append(numbers)
    flags = [False] * len(kinds) + list(map(is_complex, operands))
    if not any(flags):
        return graph, operands

    def on_pairs(*args: Array) -> list[Array]:
        return graph.run(
            [from_parts(*x) if flag else x for x, flag in zip(args, flags, strict=True)]
        )

    operands = [np.stack([x.real, x.imag]) if is_complex(x) else x for x in operands]
    return capture(on_pairs, [*kinds, *kinds_of(operands)]), operands


def recorded(function: Callable[[Array], Array], x: np.ndarray) -> tuple[Routine, list[Array]]:
    """Like `captured`, but for the branches that the function takes at x."""
    recording = Recording(function, [x])
    graph, operands = Graph(recording.inputs, recording.outputs).closed()
    return Routine(graph), operands


def pushed(
    function: Function, args: Sequence[Array], moved: Sequence[int], directions: Sequence[Array]
) -> tuple[Array, Array]:
    """The function's value, and its derivative along each row of the directions."""
    recording = Recording(of_some(function, args, moved), [args[k] for k in moved])
    linear = recording.transposed()
    row = capture(lambda *tangents: linear.pull(tangents), kinds_of(recording.inputs))
    return recording.value(), run_batched(row, directions, [True] * len(directions))[0]


def traced_among(operands: Sequence[Array]) -> tuple[int, ...]:
    """The positions of those that a derivative may be taken in."""
    return tuple(k for k, x in enumerate(operands) if isinstance(x, Tensor) and x.dtype.kind == "f")


def unpacked(flat: Array, kinds: Sequence[Kind]) -> list[Array]:
    """The last axis of `flat`, cut into arrays of these kinds."""
    ends = np.cumsum([0, *[math.prod(shape) for shape, _ in kinds]]).tolist()
    return [
        cast(flat[..., start:end].reshape(flat.shape[:-1] + shape), dtype)[()]
        for (start, end), (shape, dtype) in zip(pairwise(ends), kinds, strict=True)
    ]


def are_known(*values: object) -> bool:
    """Whether the values are at hand, as they are not under `jit` and `vmap`."""
    return not any(isinstance(bare(leaf), Tensor) for leaf in flatten(values)[0])


def succeeded(x: Array) -> Array:
    """The solution `x` of a capture. If it turns out to be NaN, the plain function runs instead."""
    holds(~np.isnan(x))
    return x


class PartialResult:
    """The fields of a solver's result that a capture can give. Reading another ends the capture."""

    def __init__(self, advice: str = "", **fields: object) -> None:
        vars(self).update(fields, success=True, _advice=advice)

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        raise UnknownValueError(
            f"Under jit and vmap, a solver's `{name}` is unknown. {self._advice}"
        )

    def __getitem__(self, name: str) -> object:
        return getattr(self, name)
