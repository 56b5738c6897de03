"""Nested lists, tuples, dicts and dataclasses, taken apart into leaves and put together again."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

from autograd_core.graph.listed import TensorList, as_list
from autograd_core.graph.tensor import PLAIN_TYPES, ArrayTensor, Tensor
from autograd_core.typing import Function

COMMON_LEAVES: set[type] = {*PLAIN_TYPES, Tensor, ArrayTensor}


Keys = tuple[Hashable, ...]


class Structure(NamedTuple):
    """A container without its leaves. `keys` are a dict's keys or a dataclass's attributes."""

    kind: type
    keys: Keys
    children: tuple[Structure | None, ...]  # None stands for a leaf


def _is_cached(kind: type, name: str) -> bool:
    return isinstance(getattr(kind, name, None), cached_property)


def parts(tree: Any, keeps_cached: bool = False) -> tuple[Keys, Iterable[Any]] | None:
    """The keys and children of a container, or None for a leaf."""
    kind = type(tree)
    if kind in (tuple, list, TensorList) or (isinstance(tree, tuple) and hasattr(tree, "_fields")):
        return (), tree
    if isinstance(tree, dict) and kind.__module__ in ("builtins", "collections"):
        return tuple(tree), tree.values()
    if tree is None:
        return (), ()
    if hasattr(kind, "__dataclass_fields__"):
        fields = [field.name for field in dataclasses.fields(tree)]
        # A cached value would hide from the derivative the fields that it came from.
        others = [
            x for x in getattr(tree, "__dict__", ()) if keeps_cached or not _is_cached(kind, x)
        ]
        names = tuple(dict.fromkeys([*fields, *others]))
        return names, [getattr(tree, name) for name in names]
    return None


def flatten(tree: object) -> tuple[list[Any], Structure | None]:
    """The leaves of `tree` in the order of its items, and what `unflatten` needs to rebuild it.

    >>> flatten({"b": (1, 2), "a": None, "c": 3})[0]
    [1, 2, 3]
    """
    leaves: list[Any] = []
    return leaves, _collect(tree, leaves)


def flatten_with_cached(tree: object) -> tuple[list[Any], Structure | None]:
    """Like `flatten`, but what a dataclass's `cached_property` holds is part of it."""
    leaves: list[Any] = []
    return leaves, _collect(tree, leaves, True)


def _collect(tree: object, leaves: list[object], keeps_cached: bool = False) -> Structure | None:
    if (kind := type(tree)) in COMMON_LEAVES or (found := parts(tree, keeps_cached)) is None:
        leaves.append(tree)
        return None
    children = tuple([_collect(x, leaves, keeps_cached) for x in found[1]])
    # Half the time of Structure(...), which shows in a small gradient's.
    return tuple.__new__(Structure, (list if kind is TensorList else kind, found[0], children))


def unflatten(structure: Structure | None, leaves: Iterable[object]) -> Any:
    leaves = iter(leaves)
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    return assemble(
        kind, keys, [unflatten(child, leaves) if child else next(leaves) for child in children]
    )


def assemble(kind: Any, keys: Keys, children: list[object]) -> Any:
    if kind is tuple:
        return tuple(children)
    if kind is list or kind is TensorList:
        return as_list(children)
    if kind is type(None):
        return None
    if issubclass(kind, tuple):
        return kind._make(children)
    if issubclass(kind, dict):
        items = dict(zip(keys, children, strict=True))
        return items if kind is defaultdict else kind(items)
    # __init__ is bypassed: it may validate or convert what are now Tensors or gradients.
    instance = object.__new__(kind)
    for key, child in zip(keys, children, strict=True):
        object.__setattr__(instance, str(key), child)
    return instance


def tree_map(function: Function, tree: object) -> Any:
    leaves, structure = flatten(tree)
    return unflatten(structure, map(function, leaves))


def leaves_like(structure: Structure | None, tree: Any, what: str, spread: bool = False) -> list:
    """The items of `tree` that stand where `structure` has leaves.

    With `spread`, an item that stands for a whole container is repeated for each of its leaves.
    """
    if structure is None:
        return [tree]
    stands_for_list = structure.kind is list and not spread and getattr(tree, "ndim", 0) > 0
    found = parts(list(tree) if stands_for_list else tree)
    if spread and (found is None or tree is None):
        pairs = [(child, tree) for child in structure.children]
    else:
        keys, children = found or ((), [])
        children = list(children)
        matches = set(keys) == set(structure.keys) and len(children) == len(structure.children)
        if found is None or not matches:
            size = (
                f"keys {structure.keys}" if structure.keys else f"{len(structure.children)} items"
            )
            raise ValueError(
                f"{what} should be a {structure.kind.__name__} with {size}, but is {tree!r:.80}."
            )
        if keys:
            children = [children[keys.index(key)] for key in structure.keys]
        pairs = list(zip(structure.children, children, strict=True))
    return [leaf for child, item in pairs for leaf in leaves_like(child, item, what, spread)]
