"""Names for the kinds of value that the library takes and gives, for use in annotations."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, ParamSpec, Protocol, TypeAlias, TypeVar, Union

import numpy as np
import numpy.typing as npt

if TYPE_CHECKING:
    from autograd_core.graph.tensor import Tensor

__all__ = [
    "Argnums",
    "Array",
    "ArrayLike",
    "Axis",
    "DType",
    "Function",
    "Shape",
    "ShapeLike",
    "Tree",
]


class _Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


# What NumPy code computes with. A NumPy scalar counts as an array without axes.
Array: TypeAlias = Union["Tensor", np.ndarray]
# What can be made an Array: numbers, nested lists and pandas objects too.
ArrayLike: TypeAlias = Union["Tensor", npt.ArrayLike]
# Arrays and numbers in nested lists, tuples, dicts and dataclasses.
Tree: TypeAlias = ArrayLike | Sequence["Tree"] | Mapping[Any, "Tree"] | _Dataclass | None
# A function of Arrays or Trees, whose parameters are its own affair.
Function: TypeAlias = Callable[..., Any]

# Which positional argument to differentiate, or several.
Argnums: TypeAlias = int | Sequence[int]

# The parameters and the result of a function that is being transformed.
P = ParamSpec("P")
R = TypeVar("R")

DType: TypeAlias = npt.DTypeLike
Shape: TypeAlias = tuple[int, ...]
ShapeLike: TypeAlias = int | Sequence[int]
# NumPy's `axis` argument: one axis, several, or None for all.
Axis: TypeAlias = int | tuple[int, ...] | None
