"""Plain arrays that show the memory of a Tensor which holds plain data.

A write gives the Tensor new memory, which such an array would not follow as NumPy's views do. So
the write is refused while the array, or any view of it, is alive.
"""

import gc

import numpy as np

from autograd_core.graph.errors import ConversionError

# For each live loan, by its id, what owns the memory.
OWNERS: dict[int, object] = {}


class _Loan:
    """The base of a lent array, and so of all its views."""

    def __init__(self, array: np.ndarray, owner: object) -> None:
        self._array, self.__array_interface__ = array, array.__array_interface__
        self._owners = OWNERS  # which outlives the module at exit
        OWNERS[id(self)] = owner

    def __del__(self) -> None:
        del self._owners[id(self)]


def lent(array: np.ndarray, owner: object) -> np.ndarray:
    return np.asarray(_Loan(array, owner))


def require_not_lent(owner: object) -> None:
    def is_lent() -> bool:
        return any(each is owner for each in list(OWNERS.values()))

    if is_lent() and (gc.collect(), is_lent())[1]:  # only garbage may still hold the array
        raise ConversionError(
            "A plain NumPy array shares this array's memory, and would miss the write. Make that "
            "one with autograd_core.numpy too, or make it from a .copy()."
        )
