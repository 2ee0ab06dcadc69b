"""Naive Bayes as scikit-learn's, and the reverse."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import (
    naive_bayes,
)

from mlrs._estimator.state import State
from mlrs._table import Levels, Schema
from mlrs.interop._conversion import (
    Counterpart,
    announce,
    refuse,
)

#: So wide that a feature favours no class, and still within float32, which ONNX uses.
_FLAT_VARIANCE = 1e30


def _gaussian_state(model: Any, converted: Any) -> None:
    if (is_constant := ~converted.var_.any(axis=0)).any():
        converted.var_[:, is_constant] = _FLAT_VARIANCE
        announce(model, "its constant features shift predict_joint_log_proba by a constant")
    if (converted.var_ <= np.finfo(np.float64).tiny).any():
        refuse(model, "it would divide by a class's variance of zero. Raise var_smoothing")


def _count_state(model: Any, converted: Any) -> None:
    logs = converted.feature_log_prob_
    is_certain = isinstance(converted, naive_bayes.BernoulliNB) and (logs == 0).any()
    if is_certain or np.isinf(logs).any():
        refuse(model, "a probability of zero would make its predictions NaN. Raise alpha")


def _categorical_state(model: Any, converted: Any) -> None:
    for place, categories in enumerate(model.categories_):
        if categories.tolist() != list(range(len(categories) or 1)):
            refuse(
                model,
                f"it takes only codes counted from 0, and feature {place} has categories such as "
                f"{categories[:3].tolist()}. Encode them first, with OrdinalEncoder",
            )


def _our_gaussian(original: Any) -> State:
    """The statistics of a class and a feature are its weight, mean, mean's error and scatter."""
    means = original.theta_.astype(np.float64)
    variances = original.var_.astype(np.float64)
    counts = original.class_count_.astype(np.float64)
    weights = np.broadcast_to(counts[:, None], means.shape)
    scatters = weights * (variances - original.epsilon_).clip(0)
    moments = np.stack([weights, means, np.zeros_like(means), scatters], axis=-1)
    statistics = np.ascontiguousarray(moments.reshape(len(means), -1))
    return {"means": means, "variances": variances, "class_count": counts, "statistics": statistics}


def _our_counts(original: Any) -> State:
    return {"statistics": np.array(original.feature_count_, np.float64, order="C")}


def _our_categorical(original: Any) -> State:
    categories = [list(range(counts.shape[1])) for counts in original.category_count_]
    return {
        "schema": Schema(dict(enumerate(map(Levels, categories))), is_literal=True).to_plain(),
        "statistics": {"categories": categories, "counts": np.hstack(original.category_count_)},
    }


COUNTERPARTS = (
    Counterpart(naive_bayes.BernoulliNB, _count_state, our_state=_our_counts),
    Counterpart(naive_bayes.CategoricalNB, _categorical_state, our_state=_our_categorical),
    Counterpart(naive_bayes.ComplementNB, _count_state, our_state=_our_counts),
    Counterpart(naive_bayes.GaussianNB, _gaussian_state, our_state=_our_gaussian),
    Counterpart(naive_bayes.MultinomialNB, _count_state, our_state=_our_counts),
)
