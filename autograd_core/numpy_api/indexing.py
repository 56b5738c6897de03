"""`x[key]` and `x[key] = value`, for every kind of key that NumPy has."""

from __future__ import annotations

import math
import operator
from sys import gettrace
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from autograd_core.graph.dispatch import HOOKS
from autograd_core.graph.handles.view import view
from autograd_core.graph.loans import OWNERS, require_not_lent
from autograd_core.graph.primitive import Key
from autograd_core.graph.tensor import ArrayTensor, Tensor, handle
from autograd_core.guards.tracing import call_untraced
from autograd_core.numpy_api.creation import alongside
from autograd_core.numpy_api.filling import Filling, waits
from autograd_core.numpy_api.operands import fresh, operand
from autograd_core.ops.elementwise import broadcast_shape, cast, where
from autograd_core.ops.gathering import checked_index, gather, resized, scatter_add
from autograd_core.ops.layout import expand, permute, reshape_to
from autograd_core.ops.opaque import last_writer
from autograd_core.ops.slicing import overwrite, sliced_shape, take_slice
from autograd_core.typing import Array, ArrayLike, Shape


class Selection(NamedTuple):
    """A key as a basic slice, then new axes that give `shape`, then index arrays by axis."""

    key: Key
    shape: Shape
    arrays: dict[int, Array]
    arrays_adjacent: bool

    @property
    def is_slice(self) -> bool:
        return not self.arrays and self.shape == sliced_shape(self.key)


def _entry(item: Any) -> Any:
    if item is None or item is Ellipsis or type(item) in (slice, int):
        return item
    if isinstance(item, np.integer):
        return int(item)
    index = operand(item)
    if index.size == 0 and isinstance(item, list | tuple):
        return index.astype(np.intp)
    if index.dtype.kind in "fc":
        raise IndexError("An index must hold integers or booleans, not floats.")
    if index.dtype.kind == "b" and isinstance(index, Tensor):
        return np.asarray(index._answer())  # the result's shape depends on the values
    return index


def _axes_taken(entry: object) -> int:
    if entry is None or entry is Ellipsis:
        return 0
    return entry.ndim if isinstance(entry, np.ndarray) and entry.dtype.kind == "b" else 1


def _element(shape: Shape, items: tuple) -> Key | None:
    """A short cut for scalar code, whose key is a plain index for each axis."""
    if len(items) != len(shape):
        return None
    for item, size in zip(items, shape, strict=True):
        if type(item) is not int or not 0 <= item < size:
            return None
    return items


def select(shape: Shape, key: object) -> Selection:
    items = key if isinstance(key, tuple) else (key,)
    if element := _element(shape, items):
        return Selection(element, (), {}, True)
    entries = [_entry(item) for item in items]
    spare = len(shape) - sum(map(_axes_taken, entries))
    ellipses = sum([entry is Ellipsis for entry in entries])
    if spare < 0 or ellipses > 1:
        raise IndexError(f"too many indices for an array of shape {shape}")
    advanced = any(hasattr(entry, "dtype") for entry in entries)
    basic: list[int | range] = []
    result: list[int] = []
    arrays: dict[int, Array] = {}
    positions = []

    def keep(indices: range, index: Array | None = None) -> None:
        if index is not None:
            arrays[len(result)] = index
        basic.append(indices)
        result.append(len(indices))

    for position, entry in enumerate(entries if ellipses else [*entries, Ellipsis]):
        rest = shape[len(basic) :]
        if entry is None:
            result.append(1)
        elif entry is Ellipsis:
            for size in rest[:spare]:
                keep(range(size))
        elif type(entry) is slice:
            keep(range(rest[0])[_known(entry)])
        elif not advanced:
            if not -rest[0] <= entry < rest[0]:
                raise IndexError(f"index {entry} is out of bounds for an axis of size {rest[0]}")
            basic.append(entry % rest[0])
        else:
            positions.append(position)
            if type(entry) is int or entry.dtype.kind != "b":
                keep(range(rest[0]), checked_index(entry, size=rest[0]))
            elif entry.shape != rest[: entry.ndim]:
                raise IndexError(f"boolean index of shape {entry.shape} does not match {shape}")
            elif entry.ndim:
                for size, index in zip(rest, entry.nonzero(), strict=False):
                    keep(range(size), index)
            else:
                arrays[len(result)] = np.zeros(int(entry), np.intp)
                result.append(1)
    adjacent = not positions or positions[-1] - positions[0] == len(positions) - 1
    return Selection(tuple(basic), tuple(result), arrays, adjacent)


