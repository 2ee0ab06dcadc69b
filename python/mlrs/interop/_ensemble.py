"""Forests as scikit-learn's and the reverse, and the list of all the family's counterparts."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.base import clone
from sklearn.tree import ExtraTreeRegressor

from mlrs import _core
from mlrs._estimator.state import State
from mlrs.interop import _exact_boosting, _histogram_boosting, _nodes
from mlrs.interop._conversion import (
    Counterpart,
    convert_estimator,
    refuse,
)
from mlrs.interop._tree import NOT_COPIED, mark_numeric, our_schema, tree_params, tree_state

_NOT_COPIED = ("is_categorical_", "estimator_", "estimators_")


def _forest_state(model: Any, converted: Any) -> None:
    # Without `_n_samples`, `estimators_samples_` is absent: scikit-learn would draw other rows.
    mark_numeric(model, converted)
    converted.estimator_ = clone(converted.estimator)
    member = Counterpart(type(converted.estimator), tree_state, tree_params, not_copied=NOT_COPIED)
    converted.estimators_ = [convert_estimator(one, member) for one in model.estimators_]


def _isolation_state(model: Any, converted: Any) -> None:
    # Without `_seeds`, `estimators_samples_` is absent: scikit-learn would draw other rows.
    mark_numeric(model, converted)
    trees = [one.tree_ for one in model.estimators_]
    # The features that were drawn for trees grown elsewhere are not known.
    features = getattr(model, "estimators_features_", None)
    features = features or [np.arange(model.n_features_in_) for _ in trees]
    if len({tree.n_node_samples[0] for tree in trees}) > 1 or len(set(map(len, features))) > 1:
        refuse(model, "a warm start gave its trees different numbers of samples or features")

    converted.estimator_ = converted._get_estimator()
    converted.estimators_ = []
    for one, own_features in zip(model.estimators_, features, strict=True):
        state = partial(tree_state, features=own_features)
        member = Counterpart(ExtraTreeRegressor, state, tree_params, not_copied=NOT_COPIED)
        converted.estimators_.append(convert_estimator(one, member))
    converted.estimators_features_ = features
    converted._max_features = len(features[0])
    converted._max_samples = int(trees[0].n_node_samples[0])
    converted._decision_path_lengths = [tree.compute_node_depths() for tree in trees]
    converted._average_path_length_per_tree = [
        tree.value.ravel() - (tree.compute_node_depths() - 1) for tree in trees
    ]


def _our_members(original: Any, trees: list[_core.tree.Tree]) -> list[State]:
    return [
        {"nodes": tree, "seed": member.random_state, "max_features": member.max_features_}
        for tree, member in zip(trees, original.estimators_, strict=True)
    ]


def _our_forest(original: Any) -> State:
    trees = _nodes.built(_nodes.linked(original, member) for member in original.estimators_)
    return our_schema(original) | {"trees": _our_members(original, trees), "bags": []}


def _our_isolation_forest(original: Any) -> State:
    """Our trees take all the features, and their values are the lengths of paths."""
    trees = []
    for index, member in enumerate(original.estimators_):
        nodes = _nodes.linked(original, member)
        if original._max_features != original.n_features_in_:
            features = original.estimators_features_[index].astype(np.int64)
            nodes["features"] = features[nodes["features"].clip(0)]
            nodes["n_features"] = original.n_features_in_
        depths = original._decision_path_lengths[index] - 1
        nodes["values"] = (depths + original._average_path_length_per_tree[index])[:, None]
        # Scores are scaled by the root's count, which must include a bootstrap's repeats.
        nodes["n_samples"][0] = original._max_samples
        trees.append(nodes)
    members = _our_members(original, _nodes.built(trees))
    return our_schema(original) | {"trees": members, "subsamples": [], "n_outputs": 1}


COUNTERPARTS = (
    Counterpart(
        ensemble.IsolationForest,
        _isolation_state,
        not_copied=(*_NOT_COPIED, "n_outputs_"),
        our_state=_our_isolation_forest,
        is_tried=False,
    ),
    *(
        Counterpart(
            kind,
            _forest_state,
            tree_params,
            not_copied=_NOT_COPIED,
            our_state=_our_forest,
            is_tried=False,
        )
        for kind in (
            ensemble.ExtraTreesClassifier,
            ensemble.ExtraTreesRegressor,
            ensemble.RandomForestClassifier,
            ensemble.RandomForestRegressor,
        )
    ),
    *_exact_boosting.COUNTERPARTS,
    *_histogram_boosting.COUNTERPARTS,
)
