"""Exact boosting as scikit-learn's, which is an initial estimator and trees, and the reverse."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn._loss.loss import HalfBinomialLoss
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble._gb import _init_raw_predictions
from sklearn.tree import DecisionTreeRegressor

from mlrs._estimator.saving import saved_field
from mlrs._estimator.state import State
from mlrs.interop import _boosting, _nodes
from mlrs.interop._conversion import Counterpart, Params, convert_estimator, refuse
from mlrs.interop._importing import refuse_import
from mlrs.interop._nested import converted_copy, imported_copy
from mlrs.interop._tree import NOT_COPIED, mark_numeric, tree_params, tree_state

_MEMBER = Counterpart(DecisionTreeRegressor, tree_state, tree_params, not_copied=NOT_COPIED)


def _params(model: Any, defaults: Params) -> Params:
    return {
        "criterion": defaults.get("criterion"),
        "categorical_features": None,
        "init": converted_copy(model.init),
    }


def _state(model: Any, converted: Any) -> None:
    mark_numeric(model, converted)
    saved = saved_field(model, "ensemble")
    if is_classifier(model):
        converted.n_classes_ = len(model.classes_)
    _boosting.set_loss(model, converted, saved)
    converted.init_ = _initial_estimator(model)
    converted._rng = np.random.RandomState(saved_field(model, "seed"))

    members = model.estimators_
    converted.n_estimators_ = len(members)
    converted.estimators_ = np.empty(members.shape, dtype=object)
    for (stage, score), member in np.ndenumerate(members):
        tree = convert_estimator(member, _MEMBER)
        # scikit-learn has one rate for all stages, so the leaves take up any difference.
        if (rate := saved["learning_rates"][stage]) != model.learning_rate:
            if model.learning_rate == 0:
                refuse(model, "learning_rate=0 would there cancel the stages of earlier fits")
            tree.tree_.value[:] *= rate / model.learning_rate
        converted.estimators_[stage, score] = tree


def _initial_estimator(model: Any) -> Any:
    """The user's own, or else the dummy estimator that scikit-learn and SHAP expect."""
    if saved_field(model, "init") is not None:
        return converted_copy(model.init_)
    if not is_classifier(model):
        constant = float(model.init_.constant_[0, 0])
        return DummyRegressor(strategy="constant", constant=constant).fit([[0]], [constant])
    prior = model.init_.class_prior_
    return DummyClassifier().fit(np.zeros((len(prior), 1)), np.arange(len(prior)), prior)


def _clips_as_float32() -> bool:
    """Whether scikit-learn keeps initial probabilities 1e-7 from 0 and 1, as version 1.6 does."""
    X = np.zeros((2, 1))
    certain = DummyClassifier(strategy="most_frequent").fit(X, [0, 1])
    log_odds = _init_raw_predictions(X, certain, HalfBinomialLoss(), True)
    return bool(np.exp(log_odds[0, 0]) > 1e-10)


def _our_state(original: Any) -> State:
    trees = _nodes.built(_nodes.linked(original, member) for member in original.estimators_.flat)
    if original.init is None:
        init = None
        base_scores = original._raw_predict_init(np.zeros((1, original.n_features_in_), np.float32))
    else:
        init = imported_copy(original.init_)
        if is_classifier(original) and not isinstance(init, str) and _clips_as_float32():
            refuse_import(
                original,
                "this version of scikit-learn clips the probabilities of `init` otherwise than "
                "mlrs does. Fit it with a later one",
            )
        base_scores = np.zeros(original.estimators_.shape[1])
    fields = _boosting.our_fields(original, base_scores, original.learning_rate, trees)
    return fields | {"init": init}


COUNTERPARTS = tuple(
    Counterpart(
        kind,
        _state,
        _params,
        agrees=partial(_boosting.agrees, with_missing=False),
        not_copied=("is_categorical_",),
        our_state=_our_state,
        is_tried=False,
    )
    for kind in (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
)
