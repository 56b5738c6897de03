"""Reading a picture back from its SVG, as a person would."""

from xml.etree import ElementTree

SVG = "{http://www.w3.org/2000/svg}"


def lines_of(group):
    return [
        "".join(text.itertext()).replace("\xa0", " ").strip()
        for text in group.findall(f"{SVG}text")
    ]


def groups(picture, kind):
    root = ElementTree.fromstring(picture.svg())
    return [g for g in root.iter(f"{SVG}g") if kind in g.get("class", "").split()]


def boxes(picture, kind="node"):
    """Each box's lines of text."""
    return [lines_of(group) for group in groups(picture, kind)]


def box(picture, name):
    (found,) = [lines for lines in boxes(picture) if lines[0].split(" = ")[0] == name]
    return found


def arrows(picture):
    """(from, to) by name -> the arrow's label, or None."""
    names = {g.get("data-name"): lines_of(g)[0].split(" = ")[0] for g in groups(picture, "node")}
    return {
        tuple(names[end] for end in g.get("data-name").split("->")): [*lines_of(g), None][0]
        for g in groups(picture, "edge")
    }


def heading(picture):
    return boxes(picture, "graph")[0]
