"""What a minimisation returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

# A summary shows only the ends of an array that is longer than this.
_MOST_SHOWN = 20


@dataclass(frozen=True)
class History:
    """One entry for the start and one for each iteration.

    `path` holds the flat parameters, and is None unless `keep_path=True` asked for it.
    """

    value: np.ndarray
    gradient_norm: np.ndarray
    path: np.ndarray | None


@dataclass(frozen=True, repr=False)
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

    def summary(self) -> str:
        """How the run ended, and where. This is what a result prints, and shows in a notebook."""
        with np.printoptions(precision=6, threshold=_MOST_SHOWN):
            rows = {
                "success": f"{self.success} ({self.status})",
                "fun": f"{self.fun:.7g}",
                "x": str(self.x).replace("\n", "\n" + " " * 9),
                "nit": f"{self.nit}, ending with {self.method}",
            }
        return "\n".join([*(f"{name:9}{text}" for name, text in rows.items()), self.message])

    def __repr__(self) -> str:
        return self.summary()
