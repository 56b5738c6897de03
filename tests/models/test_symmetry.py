import itertools

import numpy as np
import pytest

import mlp
from tests.models.backprop import Problem, assert_close, softmax


@pytest.mark.parametrize(
    ("problem", "count"),
    [
        (Problem((2, 1)), 1),
        (Problem((2, 3, 2)), 2**3 * 6),
        (Problem((2, 3, 2), "logistic", skip=True), 2**3 * 6),
        (Problem((2, 3, 1), "relu"), 6),
        (Problem((2, 3, 1), "softplus"), 6),
        (Problem((2, 2, 1), np.sin), 2**2 * 2),
        (Problem((2, 3, 1), softmax), 6),
        (Problem((1, 2, 2, 1), "logistic"), (2**2 * 2) ** 2),
    ],
)
def test_symmetries_are_distinct_equivalent_and_share_a_canonical_form(problem, count):
    members = list(problem.net.symmetries(problem.w))
    assert len(members) == len(np.unique(members, axis=0)) == count
    np.testing.assert_array_equal(members[0], problem.w)
    canonical = problem.net.canonical(problem.w)
    assert any(np.allclose(canonical, member) for member in members)
    for member in members:
        assert_close(problem.outputs(member), problem.outputs(problem.w))
        assert_close(problem.net.canonical(member), canonical)


def test_only_units_with_the_same_connections_are_swapped():
    net = mlp.Network([2, 3, 1], masks=[[[1, 0, 1], [0, 1, 0]], None])
    w, X = net.init(seed=0), np.random.default_rng(0).normal(size=(5, 2))
    members = list(net.symmetries(w))
    assert len(members) == 2**3 * 2
    for member in members:
        assert_close(net(member, X), net(w, X))
        assert_close(net.canonical(member), net.canonical(w))


def test_symmetries_of_a_large_network_are_lazy():
    problem = Problem((2, 50, 50, 1))
    for member in itertools.islice(problem.net.symmetries(problem.w), 3):
        assert_close(problem.outputs(member), problem.outputs(problem.w))


@pytest.mark.parametrize(
    "w",
    [[0, 0, 1, -2, 3, 4, 5], [1, -1, 2, -2, 3, 4, 5], [0, 0, 0, 0, 3, -4, 5]],
    ids=["zero weights", "twin units", "dead units"],
)
def test_canonical_form_settles_zeros_and_ties(w):
    net = mlp.Network([1, 2, 1])
    assert len({tuple(net.canonical(member)) for member in net.symmetries(w)}) == 1


def test_canonical_form_is_steady_where_an_input_is_irrelevant():
    net = mlp.Network([2, 2, 1])
    w, noise = np.array([0, 0, 1, -2, 3, 4, 5, 6, 7]), np.array([1, 2, 0, 0, 0, 0, 0, 0, 0])
    assert_close(net.canonical(w + 1e-13 * noise), net.canonical(w - 1e-13 * noise))


def test_activation_that_treats_units_unequally_has_no_symmetries_to_offer():
    net = mlp.Network([1, 3, 1], activation=lambda a: np.tanh(a * [1, 2, 3]))
    with pytest.raises(ValueError, match="unequally"):
        net.symmetries(net.init(seed=0))
