"""Fitting a large graph into a picture: its two ends stay, and summaries stand for the rest."""

import itertools
from collections import Counter
from collections.abc import Iterator

from autograd_core.drawing.boxes import MAX_BOXES, Box, Kind

# A result, and one summary of all the rest.
FEWEST_BOXES = 2
# Longer edges than this, in columns, are a tangle that Graphviz can take minutes to lay out.
_EDGE_LENGTH_PER_BOX = 8


def _length_of_edges(boxes: list[Box]) -> int:
    """The columns that all edges span, with every box as far to the right as it can go."""
    columns = dict.fromkeys(boxes, 0)
    for box in reversed(boxes):
        for source in box.sources:
            columns[source] = min(columns[source], columns[box] - 1)
    return sum(columns[box] - columns[source] for box in boxes for source in box.sources)


def _from_results(boxes: list[Box], results: list[Box], width: int) -> Iterator[list[Box]]:
    """Columns of boxes, going back from the results. A box comes once all its users have."""
    waiting = Counter(source for box in boxes for source in box.sources)
    column = results
    while column:
        sources = [source for box in column for source in box.sources]
        waiting.subtract(sources)
        ready = [box for box in dict.fromkeys(sources) if not waiting[box] or not box.sources]
        column = ready[:width]
        yield column


def _from_leaves(boxes: list[Box], width: int) -> Iterator[list[Box]]:
    """The first operations, each with the parameters and data that it reads."""
    depths: dict[Box, int] = {}
    for box in boxes:
        if box.sources:
            leaves = [source for source in box.sources if not source.sources]
            if any(source not in depths and source.sources for source in box.sources):
                continue
            depth = 1 + max(depths.get(source, 0) for source in box.sources)
            new = [leaf for leaf in leaves if leaf not in depths]
            heights = Counter(depths.values())
            if depth > width // 4 or heights[depth] >= width // 2 or heights[0] + len(new) > width:
                return
            depths |= {**dict.fromkeys(new, 0), box: depth}
            yield [*new, box]


def _by_priority(boxes: list[Box], results: list[Box], keep: list[Box], most: int) -> list[Box]:
    """The boxes worth showing. Few columns of few boxes stay legible at a page's width."""
    width = max(most // 6, 2)
    last = itertools.islice(_from_results(boxes, results, width), max(most // 30, 1))
    first = _from_leaves(boxes, width)
    parameters = [box for box in boxes if box.kind is Kind.PARAMETER][: width // 2]
    groups = itertools.chain([results, keep], last, first, [parameters])
    return list(dict.fromkeys(itertools.chain.from_iterable(groups)))[: most - 1]


def _stages(boxes: list[Box], kept: set[Box]) -> dict[Box, int]:
    """A number for each box left out. Merging the boxes of equal number makes no cycle."""
    stages: dict[Box, int] = {}
    # The earliest stage open to a box's users; a kept box has one if it follows a summary.
    after: dict[Box, int] = {}
    for box in boxes:
        earliest = max([after[source] for source in box.sources if source in after], default=None)
        if box not in kept:
            stages[box] = after[box] = earliest or 0
        elif earliest is not None:
            after[box] = earliest + 1
    return stages


def collapse(boxes: list[Box], results: list[Box], keep: list[Box], most: int) -> dict[Box, Box]:
    """For each box, what stands for it in a picture of at most `most`: itself or a summary."""
    if len(boxes) <= most and _length_of_edges(boxes) <= _EDGE_LENGTH_PER_BOX * max(
        most, MAX_BOXES
    ):
        return {box: box for box in boxes}
    kept = _by_priority(boxes, results, keep, most)
    while True:
        stages = _stages(boxes, set(kept))
        excess = len(kept) + len(set(stages.values())) - most
        if excess <= 0:
            break
        del kept[-(excess + 1) // 2 :]
    summaries: dict[int, Box] = {}
    shown = {box: box for box in boxes}
    for box, stage in stages.items():
        if stage not in summaries:
            summaries[stage] = Box(box.node, Kind.SUMMARY, "")
        summaries[stage].inside.append(box)
        shown[box] = summaries[stage]
    return shown
