"""Boxes joined as a tree, with any number of branches at a node, drawn with matplotlib.

Each subtree gets a band as wide as its text needs, so nothing overlaps. Lengths are in ems, and the
font is then chosen to make the whole fit the axes.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from mlrs._tools.drawing import PLAIN, matplotlib

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Annotation

#: The size of the text, in points, where there is room for it.
POINTS = 10

# In ems: a line of text, a box's padding with the gap to the next, and the gap between two levels.
_LINE = 1.2
_ROOM = 1.8
_GAP = 3.4
# In ems from the top of that gap: where an edge forks, and where its label is.
_FORK = 0.7
_EDGE_LABEL = 2.2


@dataclass
class Box:
    """A node's text and colour, and its place once it is in a `Diagram`."""

    depth: int
    text: str
    #: The label of the edge from the parent, such as "≤ 2.5".
    edge_label: str
    #: None is the colour of the axes.
    fill: Any = None
    children: list[Box] = field(default_factory=list)
    own_width: float = 0.0
    band_width: float = 0.0
    band_left: float = 0.0
    x: float = 0.0


class Diagram:
    """Boxes, given in preorder and laid out."""

    def __init__(self, boxes: list[Box]) -> None:
        _lay_out(boxes)
        self.boxes = boxes
        self.box_height = _LINE * (2 + max(box.text.count("\n") for box in boxes))
        self.level = self.box_height + _GAP
        self.width = boxes[0].band_width
        self.height = max(box.depth for box in boxes) * self.level + self.box_height

    def draw(
        self, ax: Axes, *, rounded: bool = True, points: float | None = None
    ) -> list[Annotation]:
        """Returns the text of each box. Without a size in `points`, the text shrinks to fit."""
        half = self.box_height / 2
        ax.set_axis_off()
        ax.set(xlim=(0, self.width), ylim=(self.height - half, -half))
        if points is None:
            if (figure := ax.figure.figure).get_layout_engine():
                figure.draw_without_rendering()  # Gives the axes their final size.
            across, down = np.array(ax.bbox.size) * 72 / figure.dpi
            points = min(POINTS, across / self.width, down / self.height)
        style = {"ha": "center", "va": "center", "fontsize": points, "in_layout": False, **PLAIN}
        frame = {"boxstyle": f"{'round' if rounded else 'square'},pad=0.4", "ec": "0.4", "lw": 0.7}
        blank = {"boxstyle": "square,pad=0.1", "fc": ax.get_facecolor(), "lw": 0}

        texts = []
        for box in self.boxes:
            y = box.depth * self.level
            if box.fill is None:
                look: dict[str, Any] = {"bbox": frame | {"fc": ax.get_facecolor()}}
            else:
                look = {"bbox": frame | {"fc": box.fill}, "color": "black"}
            texts.append(ax.annotate(box.text, (box.x, y), **look, **style))
            fork = y + half + _FORK
            for child in box.children:
                heights = [y, fork, fork, y + self.level]
                ax.plot([box.x, box.x, child.x, child.x], heights, color="0.55", lw=0.8)
                if child.edge_label:
                    ax.text(child.x, y + half + _EDGE_LABEL, child.edge_label, bbox=blank, **style)
        return texts


def _lay_out(boxes: list[Box]) -> None:
    """Gives each subtree a horizontal band, and centres each box over its children within it."""
    font = matplotlib("font_manager").FontProperties(size=POINTS)
    measure = matplotlib("textpath").text_to_path.get_text_width_height_descent
    for box in reversed(boxes):
        lines = *box.text.split("\n"), box.edge_label
        box.own_width = max(measure(line, font, False)[0] for line in lines) / POINTS + _ROOM
        box.band_width = max(box.own_width, sum(child.band_width for child in box.children))
    for box in boxes:
        spare = box.band_width - sum(child.band_width for child in box.children)
        left = box.band_left + spare / 2
        for child in box.children:
            child.band_left = left
            left += child.band_width
    for box in reversed(boxes):
        middle = (box.children[0].x + box.children[-1].x) / 2 if box.children else box.band_left
        half = box.own_width / 2
        box.x = min(max(middle, box.band_left + half), box.band_left + box.band_width - half)
