"""Forests as scikit-learn's, and the list of all the family's counterparts."""

from __future__ import annotations

from functools import partial
from typing import Any

from sklearn import ensemble
from sklearn.base import clone
from sklearn.ensemble._iforest import _average_path_length
from sklearn.tree import ExtraTreeRegressor

from mlrs.interop import _exact_boosting, _histogram_boosting
from mlrs.interop._conversion import (
    Counterpart,
    convert_estimator,
    refuse,
)
from mlrs.interop._tree import NOT_COPIED, mark_numeric, tree_params, tree_state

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
    features = model.estimators_features_
    trees = [one.tree_ for one in model.estimators_]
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
        _average_path_length(tree.n_node_samples) for tree in trees
    ]


COUNTERPARTS = (
    Counterpart(
        ensemble.IsolationForest, _isolation_state, not_copied=(*_NOT_COPIED, "n_outputs_")
    ),
    Counterpart(ensemble.ExtraTreesClassifier, _forest_state, tree_params, not_copied=_NOT_COPIED),
    Counterpart(ensemble.ExtraTreesRegressor, _forest_state, tree_params, not_copied=_NOT_COPIED),
    Counterpart(
        ensemble.RandomForestClassifier, _forest_state, tree_params, not_copied=_NOT_COPIED
    ),
    Counterpart(ensemble.RandomForestRegressor, _forest_state, tree_params, not_copied=_NOT_COPIED),
    *_exact_boosting.COUNTERPARTS,
    *_histogram_boosting.COUNTERPARTS,
)
