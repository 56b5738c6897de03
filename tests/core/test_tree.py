"""`ag.tree`."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autograd_core as ag


@dataclass
class Layer:
    weights: np.ndarray
    bias: float


TREE = {"layers": [Layer(np.array([[1, 2], [3, 4]]), 5.0)], "absent": None, "pair": (6, [7.0])}


def test_flatten_and_unflatten():
    leaves, structure = ag.tree.flatten(TREE)
    assert leaves[1:] == [5.0, 6, 7.0]
    rebuilt = ag.tree.unflatten(structure, "abcd")
    assert rebuilt == {"layers": [Layer("a", "b")], "absent": None, "pair": ("c", ["d"])}
    for wrong in ("abc", "abcde"):
        with pytest.raises(ValueError, match="4 leaves"):
            ag.tree.unflatten(structure, wrong)


def test_map_pairs_leaves_by_key():
    assert ag.tree.map(divmod, {"a": 7, "b": 9}, {"b": 2, "a": 4}) == {"a": (1, 3), "b": (4, 1)}
    with pytest.raises(ValueError, match="keys"):
        ag.tree.map(divmod, {"a": 7}, {"b": 2})


def test_ravel_copies_both_ways():
    vector, unravel = ag.tree.ravel(TREE)
    assert_array_equal(vector, np.arange(1.0, 8), strict=True)
    unravel(vector)["layers"][0].weights[:] = 0
    assert_array_equal(unravel(vector)["layers"][0].weights, [[1, 2], [3, 4]])
    with pytest.raises(ValueError, match="7 numbers"):
        unravel(vector[1:])
    assert ag.tree.ravel({})[0].shape == (0,)


def test_ravel_is_differentiable_both_ways():
    vector, unravel = ag.tree.ravel(TREE)
    jacobian = ag.jacobian(lambda v: ag.tree.ravel(unravel(v))[0] ** 2)(vector)
    assert_array_equal(jacobian, np.diag(2 * vector))
