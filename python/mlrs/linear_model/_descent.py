"""What the lasso, the elastic net, their paths and their cross-validation share."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin

from mlrs import _input
from mlrs._checks import rules, warn
from mlrs._estimator.state import Declaration, Field
from mlrs._input import Array, Table
from mlrs._tools.linear import LinearModel, rounding_keeps_predictions

if TYPE_CHECKING:
    from mlrs._core.linear import ElasticNetModel, ElasticNetParams, PathAlphas

L1_RATIO = rules.real(0, 1, "[]")

#: The rules of the solver's own parameters.
SOLVER_RULES = {
    "precompute": rules.one_of("auto") | rules.BOOL | rules.ARRAY,
    "max_iter": rules.integer(1),
    "copy_X": rules.BOOL,
    "tol": rules.NON_NEGATIVE,
    "positive": rules.BOOL,
    "random_state": rules.RANDOM_STATE,
    "selection": rules.one_of("cyclic", "random"),
}

#: The rules of the parameters that a path adds.
PATH_RULES = {
    "eps": rules.POSITIVE,
    "alphas": rules.integer(1) | rules.ARRAY,
    "verbose": rules.VERBOSE,
}


def path_alphas(alphas: Any, eps: float) -> PathAlphas:
    """A number of penalties, or a list of them, as the core takes it."""
    if isinstance(alphas, Integral):
        return {"given": None, "count": int(alphas), "eps": eps}
    given = np.ravel(np.asarray(alphas, dtype=np.float64))
    if (given < 0).any():
        index = int(np.argmax(given < 0))
        raise ValueError(f"alphas[{index}] == {np.ravel(alphas)[index]}, must be >= 0.0.")
    return {"given": given.tolist(), "count": 0, "eps": eps}


def warn_unless_converged(fitted: ElasticNetModel) -> None:
    if not fitted["converged"]:
        warn(
            "Objective did not converge. You might want to increase the number of iterations, "
            "raise alpha, standardise the features, or look for samples that are many orders of "
            "magnitude from the others."
        )


class DescentRegressor(RegressorMixin, LinearModel):
    """A regressor that is fitted by coordinate descent."""

    _saved: ClassVar[Declaration] = (Field("dual_gap"),)

    def _core_params(self, l1_ratio: float) -> ElasticNetParams:
        return {
            "l1_ratio": l1_ratio,
            "fit_intercept": self.fit_intercept,
            "positive": self.positive,
            "tol": self.tol,
            "max_iter": self.max_iter,
        }

    def _adopt(self, fitted: ElasticNetModel, X: Table, y_ndim: int) -> None:
        """Sets the fitted attributes from what the core returned."""
        coef = fitted["coef"]
        intercept = fitted["intercept"]
        if rounding_keeps_predictions(X, coef, intercept):
            coef, intercept = _input.narrowed(X.dtype, coef, intercept)
        # As in scikit-learn, a y of one column counts as a vector, except in the intercept.
        targets = 0 if len(coef) == 1 else slice(None)
        self.coef_ = coef[targets]
        self.dual_gap_ = fitted["dual_gap"][targets]
        self.n_iter_ = fitted["n_iter"][targets]
        if self.fit_intercept:
            self.intercept_ = intercept[0] if y_ndim == 1 else intercept
        else:
            self.intercept_ = 0.0
        warn_unless_converged(fitted)

    def predict(self, X: Table) -> Array:
        """Predict the targets, ``X @ coef_.T + intercept_``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on.

        Returns
        -------
        predictions : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predicted values, in the dtype of X unless float32 would lose their differences.
        """
        scores, dtype = self._scores(X)
        return (scores[:, 0] if np.ndim(self.coef_) == 1 else scores).astype(dtype, copy=False)
