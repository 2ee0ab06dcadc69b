"""A fitted tree with the names of its features and classes, for exports and plots."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from mlrs._input import Array
from mlrs._table import times
from mlrs._tools.text import one_line
from mlrs.tree._structure import Tree


class NamedTree:
    """A fitted tree, with the names to show it by."""

    def __init__(self, model: Any, feature_names: Any, class_names: Any, unnamed: str) -> None:
        check_is_fitted(model)
        if not hasattr(model, "tree_"):
            raise TypeError(
                f"This takes one tree, such as forest.estimators_[0]. Got {type(model).__name__}."
            )
        if not isinstance(model.tree_, Tree):
            raise TypeError(
                f"This takes the trees of mlrs. Got {type(model).__name__} of another library. "
                "mlrs.from_sklearn converts those of scikit-learn."
            )
        self.tree = model.tree_
        self.classifies = is_classifier(model)
        n_features = self.tree.n_features
        if feature_names is None:
            feature_names = getattr(
                model, "feature_names_in_", map(unnamed.format, range(n_features))
            )
        self.features = [one_line(name) for name in feature_names]
        if len(self.features) != n_features:
            raise ValueError(
                f"feature_names must contain {n_features} elements, got {len(self.features)}. "
                "Length of feature_names does not match number of features."
            )
        self.classes = None
        if self.classifies and self.tree.n_outputs == 1:
            self.classes = [
                one_line(name) for name in (model.classes_ if class_names is None else class_names)
            ]
            if len(self.classes) != len(model.classes_):
                raise ValueError(
                    f"When `class_names` is an array, it should contain as many items as "
                    f"`decision_tree.classes_`. Got {len(self.classes)} while the tree was fitted "
                    f"with {len(model.classes_)} classes."
                )

    def walk(self, max_depth: float) -> Iterator[tuple[int, int, int, int]]:
        """Visits the nodes in preorder, down to one level below `max_depth`.

        It yields each node, its depth, its parent, and its position among that parent's children.
        """
        pending = [(0, 0, -1, 0)]
        while pending:
            node, depth, *_ = entry = pending.pop()
            yield entry
            if depth <= max_depth:
                children = enumerate(self.tree.branches(node))
                pending += reversed(
                    [(child, depth + 1, node, position) for position, (child, _) in children]
                )

    def count_levels(self, node: int) -> int:
        """The number of nodes on the longest path from `node` to a leaf."""
        count = 0
        level = [node]
        while level:
            count += 1
            level = [child for parent in level for child, _ in self.tree.branches(parent)]
        return count

    def threshold(self, node: int) -> float:
        """The threshold to show, such as 2.5 for the last number that float32 rounds to 2.5."""
        threshold = float(self.tree.threshold[node])
        # Beyond this size, rounding would carry a threshold past whole numbers.
        if not abs(threshold) < 2**24:
            return threshold
        rounded = float(np.float32(threshold))
        is_edge = float(np.float32(math.nextafter(threshold, math.inf))) > rounded
        return rounded if is_edge else threshold

    def threshold_text(self, node: int, number: Any) -> str:
        """The threshold as a date in a column of dates, and else as `number` writes it."""
        threshold = self.threshold(node)
        is_date = self.tree._schema.kind(int(self.tree.feature[node])) == "date"
        return times.as_text(threshold) if is_date and threshold < math.inf else number(threshold)

    def conditions(self, node: int, number: Any) -> list[str]:
        """What leads to each child, with a threshold written by `number`."""
        name = self.features[self.tree.feature[node]]
        if not math.isnan(self.threshold(node)):
            shown = self.threshold_text(node, number)
            return [f"{name} <= {shown}", f"{name} >  {shown}"]
        categories = [listed for _, listed in self.tree.branches(node)]
        if self.is_multiway(node):
            return [
                f"{name} is missing" if value is None else f"{name} = {one_line(value)}"
                for (value,) in categories
            ]
        members = "{" + ", ".join(map(one_line, categories[0] or categories[1])) + "}"
        return [f"{name} {'in' if listed else 'not in'} {members}" for listed in categories]

    def is_multiway(self, node: int) -> bool:
        """Whether the node has a branch for each category."""
        if not math.isnan(self.tree.threshold[node]):
            return False
        return all(categories for _, categories in self.tree.branches(node))

    def values(self, node: int, *, as_fractions: bool) -> Array:
        """The node's predictions, or the weight of each class, or those weights as fractions."""
        values: Array = self.tree.value[node]
        if self.classifies and not as_fractions:
            values = values * self.tree.weighted_n_node_samples[node]
        return values
