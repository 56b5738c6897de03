"""What a ufunc or a NumPy function means when a Tensor meets pandas in it.

Ufuncs, and so operators, keep the labels. Most functions convert their arguments, and so go by
position. The others call a method of their first argument, and so follow pandas.
"""

import sys
from typing import Any

import numpy as np

from autograd_core.graph.callers import is_within_tensor_aware
from autograd_core.graph.dispatch import HOOKS, spelling
from autograd_core.graph.labels import HAS_LABELS
from autograd_core.graph.tensor import Tensor, as_float
from autograd_core.graph.tree import tree_map
from autograd_core.numpy_api.creation import alongside
from autograd_core.numpy_api.labelled import (
    Axes,
    Labelled,
    common_labels,
    keeping_labels,
    labelled,
    labels_of,
    matching,
    refusal,
    unlabelled,
)
from autograd_core.numpy_api.operands import known
from autograd_core.ops.elementwise import cast
from autograd_core.typing import Array, Function

# The method that each reduction calls, and the defaults that NumPy gives it.
_REDUCTIONS: dict[Function, tuple[str, dict[str, int | None]]] = {
    **{
        getattr(np, name): (name, {"axis": None})
        for name in ("sum", "prod", "mean", "max", "min", "any", "all", "argmax", "argmin")
    },
    np.amax: ("max", {"axis": None}),
    np.amin: ("min", {"axis": None}),
    np.var: ("var", {"axis": None, "ddof": 0}),
    np.std: ("std", {"axis": None, "ddof": 0}),
    np.cumsum: ("cumsum", {"axis": 0}),
    np.cumprod: ("cumprod", {"axis": 0}),
}
_KEEPING_LABELS: set[Function] = {np.round, np.around, np.fix, np.isposinf, np.isneginf, np.argsort}
# These only pick elements, and pandas can show which.
_REARRANGING: set[Function] = {np.transpose, np.squeeze, np.take, np.repeat, np.flip, np.rollaxis}
_ON_SERIES = {np.clip, *_REDUCTIONS, *_KEEPING_LABELS, *_REARRANGING}
# A DataFrame lacks some of a Series' methods, and is a sequence of its column names.
_ON_FRAMES = _ON_SERIES - {np.argmax, np.argmin, np.argsort}
_NOT_ON_FRAMES: set[Function] = {np.ptp, np.lexsort}
# In NumPy, as here, these hand their arguments to ufuncs or convert them as they go.
_NOT_CONVERTING: set[Function] = {np.clip, np.diff}
_ARITHMETIC = {
    *(np.add, np.subtract, np.multiply, np.divide, np.power),
    *(np.floor_divide, np.remainder, np.divmod),
}
# These pass all but their first three arguments on to a function of the user's.
_CALLING_BACK: set[Function] = {np.apply_along_axis, np.piecewise}


