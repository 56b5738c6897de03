import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from mlp import Network, Objective
from tests.models.backprop import assert_close

NET = Network([2, 3, 1])
W = NET.init(seed=0)
X = np.array([[1.0, 0.0], [2.0, 1.0], [4.0, 1.0], [3.0, 0.0]])
T = np.array([0.0, 1.0, 1.0, 0.0])

CONTAINERS = {
    "list": lambda x: x.tolist(),
    "integers": lambda x: x.astype(np.uint8),
    "float32": lambda x: x.astype(np.float32),
    "big-endian": lambda x: x.astype(">f8"),
    "objects": lambda x: x.astype(object),
    "column-major": np.asfortranarray,
    "strided": lambda x: x.repeat(2, axis=0)[::2],
    "pandas": lambda x: pd.DataFrame(x) if x.ndim == 2 else pd.Series(x),
}


def with_value(array, value):
    changed = array.copy()
    changed.flat[3] = value
    return changed


def classify(likelihood, n_outputs, t):
    return Objective(Network([2, n_outputs], likelihood=likelihood), X, t)


@pytest.mark.parametrize("hold", CONTAINERS.values(), ids=CONTAINERS)
def test_data_as_users_hold_them_give_the_same_result(hold):
    w = np.arange(13.0) % 3
    expected = Objective(NET, X, T[:, None], sample_weight=T + 1).value_and_grad(w)
    actual = Objective(NET, hold(X), hold(T), sample_weight=hold(T + 1)).value_and_grad(hold(w))
    assert actual[0] == expected[0]
    np.testing.assert_array_equal(actual[1], expected[1])
    np.testing.assert_array_equal(NET(hold(w), hold(X)), NET(w, X))


def test_flat_targets_do_not_broadcast_against_the_outputs():
    assert_close(Objective(NET, X, T)(W), 0.5 * np.sum((NET(W, X)[:, 0] - T) ** 2))


def test_nan_weights_give_nan_so_that_an_optimiser_can_reject_them():
    assert np.isnan(Objective(NET, X, T)(with_value(W, np.nan)))


BAD_CALLS = {
    "X contains NaN in column 1": lambda: Objective(NET, with_value(X, np.nan), T),
    "X contains an infinite value": lambda: NET(W, with_value(X, np.inf)),
    "t contains an infinite value": lambda: Objective(NET, X, with_value(T, -np.inf)),
    "t contains NaN": lambda: Objective(NET, X, [0, 1, None, 1]),
    "X has masked": lambda: Objective(NET, np.ma.masked_equal(X, 4), T),
    "X must be an array of real numbers.*complex": lambda: Objective(NET, X + 1j, T),
    "t must be an array of real numbers": lambda: Objective(NET, X, list("abab")),
    "X is a sparse matrix": lambda: Objective(NET, sparse.csr_array(X), T),
    r"X must have shape \(rows, 2\).*\(2, 4\)": lambda: Objective(NET, X.T, T),
    "for a single row": lambda: NET(W, X[0]),
    "X has 4 rows but t has 3": lambda: Objective(NET, X, T[:3]),
    "X is empty": lambda: Objective(NET, X[:0], T[:0]),
    r"t must have shape \(rows, 1\)": lambda: Objective(NET, X, X),
    r"t must have shape \(rows, 4\)": lambda: classify("gaussian", 4, T),
    "between 0 and 1; found -1": lambda: classify("bernoulli", 1, 2 * T - 1),
    "range 0 to 2; found 3": lambda: classify("categorical", 3, [1, 2, 3, 1]),
    "range 0 to 2; found -1": lambda: classify("categorical", 3, [1, 2, -1, 1]),
    "range 0 to 2; found 0.5": lambda: classify("categorical", 3, [1, 2, 0.5, 1]),
    "must sum to 1; found 3": lambda: classify("categorical", 2, X),
    r"\(counts\) must not be negative": lambda: classify("poisson", 1, -T),
    "one value a row": lambda: classify(lambda a, t: np.sum(a - t), 1, T),
    r"returned shape \(3, 3\)": lambda: classify(lambda a, t: a[:, 0] - t, 1, T),
    "that row of a and t alone": lambda: classify(lambda a, t: (a - t) ** 2 / len(a), 1, T),
    "further columns of t": lambda: classify(lambda a, t: (a - t) ** 2 * X, 1, T),
    "sample_weight must not be negative": lambda: Objective(NET, X, T, sample_weight=-T),
    "sample_weight contains NaN": lambda: Objective(NET, X, T, 0, with_value(T, np.nan)),
    "sample_weight is zero": lambda: Objective(NET, X, T, sample_weight=0 * T),
    "sample_weight has 2": lambda: Objective(NET, X, T, sample_weight=[1, 1]),
    "weight_decay must be finite and not negative": lambda: Objective(NET, X, T, -1.0),
    "weight_decay must be a number, or 13": lambda: Objective(NET, X, T, [1, 2]),
    "belongs to the gaussian": lambda: classify("poisson", 1, T).replace(noise_precision=2),
    r"w must be a vector of length 13.*\(12,\)": lambda: Objective(NET, X, T)(W[1:]),
    r"w must be a vector of length 13.*\(13, 1\)": lambda: NET(W[:, None], X),
    "v must be a vector of length 13": lambda: Objective(NET, X, T).hvp(W, [1]),
    "w contains NaN": lambda: Objective(NET, X, T).quadratic(with_value(W, np.nan)),
    "which must be": lambda: Objective(NET, X, T).extreme_eigenpairs(W, which="LA"),
    "sizes must be two or more positive": lambda: Network([2, 0, 1]),
    "activation must be a function or one of 'tanh'": lambda: Network([2, 3, 1], "sigmoid"),
    "activation must keep": lambda: Network([2, 3, 1], np.sum),
    "on that row alone": lambda: Network([2, 3, 1], lambda a: a - a.mean(axis=0)),
    "likelihood must be": lambda: Network([2, 1], likelihood="normal"),
    "use likelihood='bernoulli'": lambda: Network([2, 1], likelihood="categorical"),
    "each of the 2 layers": lambda: Network([2, 3, 1], masks=[None]),
    r"masks\[0\] must have shape": lambda: Network([2, 3, 1], masks=[np.ones((3, 2)), None]),
    "only True and False": lambda: Network([2, 1], masks=[[[0.5], [1]]]),
    "layer 1 needs W of shape": lambda: NET.pack(NET.unpack(W)[::-1]),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_input_is_named(message):
    with pytest.raises((ValueError, TypeError), match=message):
        BAD_CALLS[message]()
