import shutil

import pytest

import autograd_core as ag
from tests.drawing.lecture import network

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on the PATH")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    """An offline page, on which no script may fail and nothing may be fetched."""
    page = browser.new_page(offline=True)
    trouble = []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: trouble.append(request.url))
    yield page
    page.close()
    assert trouble == []


def press(widget, button):
    widget.get_by_role("button", name=button).click()


def state(widget):
    """How many values, gradients and slopes can be seen."""
    parts = ".value", ".gradient", ".edge text"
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
