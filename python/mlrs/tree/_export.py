"""Trees as text and as Graphviz DOT, laid out as scikit-learn lays them out."""

from __future__ import annotations

import html
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mlrs._checks import rules
from mlrs._input import Array
from mlrs._tools.text import one_line
from mlrs.tree._labels import TRUNCATED_COLOUR, NodeLabels, node_colours
from mlrs.tree._named import NamedTree


def export_text(
    decision_tree: Any,
    *,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    max_depth: int = 10,
    spacing: int = 3,
    decimals: int = 2,
    show_weights: bool = False,
) -> str:
    """Write the rules of a fitted tree as indented text.

    Parameters
    ----------
    decision_tree : estimator
        A fitted tree of `mlrs.tree`, or one of a forest's `estimators_`.
    feature_names : sequence of str or None, default=None
        A name for each feature. None uses the names from the fit, or else numbers the features.
    class_names : sequence of str or None, default=None
        A name for each class, in the order of `classes_`. None uses the labels themselves.
    max_depth : int, default=10
        The depth of the deepest splits to show, where the root has depth 0. A subtree below that is
        replaced by a note of its depth.
    spacing : int, default=3
        The width of each level of indentation, in characters.
    decimals : int, default=2
        The number of decimal places in thresholds, values and weights.
    show_weights : bool, default=False
        Whether each leaf of a classifier shows the training weight of each class.

    Returns
    -------
    text : str
        A line for each branch and each leaf.

    Examples
    --------
    >>> from mlrs.tree import ID3Classifier, export_text
    >>> model = ID3Classifier().fit([["sun"], ["rain"]], ["walk", "read"])
    >>> print(export_text(model, feature_names=["sky"]), end="")
    |--- sky = rain
    |   |--- class: read
    |--- sky = sun
    |   |--- class: walk
    """
    for name, value, minimum in (
        ("max_depth", max_depth, 0),
        ("spacing", spacing, 1),
        ("decimals", decimals, 0),
    ):
        rules.integer(minimum).check(name, value, "export_text")
    reader = NamedTree(decision_tree, feature_names, class_names, "feature_{}")
    tree = reader.tree
    number = f"{{:.{decimals}f}}".format
    lines = []
    conditions: dict[int, list[str]] = {}

    def write(depth: int, text: str) -> None:
        lines.append(("|" + " " * spacing) * depth + "|" + "-" * spacing + f" {text}\n")

    def listed(values: Array) -> str:
        return "[" + ", ".join(map(number, values)) + "]"

    for node, depth, parent, position in reader.walk(max_depth):
        if parent >= 0:
            write(depth - 1, conditions[parent][position])
        if tree.children_left[node] >= 0 and depth <= max_depth:
            conditions[node] = reader.conditions(node, number)
        elif tree.children_left[node] >= 0:
            write(depth, f"truncated branch of depth {reader.count_levels(node)}")
        elif not reader.classifies:
            write(depth, f"value: {listed(tree.value[node, :, 0])}")
        else:
            predicted = tree.value[node].argmax(axis=1)
            if reader.classes:
                label = reader.classes[predicted[0]]
            else:
                outputs = zip(decision_tree.classes_, predicted, strict=False)
                label = ", ".join(one_line(classes[index]) for classes, index in outputs)
            class_weights = reader.values(node, as_fractions=False).ravel()
            weights = f"weights: {listed(class_weights)} " if show_weights else ""
            write(depth, f"{weights}class: {label}")
    return "".join(lines)


