"""Trees as scikit-learn's, and the reverse."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import tree
from sklearn.tree._tree import NODE_DTYPE, Tree

from mlrs._estimator.state import State
from mlrs._input import Array
from mlrs.interop import _nodes
from mlrs.interop._conversion import (
    Counterpart,
    Params,
    refuse,
)

NOT_COPIED = ("is_categorical_", "tree_")


def tree_params(model: Any, defaults: Params) -> Params:
    criterion = "squared_error" if model.criterion == "friedman_mse" else model.criterion
    return {"criterion": criterion, "categorical_features": None}


def mark_numeric(model: Any, converted: Any) -> None:
    if model.is_categorical_ is not None:
        names = getattr(model, "feature_names_in_", np.arange(model.n_features_in_))
        refuse(
            model,
            f"the features {names[model.is_categorical_].tolist()} are categorical, and only "
            "numeric splits carry over. Encode them first, with OneHotEncoder for example",
        )
    if "categorical_features" in converted.get_params(deep=False):
        converted.is_categorical_ = converted._categorical_counts = None
        converted._categorical_encoder = converted._preprocessor = None


def tree_state(model: Any, converted: Any, features: Array | None = None) -> None:
    """With `features`, which are in increasing order, the converted tree takes only those."""
    mark_numeric(model, converted)
    ours = model.tree_
    nodes = np.zeros(ours.node_count, NODE_DTYPE)
    nodes["left_child"] = ours.children_left
    nodes["right_child"] = ours.children_right
    for name in "feature", "impurity", "n_node_samples", "weighted_n_node_samples":
        nodes[name] = getattr(ours, name)
    nodes["missing_go_to_left"] = ours.missing_go_to_left
    nodes["threshold"] = _for_rounded_input(model)
    n_features = ours.n_features
    if features is not None:
        is_split = ours.children_left >= 0
        nodes["feature"][is_split] = np.searchsorted(features, ours.feature[is_split])
        n_features = converted.n_features_in_ = len(features)
    shape = [n_features, ours.n_classes.astype(np.intp), ours.n_outputs]
    if "split_kind" in NODE_DTYPE.names:
        # From 1.10, -1 marks a leaf and a numeric feature, and 0 a numeric split.
        nodes["split_kind"][ours.children_left < 0] = -1
        shape.append(np.full(n_features, -1, np.intp))
    converted.tree_ = Tree(*shape)
    sizes = {"max_depth": ours.max_depth, "node_count": ours.node_count}
    converted.tree_.__setstate__(sizes | {"nodes": nodes, "values": ours.value.copy()})


def _for_rounded_input(model: Any) -> Array:
    """Thresholds that send each X rounded to float32 where the model's send X itself, or refuses.

    That is possible just where a threshold is the last number to round to some float32.
    """
    ours = model.tree_
    with np.errstate(over="ignore", under="ignore"):
        rounded = ours.threshold.astype(np.float32)
        is_edge = np.nextafter(ours.threshold, np.inf).astype(np.float32) > rounded
    # An infinite threshold only separates the missing values from the rest.
    lost = np.flatnonzero((ours.children_left >= 0) & (ours.threshold < np.inf) & ~is_edge)
    if len(lost):
        refuse(
            model,
            f"its trees round X to float32, which cannot keep apart the values of feature "
            f"{ours.feature[lost[0]]} around the threshold {float(ours.threshold[lost[0]])!r}. "
            "Centre and scale that feature, or fit on float32. A model from a file of format 1 "
            "has to be fitted again",
        )
    thresholds: Array = rounded.astype(np.float64)
    return thresholds


def our_schema(original: Any) -> State:
    """The field "schema" of a tree or a forest. They have categories from version 1.10."""
    if getattr(original, "is_categorical_", None) is None:
        return {}
    return {"schema": _nodes.schema_of_encoder(original, original._categorical_encoder).to_plain()}


def _our_state(original: Any) -> State:
    return our_schema(original) | {"nodes": _nodes.built([_nodes.linked(original, original)])[0]}


COUNTERPARTS = tuple(
    Counterpart(
        kind, tree_state, tree_params, not_copied=NOT_COPIED, our_state=_our_state, is_tried=False
    )
    for kind in (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor)
)
