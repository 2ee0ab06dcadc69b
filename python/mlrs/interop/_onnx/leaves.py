"""From a matrix of floats to the sum of the values of its leaves, in float64.

ONNX's tree operator compares in float64, but returns float32. So it only finds each tree's leaf,
and the values are looked up and added outside it. They are added in the model's own order, since
rounding decides between classes that tie. A subset split is a chain of tests for equality with one
target. The later operator's sets are not used, as it is in fewer runtimes.

C4.5 and ID3 share a row among the children of a split, which that operator cannot do. Their graph
carries each row's fraction down to every node, a level at a time, which costs rows times nodes.

The work here is by arrays, with a step of Python for each tree or level.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from mlrs import _core
from mlrs._input import Array
from mlrs._runtime import runner
from mlrs.interop._onnx.graph import ML, Graph, RefusalError

if TYPE_CHECKING:
    from mlrs._core.tree import FlatTree

# The kinds of nodes in a flat tree.
_LEAF = 0
_MISSING_FIRST = 1
_MISSING_SECOND = 2
_MISSING_SHARED = 3
_SUBSET_MISSING_FIRST = 4
_SUBSET_MISSING_SECOND = 5
_MULTIWAY = 6

#: In a multiway split, the category of the child that takes missing values.
_MISSING_CATEGORY = 2**32 - 1

_MODES = np.array([b"LEAF", b"BRANCH_LEQ", b"BRANCH_EQ"])

#: A float32 holds each index of a leaf below this.
_MAX_LEAVES = 2**24


class Nodes:
    """A tree's nodes in preorder, with a row of `values` for each leaf."""

    def __init__(self, flat: FlatTree, *, classifies: bool = False, scale: float = 1.0) -> None:
        tree = _core.tree.Tree(flat)
        arrays = tree.node_arrays(runner())
        self.kinds = np.asarray(flat["kinds"])
        self.is_leaf = self.kinds == _LEAF
        self.left = arrays["children_left"]
        self.right = arrays["children_right"]
        self.feature = np.maximum(arrays["feature"], 0)
        self.threshold = arrays["threshold"]
        self.depth = arrays["depth"]
        self.weight = arrays["weighted_n_node_samples"]
        self.n_samples = arrays["n_node_samples"]
        self.is_numeric = ~self.is_leaf & (self.kinds <= _MISSING_SHARED)
        self.shares_rows = bool(np.isin(self.kinds, (_MISSING_SHARED, _MULTIWAY)).any())

        values = tree.node_values(runner()).reshape(len(self.kinds), -1)[self.is_leaf]
        self.values = values / self.weight[self.is_leaf, None] if classifies else values * scale

        is_categorical = self.kinds >= _SUBSET_MISSING_FIRST
        lists = np.asarray(flat["categories"], np.int64)
        heads = _list_heads(lists, int(is_categorical.sum()))
        #: The categories of all splits end to end, and how many each node has.
        self.categories = np.delete(lists, heads)
        self.n_categories = np.zeros(len(self.kinds), np.int64)
        self.n_categories[is_categorical] = lists[heads]


def _list_heads(lists: Array, n_lists: int) -> Array:
    """Where each list starts, if each is its length and then its items. By pointer doubling."""
    end = len(lists)
    jumps = np.append(np.minimum(np.arange(end) + lists + 1, end), end)
    heads = np.zeros(1, np.int64)
    while len(heads) < n_lists:
        heads = np.concatenate([heads, jumps[heads]])
        jumps = jumps[jumps]
    return heads[:n_lists]


