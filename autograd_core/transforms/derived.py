"""Finding what a dataclass's `__post_init__` has computed from its fields.

It was computed before any trace began, so a derivative would miss that way from the fields.
"""

import copy
import dataclasses
import inspect
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from autograd_core.graph.errors import UnsupportedError
from autograd_core.graph.snapshot import is_differentiable
from autograd_core.graph.tensor import as_float
from autograd_core.graph.trace import Trace
from autograd_core.graph.tree import Structure, assemble, flatten, tree_map
from autograd_core.guards.tracing import untraced
from autograd_core.numpy_api.operands import known, operand
from autograd_core.transforms.python_numbers import varied
from autograd_core.typing import Array, ArrayLike, Function

# Fields of these types say how large something is, or of which kind. Nobody asks for their slopes.
_COUNTS = (int, bool, "int", "bool")
# Relative to a field: well above float32's rounding, and too little for most validation to mind.
_STEP = 1e-4
# For each class and set of attributes, those that are derived. So __post_init__ runs only once.
_KNOWN: WeakKeyDictionary[type, dict[tuple, set[str]]] = WeakKeyDictionary()


def may_derive(structure: Structure | None) -> bool:
    pending = [structure] if structure else []
    for kind, keys, children in pending:
        if keys and hasattr(kind, "__post_init__"):
            return True
        pending += filter(None, children)
    return False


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
        by_keys = _KNOWN.setdefault(kind, {})
        if (names := by_keys.get(keys)) is None:
            names, holds_for_all = _derived_attributes(tree, list(map(str, keys)))
            by_keys.update({keys: names} if holds_for_all else {})
        for key, (_, positions) in zip(keys, parts, strict=True):
            found |= dict.fromkeys(positions * (key in names), f"{kind.__name__}.{key}")
    return tree, [position for _, positions in parts for position in positions]


def _derived_attributes(instance: Any, names: list[str]) -> tuple[set[str], bool]:
    """Those that __post_init__, run on a copy, makes of Tensors in the fields.

    Also whether that holds for every instance, as it may not where the fields are compared.
    If it takes no Tensors, they are the floats that move with the fields. Failing that, any float.
    """
    given = [field for field in dataclasses.fields(instance) if field.init]
    stored = set(names) - {field.name for field in given}
    variables = {field.name for field in given if field.type not in _COUNTS}
    if not stored or not variables:
        return set(), True

    @np.errstate(all="ignore")
    def leaves_after(change: Function) -> dict[str, list[Any]]:
        values = [
            tree_map(change if x in variables else copy.copy, getattr(instance, x)) for x in names
        ]
        probe = assemble(type(instance), tuple(names), values)
        init_only = inspect.signature(probe.__post_init__).parameters
        probe.__post_init__(*[getattr(type(instance), name) for name in init_only])
        return {x: flatten(getattr(probe, x))[0] for x in stored}

    floats = {x for x in stored if any(map(_is_float, flatten(getattr(instance, x))[0]))}
    with suppress(Exception), Trace() as trace:
        compared = trace.compared = []
        found = leaves_after(partial(varied, trace))
        traced = {x for x in stored if any(map(trace.owns, found[x]))}
        return traced, not compared or traced >= floats
    with suppress(Exception):
        if floats:
            random = np.random.default_rng(0)
            first, second = (leaves_after(partial(_moved, random)) for _ in range(2))
            return {x for x in floats if not all(map(np.array_equal, first[x], second[x]))}, True
    return floats, True


def _is_float(leaf: ArrayLike) -> bool:
    return is_differentiable(operand(leaf).dtype)


def _moved(random: "np.random.Generator", leaf: Any) -> Array:
    """Each element moves by an amount of its own, so that no difference or ratio stays."""
    value = as_float(known(leaf))
    return value + random.uniform(0, _STEP, np.shape(value)) * (abs(value) + (value == 0))
