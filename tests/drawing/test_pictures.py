import subprocess
import sys
from collections import namedtuple
from xml.etree import ElementTree

import graphviz
import numpy as np
import pytest
import scipy.special

import autograd_core as ag
import mlp
from tests.drawing.lecture import network
from tests.drawing.reading import SVG, arrows, box, boxes, groups, heading


@pytest.mark.parametrize("options", [{}, {"sigmoid": scipy.special.expit}])
def test_the_lecture_network_has_a_box_for_each_name(options):
    net = network(**options)
    picture = ag.draw(net.E, wrt=net.theta[5])
    assert len(boxes(picture)) == 18
    assert len(boxes(picture, "parameter")) == 9
    assert sorted(boxes(picture, "data")) == [["t = 1"], ["x₁ = 1.5"], ["x₂ = −0.5"]]
    assert box(picture, "θ₉") == ["θ₉ = 0.6", "∂E/∂θ₉ = −0.0367"]
    assert "<title>theta_9</title>" in picture.svg()
    assert box(picture, "u₁₁") == ["u₁₁ = θ₄ + θ₅·x₁ + θ₆·x₂", "0.95", "∂E/∂u₁₁ = −0.105"]
    assert box(picture, "o₁₂") == ["o₁₂ = σ(u₁₂)", "0.657", "∂E/∂o₁₂ = 0.326"]
    assert box(picture, "E") == ["E = 0.5·(ŷ − t)²", "0.212"]
    assert {ends: slope for ends, slope in arrows(picture).items() if slope} == {
        ("θ₅", "u₁₁"): "1.5",
        ("u₁₁", "o₁₁"): "0.201",
        ("o₁₁", "ŷ"): "0.8",
        ("ŷ", "E"): "−0.652",
    }
    assert heading(picture) == [
        "∂E/∂θ₅ = ∂E/∂ŷ · ∂ŷ/∂o₁₁ · ∂o₁₁/∂u₁₁ · ∂u₁₁/∂θ₅ = −0.652 × 0.8 × 0.201 × 1.5 = −0.157"
    ]


def test_a_network_shows_its_layers_with_shapes_and_sizes():
    rng = np.random.default_rng(0)
    X, t = rng.normal(size=(30, 8)), rng.normal(size=30)
    net = mlp.Network([8, 5, 1])
    E, w = mlp.Objective(net, X, t), net.init(seed=0)
    picture = ag.draw(E, w)
    assert {lines[0] for lines in boxes(picture)} == {
        *["X", "W₁ = w[0:40]", "b₁ = w[40:45]", "a₁ = X @ W₁ + b₁", "z₁ = tanh(a₁)"],
        *["W₂ = w[45:50]", "b₂ = w[50:]", "y = z₁ @ W₂ + b₂", "t", "E = sum(0.5·(y − t)²)"],
    }
    value, gradient = (np.sqrt(np.mean(x[:40] ** 2)) for x in (w, E.value_and_grad(w)[1]))
    assert box(picture, "W₁")[1:] == ["8 × 5", f"rms {value:.3g}", f"grad rms {gradient:.3g}"]
    assert box(picture, "X") == ["X", "30 × 8"]
    assert ("∂E/∂W₂ = z₁ᵀ @ (∂E/∂y)") in box(ag.draw(ag.grad(E), w), "∂E/∂W₂")


def test_each_operation_has_a_box_when_nothing_is_named():
    picture = ag.draw(lambda x, y: x * y + np.sin(x), 2.0, 3.0)
    assert sorted(boxes(picture)) == [
        ["f = v₁ + v₂", "6.91"],
        ["v₁ = x·y", "6", "∂f/∂v₁ = 1"],
        ["v₂ = sin(x)", "0.909", "∂f/∂v₂ = 1"],
        ["x = 2", "∂f/∂x = 2.58"],
        ["y = 3", "∂f/∂y = 2"],
    ]


def test_detail_chooses_between_formulas_and_operations():
    assert len(boxes(ag.draw(network().E, detail="ops"))) == 12 + 3 * 4 + 2 * 4 + 3
    assert len(boxes(ag.draw(lambda x: np.sin(2 * x) + 1, 1.0, detail="names"))) == 2


def composite(x):
    return np.sin(ag.name(x * x, "u"))


def test_the_backward_pass_is_a_graph_of_named_derivatives():
    picture = ag.draw(ag.grad(composite), 0.5)
    assert sorted(boxes(picture, "backward")) == [
        ["∂f/∂u = cos(u)", "0.969"],
        ["∂f/∂x = (∂f/∂u)·x + (∂f/∂u)·x", "0.969"],
    ]


def test_second_order():
    picture = ag.draw(ag.grad(ag.grad(composite)), 0.5)
    assert box(picture, "∂²f/∂x²")[1] == f"{2 * np.cos(0.25) - np.sin(0.25):.3g}"


