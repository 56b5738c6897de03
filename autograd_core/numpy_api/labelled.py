"""Labelled: the Tensor that stands where plain code would hold a pandas Series or DataFrame.

It does what pandas does or raises. `pandas_rules` says which calls make one.
"""

from __future__ import annotations

import functools
import itertools
import operator
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from autograd_core.graph.dispatch import HOOKS
from autograd_core.graph.errors import MissingAttributeError, UnsupportedError
from autograd_core.graph.labels import HAS_LABELS, library_of
from autograd_core.graph.node import Node
from autograd_core.graph.snapshot import as_array
from autograd_core.graph.tensor import ArrayTensor, Tensor
from autograd_core.graph.tree import tree_map
from autograd_core.typing import Array, ArrayLike, DType, Function

if TYPE_CHECKING:
    import pandas as pd

# The labels along each axis. A pd.Index used as data has none, and so has (None,).
Axes: TypeAlias = "tuple[pd.Index | None, ...]"
PandasAxis: TypeAlias = int | str | None

_AXIS_NUMBERS: dict[PandasAxis, int] = {0: 0, "index": 0, "rows": 0, 1: 1, "columns": 1}


class _Named(tuple):
    """The one axis of a Series or an Index, with its name."""

    name: Hashable


def named(axes: Axes, name: Hashable) -> Axes:
    if name is None or len(axes) != 1:
        return tuple(axes)
    made = _Named(axes)
    made.name = name
    return made


def name_of(axes: Axes) -> Hashable:
    return getattr(axes, "name", None)


def refusal(what: str) -> UnsupportedError:
    return UnsupportedError(
        f"{what} is not supported between pandas and Tensors. To work by position with NumPy's "
        "rules, call .to_numpy() on the Series or DataFrame, or on the result that holds it."
    )


def labels_of(data: Any) -> Axes:
    """The labels of a pandas object or a Labelled, and () for any other operand."""
    if type(data) is Labelled:
        return data._axes
    if not HAS_LABELS[type(data)]:
        return ()
    if pandas := sys.modules.get("pandas"):
        if isinstance(data, pandas.Index):
            return named((None,), data.name)
        if isinstance(data, (pandas.Series, pandas.DataFrame)):
            _require_no_missing(data)
            return pandas_labels(data)
    library = library_of(type(data))
    raise UnsupportedError(
        f"A {library} {type(data).__name__} has its own rules for labels or missing values, which "
        "Tensors do not follow. Call .to_numpy() on it, to work by position with NumPy's rules."
    )


def pandas_labels(data: Any) -> Axes:
    """The labels of a Series, a DataFrame or a Labelled, and () for anything else at all."""
    if type(data) is Labelled:
        return data._axes
    is_pandas = HAS_LABELS[type(data)] and library_of(type(data)) == "pandas"
    axes = tuple(getattr(data, "axes", ())) if is_pandas else ()
    return named(axes, data.name) if len(axes) == 1 else axes


def labels_of_slices(leaves: Sequence[object], axes: Sequence[int]) -> list[Axes]:
    """Of each leaf's slices along its axis. Raises unless those axes have the same labels."""
    found = [list(pandas_labels(leaf)) for leaf in leaves]
    rows = [labels.pop(axis) for labels, axis in zip(found, axes, strict=True) if labels]
    functools.reduce(matching, rows, None)
    return list(map(tuple, found))


def require_same_order(leaves: Iterable[object]) -> None:
    """Raise if two axes of one length share labels, and yet differ. Arrays would hide that."""
    axes = [axis for leaf in leaves for axis in pandas_labels(leaf) if axis is not None]
    for first, second in itertools.combinations(axes, 2):
        if len(first) == len(second) and not first.equals(second) and first.isin(second).any():
            matching(first, second)


