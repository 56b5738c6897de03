"""What is to be fitted, and what a route to its minimum returns."""

from typing import NamedTuple

import numpy as np

from autograd_core.typing import Array
from mlp.fitting.covariance import AnyCovariance
from mlp.fitting.losses import Loss, Robust
from mlp.optimizers import mistakes
from mlp.optimizers.bounds import Bounds
from mlp.optimizers.parameters import Layout
from mlp.optimizers.problem import (
    FunctionProblem,
    HalfSquares,
    OfVector,
    SquaresProblem,
    as_vector,
    depending_on,
)
from mlp.optimizers.result import History


class Total(NamedTuple):
    """A negative log likelihood, which may be given as a term for each row."""

    function: OfVector

    def terms(self, x: Array) -> Array:
        terms = self.function(x)
        if terms is None or isinstance(terms, dict | tuple):
            raise ValueError(
                "the function must return a scalar, or an array with a term for each row, but "
                f"returned a {type(terms).__name__}"
            )
        has_rows = isinstance(terms, list) or np.ndim(terms)
        return depending_on(x, as_vector(terms) if has_rows else terms)

    def __call__(self, x: Array) -> Array:
        terms = self.terms(x)
        return np.sum(terms) if np.ndim(terms) else terms


class _Varying(NamedTuple):
    """A function of only the parameters that vary."""

    function: OfVector
    fixed_values: np.ndarray
    order: np.ndarray

    def __call__(self, x: Array) -> Array:
        return self.function(np.concatenate([x, self.fixed_values])[self.order])


class _LikelihoodProblem(FunctionProblem):
    def _mistake(self, nodes: list[mistakes.Node]) -> str | None:
        return super()._mistake(nodes) or mistakes.mean_for_sum(nodes[-1])


class Task(NamedTuple):
    function: OfVector  # of all the parameters: the residuals, or the likelihood's terms
    layout: Layout
    is_squares: bool
    knows_noise: bool  # whether a rise of ½ in the value is one standard error
    bounds: Bounds | None
    fixed: np.ndarray | None  # a mask
    loss: Loss | None
    max_iter: int
    compile: bool | None

    def problem(self, x: np.ndarray) -> FunctionProblem:
        """The function to minimise, of those entries of `x` that are not fixed."""
        function = self.function
        if (fixed := self.fixed) is not None:
            order = np.argsort(np.argsort(fixed, kind="stable"))
            function, x = _Varying(function, x[fixed], order), x[~fixed]
        if not self.is_squares:
            return _LikelihoodProblem(Total(function), x, self.compile)
        function = Robust(function, *self.loss) if self.loss else function
        return SquaresProblem(HalfSquares(function), x, self.compile)


class Solution(NamedTuple):
    x: np.ndarray
    value: float
    gradient: np.ndarray
    status: str
    message: str
    method: str
    history: History
    covariance: AnyCovariance | None = None  # None away from a minimum
    terms: np.ndarray | None = None  # the residuals, or the likelihood's terms
    rows: int | None = None  # that hold data
    dof: int | None = None
    on_bound: np.ndarray | None = None  # a mask
