"""A fitted tree's nodes, under scikit-learn's names."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from mlrs import _core
from mlrs._input import Array
from mlrs._runtime import runner
from mlrs._table import Schema


class _Column:
    """A read-only array with an entry for each node, built at first use."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, tree: Tree | None, owner: type) -> Any:
        if tree is None:
            return self
        return tree._values if self.name == "value" else tree._columns[self.name]

    def __set__(self, tree: Tree, value: Any) -> None:
        raise AttributeError(f"tree_.{self.name} is read-only")


class Tree:
    """The `tree_` of a fitted tree. Nodes are numbered in preorder, from the root at 0.

    Attributes
    ----------
    children_left, children_right : ndarray of shape (node_count,)
        The first and the last child; -1 at a leaf. `branches` gives them all.
    feature : ndarray of shape (node_count,)
        -2 at a leaf.
    threshold : ndarray of shape (node_count,)
        Values up to it go left. It is -2 at a leaf, and NaN at a test of categories.
    missing_go_to_left : ndarray of shape (node_count,)
    value : ndarray of shape (node_count, n_outputs, max_n_classes)
        The class shares, or the prediction.
    impurity, n_node_samples, weighted_n_node_samples : ndarray of shape (node_count,)
    node_count, n_leaves, max_depth, n_features, n_outputs, max_n_classes : int
    n_classes : ndarray of shape (n_outputs,)
    """

    children_left = _Column()
    children_right = _Column()
    feature = _Column()
    threshold = _Column()
    missing_go_to_left = _Column()
    value = _Column()
    impurity = _Column()
    n_node_samples = _Column()
    weighted_n_node_samples = _Column()

    def __init__(self, core: _core.Tree, schema: Schema, classifies: bool) -> None:
        self._core, self._schema, self._classifies = core, schema, classifies
        self.node_count, self.n_features, self._widths = core.shape()
        self.n_outputs, self.max_n_classes = len(self._widths), max(self._widths)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._core, self._schema, self._classifies)

    @property
    def n_classes(self) -> Array:
        return np.array(self._widths)

    @property
    def n_leaves(self) -> int:
        return int(np.count_nonzero(self.children_left < 0))

    @property
    def max_depth(self) -> int:
        return int(self._columns["depth"].max())

    def compute_node_depths(self) -> Array:
        """The depth of each node, counting the root's as 1."""
        return self._columns["depth"].astype(np.int64) + 1

    def branches(self, node: int) -> list[tuple[int, list[Any]]]:
        """Each child of `node`, with the categories that lead to it; None stands for missing.

        The list is empty at a threshold, and for the side of a two-way split of categories that
        takes all the others, missing and unseen ones too.
        """
        found = self._core.branches(int(node))
        if not any(codes for _, codes in found):
            return found
        levels = self._schema.levels(int(self.feature[node]))
        names = levels.values if levels else []
        return [
            (child, [names[code] if code >= 0 else None for code in codes])
            for child, codes in found
        ]

    @cached_property
    def _columns(self) -> dict[str, Array]:
        columns = self._core.columns(runner())
        for column in columns.values():
            column.flags.writeable = False
        return columns

    @cached_property
    def _values(self) -> Array:
        """Apart from the other columns, since it has an entry for every node and class."""
        values = self._core.values(runner())
        if self._classifies:
            values /= self.weighted_n_node_samples[:, None]
        shape = self.node_count, self.n_outputs, self.max_n_classes
        if min(self._widths) < self.max_n_classes:
            padded = np.zeros(shape)
            padded[:, np.arange(self.max_n_classes) < self.n_classes[:, None]] = values
            values = padded
        values.flags.writeable = False
        return values.reshape(shape)