@pytest.mark.parametrize(
    ("function", "formula", "slope"),
    [(np.tanh, "sech²(x)", "−0.727"), (scipy.special.expit, "σ′(x)", "−0.0576")],
)
def test_a_path_through_the_backward_pass_has_its_slope(function, formula, slope):
    picture = ag.draw(ag.grad(function), 0.5, wrt="x", detail="names")
    assert box(picture, "∂f/∂x")[0] == f"∂f/∂x = {formula}"
    assert arrows(picture) == {("x", "∂f/∂x"): slope}


def force(x):
    return ag.grad(composite)(x)


@pytest.mark.parametrize(
    ("function", "label"),
    [
        (force, "force"),
        (ag.grad(force), "∂force/∂x"),
        (ag.grad(lambda x: force(x) ** 2), "∂f/∂x"),
        (ag.grad(lambda x: 3 * x), "grad(f)"),
        (ag.jit(ag.grad(composite)), "∂f/∂x"),
        (lambda x: ag.vjp(composite, x)[1](2.0)[0], "f"),
    ],
)
def test_a_result_is_labelled_as_what_it_is(function, label):
    lines = box(ag.draw(function, 0.5), label)
    assert f"{function(0.5):.3g}".replace("-", "−") in (lines[-1], lines[0].split(" = ")[-1])


def test_a_hessian_is_not_differentiated_again():
    picture = ag.draw(ag.hessian(lambda x: np.sum(x**3)), np.array([1.0, 2.0]))
    assert box(picture, "hessian(f)")[1:] == ["2 × 2", "rms 6.71"]
    assert "grad rms" not in picture.source


@pytest.mark.parametrize(
    "transform",
    [ag.jit, ag.checkpoint, ag.jacobian, ag.hessian, ag.value_and_grad, ag.vmap],
    ids=lambda transform: transform.__name__,
)
def test_any_transform_can_be_drawn(transform):
    picture = ag.draw(transform(lambda x: np.sum(np.tanh(x) ** 3)), np.array([3.0, 4.0]))
    assert box(picture, "x")[:3] == ["x", "(2,)", "rms 3.54"]
    assert any(source == "x" for source, _ in arrows(picture))


def test_arguments_are_named_by_the_signature_and_later_ones_are_data():
    def loss(params, X, labels):
        return np.sum((X @ params["W"] + params["layer"].b)[labels])

    X = np.arange(8.0).reshape(4, 2)
    params = {"W": np.ones(2), "layer": namedtuple("Layer", "b")(1)}
    picture = ag.draw(loss, params, X, np.array([0, 2]))
    assert sorted(lines[0] for lines in boxes(picture, "parameter")) == ["W", "layer.b = 1"]
    assert boxes(picture, "data") == [["X", "4 × 2"]]
    assert box(picture, "loss")[1] == "12"
    assert boxes(ag.draw(loss, params, X, np.array([0, 2]), argnums=(0, 1)), "data") == []
    assert boxes(ag.draw(np.sum(X @ ag.Tensor([1, 1]))), "data") == [["c₁", "4 × 2"]]


def test_an_array_result_has_the_gradients_of_its_sum():
    picture = ag.draw(lambda x: 3 * x, np.ones(4))
    assert heading(picture) == ["Gradients are those of sum(f)."]
    assert box(picture, "x")[-1] == "grad rms 3"


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (lambda x: x, 2, [["x = 2", "∂x/∂x = 1"]]),
        (lambda x: 3.0, 2, [["f = 3"]]),
        (
            lambda x: np.sum(x),
            np.ones(0),
            [["x", "(0,)", "empty", "grad empty"], ["f = sum(x)", "0"]],
        ),
        (
            lambda x: np.max(x),
            np.full(2, 1e-200),
            [["x", "(2,)", "rms 1e−200", "grad rms 0.5"], ["f = max(x)", "1e−200"]],
        ),
    ],
)
def test_degenerate_graphs(function, x, expected):
    assert boxes(ag.draw(function, x)) == expected


def test_drawing_changes_no_gradient_and_no_name():
    x, unused = ag.Tensor(2.0), ag.Tensor(1.0)
    u = x * x
    (3 * x).backward()
    y = np.sqrt(u - 4)
    ag.draw(y, wrt=x).steps()
    ag.draw(lambda a, b: a * b, x, unused)
    str(ag.explain(y, x))
    ag.find_nan(y)
    assert (x.grad, u.grad, y.grad, unused.grad) == (3, None, None, None)
    assert (x.name, u.name, y.name) == (None, None, None)