def _known(bounds: slice) -> slice:
    start, stop, step = (
        operator.index(bound._answer()) if isinstance(bound, Tensor) else bound
        for bound in (bounds.start, bounds.stop, bounds.step)
    )
    return slice(start, stop, step)


def _sliced(x: Array, selection: Selection) -> Array:
    whole = selection.key == tuple(map(range, x.shape))
    if type(x) is not ArrayTensor and isinstance(x, Filling):
        return reshape_to(x.read(selection.key, is_view=False), selection.shape)
    part = fresh(x) if whole else take_slice(x, key=selection.key)
    return reshape_to(part, selection.shape)


def _with_slice(x: Array, selection: Selection, contents: Array) -> Array:
    piece = reshape_to(contents, sliced_shape(selection.key))
    if selection.key == tuple(map(range, x.shape)):
        return piece
    return overwrite(x, piece, key=selection.key)


def _counts_up(index: Array, size: int) -> bool:
    return isinstance(index, np.ndarray) and np.array_equal(index, np.arange(size))


def _gathered(x: Array, selection: Selection) -> Array:
    """Apply the index arrays to the sliced `x`, through one gather on their merged axes."""
    axes, indices = list(selection.arrays), list(selection.arrays.values())
    try:
        picked = broadcast_shape(*[index.shape for index in indices])
    except ValueError:
        shapes = [index.shape for index in indices]
        raise IndexError(f"index arrays of shapes {shapes} cannot be broadcast") from None
    row_by_row = x.ndim == len(axes) == 2 and indices[1].shape == x.shape[:1] == picked
    if row_by_row and _counts_up(indices[0], len(x)):
        # One pick from each row: said this way, the compiler can tile it.
        return reshape_to(gather(x, reshape_to(indices[1], (len(x), 1)), axis=1), picked)
    others = [axis for axis in range(x.ndim) if axis not in axes]
    place = axes[0] if selection.arrays_adjacent else 0
    x = permute(x, [*others[:place], *axes, *others[place:]])
    before, sizes = x.shape[:place], x.shape[place : place + len(axes)]
    after = x.shape[place + len(axes) :]
    flat = indices[0]
    for index, size in zip(indices[1:], sizes[1:], strict=True):
        flat = flat * size + index
    flat = reshape_to(flat, (*[1] * len(before), math.prod(picked), *[1] * len(after)))
    rows = gather(reshape_to(x, (*before, math.prod(sizes), *after)), flat, axis=place)
    return reshape_to(rows, (*before, *picked, *after))


def _fitted(value: ArrayLike, shape: Shape, dtype: np.dtype) -> Array:
    """`value` as NumPy would store it in a slice of this shape and dtype."""
    value = cast(operand(value), dtype)
    extra = max(value.ndim - len(shape), 0)
    if math.prod(value.shape[:extra]) != 1 or broadcast_shape(value.shape[extra:], shape) != shape:
        raise ValueError(f"could not broadcast shape {value.shape} into shape {shape}")
    return expand(reshape_to(value, value.shape[extra:]), shape)


