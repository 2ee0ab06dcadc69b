"""Support vector regression without a kernel."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin

from mlrs import _core, _input, _table
from mlrs._checks import rules
from mlrs._estimator import fitting
from mlrs._input import Array, Table
from mlrs._tools.linear import LinearModel
from mlrs.svm._convergence import warn_not_converged

if TYPE_CHECKING:
    from mlrs._core.svm import LinearSvrParams


class LinearSVR(RegressorMixin, LinearModel):
    """Linear support vector regression, for many samples or many features.

    It minimises ``w @ w / 2 + C * sum(loss(abs(y - w @ x - b) - epsilon))`` with the solvers of
    `LinearSVC`. With few features it uses the exact Hessian, and then converges on unscaled
    features too. The intercept is penalised, so centre a y that is far from zero, or raise
    `intercept_scaling`.

    Parameters
    ----------
    epsilon : float, default=0.0
        The largest residual that has no loss, in the units of y.
    tol : float, default=1e-4
        Newton's method stops when a step would lower the objective by less than ``tol**2`` of its
        value. The dual methods stop when no optimality condition is violated by more than `tol`
        times the median absolute deviation of y.
    C : float, default=1.0
        The weight of the loss against the penalty, above 0. Smaller values regularise more.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
        The loss of a residual that exceeds `epsilon` by v: ``max(0, v)`` or ``max(0, v)**2``.
    fit_intercept : bool, default=True
        Whether to fit an intercept. Otherwise the prediction at the origin is zero.
    intercept_scaling : float, default=1.0
        The intercept is fitted as the coefficient of a constant feature of this value, and is
        penalised like any other. A larger value penalises the intercept less.
    dual : bool or "auto", default="auto"
        Has no effect. The solver is chosen from the data, and each reaches the same optimum.
    verbose : int, default=0
        Any value above 0 shows a progress bar during the fit.
    random_state : int, RandomState or None, default=None
        Seeds the order in which coordinate descent visits samples. An int gives the
        same result on every run, at any number of threads.
    max_iter : int, default=1000
        The maximum number of iterations: Newton steps, plus rounds of coordinate descent.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients of the features.
    intercept_ : ndarray of shape (1,), or float
        The constant that is added to every prediction. It is 0.0 without `fit_intercept`.
    n_iter_ : int
        The number of iterations taken.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    SVR : A machine with a kernel, and with an intercept that is not penalised.
    LinearSVC : The same solvers, for classification.

    Examples
    --------
    >>> from mlrs.svm import LinearSVR
    >>> LinearSVR(C=10).fit([[0], [1], [2], [3], [4]], [1, 3, 50, 7, 9]).predict([[5]]).round(2)
    array([11.])
    """

    _rules: ClassVar = {
        "epsilon": rules.NON_NEGATIVE,
        "tol": rules.POSITIVE,
        "C": rules.POSITIVE,
        "loss": rules.one_of("epsilon_insensitive", "squared_epsilon_insensitive"),
        "fit_intercept": rules.BOOL,
        "intercept_scaling": rules.POSITIVE,
        "dual": rules.one_of("auto") | rules.BOOL,
        "verbose": rules.VERBOSE,
        "random_state": rules.RANDOM_STATE,
        "max_iter": rules.integer(0),
    }

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
    ) -> None:
        self._store(locals())

    @fitting
    def fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """Fit the coefficients to samples and their targets.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,)
            The target values.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1. It
            multiplies the sample's `C`.

        Returns
        -------
        self : object
            This estimator, fitted.

        Warns
        -----
        ConvergenceWarning
            If the solver stops before it meets `tol`. Scale the features, or raise `max_iter`.
        """
        X = _table.samples(self, X, reset=True)
        y = _input.targets(self, y, X.shape[0], dtype=np.float64)
        weights = _input.sample_weights(sample_weight, X.shape[0])
        X = _input.with_unweighted_outliers_zeroed(X, weights)
        params: LinearSvrParams = {
            "loss": self.loss,
            "epsilon": self.epsilon,
            "c": self.C,
            "intercept_scaling": self.intercept_scaling if self.fit_intercept else 0.0,
            "tol": self.tol,
            "max_iter": self.max_iter,
            "seed": self._draw_seed(),
        }
        with self._progress() as runner:
            fitted = _core.svm.fit_linear_svr(_input.to_core(X), y, weights, params, runner)
        self.coef_ = fitted["coef"]
        self.intercept_ = np.array([fitted["intercept"]]) if self.fit_intercept else 0.0
        self.n_iter_ = fitted["n_iter"]
        if not fitted["converged"]:
            warn_not_converged(self)
        return self

    def predict(self, X: Table) -> Array:
        """Predict the target of each sample, ``X @ coef_ + intercept_``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on.

        Returns
        -------
        predictions : ndarray of shape (n_samples,)
            The predicted values.
        """
        scores, _ = self._scores(X)
        return scores[:, 0]
