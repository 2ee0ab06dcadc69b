"""Trees as text and as Graphviz DOT, laid out as scikit-learn lays them out."""

from __future__ import annotations

import colorsys
import html
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mlrs._checks import rules
from mlrs._input import Array
from mlrs._tools.text import one_line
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

    depths = tree.compute_node_depths()
    for node, depth, parent, position in reader.walk(max_depth):
        if parent >= 0:
            write(depth - 1, conditions[parent][position])
        if tree.children_left[node] >= 0 and depth <= max_depth:
            conditions[node] = reader.conditions(node, number)
        elif tree.children_left[node] >= 0:
            # In preorder, a node's descendants are the run of deeper nodes that follows it.
            n_descendants = np.argmax(np.append(depths[node + 1 :], 0) <= depths[node])
            deepest = depths[node : node + 1 + n_descendants].max()
            write(depth, f"truncated branch of depth {deepest - depth}")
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
    colours = _colours(reader, fill_colors) if filled else None

    def number(value: float) -> str:
        return str(round(float(value), precision))

    def text(*rows: str) -> str:
        if special_characters:
            return "<" + "<br/>".join(_escaped(html.escape(row)) for row in rows) + ">"
        return '"' + "\\n".join(_escaped(row.replace("&", "&amp;")) for row in rows) + '"'

    def label_rows(node: int) -> Iterator[tuple[str, str]]:
        if node_ids:
            yield "node ", f"#{node}"
        if reader.is_multiway(node):
            yield "", reader.features[tree.feature[node]]
        elif tree.children_left[node] >= 0:
            condition = reader.conditions(node, number)[0]
            by_sign = special_characters and not math.isnan(tree.threshold[node])
            yield "", " ≤ ".join(condition.rsplit(" <= ", 1)) if by_sign else condition
        if impurity:
            yield f"{decision_tree.criterion} = ", number(tree.impurity[node])
        count = tree.n_node_samples[node]
        yield (
            "samples = ",
            f"{100 * count / tree.n_node_samples[0]:.1f}%" if proportion else str(count),
        )
        values = reader.values(node, as_fractions=proportion).round(precision)
        is_whole = reader.classifies and not proportion and (values % 1 == 0).all()
        yield "value = ", str((values.astype(int) if is_whole else values).squeeze().tolist())
        if reader.classes and class_names is not None and class_names is not False:
            yield "class = ", reader.classes[values.argmax()]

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
        is_named = label == "all" or (label == "root" and node == 0)
        rows = ["(...)"]
        if is_shown:
            rows = [name + value if is_named else value for name, value in label_rows(node)]
        fill = ""
        if colours:
            colour = colours[node] if is_shown else "#C0C0C0"
            fill = f', fillcolor="{colour}"'
        lines.append(f"{node} [label={text(*rows)}{fill}] ;")

        # Leaves and truncated branches all go in the last rank.
        is_split = is_shown and tree.children_left[node] >= 0
        ranks[depth if is_split else math.inf].append(str(node))
        if parent < 0:
            continue
        edge = ""
        if reader.is_multiway(parent):
            (value,) = tree.branches(parent)[position][1]
            edge = f" [label={text('missing' if value is None else one_line(value))}]"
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


def _colours(reader: NamedTree, given: Sequence[str] | None) -> list[str]:
    """The colour of each node.

    A classifier's node has the hue of its predicted class, paler the closer the runner-up is.
    A regressor's node is paler the lower its value is.
    """
    tree = reader.tree
    n = len(reader.classes or [0])
    hues = np.array([colorsys.hsv_to_rgb(0.07 + i / n, 0.75, 0.9) for i in range(n)]) * 255
    if given is not None:
        if len(given) != n or not all(len(c) == 7 and c[0] == "#" for c in given):
            raise ValueError(f"fill_colors must be {n} colours, each as '#rrggbb'. Got {given!r}.")
        hues = np.array([list(bytes.fromhex(colour[1:])) for colour in given])
    if reader.classes:
        # The padding is the runner-up where there is only one class.
        probabilities = np.sort(np.pad(tree.value[:, 0], [(0, 0), (1, 0)]))
        runner_up = probabilities[:, -2]
        hue = hues[tree.value[:, 0].argmax(axis=1)]
        strength = (probabilities[:, -1] - runner_up) / (1 - runner_up)
    else:
        values = tree.value[:, 0, 0] if tree.n_outputs == 1 else -tree.impurity
        hue = hues
        strength = (values - values.min()) / (np.ptp(values) or 1)
    blended = np.rint(255 + strength[:, None] * (hue - 255)).astype(np.uint8)
    return ["#" + colour.tobytes().hex() for colour in blended]
