"""What a minimisation returns."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

# A summary shows only the ends of an array that is longer than this.
_MOST_SHOWN = 20
_SCIPY_FIELDS = {
    **dict.fromkeys(["nfev", "njev", "nhev"], "Calls are not counted; .nit counts iterations."),
    **dict.fromkeys(
        ["hess", "hess_inv"], "Use maximum_likelihood(f, x0).cov, or ag.hessian(f)(x)."
    ),
    **dict.fromkeys(["grad", "optimality"], "Use .gradient."),
    "active_mask": "A fit's .at_bound names the parameters on a bound.",
    "cost": "Use .fun.",
}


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

    @property
    def jac(self) -> Any:
        """SciPy's name for `gradient`."""
        return self.gradient

    def __getitem__(self, name: str) -> Any:
        if not isinstance(name, str):
            raise TypeError("A result has fields, such as .x and .fun; only curve_fit's unpacks.")
        return getattr(self, name)

    if not TYPE_CHECKING:  # which would take any misspelt name for an attribute

        def __getattr__(self, name: str) -> object:
            advice = _SCIPY_FIELDS.get(name, "")
            raise AttributeError(f"A {type(self).__name__} has no {name!r}. {advice}".strip())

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