def _require_no_missing(data: pd.Series | pd.DataFrame) -> None:
    """pd.NA would become NaN, but compares differently."""
    dtypes = [data.dtype] if data.ndim == 1 else data.dtypes
    if not all(isinstance(dtype, np.dtype) for dtype in dtypes):
        columns = [data] if data.ndim == 1 else [column for _, column in data.items()]
        if any(not isinstance(each.dtype, np.dtype) and each.hasnans for each in columns):
            raise UnsupportedError(
                "A Tensor cannot hold the missing values of a nullable pandas dtype. Use "
                ".dropna() or .fillna(value), or .astype(float) to make them NaN."
            )


def unlabelled(data: Any) -> Any:
    """The Tensor or array within labelled data, and anything else as it is."""
    if type(data) is Labelled:
        return data._unlabelled
    return as_array(data) if HAS_LABELS[type(data)] else data


def labelled(values: Array, axes: Axes) -> Any:
    """`values` with these labels: a Labelled if it is a Tensor, and otherwise pandas' own."""
    if not axes:
        return values
    if isinstance(values, Tensor):
        made = object.__new__(Labelled)
        made._unlabelled, made._axes, made._numbering = values, axes, None
        return made
    pandas = sys.modules["pandas"]
    if axes[0] is None:  # comparing an Index gives an array
        return values if values.dtype.kind == "b" else pandas.Index(values, name=name_of(axes))
    if len(axes) == 1:
        return pandas.Series(values, *axes, name=name_of(axes))
    return pandas.DataFrame(values, *axes)


def keeping_labels(function: Callable[[Any], Array], data: object) -> Any:
    """`function` of the values of `data`, with the labels of `data`."""
    axes = labels_of(data)
    return labelled(function(unlabelled(data)), axes)


def matching(first: pd.Index | None, second: pd.Index | None) -> pd.Index | None:
    """The labels of an axis that two operands share."""
    if first is None or second is None:
        return second if first is None else first
    if not first.equals(second):
        raise UnsupportedError(
            f"pandas would align these operands by their labels, {_listed(first)} and "
            f"{_listed(second)}, which Tensors do not do. Align the data first, with "
            "`a, b = a.align(b)`, or call .to_numpy() on them to pair them by position."
        )
    return first


def _listed(labels: pd.Index) -> str:
    shown = ", ".join(map(repr, labels[:4].tolist()))
    return f"[{shown}, ... ({len(labels)} in all)]" if len(labels) > 4 else f"[{shown}]"


def common_labels(operands: tuple[object, ...]) -> Axes:
    """The labels of an elementwise result. A Series lies along a DataFrame's columns."""
    common: Axes = ()
    for axes in (found := [*filter(None, map(labels_of, operands))]):
        shorter, longer = (common, axes) if len(common) <= len(axes) else (axes, common)
        extra = len(longer) - len(shorter)
        common = (*longer[:extra], *map(matching, longer[extra:], shorter))
    names = set(map(name_of, found))
    return named(common, names.pop() if len(names) == 1 else None)


def _may_hold_nan(tensor: Tensor) -> bool:
    value: Any = tensor
    while isinstance(value, Tensor):
        value = value.node.value
    return tensor.dtype.kind in "fc" and (value is None or bool(np.isnan(value).any()))


def _reduction(plain: Function, skipping: Function, **defaults: float) -> Function:
    """A method that skips NaN and goes down the rows. `defaults` are its further keywords."""

    def reduce(self: Labelled, axis: PandasAxis = 0, *, skipna: bool = True, **options: Any) -> Any:
        if unknown := options.keys() - defaults.keys():
            raise refusal(f"{plain.__name__} with {', '.join(sorted(unknown))}")
        along = None if axis is None else self._axis_number(axis)
        function = skipping if skipna and _may_hold_nan(self._unlabelled) else plain
        result = function(self._unlabelled, axis=along, **{**defaults, **options})
        if result.ndim == self.ndim:  # a running sum or product
            return labelled(result, self._axes)
        kept = () if along is None else self._axes[:along] + self._axes[along + 1 :]
        return labelled(result, kept)

    return reduce


def _with_nan_as(fill: float, function: Function) -> Function:
    return lambda a, axis: function(np.where(np.isnan(a), fill, a), axis)