def export_graphviz(
    decision_tree: Any,
    out_file: Any = None,
    *,
    max_depth: int | None = None,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | bool | None = None,
    label: str = "all",
    filled: bool = False,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = False,
    special_characters: bool = False,
    precision: int = 3,
    fontname: str = "helvetica",
    fill_colors: Sequence[str] | None = None,
) -> str | None:
    """Write a fitted tree in Graphviz's DOT language.

    Names and categories are escaped, so Graphviz always shows them as plain text.

    Parameters
    ----------
    decision_tree : estimator
        A fitted tree of `mlrs.tree`, or one of a forest's `estimators_`.
    out_file : str, path-like, text file or None, default=None
        Where to write the graph. With None, it is returned.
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
    leaves_parallel : bool, default=False
        Whether to line up all the leaves in one row.
    impurity : bool, default=True
        Whether to show the impurity of each node.
    node_ids : bool, default=False
        Whether to show the index of each node in `tree_`.
    proportion : bool, default=False
        Whether to show sample counts as percentages, and class weights as fractions.
    rotate : bool, default=False
        Whether the tree grows from left to right, and not downward.
    rounded : bool, default=False
        Whether the boxes have rounded corners.
    special_characters : bool, default=False
        Whether to write HTML-like labels, which have a true less-than-or-equal sign.
    precision : int, default=3
        The number of decimal places in thresholds, impurities and values.
    fontname : str, default="helvetica"
        The font of all text.
    fill_colors : sequence of str or None, default=None
        The colours for `filled`, each as "#rrggbb": one for each class, or one in all for
        regression or several outputs. None spreads them around the colour wheel.

    Returns
    -------
    dot : str or None
        The graph if `out_file` is None, and otherwise None.

    Examples
    --------
    >>> from mlrs.tree import DecisionTreeClassifier, export_graphviz
    >>> export_graphviz(DecisionTreeClassifier().fit([[0], [1]], [0, 1])).splitlines()[0]
    'digraph Tree {'
    """
    rules.one_of("all", "root", "none").check("label", label, "export_graphviz")
    rules.integer(0).check("precision", precision, "export_graphviz")
    names = None if isinstance(class_names, bool) else class_names
    reader = NamedTree(decision_tree, feature_names, names, "x[{}]")
    tree = reader.tree
    deepest = math.inf if max_depth is None else max_depth
    colours = node_colours(reader, fill_colors) if filled else None
    labels = NodeLabels(
        reader,
        criterion=decision_tree.criterion if impurity else None,
        captions=label,
        node_ids=node_ids,
        proportion=proportion,
        shows_class=class_names is not None and class_names is not False,
        precision=precision,
        less_or_equal="≤" if special_characters else "<=",
    )

    def text(*rows: str) -> str:
        if special_characters:
            return "<" + "<br/>".join(_escaped(html.escape(row)) for row in rows) + ">"
        return '"' + "\\n".join(_escaped(row.replace("&", "&amp;")) for row in rows) + '"'

    font = f'fontname="{_escaped(one_line(fontname))}"'
    styles = ", ".join(["filled"] * filled + ["rounded"] * rounded)
    style = f' style="{styles}", color="black",' if styles else ""
    lines = ["digraph Tree {", f"node [shape=box,{style} {font}] ;"]
    if leaves_parallel:
        lines.append("graph [ranksep=equally, splines=polyline] ;")
    lines.append(f"edge [{font}] ;")
    if rotate:
        lines.append("rankdir=LR ;")
    ranks: dict[float, list[str]] = defaultdict(list)
    for node, depth, parent, position in reader.walk(deepest):
        is_shown = depth <= deepest
        rows = labels.rows(node) if is_shown else ["(...)"]
        fill = ""
        if colours:
            colour = colours[node] if is_shown else TRUNCATED_COLOUR
            fill = f', fillcolor="{colour}"'
        lines.append(f"{node} [label={text(*rows)}{fill}] ;")

        # Leaves and truncated branches all go in the last rank.
        is_split = is_shown and tree.children_left[node] >= 0
        ranks[depth if is_split else math.inf].append(str(node))
        if parent < 0:
            continue
        edge = ""
        if (category := labels.category(parent, position)) is not None:
            edge = f" [label={text(category)}]"
        elif parent == 0 and deepest > 0:
            angle = 45 if position == rotate else -45
            edge = f' [labeldistance=2.5, labelangle={angle}, headlabel="{not position}"]'
        lines.append(f"{parent} -> {node}{edge} ;")
    if leaves_parallel:
        lines += [f"{{rank=same ; {'; '.join(nodes)}}} ;" for _, nodes in sorted(ranks.items())]
    dot = "\n".join([*lines, "}"])
    if out_file is None:
        return dot
    if hasattr(out_file, "write"):
        out_file.write(dot)
    else:
        Path(out_file).write_text(dot, "utf-8")
    return None


def _escaped(text: str) -> str:
    """Graphviz reads backslashes in either kind of label."""
    return text.replace("\\", "\\\\").replace('"', '\\"')
