"""Running a function on a new trace, and the linear maps that its graph then gives."""

from collections.abc import Iterable, Sequence
from functools import partial
from numbers import Complex
from typing import Any

import numpy as np

from autograd_core.graph.dispatch import HOOKS
from autograd_core.graph.node import Node, walk
from autograd_core.graph.snapshot import as_array
from autograd_core.graph.tensor import Tensor, handle
from autograd_core.graph.trace import PLAIN, Trace, bare, trace_of
from autograd_core.graph.tree import flatten, tree_map, unflatten
from autograd_core.guards.tracing import untraced
from autograd_core.numpy_api.labelled import Labelled, labelled, pandas_labels
from autograd_core.numpy_api.operands import operand
from autograd_core.ops.elementwise import as_cotangent, identity
from autograd_core.ops.layout import expand
from autograd_core.transforms.capture import COMPILING, Graph
from autograd_core.transforms.careful import rechecked
from autograd_core.transforms.derived import derived, may_derive, require_independent
from autograd_core.transforms.limits import with_limits
from autograd_core.transforms.linearity import transposing
from autograd_core.transforms.python_numbers import PythonFloat, python_number, python_type, varied
from autograd_core.transforms.recheck import doubt_about, may_hold_nan
from autograd_core.transforms.stationary import zero_lengths
from autograd_core.transforms.swallowing import unswallowed
from autograd_core.transforms.sweep import Cotangent, sweep
from autograd_core.transforms.ties import SWITCHES
from autograd_core.typing import Argnums, Array, ArrayLike, Function, Tree

_ONE_POSITION = (int, np.integer)


def copy_out(value: ArrayLike) -> Any:
    """`value` as the caller's own: a fresh array, a NumPy scalar, or an enclosing Tensor."""
    if type(value) is np.ndarray and value.ndim:
        return value.copy()
    if issubclass(type(value), np.generic):
        return value
    if isinstance(value, Tensor):
        return handle(value.node)
    return np.array(as_array(value), order="C")[()]


def array_if_numbers(value: Tree) -> Tree:
    """A list of numbers as an array, for where separate numbers would make no sense."""
    return operand(value) if isinstance(value, list) and _only_numbers(value) else value


def _only_numbers(value: object) -> bool:
    if isinstance(value, list):
        return bool(value) and all(map(_only_numbers, value))
    return isinstance(value, Complex) or (isinstance(value, Tensor) and not value.shape)


def require_real(nodes: Iterable[Node], complaint: str) -> None:
    for node in nodes:
        if node.dtype.kind == "c":
            raise TypeError(complaint)


def require_holomorphic(recording: "Recording") -> None:
    if any(node.dtype.kind != "c" for node in (*recording.inputs, *recording.outputs)):
        raise TypeError("holomorphic=True needs complex arguments and a complex result.")


def zeros_for(node: Node) -> Array:
    return expand(node.dtype.type(0), node.shape)


def _value_of(tensor: Tensor) -> Any:
    return labelled(copy_out(tensor.node.value), pandas_labels(tensor))


def in_full(cotangent: Cotangent | None, like: Node) -> tuple[Array, Array]:
    """A cotangent and its mask as two whole arrays, which a loop or a branch can pass on."""
    g, live = cotangent or (like.dtype.type(0), np.False_)
    return expand(g, like.shape), expand(np.True_ if live is None else live, like.shape)


def _on_leaves(function: Function, args: Sequence[Tree], has_aux: bool, *xs: Tensor) -> list[Array]:
    """The leaves of the result, for Tensors that pass for the leaves of `args`."""
    leaves, structure = flatten(tuple(args))
    alike = [
        python_number(x.node, PythonFloat)
        if python_type(leaf) in (float, int)
        else labelled(x, pandas_labels(leaf))
        for x, leaf in zip(xs, leaves, strict=True)
    ]
    result = function(*unflatten(structure, alike))
    return flatten(result[0] if has_aux else result)[0]