def getitem(x: Array, key: object) -> Any:
    if type(key) is int and type(x) is ArrayTensor and len(x.shape) == 1 and 0 <= key < x.shape[0]:
        return take_slice.apply((x,), {"key": (key,)})  # scalar code reads its parameters this way
    selection = select(x.shape, key)
    if selection.arrays:
        return _gathered(_sliced(x, selection), selection)
    items = key if type(key) is tuple else (key,)
    is_view = bool(selection.shape) or any(item is ... for item in items)
    if type(x) is not ArrayTensor and isinstance(x, Filling) and selection.is_slice:
        return x.read(selection.key, is_view)
    if not is_view:
        return _sliced(x, selection)
    return view(
        x,
        lambda base, changed: _sliced(base, selection),
        lambda base, contents: _with_slice(base, selection, contents),
    )


def setitem(x: Tensor, key: Any, value: ArrayLike) -> None:
    if OWNERS:
        require_not_lent(x._owner())
    value = operand(value)
    is_mask = hasattr(key, "dtype") and key.dtype.kind == "b" and key.shape == x.shape
    if is_mask and value.ndim == 0:
        x._move_to(alongside(where(operand(key), cast(value, x.dtype), x), x).node)
        return
    selection = select(x.shape, key)
    contents = _assigned(x, selection, value)
    if contents is None:
        return
    if waits(x, selection.key):
        piece = reshape_to(contents, sliced_shape(selection.key))
        x.write(selection.key, alongside(piece, handle(x._pieces.whole)).node)  # type: ignore[attr-defined]
    else:
        x._move_to(alongside(_with_slice(x, selection, contents), x).node)


def _with_row(x: Array, axis: int, index: Array, value: Array) -> Array:
    """A write at one index that is not yet known, in a form that a compiled loop does in place."""
    row = _fitted(value, (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]), x.dtype)
    index, place = reshape_to(index, (1,) * x.ndim), {"axis": axis, "size": x.shape[axis]}
    written = scatter_add(reshape_to(row, resized(x.shape, axis, 1)), index, **place)
    return where(scatter_add(np.ones(index.shape, bool), index, **place), written, x)


def _assigned(x: Tensor, selection: Selection, value: Array) -> Array | None:
    """The new contents of the selection's slice, or None if it names no place."""
    if not selection.arrays:
        return _fitted(value, selection.shape, x.dtype)
    part = _sliced(x, selection)
    (axis, index), *others = selection.arrays.items()
    if not others and isinstance(index, Tensor) and index.size == 1 and x.dtype.kind == "f":
        return _with_row(part, axis, index, value)
    # Read which places the key names, then give each the last value written to it.
    targets = _gathered(np.arange(part.size).reshape(part.shape), selection)
    values = reshape_to(_fitted(value, targets.shape, x.dtype), (targets.size,))
    if not targets.size:
        return None
    if targets.size == 1:  # as in a loop's step, where this stays in native code
        chosen = np.arange(part.size).reshape(part.shape) == reshape_to(targets, ())
        return where(chosen, reshape_to(values, ()), part)
    writers = last_writer(reshape_to(targets, values.shape), size=part.size)
    written = reshape_to(gather(values, np.maximum(writers, 0), axis=0), part.shape)
    return where(reshape_to(writers >= 0, part.shape), written, part)


def _is_basic(key: object) -> bool:
    """Whether it is made of Python's integers, and so can call none of the user's code."""
    for item in key if type(key) is tuple else (key,):
        if type(item) is not int and (
            type(item) is not slice
            or not {type(item.start), type(item.stop), type(item.step)} <= {int, NoneType}
        ):
            return False
    return True


def _get(x: Tensor, key: object) -> Tensor:
    return call_untraced(getitem, x, key) if gettrace() and _is_basic(key) else getitem(x, key)


def _set(x: Tensor, key: object, value: ArrayLike) -> None:
    if gettrace() and isinstance(value, Tensor) and _is_basic(key):
        return call_untraced(setitem, x, key, value)
    return setitem(x, key, value)


HOOKS.getitem, HOOKS.setitem = _get, _set
