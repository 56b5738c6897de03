"""`numpy.polynomial`, in which the points and the coefficients of a series may be Tensors.

In each of the six families that holds for `val`, `vander`, `fit`, `der`, `int`, `add`, `sub` and
`mul`, and for calling the class and its `deriv` and `integ`. Trailing zeros are kept, since they
may have slopes.

>>> import autograd_core as ag
>>> ag.grad(lambda c: chebyshev.chebval(0.5, c))([1.0, 1.0, 1.0])
[np.float64(1.0), np.float64(0.5), np.float64(-0.5)]
"""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, Self

import numpy as np
from numpy.polynomial import *  # noqa: F403
from numpy.polynomial import __all__ as __all__

from autograd_core.graph.tensor import as_float
from autograd_core.numpy._mirroring import Mirror
from autograd_core.numpy_api.operands import holds_tensor, operand, weak_operand
from autograd_core.numpy_api.shapes import moveaxis
from autograd_core.typing import Array, ArrayLike, Function


def _series(c: ArrayLike) -> Array:
    return np.atleast_1d(as_float(operand(c)))


def _padded(c: Array, length: int) -> Array:
    return np.pad(c, (0, length - len(c)))


class _Family:
    """Its methods are NumPy's functions, less their prefix. NumPy supplies every recurrence."""

    def __init__(self, module: ModuleType, prefix: str) -> None:
        self._numpy = lambda name: getattr(module, prefix + name)

    def _times_x(self, size: int) -> np.ndarray:
        """The matrix that multiplies a series by x, less the term that would lengthen it."""
        columns = [_padded(self._numpy("mulx")(unit), size + 1) for unit in np.eye(size)]
        return np.transpose(columns)[:size]

    def _basis(self, times_x: Callable[[Array], Array], first: Array, count: int) -> list[Array]:
        """P_k(x) * first for k < count, from x P_k = above P_k+1 + same P_k + below P_k-1."""
        matrix, terms = self._times_x(count).tolist(), [first]
        for k in range(count - 1):
            term = times_x(terms[k])
            for j in range(max(k - 1, 0), k + 1):
                term = term - matrix[j][k] * terms[j] if matrix[j][k] else term
            terms.append(term / matrix[k + 1][k])
        return terms

    def _at(self, x: ArrayLike, count: int) -> list[Array]:
        x = as_float(operand(x))
        return self._basis(lambda p: x * p, np.ones(x.shape, x.dtype), count)

    def val(self, x: ArrayLike, c: ArrayLike, tensor: bool = True) -> Array:
        x, c = weak_operand(x), _series(c)
        c = c.reshape(c.shape + (1,) * np.ndim(x)) if tensor and c.ndim > 1 else c
        terms = [a * p for a, p in zip(c, self._at(x, len(c)), strict=True)]
        return sum(terms[1:], terms[0])

    def vander(self, x: ArrayLike, deg: int) -> Array:
        return np.stack(self._at(_series(x), deg + 1), axis=-1)

    def fit(
        self, x: ArrayLike, y: ArrayLike, deg: int, rcond: float | None = None, *, w: Any = None
    ) -> Array:
        design, y = self.vander(x, deg), operand(y)
        if w is not None:
            design, y = design * operand(w)[:, None], (y.T * operand(w)).T
        scales = np.linalg.norm(design, axis=0)
        return (np.linalg.lstsq(design / scales, y, rcond)[0].T / scales).T

    def _linear(self, name: str, c: ArrayLike, m: int, axis: int) -> Array:
        c = moveaxis(_series(c), axis, 0)
        matrix = self._numpy(name)(np.eye(len(c), dtype=c.dtype), m)
        return moveaxis(np.tensordot(matrix, c, 1), 0, axis)

    def der(self, c: ArrayLike, m: int = 1, scl: Any = 1, axis: int = 0) -> Array:
        return self._linear("der", c, m, axis) * scl**m

    def add(self, c1: ArrayLike, c2: ArrayLike) -> Array:
        shorter, longer = sorted(map(_series, (c1, c2)), key=len)
        return longer + _padded(shorter, len(longer))

    def sub(self, c1: ArrayLike, c2: ArrayLike) -> Array:
        return self.add(c1, -_series(c2))

    def mul(self, c1: ArrayLike, c2: ArrayLike) -> Array:
        shorter, longer = sorted(map(_series, (c1, c2)), key=len)
        matrix = self._times_x(size := len(shorter) + len(longer) - 1).astype(longer.dtype)
        terms = self._basis(lambda p: matrix @ p, _padded(longer, size), len(shorter))
        return shorter @ np.stack(terms)

    def integral(
        self, c: ArrayLike, m: int = 1, k: Any = (), lbnd: Any = 0, scl: Any = 1, axis: int = 0
    ) -> Array:
        constants = list(k) if isinstance(k, list | tuple) or np.ndim(k) else [k]
        if len(constants) > m:
            raise ValueError("There are more integration constants than integrations.")
        c = moveaxis(_series(c), axis, 0)
        for constant in constants + [0] * (m - len(constants)):
            c = self._linear("int", c * scl, 1, 0)
            c = np.concatenate([c[:1] + (constant - self.val(lbnd, c)), c[1:]])
        return moveaxis(c, 0, axis)


