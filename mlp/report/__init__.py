"""The worked examples behind `python -m mlp`, as text and as one HTML page."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from tqdm import tqdm

from mlp.report import examples, page, sections

T = TypeVar("T")
Args = TypeVarTuple("Args")


def build(seed: int) -> tuple[str, str]:
    """Fit the examples. Return a summary for the terminal, and the page."""
    # With disable=None the bar shows on a terminal only.
    with tqdm(total=len(examples.CURVES) + 6, disable=None, leave=False, unit="step") as bar:

        def step(description: str, function: Callable[[*Args], T], *args: *Args) -> T:
            bar.set_description(description)
            result = function(*args)
            bar.update()
            return result

        curves = [step(f"fitting {n}", examples.fit_curve, n, seed) for n in examples.CURVES]
        table = step("fitting the table", examples.fit_table, seed)
        body = [
            step("drawing the fits", sections.fits, curves),
            step("drawing the replay", sections.learning, curves[0]),
            step("drawing the graphs", sections.backpropagation, curves[0]),
            step("drawing the Hessian", sections.curvature, curves[0]),
            step("drawing error bars", sections.error_bars, table),
        ]
    scores = sections.curve_scores(curves), sections.table_scores(table)
    return "\n".join(each.text() for each in scores), page.document(body)
