"""A fitted tree's nodes, under scikit-learn's names."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from sklearn.base import is_classifier

from mlrs import _core, _input, _table
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs._table import Schema, names
from mlrs._table.schema import ColumnError
from mlrs._table.sources import Source

if TYPE_CHECKING:
    from mlrs._core import Runner


def encode_columns(
    schema: Schema, source: Source, features: Sequence[int], *, refuses_unseen: bool = False
) -> Array:
    """A table with a column for each of `features`, as the floats that splits compare."""
    encoded = np.empty(source.shape)
    for position, (feature, column) in enumerate(zip(features, source.columns, strict=True)):
        try:
            encoded[:, position] = schema.encode(feature, column, refuses_unseen=refuses_unseen)
        except ColumnError as error:
            raise ValueError(f"Column {feature} of X {error}") from None
    return encoded


def renumbered(leaves: Array, rust_trees: Sequence[_core.tree.Tree]) -> Array:
    """A column of nodes for each tree, changed in place from preorder to the indices in `tree_`."""
    for column, rust_tree in enumerate(rust_trees):
        if (ids := rust_tree.node_ids()) is not None:
            leaves[:, column] = ids[leaves[:, column]]
    return leaves


def path_indicator(
    rust_trees: Sequence[_core.tree.Tree], leaves: Array, run: Runner
) -> tuple[Table, Array]:
    """A CSR matrix with a 1 for each node on the way to `leaves`, and each tree's first column.

    `leaves` has a column for each tree, and is not yet `renumbered`.
    """
    paths = _core.tree.decision_paths(rust_trees, leaves, run)
    shape = len(leaves), int(paths["offsets"][-1])
    return _input.csr((paths["data"], paths["indices"], paths["indptr"]), shape), paths["offsets"]


class _NoThreshold(np.float64):
    """The NaN of a categorical split.

    `sklearn.tree.export_graphviz` checks no class, and would draw the split as "x <= nan" with its
    first and last branch. It rounds the threshold to write it, so that is where it is stopped.
    """

    def __round__(self, ndigits: Any = None) -> NoReturn:
        raise ValueError(
            "A categorical split has no threshold to write. Draw this tree with "
            "mlrs.tree.export_graphviz or mlrs.tree.plot_tree, or read tree_.branches(node)."
        )


class _Thresholds(np.ndarray):
    """The thresholds of a tree that has categorical splits."""

    def __getitem__(self, key: Any) -> Any:
        found = np.asarray(self)[key]
        is_categorical = isinstance(found, np.float64) and math.isnan(found)
        return _NoThreshold(found) if is_categorical else found

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


class _NodeArray:
    """A read-only array with an entry for each node, built at first use."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, tree: Tree | None, owner: type) -> Any:
        if tree is None:
            return self
        return tree._values if self.name == "value" else tree._node_arrays[self.name]

    def __set__(self, tree: Tree, value: Any) -> None:
        raise AttributeError(f"tree_.{self.name} is read-only")


