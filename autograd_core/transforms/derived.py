"""Finding what a dataclass's `__post_init__` has computed from its fields.

It was computed before any trace began, so a derivative would miss that way from the fields.
"""

import copy
import dataclasses
import inspect
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from autograd_core.graph.errors import UnsupportedError
from autograd_core.graph.trace import Trace
from autograd_core.graph.tree import Structure, assemble, flatten, tree_map
from autograd_core.guards.tracing import untraced
from autograd_core.numpy_api.operands import operand
from autograd_core.transforms.python_numbers import varied

# Fields of these types say how large something is, or of which kind. Nobody asks for their slopes.
_COUNTS = (int, bool, "int", "bool")
# For each class and set of attributes, those that are derived. So __post_init__ runs only once.
_KNOWN: WeakKeyDictionary[type, dict[tuple, set[str]]] = WeakKeyDictionary()


def may_derive(structure: Structure | None) -> bool:
    if structure is None:
        return False
    if structure.keys and hasattr(structure.kind, "__post_init__"):
        return True
    return any(map(may_derive, filter(None, structure.children)))


@untraced
def derived(structure: Structure | None, leaves: Sequence[object]) -> dict[int, str]:
    """By its position, the name of each leaf that is not independent of the others."""
    found: dict[int, str] = {}
    _rebuilt(structure, iter(enumerate(leaves)), found)
    return found


def require_independent(names: Iterable[str]) -> None:
    for name in names:
        raise UnsupportedError(
            f"__post_init__ stored {name} before differentiation began, so the derivative in the "
            "fields that it came from would be incomplete. Compute it in a property or a "
            "functools.cached_property. If it is a parameter of its own, make it a field, and pass "
            "it to the constructor."
        )


def _rebuilt(
    structure: Structure | None, leaves: Iterator[tuple[int, object]], found: dict[int, str]
) -> tuple[object, list[int]]:
    """The next part of the tree, and the positions of its leaves."""
    if structure is None:
        position, leaf = next(leaves)
        return leaf, [position]
    kind, keys, children = structure
    parts = [_rebuilt(child, leaves, found) for child in children]
    tree = assemble(kind, keys, [part for part, _ in parts])
    if keys and hasattr(kind, "__post_init__") and dataclasses.is_dataclass(kind):
        known = _KNOWN.setdefault(kind, {})
        if keys not in known:
            known[keys] = _derived_attributes(tree, list(map(str, keys)))
        for key, (_, positions) in zip(keys, parts, strict=True):
            found |= dict.fromkeys(positions * (key in known[keys]), f"{kind.__name__}.{key}")
    return tree, [position for _, positions in parts for position in positions]


def _holds_floats(value: object) -> bool:
    return any(operand(leaf).dtype.kind in "fc" for leaf in flatten(value)[0])


def _derived_attributes(instance: Any, names: list[str]) -> set[str]:
    """Runs __post_init__ on a copy with Tensors in its fields. If that fails, any float may be."""
    given = [field for field in dataclasses.fields(instance) if field.init]
    stored = set(names) - {field.name for field in given}
    variables = {field.name for field in given if field.type not in _COUNTS}
    if not stored or not variables:
        return set()
    try:
        with Trace() as trace, np.errstate(all="ignore"):
            values = [
                tree_map(
                    partial(varied, trace) if x in variables else copy.copy, getattr(instance, x)
                )
                for x in names
            ]
            probe = assemble(type(instance), tuple(names), values)
            init_only = inspect.signature(probe.__post_init__).parameters
            probe.__post_init__(*[getattr(type(instance), name) for name in init_only])
            return {x for x in stored if any(map(trace.owns, flatten(getattr(probe, x))[0]))}
    except Exception:
        return {x for x in stored if _holds_floats(getattr(instance, x))}
