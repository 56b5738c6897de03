"""Turning what users hold into clean arrays, or saying what is wrong with it."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

import autograd_core as ag
from mlp.data.missing import require_numbers
from mlp.data.rows import block_rows_for, is_lazy, keeps_rows_apart, paired, sum_rows
from mlp.model import loss as errors
from mlp.model.likelihoods import BERNOULLI, CATEGORICAL, GAUSSIAN, LIKELIHOODS, POISSON

if TYPE_CHECKING:
    from mlp.model.network import Network

FLOAT = np.dtype(float)
# A larger array is read where it lies, if it is read-only and needs no conversion.
LARGEST_COPY_BYTES = 2**25


def as_floats(x: Any, name: str) -> Any:
    """x as a float64 array, without a copy if it is one. A Tensor stays as it is."""
    if (type(x) is np.ndarray and x.dtype is FLOAT) or isinstance(x, ag.Tensor):
        return x
    if hasattr(x, "toarray"):
        raise TypeError(f"{name} is a sparse matrix; pass {name}.toarray()")
    require_numbers(x, name)
    try:
        array = np.asarray(x)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its dtype is {array.dtype}")
        return array.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from error


def as_vector(x: Any, name: str, n_weights: int) -> Any:
    """x as a vector with one entry for each weight."""
    x = as_floats(x, name)
    if x.shape != (n_weights,):
        raise ValueError(
            f"{name} must be a vector of length {n_weights}, the network's number of weights; "
            f"got shape {x.shape}"
        )
    return x


def as_coefficient(x: Any, name: str, length: int, each: str) -> Any:
    """x as one non-negative float, or as a private vector of them."""
    array = as_floats(x, name)
    if array.shape not in ((), (length,)):
        raise ValueError(
            f"{name} must be a number, or {length} numbers (one for each {each}); "
            f"got shape {array.shape}"
        )
    if isinstance(array, ag.Tensor):
        return array
    if not np.all((array >= 0) & (array < np.inf)):
        raise ValueError(f"{name} must be finite and not negative; got {x}")
    return read_only(array.copy()) if array.ndim else float(array)


def read_only(array: np.ndarray) -> np.ndarray:
    """A view of the array that cannot be written to."""
    view = array.view()
    view.flags.writeable = False
    return view


def as_rows(x: Any, name: str) -> Any:
    """x as an array of numbers. Data on disk or on a cluster are converted later, by blocks."""
    if is_lazy(x):
        from mlp.data import cluster

        x = cluster.as_array(x, partial(require_numbers, name=name))
    elif not isinstance(x, np.memmap):
        return as_floats(x, name)
    as_floats(np.empty(0, x.dtype), name)
    return x


def as_inputs(X: Any, n_inputs: int) -> Any:
    """X with shape (N, D). A network with one input also takes shape (N,)."""
    X = as_rows(X, "X")
    if X.ndim == 1 and n_inputs == 1:
        return X[:, None]
    if X.ndim != 2 or X.shape[1] != n_inputs:
        hint = "; write X[None, :] for a single row" if X.shape == (n_inputs,) else ""
        raise ValueError(
            f"X must have shape (rows, {n_inputs}), a column for each of the network's inputs; "
            f"got shape {X.shape}{hint}"
        )
    return X


def as_targets(t: Any, net: Network) -> Any:
    """t with shape (N, K). Class numbers stay one column; a user's likelihood takes any columns."""
    given = as_rows(t, "t")
    t = given[:, None] if given.ndim == 1 else given
    takes_labels = net.likelihood == CATEGORICAL
    widths = (net.n_outputs, 1) if takes_labels else (net.n_outputs,)
    if t.ndim != 2 or (net.likelihood in LIKELIHOODS.values() and t.shape[1] not in widths):
        labels = ", or hold one class number a row" if takes_labels else ""
        raise ValueError(
            f"the targets t must have shape (rows, {net.n_outputs}), a column for each of the "
            f"network's outputs{labels}; got shape {given.shape}"
        )
    return t


