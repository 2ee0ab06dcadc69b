"""The text and colour of each node, as scikit-learn's pictures of a tree have them."""

from __future__ import annotations

import colorsys
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mlrs._tools.text import one_line
from mlrs.tree._named import NamedTree

#: The colour of a box that stands for a subtree.
TRUNCATED_COLOUR = "#C0C0C0"


@dataclass(frozen=True)
class NodeLabels:
    """What to say of each node of a tree."""

    reader: NamedTree
    #: The name of the impurity, or None to leave it out.
    criterion: str | None
    #: The nodes in which numbers have captions: "all", "root" or "none".
    captions: str
    node_ids: bool
    proportion: bool
    shows_class: bool
    precision: int
    less_or_equal: str = "<="

    def rows(self, node: int) -> list[str]:
        """The lines of a node's box."""
        has_captions = self.captions == "all" or (self.captions == "root" and node == 0)
        return [caption + text if has_captions else text for caption, text in self._entries(node)]

    def category(self, parent: int, position: int) -> str | None:
        """The category on a branch of a multiway split, or None if the split is binary."""
        if not self.reader.is_multiway(parent):
            return None
        (value,) = self.reader.tree.branches(parent)[position][1]
        return "missing" if value is None else one_line(value)

    def _number(self, value: float) -> str:
        return str(round(float(value), self.precision))

    def _entries(self, node: int) -> Iterator[tuple[str, str]]:
        reader = self.reader
        tree = reader.tree
        if self.node_ids:
            yield "node ", f"#{node}"
        if reader.is_multiway(node):
            yield "", reader.features[tree.feature[node]]
        elif tree.children_left[node] >= 0:
            condition = reader.conditions(node, self._number)[0]
            if not math.isnan(tree.threshold[node]):
                condition = f" {self.less_or_equal} ".join(condition.rsplit(" <= ", 1))
            yield "", condition
        if self.criterion is not None:
            yield f"{self.criterion} = ", self._number(tree.impurity[node])
        count = tree.n_node_samples[node]
        percentage = f"{100 * count / tree.n_node_samples[0]:.1f}%"
        yield "samples = ", percentage if self.proportion else str(count)
        values = reader.values(node, as_fractions=self.proportion).round(self.precision)
        is_whole = reader.classifies and not self.proportion and (values % 1 == 0).all()
        yield "value = ", str((values.astype(int) if is_whole else values).squeeze().tolist())
        if reader.classes and self.shows_class:
            yield "class = ", reader.classes[tree.value[node].argmax()]


def node_colours(reader: NamedTree, given: Sequence[str] | None) -> list[str]:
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
