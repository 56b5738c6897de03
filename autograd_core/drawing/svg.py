"""Graphviz's SVG, made fit to stand inline on any page."""

import base64
import html
import itertools
import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from autograd_core.drawing.dot import FONT, SMALLEST_SCALE, TEXT_COLOURS

_SVG = "http://www.w3.org/2000/svg"
_TOOLTIP = "{http://www.w3.org/1999/xlink}title"
_ROLES = {TEXT_COLOURS[role]: role for role in ("value", "gradient")}


def tidied(rendered: bytes, description: str) -> str:
    """An <svg> element without ids, so that several can share a page.

    Nodes and edges keep their Graphviz names as `data-name`.
    """
    root = ElementTree.fromstring(rendered)
    for element in root.iter():
        element.tag = element.tag.removeprefix(f"{{{_SVG}}}")
        element.attrib.pop("id", None)
        if element.get("font-family") == FONT:  # said once, on the root
            del element.attrib["font-family"]
    root.attrib |= {"xmlns": _SVG, "font-family": FONT, "role": "img", "aria-label": description}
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
            line.set("font-size", style.pop("font-size"))
            if role := _ROLES.get(style.get("fill", "")):
                style["class"] = role
            ElementTree.SubElement(line, "tspan", style).text = piece.text
        group.append(line)


def image(svg: str, description: str) -> str:
    """HTML that shrinks the picture to the page, and scrolls once its text would be too small.

    An untrusted notebook strips an inline <svg>, but keeps an <img> and these styles.
    """
    width = float(re.findall(r'width="([\d.]+)pt"', svg)[0])
    style = f"width:100%;max-width:{width:.0f}pt;min-width:{SMALLEST_SCALE * width:.0f}pt"
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
    return (
        '<div style="overflow:auto">'
        f'<img style="{style};height:auto" alt="{html.escape(description)}" src="{source}"></div>'
    )