class Tree:
    """The nodes of a fitted tree, which its estimator holds as `tree_`.

    The arrays have scikit-learn's names, but are read-only. Nodes are numbered in preorder, from
    the root at 0, but a tree from `mlrs.from_sklearn` keeps its numbering. The arrays fully
    describe numeric splits. For a categorical split, use `branches`.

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
    capacity : int
        The number of nodes that the arrays have room for, which is `node_count`.
    n_leaves : int
        The number of leaves.
    max_depth : int
        The largest number of splits from the root to a leaf.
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

    children_left = _NodeArray()
    children_right = _NodeArray()
    feature = _NodeArray()
    threshold = _NodeArray()
    missing_go_to_left = _NodeArray()
    value = _NodeArray()
    impurity = _NodeArray()
    n_node_samples = _NodeArray()
    weighted_n_node_samples = _NodeArray()

    def __init__(
        self,
        rust_tree: _core.tree.Tree,
        schema: Schema,
        classifies: bool,
        feature_names: Array | None = None,
    ) -> None:
        self._rust_tree = rust_tree
        self._schema = schema
        self._classifies = classifies
        self._names = feature_names
        shape = rust_tree.shape()
        self._widths = shape["widths"]
        self.node_count = shape["n_nodes"]
        self.capacity = self.node_count
        self.n_features = shape["n_features"]
        self.n_outputs = len(self._widths)
        self.max_n_classes = max(self._widths)

    @classmethod
    def _of(cls, rust_tree: _core.tree.Tree, model: Any) -> Tree:
        """The `tree_` of a model that has recorded its columns."""
        feature_names = vars(model).get("feature_names_in_")
        return cls(rust_tree, _table.schema_of(model), is_classifier(model), feature_names)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._rust_tree, self._schema, self._classifies, self._names)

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
            The largest number of splits from the root to a leaf.
        """
        return int(self._node_arrays["depth"].max())

    def compute_node_depths(self) -> Array:
        """Compute the depth of each node.

        Returns
        -------
        depths : ndarray of shape (node_count,)
            The depths, counting that of the root as 1, as scikit-learn does.
        """
        return self._node_arrays["depth"].astype(np.int64) + 1

    def apply(self, X: Table) -> Array:
        """Find the leaf that each sample reaches.

        Where ID3 or C4.5 would send a sample down several branches, it follows the heaviest.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with their columns in the order of the fit.

        Returns
        -------
        leaves : ndarray of shape (n_samples,)
            The index of each sample's leaf.
        """
        return renumbered(self._leaves_in_preorder(X), [self._rust_tree])[:, 0]

    def _leaves_in_preorder(self, X: Table) -> Array:
        source = _table.open_table(X)
        if source.shape[1] != self.n_features:
            raise ValueError(
                f"X has {source.shape[1]} features, but the tree is expecting {self.n_features}."
            )
        given = names.of(source)
        if given is not None and self._names is not None and given != self._names.tolist():
            raise ValueError(names.difference(given, self._names.tolist()))
        if self._schema.is_numeric and source.numbers is not None:
            rows = _table.table(source)
        else:
            rows = encode_columns(self._schema, source, range(self.n_features))
        return self._predictor.apply(_input.to_core(rows), runner)

    def predict(self, X: Table) -> Array:
        """Look up the `value` of the leaf that each sample reaches.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with their columns in the order of the fit.

        Returns
        -------
        values : ndarray of shape (n_samples, max_n_classes)
            Class frequencies, or for regression a single column. With several outputs, the shape
            is (n_samples, n_outputs, max_n_classes).
        """
        values: Array = self.value[self.apply(X)]
        return values[:, 0] if self.n_outputs == 1 else values

    def decision_path(self, X: Table) -> Table:
        """Find the nodes that each sample passes through.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with their columns in the order of the fit.

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, node_count)
            A CSR matrix with a 1 at each node from the root to the leaf that `apply` gives.
        """
        return path_indicator([self._rust_tree], self._leaves_in_preorder(X), runner())[0]

    def compute_feature_importances(self, normalize: bool = True) -> Array:
        """Compute the decrease in impurity that is due to each feature.

        Parameters
        ----------
        normalize : bool, default=True
            Whether to scale the result to a sum of 1, as in `feature_importances_`.

        Returns
        -------
        importances : ndarray of shape (n_features,)
            The sum over each feature's splits of the decrease in impurity, times the node's
            fraction of the training weight.
        """
        if normalize:
            return self._rust_tree.feature_importances(runner())
        decreases = self._rust_tree.impurity_decreases(runner())
        return decreases / float(self.weighted_n_node_samples[0])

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
        if self._ids is None or not 0 <= node < self.node_count:
            branches = self._rust_tree.branches(int(node))
        else:
            branches = self._rust_tree.branches(int(self._preorder[node]))
            for branch in branches:
                branch["child"] = int(self._ids[branch["child"]])
        if not any(branch["categories"] for branch in branches):
            return [(branch["child"], []) for branch in branches]
        levels = self._schema.levels(int(self.feature[node]))
        values = levels.values if levels else []

        def decoded(codes: list[int]) -> list[Any]:
            return [values[code] if code >= 0 else None for code in codes]

        return [(branch["child"], decoded(branch["categories"])) for branch in branches]

    @cached_property
    def _predictor(self) -> _core.tree.Predictor:
        return _core.tree.Predictor([self._rust_tree], runner())

    @cached_property
    def _ids(self) -> Array | None:
        """The index of each node of the core, which has them in preorder. None if they agree."""
        return self._rust_tree.node_ids()

    @cached_property
    def _preorder(self) -> Any:
        """What selects the nodes, in the order of their indices, from an array of the core."""
        return slice(None) if self._ids is None else self._ids.argsort()

    @cached_property
    def _node_arrays(self) -> dict[str, Array]:
        """The read-only arrays by name, except for `value`."""
        from_core = self._rust_tree.node_arrays(runner())
        arrays = {name: np.asarray(array)[self._preorder] for name, array in from_core.items()}
        if self._ids is not None:
            for name in "children_left", "children_right":
                arrays[name] = np.where(arrays[name] < 0, arrays[name], self._ids[arrays[name]])
        if np.isnan(arrays["threshold"]).any():
            arrays["threshold"] = arrays["threshold"].view(_Thresholds)
        for array in arrays.values():
            array.flags.writeable = False
        return arrays

    @cached_property
    def _values(self) -> Array:
        """`value` is built apart from the rest, since it has an entry for every node and class."""
        values: Array = self._rust_tree.node_values(runner())[self._preorder]
        if self._classifies:
            values /= self.weighted_n_node_samples[:, None]
        shape = self.node_count, self.n_outputs, self.max_n_classes
        if min(self._widths) < self.max_n_classes:
            padded = np.zeros(shape)
            padded[:, np.arange(self.max_n_classes) < self.n_classes[:, None]] = values
            values = padded
        values.flags.writeable = False
        return values.reshape(shape)
