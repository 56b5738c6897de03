"""The step-through: values fill in going forward, then gradients going back."""

import html
import os
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import NamedTuple

from autograd_core.drawing.boxes import Box, Kind
from autograd_core.drawing.scene import Scene
from autograd_core.drawing.slopes import has_indirect_path, local_slopes
from autograd_core.drawing.typography import abridged, derivative, described, direct, factor

_MOST_TERMS = 4
_LEFT_OUT = "The nodes that are left out."


class Step(NamedTuple):
    """A step of `phase` that fills in the "value" or "gradient" of `box`, from those it `reads`."""

    phase: str
    fills: str
    box: Box
    reads: list[Box]
    caption: str


def _phase(box: Box) -> str:
    """The pass that computes a box's value: in the graph of ag.grad(f), not always the forward."""
    kinds = {each.kind for each in box.inside or [box]}
    phases = [kind.value for kind in (Kind.FORWARD, Kind.BACKWARD) if kind in kinds]
    return " and ".join(phases) or "forward"


def _values(scene: Scene) -> list[Step]:
    steps = []
    for box in scene.boxes:
        sources = [source for source, user in scene.edges if user is box]
        if box.inside:
            steps.append(Step(_phase(box), "value", box, sources, _LEFT_OUT))
        elif box.formula and (sources or box.kind is Kind.BACKWARD):
            caption = f"{box.label} = {box.formula.text} = {described(box.value)}"
            steps.append(Step(_phase(box), "value", box, sources, caption))
    return steps


def _chain_rule(scene: Scene, box: Box, slopes: dict[Box, dict[Box, complex | None]]) -> str:
    """dy/d box as a sum over the boxes that use it, by name and by number."""

    def term(user: Box) -> str:
        slope = derivative(user.label, box.label)
        is_partial = has_indirect_path(user, box, scene.folded)
        return f"{scene.gradient_name(user)} · {direct(slope) if is_partial else slope}"

    gradient = scene.subject.gradient
    sides = [scene.gradient_name(box)]
    users = scene.users[box]
    if all(user in slopes for user in users):
        users = [user for user in users if box in slopes[user]]
        sides.append(" + ".join(abridged(users, _MOST_TERMS, term)))
        numbers = {user: slope for user in users if (slope := slopes[user][box]) is not None}
        if len(numbers) == len(users):
            terms = [f"{factor(gradient(u.node).item())} × {factor(numbers[u])}" for u in users]
            sides.append(" + ".join(abridged(terms, _MOST_TERMS)))
    return " = ".join(filter(None, [*sides, described(gradient(box.node))]))


def _gradients(scene: Scene) -> list[Step]:
    result = scene.results[0]
    phase = "backward again" if scene.subject.is_derivative else "backward"
    slopes = {box: local_slopes(box, scene.folded) for box in scene.boxes if not box.inside}
    steps = [Step(phase, "gradient", result, [], f"{scene.gradient_name(result)} = 1")]
    for box in reversed(scene.boxes):
        users = [user for source, user in scene.edges if source is box]
        if box.inside:
            steps.append(Step(phase, "gradient", box, users, _LEFT_OUT))
        elif scene.shows_gradient(box) and box is not result:
            steps.append(Step(phase, "gradient", box, users, _chain_rule(scene, box, slopes)))
    return steps


class Steps:
    """Buttons and a slider that walk through a drawing. It needs no kernel and no network."""

    def __init__(self, scene: Scene, picture: str) -> None:
        names = {box: f"n{position}" for position, box in enumerate(scene.boxes)}
        steps = _values(scene) + (_gradients(scene) if scene.has_gradients else [])
        on_path = [done for done, step in enumerate(steps, 1) if step.box in scene.on_path]
        items = [
            f'<li data-phase="{step.phase}" data-fills="{step.fills}" data-box="{names[step.box]}" '
            f'data-reads="{" ".join(names[box] for box in step.reads)}">'
            f"{html.escape(step.caption)}</li>"
            for step in steps
        ]
        template = Template(files(__package__).joinpath("steps.html").read_text(encoding="utf-8"))
        self._html = template.substitute(
            picture=picture,
            steps="".join(items),
            last=len(steps),
            answer=max(on_path, default=len(steps)),
        )

    def html(self) -> str:
        """A fragment with its own style and script. Any number can share a page."""
        return self._html

    def page(self) -> str:
        """A whole HTML document."""
        return (
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f"<title>Backpropagation, step by step</title></head><body>{self._html}</body></html>"
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to a file."""
        Path(path).write_text(self.page(), encoding="utf-8")

    def _repr_html_(self) -> str:
        return self._html

    def __repr__(self) -> str:
        return "<Steps: show it in Jupyter, or see .html() and .save(path)>"
