"""Forests as scikit-learn's, and the list of all the family's counterparts."""

from __future__ import annotations

from typing import Any

from sklearn import ensemble
from sklearn.base import clone

from mlrs.interop import _exact_boosting, _histogram_boosting
from mlrs.interop._conversion import (
    Counterpart,
    convert_estimator,
)
from mlrs.interop._tree import NOT_COPIED, mark_numeric, tree_params, tree_state

_NOT_COPIED = ("is_categorical_", "estimator_", "estimators_")


def _forest_state(model: Any, converted: Any) -> None:
    # Without `_n_samples`, `estimators_samples_` is absent: scikit-learn would draw other rows.
    mark_numeric(model, converted)
    converted.estimator_ = clone(converted.estimator)
    member = Counterpart(type(converted.estimator), tree_state, tree_params, not_copied=NOT_COPIED)
    converted.estimators_ = [convert_estimator(one, member) for one in model.estimators_]


COUNTERPARTS = (
    Counterpart(ensemble.ExtraTreesClassifier, _forest_state, tree_params, not_copied=_NOT_COPIED),
    Counterpart(ensemble.ExtraTreesRegressor, _forest_state, tree_params, not_copied=_NOT_COPIED),
    Counterpart(
        ensemble.RandomForestClassifier, _forest_state, tree_params, not_copied=_NOT_COPIED
    ),
    Counterpart(ensemble.RandomForestRegressor, _forest_state, tree_params, not_copied=_NOT_COPIED),
    *_exact_boosting.COUNTERPARTS,
    *_histogram_boosting.COUNTERPARTS,
)
