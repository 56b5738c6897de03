"""The step-through: values fill in going forward, then gradients going back."""

import html
import os
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import NamedTuple

from autograd_core.drawing.boxes import Box
from autograd_core.drawing.scene import Scene
from autograd_core.drawing.slopes import local_slopes
from autograd_core.drawing.svg import fitted
from autograd_core.drawing.typography import abridged, derivative, described, factor

_MOST_TERMS = 4
_LEFT_OUT = "The nodes that are left out."


class Step(NamedTuple):
    """`phase` fills in `box`, from the boxes in `reads`."""

    phase: str
    box: Box
    reads: list[Box]
    caption: str


def _forward(scene: Scene) -> list[Step]:
    steps = []
    for box in scene.boxes:
        sources = [source for source, user in scene.edges if user is box]
        if box.inside:
            steps.append(Step("forward", box, sources, _LEFT_OUT))
        elif box.formula and sources:
            caption = f"{box.label} = {box.formula.text} = {described(box.value)}"
            steps.append(Step("forward", box, sources, caption))
    return steps


def _chain_rule(scene: Scene, box: Box, slopes: dict[Box, dict[Box, float | None]]) -> str:
    """dy/d box as a sum over the boxes that use it, by name and by number."""
    gradient = scene.subject.gradient
    sides = [scene.gradient_name(box)]
    users = scene.users[box]
    if all(user in slopes for user in users):
        users = [user for user in users if box in slopes[user]]
        names = [f"{scene.gradient_name(u)} · {derivative(u.label, box.label)}" for u in users]
        sides.append(" + ".join(abridged(names, _MOST_TERMS)))
        if all(slopes[user][box] is not None for user in users):
            terms = [f"{factor(gradient(u.node).item())} × {factor(slopes[u][box])}" for u in users]
            sides.append(" + ".join(abridged(terms, _MOST_TERMS)))
    return " = ".join(filter(None, [*sides, described(gradient(box.node))]))


def _backward(scene: Scene) -> list[Step]:
    result = scene.results[0]
    slopes = {box: local_slopes(box, scene.folded) for box in scene.boxes if not box.inside}
    steps = [Step("backward", result, [], f"{scene.gradient_name(result)} = 1")]
    for box in reversed(scene.boxes):
        users = [user for source, user in scene.edges if source is box]
        if box.inside:
            steps.append(Step("backward", box, users, _LEFT_OUT))
        elif scene.shows_gradient(box) and box is not result:
            steps.append(Step("backward", box, users, _chain_rule(scene, box, slopes)))
    return steps


class Steps:
    """Buttons and a slider that walk through a drawing. It needs no kernel and no network."""

    def __init__(self, scene: Scene, svg: str) -> None:
        names = {box: f"n{position}" for position, box in enumerate(scene.boxes)}
        steps = _forward(scene) + (_backward(scene) if scene.has_gradients else [])
        items = [
            f'<li data-phase="{step.phase}" data-box="{names[step.box]}" '
            f'data-reads="{" ".join(names[box] for box in step.reads)}">'
            f"{html.escape(step.caption)}</li>"
            for step in steps
        ]
        template = Template(files(__package__).joinpath("steps.html").read_text(encoding="utf-8"))
        self._html = template.substitute(picture=fitted(svg), steps="".join(items), last=len(steps))

    def html(self) -> str:
        """A fragment with its own style and script. Any number can share a page."""
        return self._html

    def page(self) -> str:
        """A whole HTML document."""
        head = '<meta charset="utf-8"><title>Backpropagation, step by step</title>'
        return (
            f'<!doctype html>\n<html lang="en"><head>{head}</head><body>{self._html}</body></html>'
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self.page(), encoding="utf-8")

    def _repr_html_(self) -> str:
        return self._html

    def __repr__(self) -> str:
        return "<Steps: show it in Jupyter, or see .html() and .save(path)>"