def call_ufunc(ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
    outs = options.get("out", ())
    if ufunc is np.matmul and not options:
        return _matmul(*args)
    if method == "reduce" and args[0].ndim == 1 and not options:
        return ufunc.reduce(unlabelled(args[0]))
    if method == "at" and not HAS_LABELS[type(args[0])]:
        return ufunc.at(*map(unlabelled, args))
    if method != "__call__" or ufunc.signature:
        raise refusal(spelling(ufunc if method == "__call__" else (ufunc, method)))
    axes = common_labels((*args, *outs))
    operands = _as_in_arithmetic(*args) if ufunc in _ARITHMETIC and not options else args
    result = ufunc(*map(unlabelled, operands), **tree_map(unlabelled, options) if options else {})
    shape = max((x.shape for x in (*args, *outs) if HAS_LABELS[type(x)]), key=len)
    results = result if ufunc.nout > 1 else (result,)
    if results[0].shape != shape:
        raise refusal(f"Broadcasting the shape {shape} to {results[0].shape}")
    return (
        tuple(labelled(each, axes) for each in result) if ufunc.nout > 1 else labelled(result, axes)
    )


def _as_in_arithmetic(left: Any, right: Any) -> list[Any]:
    """pandas takes any scalar for one of Python's, which has the precision of the data."""
    data, other = (left, right) if HAS_LABELS[type(left)] else (right, left)
    if getattr(other, "shape", None) != () or other.dtype.kind not in "fiu":
        return [left, right]
    data = unlabelled(data)
    if not isinstance(other, Tensor):
        other = other.item()
    elif "f" in (other.dtype.kind, data.dtype.kind):
        dtype = np.result_type(data.dtype, 1.0)
        # A fit needs all the digits of its parameters, to tell a minimum from rounding.
        if dtype.itemsize >= other.itemsize or not is_within_tensor_aware():
            other = cast(other, dtype)
    return [data, other] if HAS_LABELS[type(left)] else [other, data]


def _matmul(left: Any, right: Any) -> Array:
    """Only a DataFrame gives a product labels, and an axis that comes from an array counts up."""
    first, second = labels_of(left), labels_of(right)
    if first and second:
        matching(first[-1], second[0])
    product = np.matmul(unlabelled(left), unlabelled(right))
    if len(first) < 2 and len(second) < 2:
        return product
    if product.ndim > 2:
        raise refusal("A product of a DataFrame and a stack of matrices")
    known = (first[:-1] or (None,) * (np.ndim(left) - 1)) + (
        second[1:] or (None,) * (np.ndim(right) - 1)
    )
    counting = sys.modules["pandas"].RangeIndex
    axes: Axes = tuple(
        counting(size) if labels is None else labels
        for labels, size in zip(known, product.shape, strict=True)
    )
    return labelled(product, axes)


def call_function(function: Function, args: tuple, options: dict, like: Tensor) -> Any:
    if not args and "a" in options:
        options = dict(options)
        args = (options.pop("a"),)
    if function is np.linalg.matmul:
        return _matmul(*args)
    if args and HAS_LABELS[type(first := args[0])]:
        is_frame = len(first.shape) == 2
        if is_frame and function in _NOT_ON_FRAMES:
            raise refusal(f"{spelling(function)} of a DataFrame")
        if function in (_ON_FRAMES if is_frame else _ON_SERIES):
            if type(first) is not Labelled:
                first = keeping_labels(lambda values: alongside(as_float(values), like), first)
            return _as_pandas(function, first, args[1:], options)
    if function in _NOT_CONVERTING:
        return like._call(function, args, options)
    own = 3 if function in _CALLING_BACK else len(args)
    if function not in _CALLING_BACK:
        options = {name: unlabelled(value) for name, value in options.items()}
    return unlabelled(like)._call(function, (*map(unlabelled, args[:own]), *args[own:]), options)


def _as_pandas(function: Function, subject: Labelled, args: tuple, options: dict) -> Any:
    if "out" in options:
        raise refusal("out=")
    if function in _REARRANGING:
        return subject._read(function(subject._positions(), *known(args), **known(options)))
    if function in _KEEPING_LABELS:
        return keeping_labels(lambda values: function(values, *args, **options), subject)
    if function is np.clip:
        names = {"a_min": "lower", "min": "lower", "a_max": "upper", "max": "upper"}
        return subject.clip(*args, **{names.get(name, name): x for name, x in options.items()})
    name, defaults = _REDUCTIONS[function]
    given = dict(zip(("axis", "dtype", "out"), args, strict=False)) | options
    options = defaults | {key: value for key, value in given.items() if value is not None}
    if labels_of(subject)[0] is None:  # a pd.Index has only some of the methods
        options["skipna"] = name in ("max", "min", "argmax", "argmin")
    if subject.ndim == 2 and options["axis"] is None and _reduces_only_rows(name):
        raise refusal(f"Before pandas 3, {spelling(function)} of a DataFrame without an axis")
    return getattr(subject, name)(**options)


def _reduces_only_rows(name: str) -> bool:
    major = int(sys.modules["pandas"].__version__.partition(".")[0])
    return major < 3 and name in ("sum", "prod", "var", "std")


HOOKS.labelled_ufunc, HOOKS.labelled_function = call_ufunc, call_function
