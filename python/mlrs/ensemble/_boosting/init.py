"""The model from which exact boosting starts: a constant, zero, or an estimator of the user's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone

from mlrs import _input, _table
from mlrs._input import Array, Table

if TYPE_CHECKING:
    from mlrs._core.ensemble import _Link

#: Probabilities are kept this far from 0 and 1, so that their logarithms are finite.
_MARGIN = np.finfo(np.float64).eps

#: What scikit-learn's estimators and pipelines say when they are given weights in vain.
_REFUSALS_OF_WEIGHTS = ("unexpected keyword argument 'sample_weight'", "stepname__parameter")


@dataclass(frozen=True, eq=False)
class ConstantRegressor:
    """Predicts the same value for every sample. `constant_` has the shape (1, 1)."""

    constant_: Array

    def predict(self, X: Table) -> Array:
        """The constant, for each sample."""
        return np.full(_table.open_table(X).shape[0], self.constant_[0, 0])


@dataclass(frozen=True, eq=False)
class PriorClassifier:
    """Predicts the frequencies of the classes in training, whatever the sample."""

    class_prior_: Array

    def predict_proba(self, X: Table) -> Array:
        """The frequencies, for each sample."""
        return np.tile(self.class_prior_, (_table.open_table(X).shape[0], 1))

    def predict(self, X: Table) -> Array:
        """The index of the commonest class, for each sample."""
        return np.full(_table.open_table(X).shape[0], self.class_prior_.argmax())


def fit_init(init: Any, X: Table, y: Array, weights: Array | None) -> Any:
    """A fitted copy of the user's estimator."""
    estimator = clone(init, safe=False)
    if weights is None:
        estimator.fit(X, y)
        return estimator
    try:
        estimator.fit(X, y, sample_weight=weights)
    except (TypeError, ValueError) as error:
        if not any(phrase in str(error) for phrase in _REFUSALS_OF_WEIGHTS):
            raise
        raise ValueError(
            f"The initial estimator {type(init).__name__} does not support sample weights."
        ) from error
    return estimator


def initial_scores(init: Any, X: Table, link: _Link, n_scores: int) -> Array:
    """The scores that stand for the predictions of `init`, which is "zero" or is fitted."""
    shape = X.shape[0], n_scores
    if isinstance(init, str):
        return np.zeros(shape)
    if link == "identity":
        scores = _input.contiguous(init.predict(X), np.float64)
    else:
        probabilities = _input.contiguous(init.predict_proba(X), np.float64)
        scores = _log_odds(probabilities.clip(_MARGIN, 1 - _MARGIN), link)
    if scores.size != shape[0] * shape[1] or not np.isfinite(scores).all():
        raise ValueError(
            f"The initial estimator {type(init).__name__} must give a finite prediction for each "
            "sample, or a probability for each sample and class."
        )
    return scores.reshape(shape)


def _log_odds(probabilities: Array, link: _Link) -> Array:
    logarithms: Array = np.log(probabilities)
    if probabilities.ndim != 2 or probabilities.shape[1] != 2:
        return _input.contiguous(logarithms - logarithms.mean(axis=-1, keepdims=True))
    log_odds: Array = logarithms[:, 1] - logarithms[:, 0]
    return log_odds / 2 if link == "half_logit" else log_odds
