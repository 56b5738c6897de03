"""What a minimisation returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class History:
    """One entry for the start and one for each iteration.

    `path` holds the flat parameters, and is None unless `keep_path=True` asked for it.
    """

    value: np.ndarray
    gradient_norm: np.ndarray
    path: np.ndarray | None


@dataclass(frozen=True)
class Result:
    """The end of a minimisation.

    `x` has the form of `x0`, and `fun` and `gradient` belong to it. `status` is a short word for
    programs and `message` a sentence for people. `method` is the method that took the last step.
    """

    x: Any
    fun: float
    success: bool
    status: str
    message: str
    nit: int
    method: str
    gradient: Any = field(repr=False)
    history: History = field(repr=False)
