"""Nested lists, tuples, dicts and dataclasses of arrays, taken apart as the transforms do it.

Anything else is a leaf, except None, which is a container that holds nothing.
"""

import builtins
import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from autograd_core.graph import tree as _tree
from autograd_core.graph.tensor import Tensor, as_float
from autograd_core.graph.tree import Structure, flatten
from autograd_core.numpy_api.labelled import labelled, pandas_labels
from autograd_core.numpy_api.operands import operand
from autograd_core.transforms.derived import derived, may_derive, require_independent
from autograd_core.typing import Array, ArrayLike, Function, Tree

__all__ = ["Structure", "flatten", "map", "ravel", "unflatten"]


def unflatten(structure: Structure | None, leaves: Iterable[object]) -> Any:
    """The tree that `flatten` took apart, with these leaves.

    >>> unflatten(flatten({"a": 1, "b": (2, 3)})[1], [4, 5, 6])
    {'a': 4, 'b': (5, 6)}
    """
    leaves = list(leaves)
    if len(leaves) != (wanted := _count(structure)):
        raise ValueError(f"The structure has {wanted} leaves, but {len(leaves)} were given.")
    return _tree.unflatten(structure, leaves)


def _count(structure: Structure | None) -> int:
    return 1 if structure is None else sum(builtins.map(_count, structure.children))


def map(f: Function, tree: Tree, *rest: Tree) -> Any:
    """The tree of f(leaf, *others), where the others stand at the same place in `rest`.

    >>> map(lambda w, g: w - 0.5 * g, {"a": 1.0, "b": 2.0}, {"b": 4.0, "a": 1.0})
    {'a': 0.5, 'b': 0.0}
    """
    leaves, structure = flatten(tree)
    others = [_tree.leaves_like(structure, other, "Each further tree") for other in rest]
    return _tree.unflatten(structure, list(builtins.map(f, leaves, *others)))


def ravel(tree: Tree) -> tuple[Array, Callable[[ArrayLike], Any]]:
    """All the leaves in one vector of floats, and the function from such a vector to a tree.

    Both directions copy, and can be differentiated and compiled. Every leaf comes back in the
    dtype of the vector.

    >>> vector, unravel = ravel({"w": np.array([[1, 2]]), "b": 3.0})
    >>> vector
    array([1., 2., 3.])
    >>> unravel(2 * vector)
    {'w': array([[2., 4.]]), 'b': np.float64(6.0)}
    """
    leaves, structure = flatten(tree)
    arrays = [as_float(operand(leaf)) for leaf in leaves]
    shapes = [array.shape for array in arrays]
    labels, is_suspect = [pandas_labels(leaf) for leaf in leaves], may_derive(structure)
    bounds = [0, *itertools.accumulate(math.prod(shape) for shape in shapes)]

    def unravel(vector: ArrayLike) -> Any:
        flat = operand(vector)
        if flat.shape != (bounds[-1],):
            raise ValueError(f"Expected a vector of {bounds[-1]} numbers, not shape {flat.shape}.")
        if is_suspect and isinstance(flat, Tensor) and flat._stands_for() is not np.ndarray:
            require_independent(derived(structure, leaves).values())  # it is being differentiated
        pieces = [
            flat[start:stop].reshape(shape).copy() if shape else flat[start]
            for shape, (start, stop) in zip(shapes, itertools.pairwise(bounds), strict=True)
        ]
        return _tree.unflatten(
            structure, builtins.map(labelled, pieces, labels) if any(labels) else pieces
        )

    return np.concatenate(arrays, axis=None) if arrays else np.zeros(0), unravel