def sum_of_leaves(graph: Graph, matrix: str, trees: Sequence[Nodes], n_scores: int = 1) -> str:
    """A row of sums for each row. With several scores, the trees add to them in turn."""
    if any(tree.shares_rows for tree in trees):
        if len(trees) > 1:
            raise RefusalError("it has several trees that share rows among branches")
        return _sum_of_shared_leaves(graph, matrix, trees[0])

    sizes = [len(tree.values) for tree in trees]
    if max(sizes) > _MAX_LEAVES:
        raise RefusalError(f"a tree has over {_MAX_LEAVES:,} leaves")
    parts = [_operator_attributes(tree, index) for index, tree in enumerate(trees)]
    attributes = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    leaves = graph.op(
        "TreeEnsembleRegressor", matrix, domain=ML, n_targets=len(trees), **attributes
    )
    leaves = graph.op("Add", graph.cast(leaves, np.int64), np.cumsum([0, *sizes[:-1]]))

    values = np.concatenate([tree.values for tree in trees])
    graph.row_size = max(graph.row_size, len(trees) * values.shape[1])
    shape = [-1, len(trees) // n_scores, n_scores * values.shape[1]]
    return _ordered_sum(graph, graph.op("Reshape", graph.op("Gather", values, leaves), shape))


def _ordered_sum(graph: Graph, terms: str) -> str:
    """The sum along the second axis, from first to last. ReduceSum promises no order."""
    return graph.take(graph.op("CumSum", terms, 1), -1)


def _operator_attributes(tree: Nodes, index: int) -> dict[str, Array]:
    """One tree for the operator, whose target at `index` is to be the index of the leaf."""
    n_tests = np.maximum(tree.n_categories, 1)
    first_test = np.cumsum(n_tests) - n_tests
    node = np.repeat(np.arange(len(n_tests)), n_tests)
    test = np.arange(len(node))
    kind = tree.kinds[node]
    is_leaf = kind == _LEAF
    is_subset = kind >= _SUBSET_MISSING_FIRST

    # A subset lists the categories of the child that missing values do not go to.
    is_swapped = kind == _SUBSET_MISSING_FIRST
    if_true = first_test[np.where(is_swapped, tree.right[node], tree.left[node])]
    if_false = first_test[np.where(is_swapped, tree.left[node], tree.right[node])]
    is_last = test == (first_test + n_tests - 1)[node]
    if_false = np.where(is_last, if_false, test + 1)
    operand = tree.threshold[node]
    operand[is_subset] = tree.categories

    n_leaves = len(tree.values)
    return {
        "nodes_treeids": np.full(len(test), index),
        "nodes_nodeids": test,
        "nodes_modes": _MODES[np.where(is_leaf, 0, 1 + is_subset)],
        "nodes_featureids": tree.feature[node],
        "nodes_values_as_tensor": operand,
        "nodes_truenodeids": np.where(is_leaf, 0, if_true),
        "nodes_falsenodeids": np.where(is_leaf, 0, if_false),
        "nodes_missing_value_tracks_true": kind == _MISSING_FIRST,
        "target_treeids": np.full(n_leaves, index),
        "target_nodeids": test[is_leaf],
        "target_ids": np.full(n_leaves, index),
        "target_weights_as_tensor": np.arange(float(n_leaves)),
    }


def _sum_of_shared_leaves(graph: Graph, matrix: str, tree: Nodes) -> str:
    """The sum over all leaves of the values times the fraction of the row that arrives."""
    if np.isin(tree.kinds, (_SUBSET_MISSING_FIRST, _SUBSET_MISSING_SECOND)).any():
        raise RefusalError("a tree has both subset splits and splits that share rows")
    levels = [np.flatnonzero(tree.depth == depth) for depth in range(int(tree.depth.max()) + 1)]
    fractions: list[str] = []
    for above, level in pairwise(levels):
        # In preorder, a node's parent is the last node before it on the level above.
        parent_index = np.searchsorted(above, level) - 1
        factors = _branch_fractions(graph, matrix, tree, level, above[parent_index])
        if fractions:
            factors = graph.op("Mul", graph.take(fractions[-1], parent_index), factors)
        fractions.append(factors)

    position = np.argsort(np.concatenate(levels)) - 1
    order = np.argsort(_visiting_order(levels)[tree.is_leaf])
    arrivals = graph.take(graph.op("Concat", *fractions, axis=1), position[tree.is_leaf][order])
    graph.row_size = max(graph.row_size, len(position) * tree.values.shape[1])
    terms = graph.op("Mul", graph.op("Unsqueeze", arrivals, [2]), tree.values[order])
    return _ordered_sum(graph, terms)


def _visiting_order(levels: list[Array]) -> Array:
    """When the model's walk reaches each node. It takes a first child, then the rest backward."""
    n_nodes = sum(map(len, levels))
    times = np.zeros(n_nodes, np.int64)
    # A node's subtree is the nodes from itself up to its end.
    ends = np.full(n_nodes, n_nodes)
    for above, level in pairwise(levels):
        parents = above[np.searchsorted(above, level) - 1]
        ends[level] = np.minimum(np.append(level[1:], n_nodes), ends[parents])
        first = parents + 1
        earlier = (ends[first] - first) + (ends[parents] - ends[level])
        times[level] = times[parents] + 1 + np.where(level == first, 0, earlier)
    return times


def _branch_fractions(graph: Graph, matrix: str, tree: Nodes, nodes: Array, parents: Array) -> str:
    """For each row and each node of a level, the fraction that its parent passes to it."""
    _, starts, family, sizes = np.unique(
        parents, return_index=True, return_inverse=True, return_counts=True
    )
    rank = np.arange(len(nodes)) - starts[family]
    kind = tree.kinds[parents]

    # Each branch takes the values in an interval that is open below.
    low = np.where(rank == 0, -np.inf, tree.threshold[parents])
    high = np.where(rank == 0, tree.threshold[parents], np.inf)
    takes_missing = np.where(rank == 0, kind == _MISSING_FIRST, kind == _MISSING_SECOND)
    is_multiway = kind == _MULTIWAY
    first_category = np.cumsum(tree.n_categories) - tree.n_categories
    category = tree.categories[(first_category[parents] + rank)[is_multiway]]
    low[is_multiway] = category - 0.5
    high[is_multiway] = category
    takes_missing[is_multiway] = category == _MISSING_CATEGORY

    is_shared = np.bincount(family, takes_missing)[family] == 0
    if_unmatched = np.where(is_shared, tree.weight[nodes] / tree.weight[parents], takes_missing)

    values = graph.take(matrix, tree.feature[parents])
    is_inside = graph.op(
        "And", graph.op("Greater", values, low), graph.op("LessOrEqual", values, high)
    )
    matches = graph.cast(is_inside)
    through_last = graph.take(graph.op("CumSum", matches, 1), (starts + sizes - 1)[family])
    before_first = graph.take(graph.op("CumSum", matches, 1, exclusive=1), starts[family])
    return graph.op("Where", graph.op("Equal", through_last, before_first), if_unmatched, matches)