def test_a_tensor_inside_a_transform_can_be_drawn():
    pictures = []

    def f(x):
        pictures.append(ag.draw(x**3, wrt=x))
        return x**3

    assert ag.grad(ag.grad(f))(2.0) == 12
    assert list(arrows(pictures[0]).values()) == ["12"]


HOSTILE = [
    '<b>a & "b" {c|d}',
    "</svg><script>alert(1)</script>",
    r"\N \G \n \\ end" + "\\",
    "&amp; &#60; &theta;",
    "]]> <!-- '",
    "]",
    "a  b -> n0;",
    "$x$ ${last} 誤差 🙂",
]


@pytest.mark.parametrize("name", HOSTILE)
def test_names_appear_as_typed(name):
    x = ag.Tensor(2.0, name=name)
    picture = ag.draw(ag.name(np.sin(x), "y"), wrt=name, title=name)
    assert boxes(picture)[0] == [f"{name} = 2", f"∂y/∂{name} = −0.416"]
    assert boxes(picture)[1][0] == f"y = sin({name})"
    assert heading(picture)[0] == name
    assert picture.steps().html().count("<script") == 1


def test_unprintable_and_endless_names_still_draw():
    y = ag.Tensor(1.0, name="a\0\nb") + ag.Tensor(1.0, name="z" * 100_000)
    assert [lines[0] for lines in boxes(ag.draw(y), "parameter")] == [
        r"a\x00\nb = 1",
        "z" * 200 + "… = 1",
    ]


@pytest.mark.parametrize("title", ["x" * 20_000, '"&' * 10_000, "a b\n" * 5_000, "\0" * 20_000])
def test_an_endless_title_is_wrapped_and_cut(title):
    lines = heading(ag.draw(np.sin, 1.0, title=title))
    assert (len(lines), lines[-1]) == (12, "…") and max(map(len, lines)) < 100


def test_a_picture_has_a_text_alternative():
    picture = ag.draw(lambda x: 3 * x, 2.0, wrt="x", title='"Three" <x>')
    assert ElementTree.fromstring(picture.svg()).get("aria-label") == (
        'A computation graph. "Three" <x> ∂f/∂x = 3 Its nodes: x = 2, ∂f/∂x = 3; f = 3·x, 6.'
    )
    assert 'alt="A computation graph. &quot;Three&quot; &lt;x&gt; ∂f/∂x' in picture.html()


@pytest.mark.parametrize(
    ("suffix", "start"),
    [
        ("svg", b"<svg"),
        ("PNG", b"\x89PNG"),
        ("pdf", b"%PDF"),
        ("dot", b"digraph"),
        ("html", b"<!d"),
    ],
)
def test_saving_needs_no_program_on_the_path(tmp_path, monkeypatch, suffix, start):
    monkeypatch.setenv("PATH", "")
    ag.draw(np.sin, 1.0).save(tmp_path / f"graph.{suffix}")
    assert (tmp_path / f"graph.{suffix}").read_bytes().startswith(start)


def test_changes_to_the_digraph_appear():
    picture = ag.draw(np.sin, 1.0)
    assert isinstance(picture.digraph, graphviz.Digraph)
    picture.digraph.node("remark", "look here")
    assert ["look here"] in boxes(picture)


def test_the_notebook_picture_brings_its_own_ground_and_no_ids():
    picture = ag.draw(np.sin, 1.0)
    assert groups(picture, "graph")[0].find(f"{SVG}polygon").get("fill") == "white"
    assert picture._repr_svg_().startswith("<svg") and " id=" not in picture._repr_svg_()


def test_graphviz_loads_on_first_use_and_quietly():
    program = (
        "import sys, autograd_core as ag; assert 'graphviz' not in sys.modules;"
        "ag.draw(abs, 1.0).svg()"
    )
    finished = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert finished.stderr == b""


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda y: ag.draw(2.0), TypeError, "Tensor or a function"),
        (lambda y: ag.draw(y, y), TypeError, "wrt="),
        (lambda y: ag.draw(y, detail="all"), ValueError, "detail must be"),
        (lambda y: ag.draw(y, max_nodes=0), ValueError, "max_nodes"),
        (lambda y: ag.draw(y, wrt="theta_10"), ValueError, "Nothing is named"),
        (lambda y: ag.draw(y, wrt="x1"), ValueError, "plain data"),
        (lambda y: ag.draw(y, wrt=0.4), TypeError, "Tensor or its name"),
        (lambda y: ag.draw([y, y + 1], wrt=y), ValueError, "one result"),
        (lambda y: ag.draw(ag.name(y + 1, "E"), wrt="E"), ValueError, "2 values are named"),
        (lambda y: ag.draw(y).save("graph.docx"), ValueError, ".svg, .png"),
        (lambda y: ag.checkpoint(ag.draw)(y), ag.UnknownValueError, "only its shape"),
    ],
)
def test_bad_requests_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        call(network().E)
