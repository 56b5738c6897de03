"""Which of a call's arguments are run-time inputs, and the checks that another call is alike."""

import operator
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from autograd_core.graph.snapshot import NUMBER_KINDS
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.tree import Structure, assemble, flatten_with_cached, parts, unflatten
from autograd_core.guards.readings import still
from autograd_core.guards.source import Scope
from autograd_core.transforms.capture import classes_in, kind_of
from autograd_core.typing import Function


def is_input(leaf: Any) -> bool:
    if type(leaf) in (np.ndarray, np.memmap) or isinstance(leaf, np.generic):
        return leaf.dtype.kind in NUMBER_KINDS
    return type(leaf) in (float, complex)


def _as_native(leaf: Any) -> Any:
    """An input in a form that native code can read."""
    if not isinstance(leaf, np.ndarray):
        return leaf
    array = np.asarray(leaf)
    if array.dtype.isnative and not any(stride % array.itemsize for stride in array.strides):
        return array
    return np.array(array, array.dtype.newbyteorder("="), order="C")


class Signature:
    """The arguments of one call, taken apart."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.leaves, self.structure = flatten_with_cached((args, kwargs))
        self.has_tensor = any(isinstance(leaf, Tensor) for leaf in self.leaves)
        self.positions = [k for k, leaf in enumerate(self.leaves) if is_input(leaf)]
        self.statics = [leaf for leaf in self.leaves if not is_input(leaf)]
        given = [self.leaves[position] for position in self.positions]
        self.inputs = [_as_native(value) for value in given]
        self.was_converted = not all(map(operator.is_, given, self.inputs))
        self.kinds = [kind_of(value) for value in self.inputs]
        self.strides = [getattr(value, "strides", ()) for value in self.inputs]
        # All but the static leaves. The types tell a Python float from a float64.
        types = map(type, self.inputs)
        self.form = (
            self.structure,
            *zip(self.positions, types, self.kinds, self.strides, strict=True),
        )

    def arguments(self, inputs: Sequence[Any]) -> Any:
        """(args, kwargs) with other inputs in place of this call's."""
        given = dict(zip(self.positions, inputs, strict=True))
        return unflatten(self.structure, [given.get(*pair) for pair in enumerate(self.leaves)])

    @property
    def key(self) -> Hashable:
        """The form, with the static arguments."""
        return self.form, *[x if isinstance(x, int | str) else id(x) for x in self.statics]

    def roots(self, function: Function) -> list[object]:
        """All that a call can reach, besides its inputs."""
        return [function, *self.statics, *classes_in(self.structure)]

    def guard(self, scope: Scope, failure: str) -> tuple[list[str], list[str], list[str]]:
        """Lines that return `failure` unless `args` and `kwargs` are like this call's.

        Native code trusts these checks. Also returns the variables that then hold the inputs,
        and those that hold containers.
        """
        lines, inputs, containers = [], [], []
        leaves = iter(flatten_with_cached(self.arguments(self.inputs))[0])
        assert self.structure is not None
        waiting = [("kwargs", self.structure.children[1]), ("args", self.structure.children[0])]
        while waiting:
            variable, structure = waiting.pop()
            if structure is None:
                leaf = next(leaves)
                check = (_like_input if is_input(leaf) else still)(scope, variable, leaf)
                lines.append(f"if not ({check}): return {failure}")
                inputs += [variable] * is_input(leaf)
                continue
            check, items = _like_container(scope, variable, structure)
            lines.append(f"if not ({check}): return {failure}")
            containers += [variable] * (structure.kind is not type(None))
            if children := {f"{variable}_{k}": c for k, c in enumerate(structure.children)}:
                lines.append(f"{', '.join(children)}, = {items}")
                waiting += reversed(children.items())
        return lines, inputs, containers


def _like_input(scope: Scope, variable: str, value: Any) -> str:
    check = f"type({variable}) is {scope.name(type(value))}"
    if type(value) is not np.ndarray:
        return check
    dtype = scope.name(value.dtype)
    return (
        f"{check} and {variable}.shape == {value.shape} and {variable}.strides == {value.strides} "
        f"and ({variable}.dtype is {dtype} or {variable}.dtype == {dtype})"
    )


def _like_container(scope: Scope, variable: str, structure: Structure) -> tuple[str, str]:
    """A check of a container's type and keys, and the expression for its items."""
    kind, keys = structure.kind, scope.name(structure.keys)
    if kind is type(None):
        return f"{variable} is None", ""
    check = "" if variable in ("args", "kwargs") else f"type({variable}) is {scope.name(kind)} and "
    if issubclass(kind, list | tuple):
        return f"{check}len({variable}) == {len(structure.children)}", variable
    if issubclass(kind, dict):
        same_keys = f"(*{variable},) == {keys}" if structure.keys else f"not {variable}"
        return check + same_keys, f"{variable}.values()"
    return f"{check}(fields := {scope.name(parts)}({variable}, True))[0] == {keys}", "fields[1]"


def rebuilding(scope: Scope, structure: Structure | None, leaves: Iterator[str]) -> str:
    """The expression for a tree of this structure, given those for its leaves."""
    if structure is None:
        return next(leaves)
    kind = structure.kind
    items = [rebuilding(scope, child, leaves) for child in structure.children]
    if kind is dict:
        pairs = zip(structure.keys, items, strict=True)
        return "{" + "".join(f"{scope.name(key)}: {item}, " for key, item in pairs) + "}"
    listed = "".join(f"{item}, " for item in items)
    if kind is tuple or kind is list:
        return f"({listed})" if kind is tuple else f"[{listed}]"
    return f"{scope.name(assemble)}({scope.name(kind)}, {scope.name(structure.keys)}, [{listed}])"
