"""What a student sees in JupyterLab, on a laptop's screen."""

import numpy as np
import pytest

import autograd_core as ag
import mlp
from tests.drawing.jupyter import jupyterlab, write_notebook
from tests.drawing.lecture import network, weight_decay

pytest.importorskip("jupyterlab")

WIDTH = 1366
# The height of the picture's text in pixels, and how much of the picture is cut off.
MEASURES = """image => [
    16 * image.width / image.naturalWidth,
    image.getBoundingClientRect().right
        - image.closest(".jp-OutputArea-output").getBoundingClientRect().right,
]"""


def results():
    X = np.random.default_rng(0).normal(size=(20, 2))
    net = mlp.Network([2, 3, 3, 3, 3, 3, 1])
    lesson = ag.draw(network().E, wrt="theta_5")
    deep = ag.draw(mlp.Objective(net, X, X[:, 0]), net.init(seed=0))
    line = mlp.Objective(mlp.Network([1, 1]), X[:, 0], X[:, 1])
    replay = mlp.plots.replay(line, [[0, 0], [1, 0], [1, 1]])
    return [lesson.steps(), lesson, ag.explain(*weight_decay()), deep, replay]


@pytest.fixture(scope="module")
def opened(browser, tmp_path_factory):
    """The outputs of the same notebook, freshly cloned and trusted."""
    folder = tmp_path_factory.mktemp("lessons")
    outputs = {}
    with jupyterlab(folder) as address:
        for name in "cloned", "trusted":
            write_notebook(folder / f"{name}.ipynb", results(), is_trusted=name == "trusted")
            page = browser.new_page(viewport={"width": WIDTH, "height": 4000})
            page.goto(address(f"{name}.ipynb"), timeout=120_000)
            page.locator("mjx-container").wait_for(timeout=120_000)
            outputs[name] = page.locator(".jp-OutputArea-output")
            outputs[name].get_by_text("Iteration 2 of 2").wait_for(timeout=120_000)
        yield outputs


@pytest.mark.parametrize("name", ["cloned", "trusted"])
def test_pictures_fit_the_cell_and_stay_legible(opened, name):
    _, lesson, _, deep, _ = opened[name].all()
    for output in lesson, deep:
        text, cut_off = output.get_by_role("img").evaluate(MEASURES)
        assert 11 <= text <= 16.1 and cut_off < 1
    picture = lesson.get_by_role("img", name="E = 0.5·(ŷ − t)², 0.212")
    assert picture.bounding_box()["height"] < 600


def test_a_cloned_notebook_shows_the_finished_step_through(opened):
    steps = opened["cloned"].first
    text, cut_off = steps.get_by_role("img", name="∂E/∂θ₅ = −0.157").evaluate(MEASURES)
    assert text >= 11 and cut_off < 1
    assert steps.inner_text().strip() == (
        "The 21 steps. To play them one by one, run the cell or trust the notebook."
    )


def test_a_cloned_notebook_typesets_the_direct_term(opened):
    formula = opened["cloned"].locator("mjx-container")
    assert formula.locator("mjx-msub mjx-mtext").count() == 1
    assert formula.locator("mjx-merror").count() == 0


def test_a_cloned_notebook_shows_a_replays_last_frame(opened):
    replay = opened["cloned"].last
    assert "Iteration 2 of 2" in replay.inner_text() and "{" not in replay.inner_text()
    widths = replay.get_by_role("img").evaluate_all("all => all.map(each => each.naturalWidth)")
    assert len(widths) == 4 and min(widths) > 200


def test_a_replay_obeys_the_keyboard(opened):
    replay = opened["trusted"].last
    replay.get_by_role("slider").click()
    for key, iteration in {"Home": 0, "ArrowUp": 1, "ArrowRight": 2, "ArrowDown": 1}.items():
        replay.page.keyboard.press(key)
        assert f"Iteration {iteration} of 2" in replay.inner_text()


def test_the_slider_obeys_the_keyboard(opened):
    steps = opened["trusted"].first
    steps.get_by_role("slider").click()
    presses = {
        "Home": 0,
        "ArrowRight": 1,
        "ArrowUp": 2,
        "End": 21,
        "ArrowLeft": 20,
        "ArrowDown": 19,
    }
    for key, step in presses.items():
        steps.page.keyboard.press(key)
        assert steps.locator("output").inner_text() == f"{step} / 21"
    steps.get_by_role("button", name="Back").click()
    steps.page.keyboard.press("Enter")
    assert steps.get_by_role("slider").input_value() == "17"
    assert steps.locator("output").inner_text() == "17 / 21"
