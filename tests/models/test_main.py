"""`python -m mlp`, run as a user runs it."""

import contextlib
import os
import re
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from mlp import report
from mlp.__main__ import main


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found = []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, dict(attributes)))


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """What one run with no options prints, shows on its terminal, and leaves in its folder."""
    pty, termios = pytest.importorskip("pty"), pytest.importorskip("termios")
    folder = tmp_path_factory.mktemp("job")
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    command = [sys.executable, "-m", "mlp"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # Linux reports the terminal's closing as an error.
            while chunk := os.read(screen, 4096):
                shown += chunk
        printed = process.stdout.read().decode()
    os.close(screen)
    assert process.returncode == 0, shown.decode()
    return printed, shown.decode(), list(folder.iterdir())


def first_number(printed, name):
    return float(re.search(rf"^  {re.escape(name)} +(\S+)", printed, re.MULTILINE)[1])


def test_prints_errors_that_show_good_fits(job):
    printed = job[0]
    assert max(first_number(printed, name) for name in ["sin(pi x)", "x^2"]) < 0.01
    assert max(first_number(printed, name) for name in ["|x|", "step"]) < 0.05
    network = first_number(printed, "MLPRegressor")
    assert network < 1.05 * first_number(printed, "ridge regression")
    assert network < 0.85 * first_number(printed, "the mean alone")
    assert "seconds" in printed and "mlp-report.html" in printed


def test_shows_progress_and_no_warning_on_a_terminal(job):
    assert "%|" in job[1] and "Warning" not in job[1]


def test_writes_one_page_that_needs_no_other_file(job):
    (path,) = job[2]
    assert path.name == "mlp-report.html"
    tags = Tags(path.read_text(encoding="utf-8")).found
    targets = [v for _, given in tags for key, v in given.items() if key.endswith(("src", "href"))]
    assert all(target.startswith(("data:", "#")) for target in targets)
    descriptions = [given["alt"] for tag, given in tags if tag == "img"]
    for start in "sin(pi x). A curve", "A computation graph", "Curvatures", "The test":
        assert any(description.startswith(start) for description in descriptions)
    assert min(map(len, descriptions)) > 40 and path.stat().st_size < 1_000_000


def test_the_page_says_what_was_fitted_and_explains_its_terms(job):
    page = job[2][0].read_text(encoding="utf-8")
    assert "was fitted to" in page and "RMSE is the" in page and "The evidence is the" in page


@pytest.mark.parametrize("width", [375, 390, 1366])
def test_the_page_fits_the_screen_and_its_labels_can_be_read(job, browser, width):
    page = browser.new_page(viewport={"width": width, "height": 700})
    page.goto(job[2][0].as_uri())
    page.get_by_text("Step through").click()
    assert page.evaluate("document.documentElement.scrollWidth") == width
    # A plot's smallest text is 11 px high when the image has its own width.
    scales = "images => images.map(image => image.width / image.getAttribute('width'))"
    assert 11 * min(page.locator("img[width]").evaluate_all(scales)) >= 9
    assert page.locator(".mlp-replay [role=img]").first.bounding_box()["width"] >= 160


def test_options_choose_the_path_and_the_seed(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "build", lambda seed: ("", f"∂ {seed}"))
    main(["--output", str(tmp_path / "my report.html"), "--seed", "7"])
    assert (tmp_path / "my report.html").read_text(encoding="utf-8") == "∂ 7"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--help"], 0, "--output PATH"),
        (["-o", "missing/report.html"], 2, "a folder that exists"),
        (["-o", "."], 2, "must name a file"),
        (["--seed", "-1"], 2, "--seed must be"),
    ],
)
def test_help_and_bad_options_end_before_any_work(
    arguments, status, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    assert stop.value.code == status and message in "".join(capsys.readouterr())
    assert not list(tmp_path.iterdir())
