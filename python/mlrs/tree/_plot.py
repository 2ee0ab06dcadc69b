"""scikit-learn's `plot_tree`, for trees that may have categorical and multiway splits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from mlrs._checks import rules
from mlrs._tools.drawing import matplotlib
from mlrs.tree._diagram import Box, Diagram
from mlrs.tree._labels import TRUNCATED_COLOUR, NodeLabels, node_colours
from mlrs.tree._named import NamedTree

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Annotation


def plot_tree(
    decision_tree: Any,
    *,
    max_depth: int | None = None,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | bool | None = None,
    label: str = "all",
    filled: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = False,
    precision: int | None = 3,
    ax: Axes | None = None,
    fontsize: float | None = None,
    fill_colors: Sequence[Any] | None = None,
) -> list[Annotation]:
    """Draw a fitted tree with matplotlib, with the statistics of each node in its box.

    Rows that meet a box's condition go left. A multiway split has a category on each branch. Names
    and categories are shown as plain text, and never typeset as mathematics.

    Parameters
    ----------
    decision_tree : estimator
        A fitted tree of `mlrs.tree`, or one of a forest's `estimators_`.
    max_depth : int or None, default=None
        The depth of the deepest nodes to show, where the root has depth 0. None shows them all.
    feature_names : sequence of str or None, default=None
        A name for each feature. None uses the names from the fit, or else numbers the features.
    class_names : sequence of str, bool or None, default=None
        Shows the majority class of each node, by these names in the order of `classes_`, or with
        True by its label. None and False leave it out.
    label : {"all", "root", "none"}, default="all"
        The nodes in which each number has a caption, such as "samples =".
    filled : bool, default=False
        Whether to colour each node by its majority class, or for regression by its value. With
        several outputs, the colour shows its impurity.
    impurity : bool, default=True
        Whether to show the impurity of each node.
    node_ids : bool, default=False
        Whether to show the index of each node in `tree_`.
    proportion : bool, default=False
        Whether to show sample counts as percentages, and class weights as fractions.
    rounded : bool, default=False
        Whether the boxes have rounded corners.
    precision : int or None, default=3
        The number of decimal places in thresholds, impurities and values. None is the same as 0.
    ax : matplotlib Axes or None, default=None
        The axes to draw on, which are cleared first. None takes pyplot's current axes.
    fontsize : float or None, default=None
        The size of the text in points. With None, it is 10 or as much less as the tree needs.
    fill_colors : sequence of matplotlib colours or None, default=None
        The colours for `filled`: one for each class, or one in all for regression or several
        outputs. None spreads them around the colour wheel.

    Returns
    -------
    annotations : list of matplotlib Annotation
        The box of each node that is drawn, in preorder.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from mlrs.tree import DecisionTreeClassifier, plot_tree
    >>> model = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    >>> plot_tree(model, ax=Figure().subplots())[0].get_text().splitlines()
    ['x[0] <= 0.5', 'gini = 0.5', 'samples = 2', 'value = [1, 1]']
    """
    (rules.integer(0) | rules.NONE).check("max_depth", max_depth, "plot_tree")
    (rules.integer(0) | rules.NONE).check("precision", precision, "plot_tree")
    (rules.NON_NEGATIVE | rules.NONE).check("fontsize", fontsize, "plot_tree")
    rules.one_of("all", "root", "none").check("label", label, "plot_tree")
    names = None if isinstance(class_names, bool) else class_names
    reader = NamedTree(decision_tree, feature_names, names, "x[{}]")
    labels = NodeLabels(
        reader,
        criterion=decision_tree.criterion if impurity else None,
        captions=label,
        node_ids=node_ids,
        proportion=proportion,
        shows_class=class_names is not None and class_names is not False,
        precision=precision or 0,
    )
    if fill_colors is not None:
        fill_colors = list(map(matplotlib("colors").to_hex, fill_colors))
    colours = node_colours(reader, fill_colors) if filled else None

    deepest = math.inf if max_depth is None else max_depth
    boxes: dict[int, Box] = {}
    for node, depth, parent, position in reader.walk(deepest):
        edge_label = labels.category(parent, position) if parent >= 0 else ""
        if edge_label is None:
            edge_label = str(position == 0) if parent == 0 else ""
        if depth <= deepest:
            fill = colours[node] if colours else None
            boxes[node] = Box(depth, "\n".join(labels.rows(node)), edge_label, fill)
        else:
            boxes[node] = Box(depth, "(...)", edge_label, TRUNCATED_COLOUR)
        if parent >= 0:
            boxes[parent].children.append(boxes[node])

    diagram = Diagram(list(boxes.values()))
    if ax is None:
        ax = matplotlib("pyplot").gca()
    ax.clear()
    return diagram.draw(ax, rounded=rounded, points=fontsize)
