"""The user's parameters, in any tree that `grad` takes, as one flat vector."""

import itertools
import math
from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property, lru_cache
from numbers import Integral
from typing import Any

import numpy as np

import autograd_core as ag
from autograd_core.typing import Array, Shape, Tree

_NUMBERS = {float, int, np.float64}
# The labels along each axis of a Series or DataFrame. An array has none.
Axes = tuple[tuple[Hashable, ...], ...]


class Layout:
    """Where each parameter lies in the flat vector.

    `names` replace the labels of its entries. `axes` are those of each leaf, if any is from pandas.
    """

    def __init__(
        self,
        structure: ag.tree.Structure | None,
        shapes: tuple[Shape, ...],
        names: tuple[str, ...] = (),
        axes: tuple[Axes, ...] = (),
    ) -> None:
        self.structure, self.shapes, self._names, self.axes = structure, shapes, names, axes
        self.size = sum(map(math.prod, shapes))
        self.is_vector = structure is None and len(shapes[0]) == 1 and not axes
        leaves = map(_blank, shapes, axes or itertools.repeat(()))
        self._unravel = ag.tree.ravel(ag.tree.unflatten(structure, leaves))[1]

    def by_position(self) -> "Layout":
        """The same with arrays in place of pandas' objects."""
        return layout_of(self.structure, self.shapes, self.labels) if self.axes else self

    def restore(self, flat: Array) -> Any:
        """`flat` in the form that the user gave."""
        return flat if self.is_vector else self._unravel(flat)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """A name for each entry of the flat vector, such as "x[2]", "rate" or "peak.width"."""
        if self.structure is None and len(self.axes) == len(self.shapes[0]) == 1:
            return tuple(map(str, self.axes[0][0]))
        return self._names or tuple(
            f"{path}{list(index) if index else ''}"
            for path, shape in zip(_paths(self.structure, ""), self.shapes, strict=True)
            for index in np.ndindex(shape)
        )

    def positions(self, key: Hashable, role: str) -> list[int]:
        """The entries that a label, the name of an array or container, or a position refers to."""
        keys = self.structure.keys if self.structure else self.axes and self.axes[0][0]
        is_key = key in keys
        if isinstance(key, Integral) and not (is_key or isinstance(key, bool)):
            found = list(range(self.size)[int(key) :][:1]) if int(key) >= -self.size else []
        else:
            starts = f"{key}[", f"{key}."
            found = [k for k, x in enumerate(self.labels) if x == str(key) or x.startswith(starts)]
        if not found:
            raise ValueError(
                f"{role} names {key!r}, but the parameters are {list_some(self.labels)}"
            )
        return found

    def in_order(self, values: Any) -> Any:
        """A pandas Series that is labelled by the parameters, in their order. Others stay."""
        is_labelled = isinstance(named := by_label(values), dict) and named.keys() == {*self.labels}
        return [named[label] for label in self.labels] if is_labelled else values

    def __reduce__(self) -> tuple[object, ...]:
        return layout_of, (self.structure, self.shapes, self._names, self.axes)


@lru_cache(maxsize=256)
def layout_of(
    structure: ag.tree.Structure | None,
    shapes: tuple[Shape, ...],
    names: tuple[str, ...] = (),
    axes: tuple[Axes, ...] = (),
) -> Layout:
    """The same object every time, which lets compiled code be used again."""
    return Layout(structure, shapes, names, axes)


def _axes(leaf: object) -> Axes:
    """A Series whose labels are its positions counts as an array."""
    axes = () if isinstance(leaf, ag.Tensor) else tuple(map(tuple, getattr(leaf, "axes", ())))
    return () if len(axes) == 1 and axes[0] == tuple(range(len(axes[0]))) else axes


def _blank(shape: Shape, axes: Axes) -> Array:
    if not axes:
        return np.zeros(shape)
    import pandas as pd

    return (pd.Series if len(axes) == 1 else pd.DataFrame)(0.0, *[pd.Index(list(x)) for x in axes])


def by_label(values: Any) -> Any:
    """A pandas Series with names for labels as a dict, and anything else as it is."""
    is_series = hasattr(values, "iloc") and values.ndim == 1
    return values.to_dict() if is_series and values.index.inferred_type == "string" else values


def _paths(structure: ag.tree.Structure | None, path: str) -> Iterator[str]:
    if structure is None:
        yield path or "x"
        return
    keys = structure.keys or getattr(structure.kind, "_fields", ())
    for index, child in enumerate(structure.children):
        step = f"{path}.{keys[index]}" if keys else f"{path or 'x'}[{index}]"
        yield from _paths(child, step if path or not keys else step[1:])


def list_some(names: tuple[str, ...] | list[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(itertools.islice(names, most)) + more


def flatten(x0: Tree, name: str = "x0") -> tuple[np.ndarray, Layout]:
    """A checked float64 copy of the starting point as one vector, and the way back.

    >>> flatten({"level": 1, "peak": {"at": [2, 3]}})[1].labels
    ('level', 'peak.at[0]', 'peak.at[1]')
    """
    tree = _with_arrays(x0)
    leaves, structure = ([tree], None) if type(tree) is np.ndarray else ag.tree.flatten(tree)
    arrays = [real_array(_unmasked(leaf), name) for leaf in leaves]
    flat = np.concatenate(arrays, axis=None) if arrays else np.zeros(0)
    if not len(flat):
        raise ValueError(f"{name} is empty: there is nothing to optimise")
    shapes, axes = tuple([array.shape for array in arrays]), tuple(map(_axes, leaves))
    layout = layout_of(structure, shapes, (), axes if any(axes) else ())
    if not is_finite(flat):
        first = int(np.argmin(np.isfinite(flat)))
        label = layout.labels[first]
        raise ValueError(f"{name} must be finite (no NaN), but {label} is {flat[first]}")
    return flat, layout


def _unmasked(leaf: Tree) -> Tree:
    is_masked = type(leaf) is not np.ndarray and hasattr(leaf, "filled")
    return np.ma.filled(np.ma.asarray(leaf, dtype=float), np.nan) if is_masked else leaf


def _with_arrays(tree: Tree) -> Tree:
    """Lists and tuples of numbers stand for arrays, as they do in SciPy."""
    if type(tree) is not list and type(tree) is not tuple:
        return {key: _with_arrays(tree[key]) for key in tree} if isinstance(tree, Mapping) else tree
    if _NUMBERS.issuperset(map(type, tree)):
        return np.array(tree, dtype=float)
    items = [_with_arrays(item) for item in tree]
    if all(np.isscalar(item) or getattr(item, "shape", None) == () for item in items):
        return np.array(items)
    is_table = all(type(row) in (list, tuple) for row in tree) and all(
        isinstance(row, np.ndarray) and row.shape == getattr(items[0], "shape", ()) for row in items
    )
    return np.array(items) if is_table else type(tree)(items)


def is_finite(array: np.ndarray) -> bool:
    return np.count_nonzero(np.isfinite(array)) == array.size  # a third of the time of .all()


def real_array(values: object, name: str) -> np.ndarray:
    try:
        array = np.asarray(values)
        if array.dtype.kind in "mM":
            raise TypeError("for times, give (times - start) / np.timedelta64(1, 'D')")
        if array.dtype.kind == "c":
            raise TypeError("it is complex, so give its real and imaginary parts separately")
        return array.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be real numbers: {error}") from error
