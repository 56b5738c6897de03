"""`x[key]` and `x[key] = value`, for every kind of key that NumPy has."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from autograd_core.graph.dispatch import HOOKS
from autograd_core.graph.handles.view import view
from autograd_core.graph.primitive import Key
from autograd_core.graph.tensor import Tensor
from autograd_core.numpy_api.creation import alongside
from autograd_core.numpy_api.filling import narrowed
from autograd_core.numpy_api.operands import fresh, operand
from autograd_core.ops.elementwise import broadcast_shape, cast, where
from autograd_core.ops.gathering import checked_index, gather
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


def select(shape: Shape, key: object) -> Selection:
    entries = [_entry(item) for item in (key if isinstance(key, tuple) else (key,))]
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
    x, key = narrowed(x, key)
    if type(key) is int and x.ndim == 1 and 0 <= key < x.shape[0]:
        return take_slice(x, key=(key,))  # scalar code reads its parameters this way
    selection = select(x.shape, key)
    if selection.arrays:
        return _gathered(_sliced(x, selection), selection)
    if not selection.shape and not any(x is ... for x in (key if type(key) is tuple else (key,))):
        return _sliced(x, selection)  # a scalar
    return view(
        x,
        lambda base, changed: _sliced(base, selection),
        lambda base, contents: _with_slice(base, selection, contents),
    )


def setitem(x: Tensor, key: object, value: ArrayLike) -> None:
    x, key = narrowed(x, key, writing=True)
    x._move_to(alongside(_assigned(x, key, operand(value)), x).node)


def _assigned(x: Tensor, key: Any, value: Array) -> Array:
    is_mask = hasattr(key, "dtype") and key.dtype.kind == "b" and key.shape == x.shape
    if is_mask and value.ndim == 0:
        return where(operand(key), cast(value, x.dtype), x)
    selection = select(x.shape, key)
    if not selection.arrays:
        return _with_slice(x, selection, _fitted(value, selection.shape, x.dtype))
    # Read which places the key names, then give each the last value written to it.
    part = _sliced(x, selection)
    targets = _gathered(np.arange(part.size).reshape(part.shape), selection)
    values = reshape_to(_fitted(value, targets.shape, x.dtype), (targets.size,))
    if not targets.size:
        return x
    if targets.size == 1:  # as in a loop's step, where this stays in native code
        chosen = np.arange(part.size).reshape(part.shape) == reshape_to(targets, ())
        return _with_slice(x, selection, where(chosen, reshape_to(values, ()), part))
    writers = last_writer(reshape_to(targets, values.shape), size=part.size)
    written = reshape_to(gather(values, np.maximum(writers, 0), axis=0), part.shape)
    return _with_slice(x, selection, where(reshape_to(writers >= 0, part.shape), written, part))


HOOKS.getitem = getitem
HOOKS.setitem = setitem
