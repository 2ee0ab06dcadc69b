"""Naive Bayes as scikit-learn's."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import (
    naive_bayes,
)

from mlrs.interop._conversion import (
    Counterpart,
    refuse,
)

#: So wide that a feature favours no class, and still within float32, which ONNX uses.
_FLAT_VARIANCE = 1e30


def _gaussian_state(model: Any, converted: Any) -> None:
    if (is_constant := ~converted.var_.any(axis=0)).any():
        converted.var_[:, is_constant] = _FLAT_VARIANCE
        # The wide variance would shift what this method returns, so a call of it is to fail.
        converted.predict_joint_log_proba = None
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


COUNTERPARTS = (
    Counterpart(naive_bayes.BernoulliNB, _count_state),
    Counterpart(naive_bayes.CategoricalNB, _categorical_state, not_copied=("categories_",)),
    Counterpart(naive_bayes.ComplementNB, _count_state),
    Counterpart(naive_bayes.GaussianNB, _gaussian_state),
    Counterpart(naive_bayes.MultinomialNB, _count_state),
)
