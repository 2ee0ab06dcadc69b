"""Prediction for models that are a matrix of coefficients."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin

from mlrs import _core
from mlrs._estimator import Estimator
from mlrs._estimator.state import CLASSES, Declaration, Field, Sizes, require
from mlrs._input import Array, Table, contiguous, narrowed, to_core
from mlrs._runtime import runner
from mlrs._table import float_type, read, unconverted

#: The error that rounding to float32 may put in a score, as a fraction of the scale of the scores.
_SCORE_ERROR = 1e-4
_FLOAT32 = np.finfo(np.float32)


def n_scores(n_classes: int) -> int:
    """The number of rows of `coef_`: one for two classes, and otherwise one for each class."""
    return n_classes if n_classes > 2 else 1


def rounding_keeps_scores(X: Table, coef: Array, intercept: Array) -> bool:
    """Whether a classifier's coefficients, rounded to the dtype of X, still give X its scores."""
    rounded_coef, rounded_intercept = narrowed(X.dtype, coef, intercept)
    if rounded_coef.dtype == np.float64:
        return False
    rows = to_core(X)
    errors = _core.linear.compute_scores(
        rows, coef - rounded_coef, intercept - rounded_intercept, runner()
    )
    if max(errors.max(), -errors.min()) <= _SCORE_ERROR:
        return True
    scores = _core.linear.compute_scores(rows, coef, intercept, runner())
    if len(coef) > 1:
        # Only the differences from the best class count.
        best = np.arange(len(scores)), scores.argmax(axis=1)
        errors -= errors[best][:, None]
        scores -= scores[best][:, None]
    # A score beyond 100 is far from any boundary, so its error may grow in proportion.
    allowed = _SCORE_ERROR * np.maximum(1, 0.01 * np.abs(scores))
    return bool((np.abs(errors) <= allowed).all())


def rounding_keeps_predictions(X: Table, coef: Array, intercept: Array) -> bool:
    """Whether a regressor's coefficients, rounded to the dtype of X, still give its predictions."""
    rounded_coef, rounded_intercept = narrowed(X.dtype, coef, intercept)
    if rounded_coef.dtype == np.float64:
        return False
    rows = to_core(X)
    errors = _core.linear.compute_scores(
        rows, coef - rounded_coef, intercept - rounded_intercept, runner()
    )
    sample = _core.linear.compute_scores(
        to_core(X[:: 1 + X.shape[0] // 64]), coef, intercept, runner()
    )
    _, spread = _median_and_spread(sample)
    is_kept = np.abs(errors).max(axis=0) <= _SCORE_ERROR * spread
    return bool((is_kept | ~coef.any(axis=1)).all())


def _median_and_spread(sample: Array) -> tuple[Array, Array]:
    """The median of each column, and its median absolute deviation."""
    # For a small sample, `np.median` takes several times as long as sorting.
    middle = len(sample) // 2
    median = np.sort(sample, axis=0)[middle]
    return median, np.sort(np.abs(sample - median), axis=0)[middle]


def _float32_resolves(predictions: Array) -> bool:
    """Whether float32 resolves the differences between typical predictions, in every column."""
    median, spread = _median_and_spread(predictions[:: 1 + len(predictions) // 64])
    rounding = np.maximum(np.abs(median), float(_FLOAT32.tiny)) * float(_FLOAT32.eps)
    return bool((rounding <= _SCORE_ERROR * spread).all())


class LinearModel(Estimator):
    """An estimator that predicts from `coef_` and `intercept_` alone."""

    coef_: Any
    intercept_: Any
    _saved: ClassVar[Declaration] = (
        Field("coef"),
        Field("intercept"),
        Field("n_iter"),
    )

    def _coefficients(self) -> tuple[Array, Array]:
        """`coef_` and `intercept_` as the core takes them."""
        self._check_fitted("coef_")
        # `np.atleast_2d` and `np.full` would take a fifth of the time of predicting a row.
        coef = contiguous(self.coef_, np.float64)
        coef = coef if coef.ndim == 2 else coef[None]
        intercept = np.empty(len(coef))
        intercept[:] = self.intercept_
        return coef, intercept

    def _scores(self, X: Table) -> tuple[Array, np.dtype[Any]]:
        """A column of float64 for each row of `coef_`, and the dtype that results are to have.

        That is the dtype of X, unless float32 would lose them.
        """
        coef, intercept = self._coefficients()
        X = read(self, X, convert=False)
        dtype = float_type(X)
        scores = _core.linear.compute_scores(
            unconverted(X) or to_core(X), coef, intercept, runner()
        )
        if dtype == np.float64 or getattr(self.coef_, "dtype", None) == dtype:
            return scores, dtype
        is_in_range = max(scores.max(), -scores.min()) <= float(_FLOAT32.max)
        # A classifier's scores count by their distance from zero, which rounding keeps.
        is_kept = is_in_range and (isinstance(self, ClassifierMixin) or _float32_resolves(scores))
        return scores, (dtype if is_kept else scores.dtype)

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        if "n_classes" in sizes:
            sizes["n_scores"] = n_scores(sizes["n_classes"])
        sizes.bind("coef_", (1, *self.coef_.shape)[-2:], "n_scores n_features")
        require(np.shape(self.intercept_) in ((), (sizes["n_scores"],)), "intercept_")


class LinearClassifier(ClassifierMixin, LinearModel):
    """A linear model whose rows of `coef_` score its `classes_`."""

    classes_: Array
    _saved: ClassVar[Declaration] = (CLASSES,)

    def decision_function(self, X: Table) -> Array:
        """Compute the linear score of each class, ``X @ coef_.T + intercept_``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes) or (n_samples,)
            A column for each class. With two classes there is one score for each sample, which is
            positive for ``classes_[1]``.
        """
        scores, dtype = self._scores(X)
        return (scores[:, 0] if scores.shape[1] == 1 else scores).astype(dtype, copy=False)

    def predict(self, X: Table) -> Array:
        """Predict the class with the highest score.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            A label from `classes_` for each sample. A tie goes to the class that comes first.
        """
        coef, intercept = self._coefficients()
        X = read(self, X, convert=False)
        x = unconverted(X) or to_core(X)
        return self.classes_.take(_core.linear.predict_classes(x, coef, intercept, runner()))

    def densify(self) -> Self:
        """Store `coef_` as a NumPy array, which undoes `sparsify`.

        Returns
        -------
        self : object
            This estimator, updated.
        """
        self._check_fitted("coef_")
        self.coef_ = contiguous(self.coef_)
        return self

    def sparsify(self) -> Self:
        """Store `coef_` as a CSR matrix, which is smaller if most coefficients are zero.

        Predictions stay the same. They are no faster, since each call makes a dense copy.

        Returns
        -------
        self : object
            This estimator, updated.
        """
        self._check_fitted("coef_")
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self
