import numpy as np
import pytest

import autograd_core as ag
from autograd_core.graph.trace import TAPE
from tests.drawing.reading import boxes


def entropy(p):
    logs = np.log(p)
    return -np.sum(p * logs)


def distance(x):
    squares = np.sum((x - 1) ** 2)
    root = np.sqrt(squares)
    return 2 * root


def marked(picture):
    return [(lines[0], lines[-1]) for lines in boxes(picture) if " starts " in lines[-1]]


def test_a_forward_fault_is_named_with_its_operands_and_line():
    report = ag.find_nan(entropy, np.array([0.5, -0.25, 0.75]))
    assert (report.phase, report.operation, report.index) == ("forward", "log", (1,))
    assert report.operands[0].tolist() == [0.5, -0.25, 0.75]
    assert (report.filename, report.line) == (__file__, "logs = np.log(p)")
    assert report.lineno == entropy.__code__.co_firstlineno + 1
    assert "log(−0.25) = NaN" in str(report) and "logs = np.log(p)" in str(report)
    assert marked(report.draw()) == [("v₁ = log(p)", "NaN starts here")]


def test_the_infinity_behind_a_nan_is_the_first_fault():
    report = ag.find_nan(entropy, np.array([1.0, 0.0]))
    assert (report.operation, report.value[1]) == ("log", -np.inf)


@pytest.mark.parametrize("transform", [lambda f: f, ag.jit, ag.grad, ag.value_and_grad])
def test_a_backward_fault_blames_the_line_of_the_forward_operation(transform):
    report = ag.find_nan(transform(distance), np.ones(3))
    assert (report.phase, report.operation, report.operands) == ("backward", "sqrt", (0,))
    assert report.line == "root = np.sqrt(squares)"


def test_any_drawing_marks_the_fault():
    assert marked(ag.draw(distance, np.ones(3), detail="names")) == [
        ("v₁ = sqrt(sum((x − 1)²))", "infinity starts here, going backward")
    ]


def test_a_tensor_needs_no_second_run_and_a_closure_gives_the_line():
    x = ag.Tensor(np.ones(2))
    report = ag.find_nan(distance(x))
    assert (report.operation, report.line) == ("sqrt", None)
    assert ag.find_nan(lambda: distance(x)).line == "root = np.sqrt(squares)"


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.sum(x**2),
        lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0)),
        lambda x: np.log(x)[1],
        lambda x: ag.logsumexp(x + np.array([0, -np.inf])),
    ],
)
def test_harmless_values_are_not_reported(function):
    assert ag.find_nan(function, np.array([-1.0, 4.0])) is None


def test_a_discarded_nan_does_not_hide_the_real_one():
    x = np.array([-1.0, 4.0])
    assert ag.find_nan(lambda x: np.where(x > 0, np.sqrt(x), np.log(x)), x).operation == "log"
    report = ag.find_nan(lambda x: np.sum(np.cbrt(x + 1) + np.where(x > 0, np.sqrt(x), 0)), x)
    assert (report.phase, report.operation) == ("backward", "cbrt")


def test_the_element_reported_is_one_that_mattered():
    report = ag.find_nan(lambda x: np.sum(np.where(x >= 0, np.log(x), 0)), np.array([-1.0, 0.0]))
    assert (report.index, report.value[report.index]) == ((1,), -np.inf)
    assert str(report).startswith("infinity")


def test_an_overflow_that_spoils_only_the_gradient():
    report = ag.find_nan(lambda x: 1 / (1 + np.exp(-x)), -1000.0)
    assert (report.phase, report.operation, report.operands) == ("forward", "exp", (1000,))
    assert marked(report.draw(detail="names")) == [("v₁ = exp(−x)", "infinity starts here")]


def test_finite_gradients_that_overflow_as_they_add_up():
    report = ag.find_nan(lambda x: 1e308 * x + 1e308 * x, 0.0)
    assert report.phase == "backward" and "the gradients of x add up" in str(report)


def test_bad_data_is_named():
    report = ag.find_nan(lambda w, X: np.sum(X @ w), np.ones(2), np.array([[1, 2], [np.nan, 4]]))
    assert (report.phase, report.index) == ("input", (1, 0))
    assert "NaN came in with X" in str(report)
    assert marked(report.draw()) == [("X", "NaN starts here")]


@pytest.mark.parametrize(("x", "phase"), [(-1.0, "forward"), (0.0, "backward")])
def test_a_checkpoint_is_one_operation(x, phase):
    report = ag.find_nan(lambda x: 2 * ag.checkpoint(np.sqrt)(x), x)
    assert (report.phase, report.operation, report.operands) == (phase, "checkpoint", (x,))
    assert len(marked(report.draw())) == 1


def test_recording_is_as_before_even_after_an_error():
    before = dict(vars(TAPE))
    with pytest.raises(ZeroDivisionError):
        ag.find_nan(lambda x: 1 / 0, 1.0)
    assert vars(TAPE) == before
