import graphlib
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import autograd_core as ag
from tests.drawing.reading import arrows, box, boxes, heading


def test_a_very_deep_graph_is_collapsed_and_says_so():
    y = x = ag.Tensor(0.0, name="x")
    for _ in range(100_000):
        y = y + 1
    picture = ag.draw(y, wrt=x)
    assert len(boxes(picture)) <= 10
    assert box(picture, "x") == ["x = 0", "∂y/∂x = 1"]
    assert box(picture, "y")[1] == "1e5"
    ((summary, *_),) = boxes(picture, "summary")
    shown = sum(lines[0].count("+") for lines in boxes(picture))
    assert summary == f"{100_000 - shown:,} operations"
    assert heading(picture)[-1].startswith(f"{summary} left out")


def test_a_very_wide_graph_is_collapsed():
    weights = [ag.Tensor(float(k), name=f"w{k}") for k in range(2000)]
    picture = ag.draw(np.sum(np.stack([w * w for w in weights])), wrt=weights[1234])
    assert len(boxes(picture)) <= 30
    assert box(picture, "w₁₂₃₄") == ["w₁₂₃₄ = 1230", "∂y/∂w₁₂₃₄ = 2470"]
    assert max(len(line) for lines in boxes(picture) for line in lines) < 60


def test_a_few_boxes_with_very_many_edges_are_collapsed():
    values = [ag.Tensor(1.0)]
    for k in range(50):
        values.append(ag.name(np.mean(np.stack(values)), f"h{k}"))
    assert len(arrows(ag.draw(values[-1], wrt=values[0]))) < 30


def test_repeated_values_do_not_blow_formulas_up():
    y = ag.Tensor(1.0, name="x")
    for _ in range(200):
        y = y * y
    assert len(ag.draw(ag.name(y, "y")).source) < 30_000


@np.errstate(invalid="ignore")
def test_a_fault_deep_inside_stays_in_the_picture():
    y = ag.Tensor(1.0, name="x")
    for step in range(2000):
        y = np.log(y - 5) if step == 1000 else np.cos(y)
    picture = ag.draw(y)
    (marked,) = [lines for lines in boxes(picture) if lines[-1] == "NaN starts here"]
    assert " = log(" in marked[0]
    assert len(boxes(picture, "summary")) == 2


@given(st.integers(0, 10_000), st.integers(2, 70))
def test_any_graph_fits_max_nodes_without_cycles_or_losses(seed, max_nodes):
    rng = np.random.default_rng(seed)
    values = [ag.Tensor(rng.normal(), name=f"p{k}") for k in range(10)]
    for k in range(60):
        values.append(ag.name(np.sin(values[-1] + values[rng.integers(len(values))]), f"h{k}"))
    picture = ag.draw(values[-1], wrt=values[rng.integers(10, 70)], max_nodes=max_nodes)
    assert len(boxes(picture)) <= max_nodes
    named = len(boxes(picture, "forward"))
    left_out = [lines[0].split()[0] for lines in boxes(picture, "summary") if "oper" in lines[0]]
    assert 2 * named + sum(map(int, left_out)) == 120
    sorter = graphlib.TopologicalSorter()
    for source, user in re.findall(r"(n\d+) -> (n\d+)", picture.source):
        sorter.add(user, source)
    assert len(list(sorter.static_order())) == len(boxes(picture))


@pytest.mark.parametrize("max_nodes", [18, 1000])
def test_a_graph_that_fits_is_whole(max_nodes):
    y = ag.Tensor(1.0)
    for k in range(17):
        y = ag.name(np.sin(y), f"h{k}")
    assert len(arrows(ag.draw(y, max_nodes=max_nodes))) == 17
