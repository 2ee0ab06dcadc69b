"""A tree in brief: a split's feature in its box, and its conditions on the branches."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mlrs._checks import rules
from mlrs._input import Array
from mlrs._tools.text import one_line
from mlrs.plot import _canvas
from mlrs.tree._diagram import POINTS, Box, Diagram
from mlrs.tree._named import NamedTree
from mlrs.tree._structure import Tree

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_INCHES = 40
_MAX_CATEGORIES = 4
_MAX_CLASSES = 3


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

    A classifier's box lists the shares of its three largest classes in the training weight. It has
    the colour of the largest, which is stronger as that class leads by more. For regression, the
    colour is stronger for a greater value. A new figure is sized to fit the tree, and on given axes
    the text shrinks to fit.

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
    diagram = Diagram(boxes)
    sides = diagram.width, diagram.height
    wide, high = (min(ems * POINTS / 72 + 0.2, _MAX_INCHES) for ems in sides)
    ax = _canvas.axes(ax, (wide, high))
    diagram.draw(ax)
    return ax


def _boxes(model: Any, reader: NamedTree, max_depth: float, digits: int) -> list[Box]:
    """A box for each node down to `max_depth`, in preorder."""
    nodes = reader.tree
    number = f"{{:.{digits}g}}".format
    fills = _fills(reader)
    boxes: dict[int, Box] = {}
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
        size = f"{rows:,} {'row' if rows == 1 else 'rows'}{more}"
        text = "\n".join([title, size, *_class_shares(reader, node)])
        boxes[node] = Box(depth, text, edge_labels[parent][child_index], fills[node])
        if parent >= 0:
            boxes[parent].children.append(boxes[node])
    return list(boxes.values())


def _class_shares(reader: NamedTree, node: int) -> list[str]:
    """A line for each of a node's largest classes, if the tree has one output of classes."""
    if not reader.classes:
        return []
    shares = reader.tree.value[node, 0]
    largest = np.argsort(-shares, kind="stable")[:_MAX_CLASSES]
    return [f"{100 * shares[k]:.3g}% {reader.classes[k]}" for k in largest if shares[k] > 0]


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
