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
    """The nodes of a fitted tree, which its estimator holds as `tree_`.

    The arrays have scikit-learn's names, but are read-only. Nodes are numbered in preorder, from
    the root at 0. The arrays fully describe numeric splits. For a categorical split, use
    `branches`.

    Attributes
    ----------
    children_left : ndarray of shape (node_count,)
        The first child of each node, or -1 at a leaf.
    children_right : ndarray of shape (node_count,)
        The last child of each node, or -1 at a leaf. ID3 and C4.5 may have others in between.
    feature : ndarray of shape (node_count,)
        The index of the feature that each node splits on, or -2 at a leaf.
    threshold : ndarray of shape (node_count,)
        Values up to and including it go left. It is -2 at a leaf, and NaN at a categorical split.
    missing_go_to_left : ndarray of shape (node_count,)
        Whether each split sends missing values to its first child.
    value : ndarray of shape (node_count, n_outputs, max_n_classes)
        The weighted class frequencies in each node, or for regression its prediction.
    impurity : ndarray of shape (node_count,)
        The impurity of the training samples in each node, by the criterion of the fit.
    n_node_samples : ndarray of shape (node_count,)
        The number of training samples that reached each node.
    weighted_n_node_samples : ndarray of shape (node_count,)
        The total weight of those samples.
    node_count : int
        The number of nodes, leaves included.
    n_leaves : int
        The number of leaves.
    max_depth : int
        The greatest number of splits from the root to a leaf.
    n_features : int
        The number of features in the training data.
    n_outputs : int
        The number of columns of y.
    n_classes : ndarray of shape (n_outputs,)
        The number of classes of each output, which is 1 for regression.
    max_n_classes : int
        The largest of those numbers.

    Examples
    --------
    >>> from mlrs.tree import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[1], [2], [3]], [0, 0, 1]).tree_
    >>> tree.feature.tolist(), tree.n_node_samples.tolist()
    ([0, -2, -2], [3, 2, 1])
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

    def __init__(self, core: _core.tree.Tree, schema: Schema, classifies: bool) -> None:
        self._core, self._schema, self._classifies = core, schema, classifies
        self.node_count, self.n_features, self._widths = core.shape()
        self.n_outputs, self.max_n_classes = len(self._widths), max(self._widths)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._core, self._schema, self._classifies)

    @property
    def n_classes(self) -> Array:
        """The number of classes of each output.

        Returns
        -------
        n_classes : ndarray of shape (n_outputs,)
            The counts, which are all 1 for regression.
        """
        return np.array(self._widths)

    @property
    def n_leaves(self) -> int:
        """The number of leaves.

        Returns
        -------
        n_leaves : int
            The number of nodes that have no children.
        """
        return int(np.count_nonzero(self.children_left < 0))

    @property
    def max_depth(self) -> int:
        """The depth of the tree.

        Returns
        -------
        depth : int
            The greatest number of splits from the root to a leaf.
        """
        return int(self._columns["depth"].max())

    def compute_node_depths(self) -> Array:
        """Compute the depth of each node.

        Returns
        -------
        depths : ndarray of shape (node_count,)
            The depths, counting that of the root as 1, as scikit-learn does.
        """
        return self._columns["depth"].astype(np.int64) + 1

    def branches(self, node: int) -> list[tuple[int, list[Any]]]:
        """List the children of a node, with the categories that lead to each.

        Parameters
        ----------
        node : int
            The index of the node.

        Returns
        -------
        branches : list of (int, list)
            The index of each child, and its categories, among which None stands for a missing
            value. A leaf has no branches. The categories are empty at a numeric split, and on the
            side of a binary categorical split that takes all other values, including missing and
            unseen ones.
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
