"""A tree with any number of branches at a node. scikit-learn's `plot_tree` draws only two.

Each subtree gets a band as wide as its text needs, so nothing overlaps. Lengths are in ems, and the
font is then chosen to make the whole fit the axes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from mlrs._checks import rules
from mlrs._input import Array
from mlrs._tools.text import one_line
from mlrs.plot import _canvas
from mlrs.plot._canvas import PLAIN
from mlrs.tree._named import NamedTree
from mlrs.tree._structure import Tree

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# In ems: a level's height, a box's padding with the gap to the next, and the height of a box.
_LEVEL = 7.0
_ROOM = 1.8
_BOX = 3.6
_POINTS = 10
_MAX_INCHES = 40
_MAX_CATEGORIES = 4


@dataclass
class _Box:
    node: int
    depth: int
    text: str
    #: The label of the edge from the parent, such as "≤ 2.5".
    edge_label: str
    children: list[_Box] = field(default_factory=list)
    width: float = 0.0
    left: float = 0.0
    x: float = 0.0


def tree(
    model: Any,
    *,
    max_depth: int | None = 3,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    digits: int = 4,
    ax: Axes | None = None,
) -> Axes:
    """Draw a decision tree, with a box for each node and a labelled line for each branch.

    A box has the colour of its majority class, which is stronger as that class leads by more. For
    regression, it is stronger for a greater value. A new figure is sized to fit the tree, and on
    given axes the text shrinks to fit.

    Parameters
    ----------
    model : estimator
        A fitted tree of `mlrs.tree`, or one of a forest's `estimators_`.
    max_depth : int or None, default=3
        The depth of the deepest nodes to draw, where the root has depth 0. Such a node shows its
        prediction, and "…" if it has children. None draws the whole tree.
    feature_names : sequence of str or None, default=None
        A name for each feature. None uses the names from the fit, or else x0, x1 and so on.
    class_names : sequence of str or None, default=None
        A name for each class, in the order of `classes_`. None uses the labels themselves.
    digits : int, default=4
        The number of significant digits in thresholds and values.
    ax : matplotlib Axes or None, default=None
        The axes to draw on. None makes a new pyplot figure.

    Returns
    -------
    ax : matplotlib Axes
        The axes that were drawn on.
    """
    (rules.integer(0) | rules.NONE).check("max_depth", max_depth, "plot.tree")
    rules.integer(1, 17).check("digits", digits, "plot.tree")
    _canvas.require(model, "tree", "a decision tree, such as forest.estimators_[0]", "tree_")
    if not isinstance(model.tree_, Tree):
        raise TypeError(
            "plot.tree draws the trees of mlrs. For others, use sklearn.tree.plot_tree."
        )
    reader = NamedTree(model, feature_names, class_names, "x{}")
    boxes = _boxes(model, reader, math.inf if max_depth is None else max_depth, digits)
    _lay_out(boxes)
    width = boxes[0].width
    height = max(box.depth for box in boxes) * _LEVEL + _BOX
    wide, high = (min(ems * _POINTS / 72 + 0.2, _MAX_INCHES) for ems in (width, height))

    ax = _canvas.axes(ax, (wide, high))
    ax.set_axis_off()
    ax.set(xlim=(0, width), ylim=(height - _BOX / 2, -_BOX / 2))
    if (figure := ax.figure.figure).get_layout_engine():
        figure.draw_without_rendering()  # Gives the axes their final size.
    across, down = np.array(ax.bbox.size) * 72 / figure.dpi
    points = min(_POINTS, across / width, down / height)
    style = {"ha": "center", "va": "center", "fontsize": points, "in_layout": False, **PLAIN}
    fills = _fills(reader)
    for box in boxes:
        y = box.depth * _LEVEL
        frame = {"boxstyle": "round,pad=0.4", "fc": fills[box.node], "ec": "0.4", "lw": 0.7}
        ax.text(box.x, y, box.text, bbox=frame, color="black", **style)
        for child in box.children:
            fork = y + 0.36 * _LEVEL
            end = y + _LEVEL
            ax.plot([box.x, box.x, child.x, child.x], [y, fork, fork, end], color="0.55", lw=0.8)
            gap = {"boxstyle": "square,pad=0.1", "fc": ax.get_facecolor(), "lw": 0}
            ax.text(child.x, y + 0.57 * _LEVEL, child.edge_label, bbox=gap, **style)
    return ax


def _boxes(model: Any, reader: NamedTree, max_depth: float, digits: int) -> list[_Box]:
    """A box for each node down to `max_depth`, in preorder."""
    nodes = reader.tree
    number = f"{{:.{digits}g}}".format
    boxes: dict[int, _Box] = {}
    edge_labels = {-1: [""]}
    for node, depth, parent, child_index in reader.walk(max_depth - 1):
        is_split = nodes.children_left[node] >= 0
        rows = nodes.n_node_samples[node]
        if is_split and depth < max_depth:
            title = reader.features[nodes.feature[node]]
            edge_labels[node] = _edge_labels(reader, node, number)
        elif not reader.classifies:
            title = ", ".join(map(number, nodes.value[node, :, 0]))
        elif reader.classes:
            title = reader.classes[nodes.value[node, 0].argmax()]
        else:
            predicted = zip(model.classes_, nodes.value[node].argmax(axis=1), strict=True)
            title = ", ".join(one_line(classes[index]) for classes, index in predicted)
        more = " …" if is_split and depth >= max_depth else ""
        text = f"{title}\n{rows:,} {'row' if rows == 1 else 'rows'}{more}"
        boxes[node] = _Box(node, depth, text, edge_labels[parent][child_index])
        if parent >= 0:
            boxes[parent].children.append(boxes[node])
    return list(boxes.values())


def _edge_labels(reader: NamedTree, node: int, number: Any) -> list[str]:
    """The label of the edge to each child of a split."""
    threshold = reader.threshold(node)
    if threshold == math.inf:
        return ["present", "missing"]
    if not math.isnan(threshold):
        shown = reader.threshold_text(node, number)
        return [f"≤ {shown}", f"> {shown}"]
    edge_labels = []
    for _, categories in reader.tree.branches(node):
        names = ["missing" if value is None else one_line(value) for value in categories]
        if len(names) > _MAX_CATEGORIES:
            names[_MAX_CATEGORIES - 1 :] = [f"and {len(names) - _MAX_CATEGORIES + 1} more"]
        edge_labels.append(", ".join(names) if names else "any other")
    return edge_labels


def _lay_out(boxes: list[_Box]) -> None:
    """Gives each subtree a horizontal band, and centres each box over its children within it."""
    font = _canvas.matplotlib("font_manager").FontProperties(size=_POINTS)
    measure = _canvas.matplotlib("textpath").text_to_path.get_text_width_height_descent
    text_widths = {}
    for box in reversed(boxes):
        lines = *box.text.split("\n"), box.edge_label
        text_widths[box.node] = (
            max(measure(line, font, False)[0] for line in lines) / _POINTS + _ROOM
        )
        box.width = max(text_widths[box.node], sum(child.width for child in box.children))
    for box in boxes:
        left = box.left + (box.width - sum(child.width for child in box.children)) / 2
        for child in box.children:
            child.left = left
            left += child.width
    for box in reversed(boxes):
        middle = (box.children[0].x + box.children[-1].x) / 2 if box.children else box.left
        half = text_widths[box.node] / 2
        box.x = min(max(middle, box.left + half), box.left + box.width - half)


def _fills(reader: NamedTree) -> Array:
    """Each node's colour, pale enough for black text. Only the first output counts."""
    values = reader.tree.value[:, 0]
    colours = _canvas.palette(values.shape[1])[values.argmax(axis=1)]
    if reader.classifies:
        ranked = np.sort(np.pad(values, [(0, 0), (1, 0)]))
        strength = ranked[:, -1:] - ranked[:, -2:-1]
    else:
        strength = (values - values.min()) / (np.ptp(values) or 1)
    return _canvas.paler(colours, 0.5 * strength.clip(0, 1))
