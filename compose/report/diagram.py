"""Trees of boxes as SVG: a program's pipeline, and the tree that MCTS grew. Neither needs Graphviz."""

from __future__ import annotations

import heapq
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from markupsafe import Markup
from rich.cells import cell_len

from compose.model import Model
from compose.primitives.errors import ComposeError
from compose.report.page import render
from compose.report.pipeline import FILLS, pipeline

_ROW, _MARGIN, _GAP = 46, 4, 34  # pixels
_LETTER, _SMALL_LETTER = 7.4, 5.9
_LONGEST_LABEL, _LONGEST_NOTE = 44, 32


class Picture(Markup):
    """The text of an SVG file, which a notebook displays."""

    def _repr_svg_(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return str(self)


@dataclass
class Box:
    label: str
    note: str = ""
    fill: str = "#ffffff"
    link: str = ""  # written on the line to its parent
    strong: bool = False  # that line is emphasised
    children: list[Box] = field(default_factory=list)
    x: float = 0
    y: float = 0
    run: float = 0  # the straight part of that line, which the writing needs

    @property
    def shown(self) -> str:
        return self.label if len(self.label) <= _LONGEST_LABEL else self.label[: _LONGEST_LABEL - 1] + "…"

    @property
    def shown_note(self) -> str:
        return textwrap.shorten(self.note, _LONGEST_NOTE, placeholder="…")

    @property
    def width(self) -> float:
        return round(18 + max(_LETTER * cell_len(self.shown), _SMALL_LETTER * cell_len(self.shown_note)))

    def walk(self, depth: int = 0) -> Iterator[tuple[Box, int]]:
        """Children first, from top to bottom."""
        for child in self.children:
            yield from child.walk(depth + 1)
        yield self, depth


def _draw(root: Box, description: str, towards_root: bool) -> Picture:
    """One row for each leaf and one column for each depth, so that no lines cross."""
    boxes, rows = list(root.walk()), 0
    for box, _ in boxes:
        rows += not box.children
        box.y = (box.children[0].y + box.children[-1].y) / 2 if box.children else (rows - 0.5) * _ROW
    edge = 0.0
    for depth in range(max(depth for _, depth in boxes) + 1):
        column = [box for box, own in boxes if own == depth]
        label = _SMALL_LETTER * max(cell_len(box.link) for box in column)
        start = edge + (_GAP * (2 if depth == 1 else 1) + label if depth else _MARGIN)
        for box in column:
            box.x, box.run = start, label
        edge = start + max(box.width for box in column)
    width = round(edge + _MARGIN)
    if towards_root:
        for box, _ in boxes:
            box.x = width - box.x - box.width
    shapes = {"boxes": [box for box, _ in boxes], "width": width, "height": rows * _ROW}
    return Picture(render("report/diagram.html", **shapes, description=description, inwards=towards_root))


def pipeline_picture(model: Model, index: int = 0) -> Picture:
    """One program, from its inputs to its log-odds. A step that is used twice is drawn twice."""
    graph = pipeline(model, [index])

    def box(number: int, link: str = "") -> Box:
        facts = graph.nodes[number]
        children = [box(source, label) for source, _, label in graph.in_edges(number, data="label")]
        note = "" if facts["role"] == "input" else facts["doc"]
        return Box(facts["label"], note, FILLS[facts["role"]], link, children=children)

    return _draw(box(len(graph) - 1), "The program as a pipeline", towards_root=True)


def tree_picture(tree: Any, most: int = 32) -> Picture:
    """The path to the best state of `clf.search_.tree`, among the `most` nodes that were visited most."""
    if tree is None:
        raise ComposeError(
            "This search left no tree. Only MCTS grows one, and a saved model does not keep it."
        )
    graph = tree.to_networkx()
    facts = graph.nodes
    best = [max(graph, key=lambda number: facts[number]["value"])]
    while parents := list(graph.predecessors(best[-1])):
        best += parents
    boxes: dict[int, Box] = {}
    waiting = [(False, 0, best[-1])]
    while waiting and len(boxes) < max(most, len(best)):
        *_, number = heapq.heappop(waiting)
        visits, value = facts[number]["visits"], facts[number]["value"]
        note = f"{visits:,} visit{'s' * (visits != 1)}" + f", value {value:.4g}" * (abs(value) < float("inf"))
        label = re.sub(r"\d+\.\d{6,}", lambda digits: f"{float(digits[0]):.4g}", facts[number]["label"])
        fill = FILLS["output" if number in best else "primitive"]
        boxes[number] = Box(label, note, fill, strong=number in best)
        for parent in graph.predecessors(number):
            boxes[parent].children.append(boxes[number])
        for child in graph.successors(number):
            heapq.heappush(waiting, (child not in best, -facts[child]["visits"], child))
    return _draw(
        boxes[best[-1]], f"{len(boxes)} of the search tree's {len(graph):,} nodes", towards_root=False
    )
