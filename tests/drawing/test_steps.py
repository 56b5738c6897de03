import numpy as np
import pytest

import autograd_core as ag
from tests.drawing.lecture import network, weight_decay


@pytest.fixture
def page(browser):
    """An offline page, on which no script may fail and nothing may be fetched."""
    page = browser.new_page(offline=True)
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: faults.append(request.url))
    yield page
    page.close()
    assert faults == []


def press(widget, button):
    widget.get_by_role("button", name=button).click()


def state(widget):
    """How many values, gradients and slopes can be seen."""
    parts = ".value", ".node .gradient", ".edge text"
    return tuple(widget.locator(f"{part} >> visible=true").count() for part in parts)


def caption(widget):
    return widget.locator(".caption span").inner_text()


def test_values_fill_in_forward_and_then_gradients_backward(page):
    page.set_content(ag.draw(network().E, wrt="theta_5").steps().page())
    assert state(page) == (12, 0, 0)
    press(page, "Next")
    assert state(page) == (13, 0, 0)
    assert caption(page) == "u₁₁ = θ₄ + θ₅·x₁ + θ₆·x₂ = 0.95"
    page.get_by_role("slider").fill("7")
    assert (state(page), caption(page)) == ((18, 0, 0), "∂E/∂E = 1")
    page.get_by_role("slider").press("ArrowRight")
    assert state(page) == (18, 1, 1)
    assert caption(page) == "∂E/∂ŷ = ∂E/∂E · ∂E/∂ŷ = 1 × (−0.652) = −0.652"
    press(page, "End")
    assert state(page) == (18, 14, 4)
    press(page, "Back")
    assert state(page)[1] == 13
    press(page, "Start")
    assert state(page) == (12, 0, 0)


def test_several_share_a_page_and_names_stay_text(page):
    name = "</li><img src=x><script>throw 1</script>"
    twice = ag.draw(2 * ag.Tensor(1.0, name=name)).steps().html()
    page.set_content(twice + ag.draw(network().E).steps().html() + twice)
    widgets = page.locator(".ag-steps").all()
    press(widgets[2], "Next")
    assert [each.locator("output").inner_text() for each in widgets] == ["0 / 3", "0 / 21", "1 / 3"]
    assert caption(widgets[2]) == f"y = 2·{name} = 2"


@pytest.mark.parametrize("font", ["", "Liberation Sans"])
def test_no_text_leaves_its_box_whatever_the_font(page, font):
    style = f"<style>text {{ font-family: {font} }}</style>"
    page.set_content(style + ag.draw(network().E, wrt="theta_5").svg())
    margins = page.evaluate(
        """[...document.querySelectorAll(".node text")].map(text => {
            const line = text.getBBox(), box = text.parentNode.querySelector("path").getBBox();
            return Math.min(line.x - box.x, box.x + box.width - line.x - line.width);
        })"""
    )
    assert len(margins) == 38 and min(margins) > 0


def played(page):
    """The phase and the caption of each step."""
    steps = []
    while page.get_by_role("button", name="Next").is_enabled():
        press(page, "Next")
        steps.append((page.locator(".caption b").inner_text(), caption(page)))
    return steps


def test_the_direct_term_is_not_written_as_the_total(page):
    E, w = weight_decay()
    page.set_content(ag.draw(E, wrt=w).steps().page())
    assert played(page)[-1][1] == (
        "∂E/∂w = ∂E/∂y · ∂y/∂w + ∂E/∂E · (∂E/∂w)_direct = 1 × 3 + 1 × 0.5 = 3.5"
    )
    assert page.locator(".graph > text >> visible=true").all_text_contents() == [
        "∂E/∂w = 3.5, the sum of",
        "∂E/∂y · ∂y/∂w = 1 × 3 = 3",
        "(∂E/∂w)_direct = 0.5",
    ]


def test_the_answer_waits_for_its_step(page):
    page.set_content(ag.draw(network().E, wrt="theta_5", title="Lecture 3").steps().page())
    answers = page.locator("svg").get_by_text("−0.157").filter(visible=True)
    assert page.get_by_text("Lecture 3").is_visible()
    assert "−0.157" not in page.locator("body").aria_snapshot()
    while not caption(page).startswith("∂E/∂θ₅"):
        assert answers.count() == 0
        press(page, "Next")
    assert answers.count() == 2


def test_the_boxes_of_a_gradient_are_captioned_backward(page):
    def f(x):
        return ag.name(np.sin(ag.name(x * x, "u")), "y")

    page.set_content(ag.draw(ag.grad(f), 0.5, wrt="x").steps().page())
    assert [(phase, text.split(" = ")[0]) for phase, text in played(page)[:4]] == [
        ("forward", "u"),
        ("backward", "∂y/∂u"),
        ("backward", "∂y/∂x"),
        ("backward again", "∂(∂y/∂x)/∂(∂y/∂x)"),
    ]


def test_the_slider_and_the_counter_agree_on_going_back(browser, tmp_path):
    ag.draw(network().E).save(tmp_path / "steps.html")
    with browser.new_page() as page:
        page.goto((tmp_path / "steps.html").as_uri())
        page.get_by_role("slider").fill("9")
        press(page, "Back")
        assert page.get_by_role("slider").input_value() == "8"
        assert page.locator("output").inner_text() == "8 / 21"
        page.goto("about:blank")
        page.go_back()
        shown = page.get_by_role("slider").input_value()
        assert page.locator("output").inner_text() == f"{shown} / 21"


OUT_OF_VIEW = """node => {
    const box = node.getBoundingClientRect();
    const frame = node.ownerSVGElement.parentElement.getBoundingClientRect();
    return Math.max(frame.left - box.left, box.right - Math.min(frame.right, innerWidth),
                    frame.top - box.top, box.bottom - Math.min(frame.bottom, innerHeight));
}"""


@pytest.mark.parametrize(("width", "height", "detail"), [(375, 667, "ops"), (390, 844, "names")])
def test_a_phone_keeps_the_current_node_in_view(browser, width, height, detail):
    with browser.new_page(viewport={"width": width, "height": height}, is_mobile=True) as page:
        page.set_content(ag.draw(network().E, detail=detail).steps().page())
        for step in range(1, int(page.get_by_role("slider").get_attribute("max")) + 1, 3):
            page.get_by_role("slider").fill(str(step))
            assert page.locator(".node.current").evaluate(OUT_OF_VIEW) < 1
            assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator(".node text").first.bounding_box()["height"] >= 12
