"""A scene as a Graphviz graph, with its colours."""

import html
import itertools
from collections import defaultdict

import graphviz

from autograd_core.drawing.boxes import Box, Kind
from autograd_core.drawing.scene import Edge, Line, Scene, Span, text_of
from autograd_core.drawing.typography import number, printable

# Blue and burnt orange stay apart under every common colour blindness.
TEXT_COLOURS = {
    "name": "#000000",
    "text": "#000000",
    "note": "#555555",
    "value": "#0b5394",
    "gradient": "#b34700",
    "fault": "#a3004f",
}
_FILLS = {
    Kind.PARAMETER: "#FFF2CC",
    Kind.DATA: "#EEEEEE",
    Kind.FORWARD: "#FFFFFF",
    Kind.BACKWARD: "#FDE6D5",
    Kind.SUMMARY: "#F7F7F7",
}
_LONGEST_TOOLTIP = 200
FONT = "DejaVu Sans,Verdana,sans-serif"
_FONT_POINTS = 12
# Shrunk any further, the text would be under 9 px.
SMALLEST_SCALE = 0.57
# A JupyterLab cell on a screen of 1366 px, beside the file browser.
_CELL_POINTS = 680
# A picture that would shrink below this, to text of 11 px, is better drawn downwards.
_COMFORTABLE_SCALE = 0.68
# To estimate a box's width: the font's mean advance, and the margins with a share of the gap.
_LETTER_POINTS, _PADDING_POINTS = 6.6, 30


def _escaped(text: str) -> str:
    if text == "]":  # which Graphviz 2.43 rejects
        return "&#93;"
    # Graphviz expands backslash escapes such as \N even in its HTML labels.
    return html.escape(printable(text)).replace("\\", "\\\\")


def _span(span: Span) -> str:
    text = (
        f"<b>{_escaped(span.text)}</b>" if span.role in ("name", "fault") else _escaped(span.text)
    )
    return f'<font color="{TEXT_COLOURS[span.role]}">{text}</font>'


def _label(lines: list[Line], gap_below: int = 0) -> str:
    rows = "".join(f"<tr><td>{''.join(map(_span, line))}</td></tr>" for line in lines)
    if gap_below:
        rows += f'<tr><td height="{gap_below}"></td></tr>'
    return f'<<table border="0" cellspacing="0" cellpadding="2">{rows}</table>>'


def _box_style(scene: Scene, box: Box) -> dict[str, str]:
    style = {"class": box.kind.value, "fillcolor": _FILLS[box.kind]}
    if box.kind is Kind.SUMMARY:
        style["style"] = "rounded,filled,dashed"
    elif (name := str(scene.subject.name(box.node) or "")).isidentifier():
        style["tooltip"] = name[:_LONGEST_TOOLTIP]  # theta_5, where the box says θ₅
    if box in scene.on_path:
        style |= {"color": TEXT_COLOURS["gradient"], "penwidth": "2.2"}
    if box is scene.marked:
        style |= {"color": TEXT_COLOURS["fault"], "fillcolor": "#FFE3EE", "peripheries": "2"}
    return style


def _edge_style(edge: Edge, is_straight: bool) -> dict[str, str]:
    style = {"weight": "100"} if is_straight else {}
    if edge.is_on_path:
        style |= {"color": TEXT_COLOURS["gradient"], "penwidth": "2.2" if is_straight else "1.6"}
    if edge.slope is not None:
        style["label"] = f"<<b> {number(edge.slope)} </b>>"
    return style


def _main_line_in_the_middle(scene: Scene, main_line: list[Box]) -> list[Box]:
    """The order in which to stack the boxes: a layer's inputs go between its parameters."""
    boxes = list(scene.boxes)
    siblings = [box for box in boxes if len(main_line) > 1 and (box, main_line[1]) in scene.edges]
    if len(siblings) > 2 and main_line[0] in siblings and main_line[0].kind is Kind.DATA:
        boxes.remove(main_line[0])
        siblings.remove(main_line[0])
        boxes.insert(boxes.index(siblings[len(siblings) // 2]), main_line[0])
    return boxes


def _direction(scene: Scene) -> str:
    """Left to right, unless that would not fit a notebook's cell and downwards is narrower."""
    ranks = dict.fromkeys(scene.boxes, 0)
    for source, box in sorted(scene.edges, key=lambda edge: -scene.boxes.index(edge[1])):
        ranks[source] = max(ranks[source], ranks[box] + 1)
    widths: dict[int, list[float]] = defaultdict(list)
    for box, rank in ranks.items():
        letters = max(len(text_of(line)) for line in scene.lines(box))
        widths[rank].append(_LETTER_POINTS * letters + _PADDING_POINTS)
    across, down = sum(map(max, widths.values())), max(map(sum, widths.values()))
    return "TB" if across > max(down, _CELL_POINTS / _COMFORTABLE_SCALE) else "LR"


def digraph(scene: Scene, title: str | None) -> graphviz.Digraph:
    """The graph, in which box number k of the scene is the node `nk`."""
    has_slopes = any(edge.slope is not None for edge in scene.edges.values())
    font = {"fontname": FONT, "fontsize": str(_FONT_POINTS)}
    graph = graphviz.Digraph(
        graph_attr={
            "rankdir": _direction(scene),
            "bgcolor": "white",
            "pad": "0.15",
            "nodesep": "0.14",
            "ranksep": "0.25" if has_slopes else "0.42",
            "nslimit": "20",  # bounds the time spent on placing the bends of long edges
            "labelloc": "t",
            "fontname": FONT,
            "fontsize": "13",
        },
        node_attr={
            "shape": "box",
            "style": "rounded,filled",
            "color": "#666666",
            "margin": "0.09,0.04",
            "width": "0.3",
            "height": "0.3",
            **font,
        },
        edge_attr={
            "color": "#888888",
            "arrowsize": "0.7",
            "fontcolor": TEXT_COLOURS["gradient"],
            **font,
        },
    )
    if heading := scene.heading(title):
        graph.graph_attr["label"] = _label(heading, gap_below=10)
    names = {box: f"n{position}" for position, box in enumerate(scene.boxes)}
    main_line = scene.main_line()
    straight = set(itertools.pairwise(main_line))
    for box in _main_line_in_the_middle(scene, main_line):
        group = {"group": "main_line"} if box in main_line else {}
        graph.node(names[box], _label(scene.lines(box)), **_box_style(scene, box), **group)
    for (source, box), edge in scene.edges.items():
        graph.edge(names[source], names[box], **_edge_style(edge, (source, box) in straight))
    return graph
