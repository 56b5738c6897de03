"""What is drawn, explained or searched: the graph behind a Tensor or a function's result."""

import inspect
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from autograd_core.drawing.provenance import LIBRARIES, Provenance
from autograd_core.drawing.types import Target, Variable
from autograd_core.drawing.typography import symbol
from autograd_core.graph.naming import name, name_of
from autograd_core.graph.node import Node, walk
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import TAPE
from autograd_core.graph.tree import flatten, parts, unflatten
from autograd_core.transforms.recording import argnums_partial
from autograd_core.transforms.sweep import sweep
from autograd_core.typing import Argnums, Array, Function, Tree

_LONGEST_TITLE = 6


def plain(value: Any) -> Any:
    """A node's value or cotangent as NumPy's own, whatever transforms are running."""
    return value.value if isinstance(value, Tensor) else value


def cotangents(outputs: Sequence[Node], nodes: list[Node]) -> dict[Node, Array]:
    """The derivative of the outputs' sum by each node that it reaches. No `.grad` changes."""
    found: dict[Node, Array] = {}
    seeds = [(node, node.dtype.type(1), None) for node in outputs if node.trace is not None]
    sweep(seeds, found.__setitem__, nodes)
    return found


@dataclass
class Subject:
    """A graph. `names` stand in for those that nodes lack; `title` is the function's name.

    `transforms` spells those that wrap the function, as "hessian({})" does.
    """

    outputs: list[Node]
    title: str = "y"
    transforms: str = "{}"
    names: dict[Node, str] = field(default_factory=dict)
    arguments: list[Tensor] = field(default_factory=list)
    provenance: Provenance = field(default_factory=Provenance)

    @cached_property
    def nodes(self) -> list[Node]:
        return walk(self.outputs)

    @cached_property
    def cotangents(self) -> dict[Node, Array]:
        return cotangents(self.outputs, self.nodes)

    @property
    def is_derivative(self) -> bool:
        """Whether the result is itself a derivative, as that of `ag.grad(f)` is."""
        return self.provenance.differentiated is not None

    def gradient(self, node: Node) -> np.ndarray:
        g = plain(self.cotangents.get(node, node.dtype.type(0)))
        return np.broadcast_to(g, node.shape) if node.shape else g

    def name(self, node: Node) -> str | None:
        return node.name or self.names.get(node)

    def find(self, x: Variable) -> list[Node]:
        """The nodes of a Tensor or a name. A variable has one for each value it has held."""
        if isinstance(x, str):
            return self._find_named(x)
        if not isinstance(x, Tensor):
            raise TypeError(f"Expected a Tensor or its name, but got {type(x).__name__}.")
        return [node for node in self.nodes if _variable(node) is _variable(x.node)]

    def _find_named(self, wanted: str) -> list[Node]:
        named = [(node, symbol(label)) for node in self.nodes if (label := self.name(node))]
        found = [node for node, label in named if label == symbol(wanted)]
        if not found:
            known = list(dict.fromkeys(self.name(node) for node, _ in named))
            raise ValueError(f"Nothing is named {wanted!r}. The names begin {known[:20]}.")
        found = [node for node in found if node.trace is not None]
        if not found:
            raise ValueError(f"{wanted!r} is plain data. Make it an ag.Tensor to follow it.")
        if len(set(map(_variable, found))) > 1:
            raise ValueError(f"{len(found)} values are named {wanted!r}. Pass the Tensor itself.")
        return found


def _variable(node: Node) -> object:
    return node if node.inputs else node.params.get("gradient", node)


def subject_of(
    target: Target,
    args: Sequence[object],
    argnums: Argnums | None = None,
    wrt: Variable | None = None,
) -> Subject:
    """The graph of `target(*args)`, or of a Tensor or a container of Tensors."""
    if callable(target):
        return _call(target, args, argnums, wrt)
    leaves = flatten(target)[0]
    if not leaves or not all(isinstance(leaf, Tensor) for leaf in leaves):
        raise TypeError(
            f"Expected a Tensor or a function, but got {type(target).__name__}. Plain values "
            "have no graph: compute from ag.Tensor variables, or pass a function and its arguments."
        )
    if args:
        raise TypeError("Only a function takes arguments; pass options such as wrt= by keyword.")
    for leaf in leaves:
        plain(leaf)  # raises where only the shape is known
    return Subject([leaf.node for leaf in leaves])