def _leaving_nan(running: Function) -> Function:
    return lambda a, axis: np.where(np.isnan(a), np.nan, running(a, axis))


def _of_values(attribute: str) -> Any:
    def write(self: Labelled, value: ArrayLike) -> None:
        common_labels((self, value))
        setattr(self._unlabelled, attribute, value)

    return property(operator.attrgetter(f"_unlabelled.{attribute}"), write)


class _Indexer:
    """`.loc` or `.iloc`."""

    def __init__(self, owner: Labelled, name: str) -> None:
        self._owner, self._indexer = owner, getattr(owner._positions(), name)

    def __getitem__(self, key: object) -> Tensor:
        return self._owner._read(self._indexer[_known_key(key)])

    def __setitem__(self, key: object, value: ArrayLike) -> None:
        self._owner._write(self._indexer[_known_key(key)], value)


def _known_key(key: object) -> object:
    def known(leaf: object) -> object:
        if callable(leaf):  # it would be given the positions, not the values
            raise refusal("A function as an index")
        return labelled(leaf._answer(), labels_of(leaf)) if isinstance(leaf, Tensor) else leaf

    return tree_map(known, key)


class Labelled(ArrayTensor):
    """A Tensor with the labels and the rules of a pandas Series or DataFrame.

    Its node is that of an ordinary Tensor, so primitives and transforms see only the values.
    A function that returns one would return a pandas object if it were called plainly:
    `labelled(array, labels_of(result))` makes that object.
    """

    __slots__ = ("_axes", "_numbering", "_unlabelled")
    _axes: Axes
    _numbering: pd.Series | pd.DataFrame | None
    _unlabelled: Tensor

    @property
    def node(self) -> Node:  # type: ignore[override]
        return self._unlabelled.node

    def _move_to(self, node: Node) -> None:
        self._unlabelled._move_to(node)

    def _owner(self) -> object:
        return self._unlabelled._owner()

    def _plain_type(self) -> type:
        return type(self._positions())

    def _receive(self, result: Array) -> Tensor:
        self._unlabelled._receive(unlabelled(result))
        return self

    # Those of a variable are its own.
    value = _of_values("value")
    grad = _of_values("grad")

    @property
    def name(self) -> Any:
        """As in pandas. `ag.name` gives the name for pictures."""
        return name_of(self._axes) if self.ndim == 1 else self.__getattr__("name")

    @name.setter
    def name(self, name: Hashable) -> None:
        self._axes, self._numbering = named(self._axes, name), None

    def backward(self, cotangent: ArrayLike | None = None) -> None:
        common_labels((self, cotangent))
        super().backward(cotangent)

    index = property(lambda self: self._positions().index)
    columns = property(lambda self: self._positions().columns)
    loc = property(lambda self: _Indexer(self, "loc"))
    iloc = property(lambda self: _Indexer(self, "iloc"))
    values = property(lambda self: self.to_numpy())

    sum = _reduction(np.sum, np.nansum)
    prod = _reduction(np.prod, np.nanprod)
    mean = _reduction(np.mean, np.nanmean)
    median = _reduction(np.median, np.nanmedian)
    var = _reduction(np.var, np.nanvar, ddof=1)
    std = _reduction(np.std, np.nanstd, ddof=1)
    max = _reduction(np.max, np.nanmax)
    min = _reduction(np.min, np.nanmin)
    argmax = _reduction(np.argmax, np.nanargmax)
    argmin = _reduction(np.argmin, np.nanargmin)
    any = _reduction(np.any, _with_nan_as(0, np.any))
    all = _reduction(np.all, np.all)
    cumsum = _reduction(np.cumsum, _leaving_nan(np.nancumsum))
    cumprod = _reduction(np.cumprod, _leaving_nan(np.nancumprod))

    def to_numpy(self, dtype: DType | None = None) -> Tensor:
        """The same values as an ordinary Tensor."""
        return self._detached() if dtype is None else self._unlabelled.astype(dtype)

    def abs(self) -> Tensor:
        return abs(self)

    def astype(self, dtype: DType) -> Tensor:  # type: ignore[override]
        return labelled(self.to_numpy(dtype), self._axes)

    def copy(self) -> Tensor:  # type: ignore[override]
        return labelled(self.to_numpy(), self._axes)

    def dot(self, other: ArrayLike) -> Tensor:  # type: ignore[override]
        return self @ other

    def clip(self, lower: Any = None, upper: Any = None) -> Tensor:  # type: ignore[override]
        """In pandas a NaN is no bound, and two numbers may come in either order."""
        if self.ndim == 2 and any(len(labels_of(x)) == 1 for x in (lower, upper)):
            raise refusal("Clipping a DataFrame by a Series")
        axes = common_labels((self, lower, upper))
        low, high = _bound(lower, -np.inf), _bound(upper, np.inf)
        if lower is not None and upper is not None and np.ndim(low) == np.ndim(high) == 0:
            low, high = _ordered(low, high)
        return labelled(np.clip(self._unlabelled, low, high), named(axes, name_of(self._axes)))

    def _axis_number(self, axis: PandasAxis) -> int:
        if _AXIS_NUMBERS.get(axis, self.ndim) >= self.ndim:
            raise ValueError(f"No axis named {axis} for a pandas object of shape {self.shape}.")
        return _AXIS_NUMBERS[axis]

    def _positions(self) -> pd.Series | pd.DataFrame:
        """A pandas object with these labels that numbers the elements.

        What pandas makes of it shows which elements an index or a rearrangement picks.
        """
        if self._numbering is None:
            self._numbering = labelled(np.arange(self.size).reshape(self.shape), self._axes)
        return self._numbering

    def _read(self, positions: object) -> Tensor:
        picked = self.to_numpy().ravel()[_integers(positions)]
        return labelled(picked, labels_of(positions))

    def _write(self, positions: object, value: ArrayLike) -> None:
        common_labels((positions, value))
        flat = self.to_numpy().flatten()
        flat[_integers(positions)] = unlabelled(value)
        self._unlabelled[...] = flat.reshape(self.shape)

    def __getitem__(self, key: object) -> Tensor:
        return self._read(self._positions()[_known_key(key)])

    def __setitem__(self, key: object, value: ArrayLike) -> None:
        self._write(self._positions()[_known_key(key)], value)

    def __getattr__(self, name: str) -> Tensor:
        labels = None if name.startswith("_") else self._axes[-1]
        if labels is not None and name in labels and not hasattr(type(self._positions()), name):
            return self[name]
        is_pandas = labels is not None and hasattr(type(self._positions()), name)
        kind = MissingAttributeError if is_pandas else AttributeError
        raise kind(*refusal(f"The attribute {name!r}").args)

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._unlabelled if self.ndim == 1 else self.columns)

    def __contains__(self, label: object) -> bool:
        return label in (self._unlabelled if self._axes[0] is None else self._positions())

    def __copy__(self) -> Self:
        return labelled(self._unlabelled.__copy__(), self._axes)

    def __reduce__(self) -> tuple:
        return labelled, (self._unlabelled, self._axes)


def _integers(positions: object) -> np.ndarray | int:
    found = np.asarray(positions)
    if found.dtype.kind != "i":  # pandas has put NaN in the gaps
        raise refusal("Indexing a DataFrame by a DataFrame")
    return found if found.ndim else int(found)


def _bound(bound: ArrayLike | None, absent: float) -> Any:
    if bound is None or type(bound) in (int, float):
        return bound if bound == bound else absent
    values = HOOKS.operand(bound)
    return np.where(np.isnan(values), absent, values)


def _ordered(low: Any, high: Any) -> tuple[Any, Any]:
    if type(low) in (int, float) and type(high) in (int, float):
        return min(low, high), max(low, high)
    return np.where(low > high, high, low), np.where(low > high, low, high)


HAS_LABELS[Labelled] = True
HOOKS.keeping_labels = keeping_labels
