"""Prediction for classifiers that are a matrix of weights."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin

from mlrs import _core
from mlrs._base import Estimator
from mlrs._input import Array, Table, contiguous, samples, to_core
from mlrs._runtime import runner


class LinearClassifier(ClassifierMixin, Estimator):
    """A classifier that predicts from `coef_`, `intercept_` and `classes_` alone."""

    classes_: Array
    coef_: Any
    intercept_: Any

    def decision_function(self, X: Table) -> Array:
        """Scores of shape (n_samples, n_classes); for two classes, the second's alone."""
        self._check_fitted("coef_")
        X = samples(self, X, reset=False)
        coef = np.atleast_2d(contiguous(self.coef_, np.float64))
        intercept = np.full(len(coef), self.intercept_, dtype=np.float64)
        scores = _core.linear_scores(to_core(X), coef, intercept, runner())
        return scores[:, 0] if len(coef) == 1 else scores

    def predict(self, X: Table) -> Array:
        """The class with the highest score, and of equals the first."""
        scores = self.decision_function(X)
        return self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))

    def densify(self) -> Self:
        """Make `coef_` an array again."""
        self._check_fitted("coef_")
        self.coef_ = contiguous(self.coef_)
        return self

    def sparsify(self) -> Self:
        """Make `coef_` a sparse matrix, which is smaller where most weights are zero."""
        self._check_fitted("coef_")
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self