def _call(
    function: Function, args: Sequence[object], argnums: Argnums | None, wrt: Variable | None
) -> Subject:
    labels = _parameter_names(function, len(args))
    if argnums is None:
        argnums = _default_variables(args, labels, wrt)
    subject = Subject([], _title(function), _transforms(function))
    data = [_as_data(arg, label) for arg, label in zip(args, labels, strict=True)]
    of_variables, chosen = argnums_partial(function, argnums, data, {})
    chosen_labels = argnums_partial(function, argnums, labels, {})[1]
    variables = [
        _as_variables(arg, label, subject) for arg, label in zip(chosen, chosen_labels, strict=True)
    ]
    results = flatten(subject.provenance.run(of_variables, variables))[0]
    if not results:
        raise TypeError("The function returned nothing to draw.")
    subject.outputs = [
        result.node if isinstance(result, Tensor) else TAPE.output(result) for result in results
    ]
    return subject


def _default_variables(
    args: Sequence[object], labels: list[str], wrt: Variable | None
) -> list[int]:
    """The first argument and `wrt`; for a function of numbers alone, every float too."""
    numbers_alone = all(np.isscalar(arg) for arg in args)
    return [
        position
        for position, (arg, label) in enumerate(zip(args, labels, strict=True))
        if position == 0
        or isinstance(arg, Tensor)
        or (isinstance(wrt, str) and wrt == label)
        or (numbers_alone and isinstance(arg, float | complex | np.inexact))
    ]


def _as_data(arg: object, label: str) -> object:
    if name_of(arg) is None and (type(arg) is np.ndarray or type(arg) in (float, complex)):
        # Naming a view leaves the caller's array unnamed.
        return name(arg.view() if isinstance(arg, np.ndarray) else arg, label)
    return arg


def _as_variables(arg: Tree, label: str, subject: Subject) -> Tree:
    leaves, structure = flatten(arg)
    tensors = []
    for leaf, path in zip(leaves, _paths(arg, label), strict=True):
        if isinstance(leaf, Tensor):
            subject.names[leaf.node] = path
            tensors.append(leaf._detached())
        else:
            tensors.append(Tensor(leaf, name_of(leaf) or path))
    subject.arguments += [tensor._detached() for tensor in tensors]
    return unflatten(structure, tensors)


def _paths(tree: Tree, label: str, is_root: bool = True) -> Iterator[str]:
    """A name for each leaf: its key or field, or its position in `label`."""
    found = parts(tree)
    if found is None:
        yield label
        return
    keys = found[0] or getattr(tree, "_fields", ())
    for position, child in enumerate(found[1]):
        if keys:
            path = str(keys[position]) if is_root else f"{label}.{keys[position]}"
        else:
            path = f"{label}[{position}]"
        yield from _paths(child, path, is_root=False)


def _parameter_names(function: Function, count: int) -> list[str]:
    """The arguments' names, from the outermost wrapper that spells any out."""
    names = _positional_names(inspect.unwrap(function, stop=_positional_names))
    names += [f"x{position + 1}" if count > 1 else "x" for position in range(len(names), count)]
    return names[:count]


def _positional_names(function: Function) -> list[str]:
    try:
        parameters = inspect.signature(function, follow_wrapped=False).parameters.values()
    except ValueError:  # some built-in functions have no signature
        return []
    return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]


def _transforms(function: Function) -> str:
    names = re.findall(r"(\w+)\(", getattr(function, "__name__", ""))
    return "".join(f"{name}(" for name in names) + "{}" + ")" * len(names)


def _title(function: Function) -> str:
    """The name of the user's function if it is short, since every gradient repeats it."""
    function = inspect.unwrap(function)
    is_own = inspect.isfunction(function) and not function.__code__.co_filename.startswith(
        LIBRARIES
    )
    return function.__name__ if is_own and len(function.__name__) <= _LONGEST_TITLE else "f"