def _either(original: Function, for_tensors: Function) -> Mirror:
    def call(*args: object, **options: object) -> object:
        is_traced = holds_tensor(*args, *options.values())
        return (for_tensors if is_traced else original)(*args, **options)

    return Mirror(original, call)


def _class_for_tensors(original: Any, family: _Family) -> type:
    class Series(original):
        def __init__(self, coef: ArrayLike, *args: object, **options: object) -> None:
            is_traced = holds_tensor(coef)
            super().__init__(0 if is_traced else coef, *args, **options)
            self.coef: Array = _series(coef).copy() if is_traced else self.coef

        def _like(self, coef: Array) -> Self:
            return type(self)(coef, self.domain, self.window, self.symbol)

        def __call__(self, arg: Any) -> Array:
            if not holds_tensor(arg, self.coef):
                return super().__call__(arg)
            offset, scale = self.mapparms()
            return family.val(offset + scale * operand(arg), self.coef)

        def deriv(self, m: int = 1) -> Self:
            if not holds_tensor(self.coef):
                return super().deriv(m)
            return self._like(family.der(self.coef, m, self.mapparms()[1]))

        def integ(self, m: int = 1, k: Any = (), lbnd: Any = None) -> Self:
            if not holds_tensor(self.coef, k, lbnd):
                return super().integ(m, k, lbnd)
            offset, scale = self.mapparms()
            start = 0 if lbnd is None else offset + scale * lbnd
            return self._like(family.integral(self.coef, m, k, start, 1 / scale))

    Series.__name__ = Series.__qualname__ = original.__name__
    Series.__doc__ = f"NumPy's `{original.__name__}`, for Tensors too."
    return Series


def _mirror_family(name: str, prefix: str, class_name: str) -> None:
    original = getattr(np.polynomial, name)
    family, module = _Family(original, prefix), ModuleType(f"{__name__}.{name}", original.__doc__)
    methods = {x: getattr(family, x) for x in ("val", "vander", "fit", "der", "add", "sub", "mul")}
    vars(module).update({x: getattr(original, x) for x in [*original.__all__, "__all__"]})
    for suffix, method in {**methods, "int": family.integral}.items():
        setattr(module, prefix + suffix, _either(getattr(original, prefix + suffix), method))
    series = _class_for_tensors(getattr(original, class_name), family)
    globals()[class_name] = vars(module)[class_name] = series
    globals()[name] = sys.modules[module.__name__] = module


_mirror_family("polynomial", "poly", "Polynomial")
_mirror_family("chebyshev", "cheb", "Chebyshev")
_mirror_family("legendre", "leg", "Legendre")
_mirror_family("laguerre", "lag", "Laguerre")
_mirror_family("hermite", "herm", "Hermite")
_mirror_family("hermite_e", "herme", "HermiteE")
