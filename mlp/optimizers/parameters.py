"""The user's parameters (a number, an array or a dict of them) and bounds, as flat vectors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


def _real_array(values: Any, name: str) -> np.ndarray:
    try:
        if np.iscomplexobj(values):
            raise TypeError("it is complex, so give its real and imaginary parts separately")
        return np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        message = f"{name} must be a number, an array of numbers, or a dict of them: {error}"
        raise TypeError(message) from error


@dataclass(frozen=True)
class Layout:
    """Where each parameter lies in the flat vector. `keys` is None for a single array."""

    keys: tuple[Any, ...] | None
    shapes: tuple[tuple[int, ...], ...]

    def restore(self, flat: Any) -> Any:
        """`flat` in the form that the user gave."""
        parts, start = [], 0
        for shape in self.shapes:
            stop = start + math.prod(shape)
            if shape == flat.shape:
                parts.append(flat)
            else:
                parts.append(flat[start:stop].reshape(shape) if shape else flat[start])
            start = stop
        return parts[0] if self.keys is None else dict(zip(self.keys, parts, strict=True))

    def labels(self) -> list[str]:
        """A name for each entry of the flat vector, such as "x[2]" or "rate"."""
        return [
            f"{key}{list(index) if index else ''}"
            for key, shape in zip(self.keys or ("x",), self.shapes, strict=True)
            for index in np.ndindex(shape)
        ]


def flatten(x0: Any) -> tuple[np.ndarray, Layout]:
    """A checked float64 copy of the starting point as one vector, and the way back."""
    if isinstance(x0, Mapping):
        keys, arrays = tuple(x0), [_real_array(x0[key], f"x0[{key!r}]") for key in x0]
    else:
        keys, arrays = None, [_real_array(x0, "x0")]
    if not any(array.size for array in arrays):
        raise ValueError("x0 is empty: there is nothing to optimise")
    flat = np.concatenate([array.ravel() for array in arrays])
    layout = Layout(keys, tuple(array.shape for array in arrays))
    if not np.isfinite(flat).all():
        first = int(np.argmin(np.isfinite(flat)))
        raise ValueError(
            f"x0 must be finite (no NaN), but {layout.labels()[first]} is {flat[first]}"
        )
    return flat, layout


class Bounds(NamedTuple):
    lower: np.ndarray
    upper: np.ndarray

    def clip(self, x: np.ndarray) -> np.ndarray:
        return np.clip(x, self.lower, self.upper)

    def free(self, x: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Which parameters are not pressed against a bound."""
        margin = 1e-12 * np.abs(x)
        pressed_down = (x <= self.lower + margin) & (gradient > 0)
        pressed_up = (x >= self.upper - margin) & (gradient < 0)
        return ~(pressed_down | pressed_up) & (self.lower < self.upper)


def read_bounds(bounds: Any, layout: Layout) -> Bounds:
    """Bounds from (low, high) pairs, one pair for all, a dict of those, or SciPy's `Bounds`."""
    sizes = [math.prod(shape) for shape in layout.shapes]
    if isinstance(bounds, Mapping):
        keys = layout.keys or ()
        if unknown := [key for key in bounds if key not in keys]:
            raise ValueError(f"bounds names {unknown}, which x0 does not have")
        given = [bounds.get(key, (None, None)) for key in keys]
        pairs = np.concatenate([_pairs(*part) for part in zip(given, sizes, strict=True)])
    else:
        pairs = _pairs(bounds, sum(sizes))
    lower, upper = pairs.T
    wrong = ~((lower <= upper) & (lower < np.inf) & (upper > -np.inf))
    if wrong.any():
        first = int(np.argmax(wrong))
        raise ValueError(
            f"bounds must have low <= high, but {layout.labels()[first]} has "
            f"({lower[first]}, {upper[first]})"
        )
    return Bounds(lower, upper)


def _pairs(bounds: Any, size: int) -> np.ndarray:
    if hasattr(bounds, "lb"):
        bounds = np.column_stack([np.ravel(bounds.lb), np.ravel(bounds.ub)]).squeeze()
    pairs = np.array(bounds if isinstance(bounds, np.ndarray) else list(bounds), dtype=object)
    if pairs.shape != (2,) and (pairs.shape[-1:] != (2,) or pairs.size != 2 * size):
        raise ValueError(
            f"bounds must be one (low, high) pair, or one for each of the {size} parameters, "
            f"but has shape {pairs.shape}"
        )
    pairs = np.where(np.equal(pairs, np.array(None)), [-np.inf, np.inf], pairs)
    return np.broadcast_to(_real_array(pairs, "bounds").reshape(-1, 2), (size, 2))