class Recording:
    """The graph of `function(*args)`, with every leaf of `args` as an input."""

    # Zeros that join every result, to make its derivative NaN where it would be wrong.
    guards: Sequence[Any] = ()
    is_linear = False  # whether it is the `transposed` one of another
    reached_all = False  # whether the latest sweep showed that the result uses every input
    compared: list[tuple[Node, ...]]

    def __init__(
        self, function: Function, args: Sequence[Tree], has_aux: bool = False, is_part: bool = False
    ):
        """The ties in a function that `is_part` of a graph are left to the recording of that."""
        leaves, self.input_structure = flatten(tuple(args))
        stored = may_derive(self.input_structure) and derived(self.input_structure, leaves)
        with Trace() as trace:
            tensors = [varied(trace, leaf) for leaf in leaves]
            self.input_labels = Labelled in map(type, tensors) and [*map(pandas_labels, leaves)]
            self.compared = trace.compared = []
            self.inputs = [tensor.node for tensor in tensors]
            result = unswallowed(function, unflatten(self.input_structure, tensors), False)
            if has_aux:
                if not isinstance(result, tuple | list) or len(result) != 2:
                    raise TypeError("With has_aux=True the function must return (output, aux).")
                result, aux = result
                self.aux = tree_map(
                    lambda x: _value_of(x) if trace.owns(x) or PLAIN.owns(x) else x, aux
                )
            leaves, self.output_structure = flatten(result)
            self.output_labels = list(map(pandas_labels, leaves))
            # `outputs` may be replaced by nodes that also read the function beside a tie.
            self.outputs = self.returned = [trace.output(leaf) for leaf in leaves]
            if stored:
                used = set(walk(self.outputs))
                require_independent(name for k, name in stored.items() if self.inputs[k] in used)
            if not is_part and (trace.comparisons or trace.has_bundles):
                again = partial(_on_leaves, function, args, has_aux)
                self.outputs = with_limits(
                    trace, self.outputs, trace.comparisons[:], self.inputs, again
                )
            if COMPILING.get() and not trace.comparisons:
                self._reroll()
        # Taken from the trace, which they refer to, so that the graph has no cycle.
        self.comparisons, trace.comparisons, trace.compared = trace.comparisons, [], None
        self.solver = trace.solver

    @untraced
    def _reroll(self) -> None:
        """Kinks stay unrolled until they are differentiated, as a tie may span several steps."""
        if all(isinstance(bare(node.value), Tensor) for node in self.outputs):
            nodes = walk(self.outputs, constants=False)
            if SWITCHES.isdisjoint([x.primitive for x in nodes]):
                self.outputs = self.returned = HOOKS.rerolled(self.outputs, nodes)

    def value(self) -> Any:
        return self.like_result(node.value for node in self.outputs)

    def like_result(self, leaves: Iterable[Any]) -> Any:
        """Copies of the leaves, in the containers and with the labels of the function's result."""
        copies = map(labelled, map(copy_out, leaves), self.output_labels)
        return unflatten(self.output_structure, copies)

    def gradients(self, leaves: Iterable[Array]) -> Iterable[Array]:
        """Copies of the leaves, with the labels of the function's arguments."""
        copies = map(copy_out, leaves)
        return map(labelled, copies, self.input_labels) if self.input_labels else copies

    def pull_live(
        self, cotangents: Sequence[Cotangent | None], final: bool = False
    ) -> list[Cotangent | None]:
        """The inputs' cotangents with their masks; None stands for one that is wholly dead.

        Unless they are `final`, a NaN in them is left for the caller to look into.
        """
        seeds = [
            (node, *cotangent)
            for node, cotangent in zip(self.outputs, cotangents, strict=True)
            if node.trace is not None and cotangent is not None
        ]
        nodes = walk([seed[0] for seed in seeds], constants=False)
        reached = sweep(seeds, nodes=nodes)
        self.reached_all = len(reached) == len(self.inputs) and self.outputs is self.returned
        doubt = doubt_about(nodes, self.comparisons)
        has_nan = final and any(may_hold_nan(g) for g, _ in reached.values())
        if has_nan or (reached and doubt is not np.False_):
            if doubt is not np.False_:  # an inner recheck may read what its plain results do not
                for node in set(self.inputs).intersection(nodes):
                    reached.setdefault(node, (zeros_for(node), np.array(False)))
            plain = {node: reached[node][0] for node in self.inputs if node in reached}
            for node, g in rechecked(seeds, self.comparisons, doubt, plain, self.is_linear).items():
                live = reached[node][1]
                revived = doubt & ~np.isnan(bare(node.value))  # a NaN is at no tie
                reached[node] = g, None if live is None else live | revived
        return [reached.get(node) for node in self.inputs]

    def pull(
        self, cotangents: Sequence[Array | None], sparse: bool = False, final: bool = True
    ) -> list[Array]:
        """v . J, from one cotangent (or None) for each output leaf.

        With `sparse`, the zeros of v discard their outputs, as those of a basis vector should.
        """
        pulled = self.pull_live(
            [None if g is None else (g, g != 0 if sparse else None) for g in cotangents], final
        )
        results = [
            zeros_for(node) if cotangent is None else cotangent[0]
            for node, cotangent in zip(self.inputs, pulled, strict=True)
        ]
        for zero in self.guards:
            results = [g + as_cotangent(zero, g.dtype) for g in results]
        return results

    def transposed(self) -> "Recording":
        """The recording of `pull`. Since that is linear, its own `pull` is J . v: forward mode."""
        with transposing(True):
            linear = Recording(lambda *gs: self.pull(gs), list(map(zeros_for, self.outputs)))
        linear.is_linear = True
        if any(isinstance(node.value, Tensor) for node in self.outputs):
            linear.guards = zero_lengths(linear.outputs)
        return linear


