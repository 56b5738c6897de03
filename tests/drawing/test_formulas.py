import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autograd_core as ag
from autograd_core.drawing.boxes import fold
from autograd_core.drawing.subject import subject_of
from autograd_core.drawing.typography import number, symbol


def formulas(function, *args):
    subject = subject_of(function, args, argnums=range(len(args)))
    return {box.label: box for box in fold(subject, "names", 0).values() if box.formula}


@ag.primitive(slopes=lambda out, x: 3 * x**2)
def cube(x):
    return x**3


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda A, x: A @ x - (x - 1), "A @ x − (x − 1)"),
        (lambda A, x: x * (A.T @ x), "x·(Aᵀ @ x)"),
        (lambda A, x: np.tensordot(A, A, (0, 0)), "Aᵀ @ A"),
        (lambda A, x: np.tensordot(A, A), "einsum(ab,ab→, A, A)"),
        (lambda A, x: A[1:, 0][::-1] ** -2, "A[1:, 0][::-1]⁻²"),
        (lambda A, x: x**2.0001, "x^2.0001"),
        (lambda A, x: np.pi * A.reshape(-1)[::4], "3.14·A.flat[0::4]"),
        (lambda A, x: A[np.array([0, 2])], "A[index]"),
        (lambda A, x: np.mean(A, axis=0) + -x, "mean(A, axis=0) − x"),
        (lambda A, x: np.concatenate([x, -x]), "join(x, −x)"),
        (lambda A, x: np.where(x > 1, abs(x), 0), "where(mask, |x|, 0)"),
        (lambda A, x: x.reshape(3, 1) * np.array([1, 2.5]), "x·[1, 2.5]"),
        (lambda A, x: ag.softmax(A), "softmax(A)"),
        (lambda A, x: ag.log_softmax(A, axis=0), "log_softmax(A, axis=0)"),
        (lambda A, x: ag.logsumexp(x), "logsumexp(x)"),
        (lambda A, x: np.logaddexp(0, x), "softplus(x)"),
        (lambda A, x: 1 / (2 + np.exp(-x)), "1/(2 + exp(−x))"),
        (lambda A, x: cube(x), "cube(x)"),
    ],
)
def test_operations_are_spelled_as_they_are_written(function, expected):
    found = formulas(function, np.arange(1.0, 10).reshape(3, 3), np.arange(1.0, 4))
    assert found["f"].formula.text == expected


def test_a_name_inside_an_idiom_keeps_its_box():
    found = formulas(lambda x: 1 / (1 + ag.name(np.exp(-x), "e")), 1.0)
    assert [box.formula.text for box in found.values()] == ["exp(−x)", "1/(1 + e)"]


def test_fresh_names_avoid_those_of_the_user():
    x = ag.Tensor(1.0, name="y")
    subject = subject_of(np.sin(np.cos(ag.name(x + 1, "v1"))), ())
    assert [box.label for box in fold(subject, "ops", 0).values()] == ["y", "v₁", "v₂", "f"]


expressions = st.recursive(
    st.sampled_from(["a", "b", "a", "b", "(-2.0)", "0.5"]),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*/"), inner),
        st.builds(str.format, st.sampled_from(["(-{})", "({}**2)", "({}**3)", "(2**{})"]), inner),
    ),
)


def as_python(text):
    text = text.translate(str.maketrans("−·₀₁₂₃₄₅₆₇₈₉", "-*0123456789"))
    return re.sub("[²³^]", lambda m: {"²": "**2", "³": "**3", "^": "**"}[m[0]], text)


@settings(max_examples=150)
@given(expressions)
def test_every_formula_evaluates_to_the_value_in_its_box(expression):
    values = {"a": np.float64(0.7), "b": np.float64(-1.3)}
    source = re.sub(r"-2\.0|0\.5", r"np.float64(\g<0>)", expression)
    found = formulas(eval(f"lambda a, b: a + {source}"), *values.values())
    for label, box in found.items():
        values[as_python(label)] = box.value
        if np.isfinite(box.value) and not re.search(r"\.\d\d|\d\d\d|\de|∞|/0", box.formula.text):
            with np.errstate(all="ignore"):
                assert eval(as_python(box.formula.text), values) == pytest.approx(box.value)


@pytest.mark.parametrize(
    ("name", "shown"),
    [("W1", "W₁"), ("Sigma_12", "Σ₁₂"), ("theta_hat", "θ̂"), ("θ5", "θ₅"), ("fc1", "fc1"), (7, "7")],
)
def test_names(name, shown):
    assert symbol(name) == shown


@pytest.mark.parametrize(
    ("value", "shown"),
    [(999.6, "1000"), (99_949, "99900"), (1e5, "1e5"), (-2.5e-300, "−2.5e−300"), (np.nan, "NaN")],
)
def test_numbers(value, shown):
    assert number(value) == shown
