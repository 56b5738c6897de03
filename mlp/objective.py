"""A network's error on a data set, with its compiled derivatives."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any, cast

import numpy as np

import autograd_core as ag
from mlp import minibatches
from mlp.curvature import matrices as curvature
from mlp.curvature.quadratic import Quadratic, extreme_eigenpairs, symmetric_operator
from mlp.data import local, rows
from mlp.data.memory import require_memory
from mlp.data.rows import Rows
from mlp.data.types import ArrayLike, Table
from mlp.data.validation import as_coefficient, as_floats, as_vector, require_finite
from mlp.model import loss
from mlp.model.likelihoods import GAUSSIAN
from mlp.model.network import Network
from mlp.model.targets import as_data
from mlp.optimizers.rules import Rates, Rule, State

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator


class Objective:
    """E(w) = Σ_n s_n Σ_k β_k error(a_nk, t_nk) + Σ_i α_i w_i² / 2, as an immutable function.

    The error is the network's negative log likelihood: (y - t)² / 2 for the gaussian.
    `weight_decay` is α, a number or one for each weight. `sample_weight` is s.
    `noise_precision` is β, a number or one for each output, for the gaussian only.
    The data may be in memory, memory-mapped, or Dask arrays.

    >>> E = Objective(Network([1, 1]), X=[0, 1, 2], t=[1, 3, 5])
    >>> E.value_and_grad([2, 0])
    (np.float64(1.5), array([-3., -3.]))
    >>> E.hessian([2, 0])
    array([[5., 3.],
           [3., 3.]])
    """

    net: Network
    X: np.ndarray
    t: np.ndarray
    sample_weight: np.ndarray | None
    data: Rows
    n_rows: int
    total_weight: float
    is_lazy: bool
    weight_decay: np.ndarray | float
    noise_precision: np.ndarray | float
    coefficients: tuple[loss.Coefficient, loss.Coefficient]  # α and β as `loss.error` takes them
    _block_rows: int
    _one_block: tuple[object, ...] | None  # coefficients and data, if one call can take them all

    def __init__(
        self,
        net: Network,
        X: Table,
        t: Table,
        weight_decay: ArrayLike = 0.0,
        sample_weight: Table | None = None,
        noise_precision: ArrayLike = 1.0,
    ) -> None:
        if not isinstance(net, Network):
            raise TypeError(f"net must be an mlp.Network; got {type(net).__name__}")
        data, total_weight = as_data(net, X, t, sample_weight)
        vars(self).update(
            net=net,
            **data._asdict(),
            data=data,
            n_rows=len(data.X),
            total_weight=total_weight,
            is_lazy=rows.is_lazy(data.X),
            _block_rows=rows.block_rows_for(sum(net.sizes)),
        )
        self._set_coefficients(weight_decay, noise_precision)

    def replace(
        self, *, weight_decay: ArrayLike | None = None, noise_precision: ArrayLike | None = None
    ) -> Objective:
        """The same data and compiled code with another weight decay or noise precision."""
        other = copy.copy(self)
        other._set_coefficients(
            self.weight_decay if weight_decay is None else weight_decay,
            self.noise_precision if noise_precision is None else noise_precision,
        )
        return other

    def reweighted(self, sample_weight: np.ndarray) -> Objective:
        """The same rows with other weights, which are not checked: N floats, held as X is."""
        data = self.data._replace(sample_weight=sample_weight)
        if self.is_lazy:
            from mlp.data import cluster

            X, t, sample_weight = cluster.place(data)
            data = Rows(X, t, sample_weight)
        other, total = copy.copy(self), float(np.sum(sample_weight))
        vars(other).update(data._asdict(), data=data, total_weight=total)
        return other.replace()

    def _set_coefficients(self, decay: ArrayLike, precision: ArrayLike) -> None:
        decay = as_coefficient(decay, "weight_decay", self.net.n_weights, "weight")
        precision = as_coefficient(precision, "noise_precision", self.net.n_outputs, "output")
        coefficients = _unless_neutral(decay, 0.0), _unless_neutral(precision, 1.0)
        if coefficients[1] is not None:
            self._require_gaussian("noise_precision")
        is_one_block = self.n_rows <= self._block_rows and all(
            array is None or type(array) is np.ndarray for array in self.data
        )
        vars(self).update(
            weight_decay=decay,
            noise_precision=precision,
            coefficients=coefficients,
            _one_block=(*coefficients, *self.data) if is_one_block else None,
        )

    def __call__(self, w: ArrayLike) -> float:
        """The value E(w). The core can differentiate and draw it like any other function."""
        return self._total(loss.value, as_floats(w, "w"))

    def value_and_grad(self, w: ArrayLike) -> tuple[float, np.ndarray]:
        """E(w) and its gradient, from one pass over the data."""
        return self._total(loss.value_and_grad, as_floats(w, "w"))

    def hvp(self, w: ArrayLike, v: ArrayLike) -> np.ndarray:
        """H v, the Hessian times a vector, without forming H."""
        return self._total(loss.hvp, self._vector(w), self._vector(v, "v"))

    def gauss_newton_vp(self, w: ArrayLike, v: ArrayLike) -> np.ndarray:
        """G v, the Gauss-Newton matrix times a vector, without forming G."""
        return self._total(loss.gauss_newton_vp, self._vector(w), self._vector(v, "v"))

    def hessian(self, w: ArrayLike) -> np.ndarray:
        """The exact Hessian H_ij = ∂²E/∂w_i∂w_j."""
        return self._expansion(w, exact=True)[2]

    def gauss_newton(self, w: ArrayLike) -> np.ndarray:
        """G = Σ_n J_n' (∂²E/∂a_n²) J_n + diag(α), where J_n = ∂a_n/∂w."""
        return self._expansion(w, exact=False)[2]

    def value_grad_gauss_newton(self, w: ArrayLike) -> tuple[float, np.ndarray, np.ndarray]:
        """E(w), its gradient and G, from one pass over the data."""
        return self._expansion(w, exact=False)

    def quadratic(self, w: ArrayLike) -> Quadratic:
        """The second-order Taylor expansion of E about w."""
        w = self._vector(w)
        require_finite(w, "w")
        return Quadratic(w, *self._expansion(w, exact=True))

    def operator(self, w: ArrayLike, gauss_newton: bool = False) -> LinearOperator:
        """H, or G, as a SciPy `LinearOperator`, for networks too large for a dense matrix."""
        w = self._vector(w).copy()
        require_finite(w, "w")
        product = self.gauss_newton_vp if gauss_newton else self.hvp
        return symmetric_operator(lambda v: product(w, v), len(w))

    def extreme_eigenpairs(
        self, w: ArrayLike, k: int = 1, which: str = "largest", gauss_newton: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The k "largest" or "smallest" eigenvalues of H or G, ascending, and their eigenvectors.

        Only products with vectors are used, so memory grows as k P.
        """
        return extreme_eigenpairs(self.operator(w, gauss_newton), k, which)

    def jacobian(self, w: ArrayLike) -> np.ndarray:
        """∂y_nk/∂w_i on the training inputs, of shape (N, K, P)."""
        return self.net.jacobian(w, self.X)

    def row_gradients(self, w: ArrayLike) -> np.ndarray:
        """∇E_n for every row, of shape (N, P). They sum to ∇E less the weight decay's part."""
        if not self.is_lazy:
            require_memory(self.n_rows * self.net.n_weights, "a gradient a row", "fewer rows")
        args = self.net, self._vector(w), self.coefficients[1]
        block_rows = rows.block_rows_for(self.net.n_dense)
        return rows.map_rows(loss.row_gradients, args, self.data, block_rows)

    def output_errors(self, w: ArrayLike) -> np.ndarray:
        """Σ_n s_n error(a_nk, t_nk) for each output k, without noise precision or weight decay."""
        args = self.net, self._vector(w)
        return np.asarray(rows.sum_rows(loss.output_errors, args, self.data, self._block_rows))

    def ml_noise_precision(self, w: ArrayLike, per_output: bool = False) -> np.ndarray | np.float64:
        """The maximum-likelihood β: 1/β is the mean of (y - t)², over all outputs or for each.

        >>> Objective(Network([1, 1]), X=[0, 1], t=[0.5, -0.5]).ml_noise_precision([0, 0])
        np.float64(4.0)
        """
        self._require_gaussian("ml_noise_precision")
        variances = 2 * self.output_errors(w) / self.total_weight
        with np.errstate(divide="ignore"):
            return 1 / (variances if per_output else np.mean(variances))

    def epoch(
        self,
        rule: Rule,
        state: State,
        batch_size: int,
        rates: Rates,
        random: np.random.Generator | None,
    ) -> State:
        """The state of an update rule after one pass over the rows, shuffled by `random`."""
        epoch = minibatches.Epoch(self.net, rule, batch_size)
        return epoch(state, self.data, self.coefficients, rates, random)[0]

    def _total(self, function: ag.typing.Function, *vectors: np.ndarray) -> Any:
        """One of the compiled functions of `loss`, on all the rows."""
        if self._one_block:
            return function(self.net, *vectors, *self._one_block)
        decay, precision = self.coefficients
        args = self.net, *map(self._vector, vectors)
        total = rows.sum_rows(function, (*args, None, precision), self.data, self._block_rows)
        if decay is None:
            return total
        # The penalty, which must be counted once, is the error of a block without rows.
        no_rows = np.empty((0, self.X.shape[1])), np.empty((0, self.t.shape[1])), None
        return local.add(total, function(*args, decay, None, *no_rows))

    def _expansion(self, w: ArrayLike, exact: bool) -> tuple[float, np.ndarray, np.ndarray]:
        w = self._vector(w)
        decay, precision = self.coefficients
        value, gradient, matrix = curvature.expansion(self.net, w, precision, self.data, exact)
        if decay is None:
            return value, gradient, matrix
        penalty, slope, diagonal = loss.penalty_expansion(w, decay)
        matrix[np.diag_indices(len(w))] += diagonal
        return value + cast(float, penalty), gradient + slope, matrix

    def _vector(self, x: ArrayLike, name: str = "w") -> np.ndarray:
        return as_vector(x, name, self.net.n_weights)

    def _require_gaussian(self, what: str) -> None:
        if self.net.likelihood != GAUSSIAN:
            name = self.net.likelihood.name
            raise ValueError(f"{what} belongs to the gaussian likelihood, and this one is {name}")

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(
            f"an Objective is immutable; to change {name!r} use replace(), or build a new one"
        )

    def __repr__(self) -> str:
        return f"<Objective of {self.net} on {self.n_rows:,} rows>"


def _unless_neutral(coefficient: np.ndarray | float, neutral: float) -> loss.Coefficient:
    """None for a coefficient that changes nothing, which keeps it out of graphs and pictures."""
    return None if isinstance(coefficient, float) and coefficient == neutral else coefficient
