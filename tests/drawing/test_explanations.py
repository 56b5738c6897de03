import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import autograd_core as ag
from tests.drawing.lecture import THETA, X1, X2, network, weight_decay


def test_the_derivation_for_theta_5():
    net = network()
    explanation = ag.explain(net.y, net.theta[5])
    o11 = 1 / (1 + math.exp(-(THETA[3] + THETA[4] * X1 + THETA[5] * X2)))
    (path,) = explanation.paths
    assert path.names == ("ŷ", "o₁₁", "u₁₁", "θ₅")
    assert path.slopes == pytest.approx((THETA[1], o11 * (1 - o11), X1))
    assert explanation.total == pytest.approx(THETA[1] * o11 * (1 - o11) * X1)
    assert str(explanation).splitlines() == [
        "∂ŷ/∂θ₅ = ∂ŷ/∂o₁₁ · ∂o₁₁/∂u₁₁ · ∂u₁₁/∂θ₅",
        "       = θ₂ · o₁₁·(1 − o₁₁) · x₁",
        "       = 0.8 × 0.201 × 1.5",
        "       = 0.241",
    ]
    latex = explanation._repr_latex_().replace(" ", "")
    assert r"\frac{\partial\hat{y}}{\partial\theta_{5}}&=" in latex
    assert r"\theta_{2}\cdoto_{11}\cdot(1-o_{11})\cdotx_{1}" in latex


def test_paths_are_summed_and_unnamed_values_defined():
    explanation = ag.explain(lambda x, y: x * y + np.sin(x), 2.0, 3.0)
    assert [path.product for path in explanation.paths] == pytest.approx([3, math.cos(2)])
    assert str(explanation).splitlines()[-4:] == [
        "      = 3 − 0.416",
        "      = 2.58",
        "where v₁ = x·y",
        "      v₂ = sin(x)",
    ]


def test_the_direct_term_is_not_written_as_the_total():
    explanation = ag.explain(*weight_decay())
    assert str(explanation).splitlines()[0] == "∂E/∂w = ∂E/∂y · ∂y/∂w + (∂E/∂w)_direct"
    assert r"\left(\frac{\partial E}{\partial w}\right)_{\text{direct}}" in explanation.latex()


@given(st.integers(0, 10_000))
def test_a_slope_is_marked_direct_exactly_where_it_is_not_the_whole_derivative(seed):
    rng = np.random.default_rng(seed)
    names = "abcdef"
    slopes = np.tril(rng.uniform(1, 2, (6, 6)) * (rng.random((6, 6)) < 0.4), -1)
    slopes[range(1, 6), rng.integers(range(1, 6))] = 1.5
    values = [ag.Tensor(1.0, name="a")]
    for name, row in zip(names[1:], slopes[1:], strict=True):
        values.append(ag.name(sum(row[j] * values[j] for j in np.flatnonzero(row)), name))
    totals = np.linalg.inv(np.eye(6) - slopes)
    right = str(ag.explain(values[-1], "a", max_paths=16)).split("=")[1]
    for of, by, mark in re.findall(r"∂(.)/∂(.)(\)_direct)?", right):
        at = names.index(of), names.index(by)
        assert bool(mark) != np.isclose(totals[at], slopes[at])


def test_weight_decay_on_a_vector_that_is_cut_into_pieces():
    def E(w):
        return ag.name(ag.name(w[0], "a") * ag.name(w[1], "b"), "y") + np.sum(w**2)

    for result in ag.explain(E, np.ones(2)), ag.draw(E, np.ones(2)).steps().html():
        assert "(∂E/∂w)_direct" in str(result)


def every_product(edges, node):
    if node == 0:
        return [1.0]
    return [slope * rest for source, slope in edges[node] for rest in every_product(edges, source)]


@given(st.integers(0, 10_000))
def test_the_largest_paths_agree_with_enumeration(seed):
    rng = np.random.default_rng(seed)
    values, edges = [ag.Tensor(1.0)], [[]]
    for k in range(1, 10):
        edges.append([(j, rng.normal()) for j in rng.permutation(k)[:3]])
        values.append(ag.name(sum(slope * values[j] for j, slope in edges[k]), f"h{k}"))
    products = sorted(every_product(edges, 9), key=abs, reverse=True)
    explanation = ag.explain(values[-1], values[0], max_paths=4)
    assert explanation.n_paths == len(products)
    assert [path.product for path in explanation.paths] == pytest.approx(products[:4])
    assert explanation.remainder == pytest.approx(sum(products[4:]))
    assert explanation.total == pytest.approx(sum(products))


