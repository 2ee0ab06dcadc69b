"""Prediction for models that are a matrix of weights."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin

from mlrs import _core
from mlrs._base import Estimator
from mlrs._input import Array, Table, contiguous, samples, to_core
from mlrs._runtime import runner


class LinearModel(Estimator):
    """An estimator that predicts from `coef_` and `intercept_` alone."""

    coef_: Any
    intercept_: Any

    def _weights(self) -> tuple[Array, Array]:
        """`coef_` and `intercept_` as the core takes them."""
        self._check_fitted("coef_")
        coef = np.atleast_2d(contiguous(self.coef_, np.float64))
        return coef, np.full(len(coef), self.intercept_, dtype=np.float64)

    def _scores(self, X: Table) -> tuple[Array, np.dtype[Any]]:
        """A column of float64 for each row of `coef_`, and the dtype that results are to have."""
        coef, intercept = self._weights()
        X = samples(self, X, reset=False)
        scores = _core.linear_scores(to_core(X), coef, intercept, runner())
        return scores, X.dtype if getattr(self.coef_, "dtype", None) == X.dtype else scores.dtype


class LinearClassifier(ClassifierMixin, LinearModel):
    """A linear model whose rows of `coef_` score its `classes_`."""

    classes_: Array

    def decision_function(self, X: Table) -> Array:
        """Scores of shape (n_samples, n_classes); for two classes, the second's alone."""
        scores, dtype = self._scores(X)
        return (scores[:, 0] if scores.shape[1] == 1 else scores).astype(dtype, copy=False)

    def predict(self, X: Table) -> Array:
        """The class with the highest score, and of equals the first."""
        coef, intercept = self._weights()
        X = to_core(samples(self, X, reset=False))
        return self.classes_.take(_core.linear_winners(X, coef, intercept, runner()))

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
