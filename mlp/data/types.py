"""Names for the kinds of data that `mlp` takes, for use in annotations.

Once data are checked they are annotated as `np.ndarray`, which a Dask array may stand in for.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol, TypeAlias, Union

import numpy as np

import autograd_core as ag

if TYPE_CHECKING:
    import pandas as pd


class Sparse(Protocol):
    def toarray(self) -> np.ndarray: ...


Array: TypeAlias = ag.typing.Array
ArrayLike: TypeAlias = ag.typing.ArrayLike
# A DataFrame or a Series, of pandas or of Dask, which has the same methods.
Frame: TypeAlias = Union["pd.DataFrame", "pd.Series"]
# Data as users hold them.
Table: TypeAlias = ArrayLike | Frame | Sparse
# Raises if a block of rows is not valid.
Check: TypeAlias = Callable[[np.ndarray], None]