def as_data(net: Network, X: Any, t: Any, sample_weight: Any) -> tuple[tuple[Any, ...], float]:
    """Checked (X, t, sample_weight), and the sum of the rows' weights."""
    X, t, sample_weight = paired(X, t, sample_weight)
    data = {"X": as_inputs(X, net.n_inputs), "t": as_targets(t, net)}
    if sample_weight is not None:
        data["sample_weight"] = as_rows(sample_weight, "sample_weight")
        if data["sample_weight"].ndim != 1:
            shape = data["sample_weight"].shape
            raise ValueError(f"sample_weight must hold one number a row; got shape {shape}")
    if any(map(is_lazy, data.values())):
        from mlp.data import cluster

        data = {name: cluster.with_known_rows(array) for name, array in data.items()}
    n_rows = len(data["X"])
    for name, array in data.items():
        if len(array) != n_rows:
            raise ValueError(f"X has {n_rows} rows but {name} has {len(array)}")
    if n_rows == 0:
        raise ValueError("X is empty: it has no rows")
    arrays = [data["X"], data["t"], data.get("sample_weight")]
    arrays = cluster.place(arrays) if is_lazy(data["X"]) else list(map(_keep, arrays))
    block_rows = block_rows_for(2 * (net.n_inputs + net.n_outputs))
    total_weight = sum_rows(_check_block, [net], arrays, block_rows)
    if not isinstance(total_weight, ag.Tensor) and total_weight == 0:
        raise ValueError("sample_weight is zero for every row")
    return tuple(arrays), total_weight


def _keep(array: Any) -> Any:
    """A private copy, so that the caller's later writes change nothing, unless none can come."""
    if not isinstance(array, np.ndarray):
        return array
    is_large_and_clean = array.nbytes > LARGEST_COPY_BYTES and array.flags.c_contiguous
    stays = (is_large_and_clean and not array.flags.writeable) or isinstance(array, np.memmap)
    return read_only(array if stays else array.copy())


def _check_block(net: Network, X: Any, t: Any, sample_weight: Any) -> Any:
    """Check the values in a block of rows, and return its weight."""
    require_finite(X, "X")
    require_finite(t, "t")
    if isinstance(t, np.ndarray):
        _check_targets(net, t)
    if sample_weight is None:
        return float(len(X))
    require_finite(sample_weight, "sample_weight")
    if isinstance(sample_weight, np.ndarray):
        _require(sample_weight >= 0, sample_weight, "sample_weight must not be negative")
    return np.sum(sample_weight)


def _check_targets(net: Network, t: np.ndarray) -> None:
    if net.likelihood == BERNOULLI:
        _require((t >= 0) & (t <= 1), t, "bernoulli targets t (labels) must lie between 0 and 1")
    elif net.likelihood == POISSON:
        _require(t >= 0, t, "poisson targets t (counts) must not be negative")
    elif net.likelihood == CATEGORICAL and t.shape[1] == 1:
        rule = f"class labels in t must be integers in the range 0 to {net.n_outputs - 1}"
        _require((t >= 0) & (t < net.n_outputs) & (t == np.round(t)), t, rule)
    elif net.likelihood == CATEGORICAL:
        _require(t >= 0, t, "1-of-K targets t must not be negative")
        sums = np.sum(t, axis=1)
        _require(np.abs(sums - 1) < 1e-5, sums, "each row of 1-of-K targets t must sum to 1")
    elif net.likelihood != GAUSSIAN and len(t):
        _check_users_likelihood(net, np.resize(t[:3], (3, t.shape[1])))


def _check_users_likelihood(net: Network, t: np.ndarray) -> None:
    def terms(a: np.ndarray, t: np.ndarray) -> np.ndarray:
        return errors.error_terms(net, a, None, t, None)

    a = np.random.default_rng(0).uniform(0.1, 0.9, size=(len(t), net.n_outputs))
    rule = (
        "a likelihood must give each row a result that depends on that row of a and t alone; "
        "reduce with axis=-1, and pass other data about the rows as further columns of t"
    )
    try:
        is_by_row = keeps_rows_apart(terms, a, t) and keeps_rows_apart(net.likelihood.output, a)
    except ValueError as error:
        error.add_note(f"It was tried on a few rows: {rule}.")
        raise
    if not is_by_row:
        raise ValueError(rule)


def _require(holds: np.ndarray, values: np.ndarray, rule: str) -> None:
    if not holds.all():
        raise ValueError(f"{rule}; found {values[~holds][0]:g}")


def require_finite(x: Any, name: str) -> None:
    """Raise if an array holds NaN or infinity. A Tensor's values may not be known yet."""
    if isinstance(x, ag.Tensor) or np.isfinite(x).all():
        return
    first = tuple(np.argwhere(~np.isfinite(x))[0])
    what = "NaN" if np.isnan(x[first]) else "an infinite value"
    where = f" in column {first[1]}" if x.ndim == 2 else ""
    raise ValueError(f"{name} contains {what}{where}; every value must be finite")