def pull_through(
    body: Graph,
    args: Sequence[Array],
    wanted: Sequence[int],
    seeds: Sequence[Cotangent | None],
    saved: dict[Node, Array] | None = None,
) -> list[Cotangent | None]:
    """Run `body` again, and pull `seeds` back to the arguments at `wanted`, masks included.

    `saved` has the values of some nodes, which leaves their computation unused.
    """

    def run(*values: Tensor) -> list[Array]:
        def with_saved_value(node: Node, operands: list[Array]) -> Array:
            result = node.primitive.apply(operands, node.params)
            if not saved or node not in saved:
                return result
            if not trace_of(values[0]).owns(result):
                return saved[node]
            result.node.value = saved[node]
            return result

        # Rules leave out the masks of leaves, but there is more graph behind these.
        given = dict(zip(wanted, map(identity, values), strict=True))
        return body.run([given.get(k, arg) for k, arg in enumerate(args)], with_saved_value)

    return Recording(run, [args[position] for position in wanted], is_part=True).pull_live(seeds)


def argnums_partial(
    function: Function, argnums: Argnums, args: Sequence[object], kwargs: dict[str, object]
) -> tuple[Function, list[Any]]:
    """`function` as one of only the arguments at `argnums`, and those arguments."""
    if type(argnums) is int and argnums == 0 and args:  # a short cut for most calls
        return lambda x: function(x, *args[1:], **kwargs), [args[0]]
    chosen = [argnums] if isinstance(argnums, _ONE_POSITION) else argnums
    try:
        positions = [range(len(args))[position] for position in chosen]
    except IndexError:
        raise TypeError(f"{argnums=}, but the call has {len(args)} positional arguments.") from None
    if len(set(positions)) < len(positions):
        raise ValueError(f"{argnums=} names an argument twice.")

    def of_chosen(*values: object) -> Tree:
        full = list(args)
        for position, value in zip(positions, values, strict=True):
            full[position] = value
        return function(*full, **kwargs)

    return of_chosen, [args[position] for position in positions]


def by_argnums(recording: Recording, argnums: Argnums, leaves: Iterable[Array]) -> Any:
    """One result for each input leaf, arranged like the argument or arguments at `argnums`."""
    arranged = unflatten(recording.input_structure, leaves)
    return arranged[0] if isinstance(argnums, _ONE_POSITION) else arranged