def test_very_many_paths_are_summarised():
    y = x = ag.Tensor(1.0, name="x")
    for _ in range(1100):
        y = ag.name(ag.name(0.5 * y, "a") + ag.name(0.5 * y, "b"), "h")
    explanation = ag.explain(y, x)
    assert (explanation.n_paths, len(explanation.paths), explanation.total) == (2**1100, 8, 1)
    assert "1.36e331 more paths" in str(explanation)
    assert len(str(explanation)) < 2500 and len(explanation.latex()) < 6000


def test_paths_through_arrays_carry_their_share_of_the_gradient():
    A, x = np.arange(6.0).reshape(3, 2), ag.Tensor([1.0, -2.0], name="x")
    y = np.sum(ag.name(A @ x, "a") ** 2) + ag.name(np.sum(x), "s")
    explanation = ag.explain(y, "x")
    shares = {path.names[1]: path.product for path in explanation.paths}
    np.testing.assert_allclose(shares["a"], 2 * A.T @ A @ x.value)
    np.testing.assert_allclose(shares["s"], [1, 1])
    np.testing.assert_allclose(explanation.total, shares["a"] + shares["s"])


def test_discarded_values_are_on_no_path():
    def f(x):
        return np.sum(np.where(x > 0, ag.name(np.sqrt(x), "root"), ag.name(3 * x, "line")))

    assert [path.names for path in ag.explain(f, -1.0).paths] == [("f", "line", "x")]
    shares = {path.names[1]: list(path.product) for path in ag.explain(f, np.array([-1, 4])).paths}
    assert shares == {"root": [0, 0.25], "line": [3, 0]}


def test_no_path_and_the_empty_path():
    x, other = ag.Tensor(2.0, name="x"), ag.Tensor([1.0, 2.0], name="z")
    assert str(ag.explain(ag.stop_gradient(x) * 2, x)) == "∂y/∂x = 0"
    assert ag.explain(x * x, other).total.tolist() == [0, 0]
    assert str(ag.explain(x, x)) == "∂x/∂x = 1"


def test_a_variable_is_followed_through_all_the_values_it_has_held():
    x = ag.Tensor(2.0, name="x")
    first = x * x
    x.value = 5.0
    y = first + x * x
    x.value = 0.0
    assert ag.explain(y, x).total == 2 * 2 + 2 * 5
    assert "= (∂y/∂x)_direct + (∂y/∂x)_direct" in str(ag.explain(y, x, detail="names"))


def test_an_intermediate_value_can_be_the_variable():
    net = network()
    assert ag.explain(net.y, net.o11).total == THETA[1]


def test_names_stay_text_in_latex():
    x = ag.Tensor(1.0, name=r"$} \x & 5%_")
    written = r"{\$}{\}}\text{ }{\backslash }\text{x }{\&}\text{ 5}{\%}{\_}"
    assert written in ag.explain(2 * x, x).latex()


@pytest.mark.parametrize("name", ["rate", "pre-tax", "x2y", "1e5", "a = b", "café", "w[0]"])
def test_a_plain_name_is_not_typeset_as_mathematics(name):
    x = ag.Tensor(2.0, name=name)
    latex = ag.explain(ag.name(np.sin(x**3), "y_hat"), x).latex()
    assert rf"\frac{{\partial \hat{{y}}}}{{\partial \text{{{name}}}}}" in latex
    assert rf"3\cdot \text{{{name}}}{{}}^{{2}}" in latex


def test_a_single_step_is_not_restated():
    explanation = ag.explain(lambda x: 2**x, 3.0)
    assert str(explanation).splitlines() == ["∂f/∂x = f·0.693", "      = 5.55"]


def test_the_slope_of_tanh_is_written_in_its_result():
    explanation = ag.explain(lambda x: 3 * ag.name(np.tanh(x), "z"), 0.5)
    assert "= 3 · (1 − z²)" in str(explanation)


def test_an_array_result_is_refused():
    x = ag.Tensor([1.0, 2.0])
    with pytest.raises(ValueError, match=r"scalar result, but got shape \(2,\)"):
        ag.explain(2 * x, x)
