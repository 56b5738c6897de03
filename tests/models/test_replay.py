"""The replay's numbers, judged by closed forms, and its controls in a browser."""

import re

import matplotlib.pyplot as plt
import numpy as np
import pytest

import mlp
from mlp import plots
from mlp.plots import frames

# E = (2 (w - 1)² + 3 (b - 1)²) / 2, so steepest descent multiplies the distances by 0.8 and 0.7.
LINE = mlp.Objective(mlp.Network([1, 1]), X=[-1, 0, 1], t=[0, 1, 2])
x = np.linspace(-1, 1, 20)
CURVE = mlp.Objective(mlp.Network([1, 3, 1]), x, np.sin(3 * x), weight_decay=0.01)


def descent(rate, steps):
    return mlp.minimize(LINE, [0, 0], "gd", learning_rate=rate, max_iter=steps, keep_path=True)


def descriptions(shown):
    return re.findall(r'alt="([^"]*)"', shown.html())


@pytest.fixture(scope="module")
def replay():
    return plots.replay(CURVE, mlp.minimize(CURVE, CURVE.net.init(seed=0), keep_path=True))


def test_frames_follow_the_closed_form():
    for frame in frames.measure(LINE, descent(0.1, 10).history.path):
        distance = np.array([0.8, 0.7]) ** frame.iteration
        assert frame.value == pytest.approx([2, 3] @ distance**2 / 2)
        assert np.allclose(frame.gradient, [-2, -3] * distance)
        assert np.allclose(frame.eigenvalues, [3, 2])


def test_a_long_run_keeps_its_ends_and_a_bounded_number_of_frames():
    iterations = [frame.iteration for frame in frames.measure(LINE, np.zeros((5000, 2)))]
    assert iterations[:3] == [0, 1, 2] and iterations[-1] == 4999
    assert len(iterations) == frames.MOST_FRAMES


def test_a_large_network_gets_its_largest_eigenvalues(monkeypatch):
    monkeypatch.setattr(frames, "MOST_PRODUCTS", 0)
    w = CURVE.net.init(seed=0)
    (frame,) = frames.measure(CURVE, w[None])
    assert np.allclose(frame.eigenvalues, np.linalg.eigvalsh(CURVE.hessian(w))[:4:-1])
    assert "largest eigenvalue" in frame.caption(0)


@pytest.mark.filterwarnings("error")
def test_a_diverging_run_is_played_until_it_overflows():
    path = [[value, value] for value in (0, 10, 1e30, 1e200, np.nan)]
    assert "Iteration 2 of 4" in (html := plots.replay(LINE, path).html()) and "diverges" in html


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("sizes", "likelihood", "fit"),
    [
        ([3, 2, 2, 1], "gaussian", "A dot for each row"),
        ([2, 2, 3], "categorical", "The region of each class"),
        ([3, 2, 1], "bernoulli", "The probability"),
    ],
)
def test_each_kind_of_problem_has_a_picture_of_its_fit(sizes, likelihood, fit):
    net, X = mlp.Network(sizes, likelihood=likelihood), np.resize(x, (12, sizes[0]))
    E = mlp.Objective(net, X, np.arange(12) % max(2, sizes[-1]))
    shown = descriptions(plots.replay(E, [np.zeros(net.n_weights), net.init(seed=0)]))
    assert len(shown) == 5 and fit in shown[0] and not plt.get_fignums()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.replay(LINE, mlp.minimize(LINE, [0, 0])), "keep_path=True"),
        (lambda: plots.replay(CURVE, descent(0.1, 1)), r"shape \(steps, 10\)"),
        (lambda: plots.replay(np.sum, descent(0.1, 1)), "Objective"),
        (lambda: plots.replay(CURVE, np.zeros((1, 10)), layer=1), "layer must"),
        (lambda: plots.replay(LINE, [[np.nan, 0]]), "finite"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_one_slider_moves_every_panel_of_its_own_replay(browser, replay):
    page = browser.new_page()
    page.set_content(replay.html() * 2)
    first, second = page.locator(".mlp-replay").all()

    def outlines(root):
        names = "fit", "unit0", "now", "gradient", "positive", "negative"
        return [root.locator(f"#{name} path").get_attribute("d") for name in names]

    at_the_end = outlines(first)
    first.get_by_role("slider").press("Home")
    assert all(a != b for a, b in zip(outlines(first), at_the_end, strict=True))
    assert outlines(second) == at_the_end
    first.get_by_role("button", name="Next").click()
    assert first.locator(".caption").inner_text().startswith("Iteration 1 of")
    first.get_by_role("button", name="Play").click()
    first.get_by_text("Iteration 3 of").or_(first.get_by_text(" 0 negative")).wait_for()


def test_the_moving_curve_passes_through_the_data_where_the_fit_is_exact(browser):
    page = browser.new_page()
    page.set_content(plots.replay(LINE, [[1, 1], [0, 0]]).html())
    page.get_by_role("slider").press("Home")
    hits = """curve => [...curve.ownerSVGElement.querySelectorAll("#PathCollection_1 use")].map(
        dot => curve.isPointInStroke({x: dot.x.baseVal.value, y: dot.y.baseVal.value}))"""
    assert page.locator("#fit path").evaluate(hits) == [True] * 3


def test_a_phone_shows_every_panel_at_once(browser, replay, tmp_path):
    replay.save(tmp_path / "run.html")
    page = browser.new_page(viewport={"width": 375, "height": 667}, is_mobile=True)
    page.goto((tmp_path / "run.html").as_uri())
    boxes = [panel.bounding_box() for panel in page.get_by_role("img").all()]
    assert len(boxes) == 5 and page.evaluate("document.documentElement.scrollWidth") == 375
    assert all(box["width"] >= 160 and box["y"] + box["height"] < 667 for box in boxes)
