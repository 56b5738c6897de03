"""Graphviz's SVG, made fit to stand inline on any page."""

import itertools
import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from autograd_core.drawing.dot import INKS

_SVG = "http://www.w3.org/2000/svg"
_TOOLTIP = "{http://www.w3.org/1999/xlink}title"
_ROLES = {INKS[role]: role for role in ("value", "gradient")}


def tidied(rendered: bytes) -> str:
    """An <svg> element without ids, so that several can share a page.

    Nodes and edges keep their Graphviz names as `data-name`.
    """
    root = ElementTree.fromstring(rendered)
    for element in root.iter():
        element.tag = element.tag.removeprefix(f"{{{_SVG}}}")
        element.attrib.pop("id", None)
    root.attrib |= {"xmlns": _SVG, "role": "img"}
    for group in root.findall(".//g[@class]"):
        if (title := group.find("title")) is not None:
            group.set("data-name", title.text or "")
            group.remove(title)
        if (link := group.find("g/a")) is not None and list(link.attrib) == [_TOOLTIP]:
            group[:] = [Element("title"), *link]
            group[0].text = link.get(_TOOLTIP)
        if not group.attrib["class"].startswith("edge"):
            _centre_lines(group)
    return ElementTree.tostring(root, encoding="unicode")


def _centre_lines(group: Element) -> None:
    """Join each line's separately placed pieces, so that it reads well in any font.

    Graphviz measures with this machine's fonts, and the reader's may be narrower.
    """
    outline = next((each for each in group if each.tag in ("path", "polygon")), None)
    if outline is None:
        return
    points = outline.get("d") or outline.attrib["points"]
    xs = [float(x) for x in re.findall(r"(-?[\d.]+),", points)]
    for y, pieces in itertools.groupby(group.findall("text"), lambda piece: piece.attrib["y"]):
        line = Element("text", {"x": f"{(min(xs) + max(xs)) / 2:.2f}", "y": y})
        line.set("text-anchor", "middle")
        for piece in pieces:
            group.remove(piece)
            style = {key: value for key, value in piece.items() if key.startswith(("font", "fill"))}
            for key in "font-family", "font-size":
                line.set(key, style.pop(key))
            if role := _ROLES.get(style.get("fill", "")):
                style["class"] = role
            ElementTree.SubElement(line, "tspan", style).text = piece.text
        group.append(line)


def fitted(svg: str) -> str:
    """HTML that shrinks the picture to the page, and scrolls once its text would be too small."""
    width = float(re.findall(r'width="([\d.]+)pt"', svg)[0])
    style = f"width:100%;height:auto;max-width:{width:.0f}pt;min-width:{0.55 * width:.0f}pt"
    sized = svg.replace("<svg ", f'<svg style="{style};border-radius:8px" ', 1)
    return f'<div style="overflow-x:auto">{sized}</div>'
