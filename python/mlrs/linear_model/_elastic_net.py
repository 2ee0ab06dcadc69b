"""The lasso and the elastic net."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin
from sklearn.utils import metadata_routing

from mlrs import _core, _input, _table
from mlrs._checks import rules
from mlrs._estimator import fitting
from mlrs._input import Table
from mlrs.linear_model._descent import L1_RATIO, SOLVER_RULES, DescentRegressor
from mlrs.linear_model._path import enet_path

_RULES = {
    **SOLVER_RULES,
    "alpha": rules.NON_NEGATIVE,
    "fit_intercept": rules.BOOL,
    "precompute": rules.BOOL | rules.ARRAY,
    "warm_start": rules.BOOL,
}


class ElasticNet(MultiOutputMixin, DescentRegressor):
    """Least squares with both an L1 and an L2 penalty on the coefficients.

    For each target, it minimises half the mean squared error plus
    ``alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|**2 / 2)``. The L1 part sets coefficients to
    zero, and the L2 part spreads a weight over correlated features.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty, at least 0. It acts on the coefficients in the units of X, so
        features are usually standardised first.
    l1_ratio : float, default=0.5
        The fraction of the penalty that is L1, from 0 for ridge regression to 1 for the lasso.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is not penalised.
    precompute : bool or array-like of shape (n_features, n_features), default=False
        Has no effect. The fit forms a Gram matrix from X itself wherever that is faster.
    max_iter : int, default=1000
        The maximum number of working sets for one penalty. Each is solved by many sweeps.
    copy_X : bool, default=True
        Has no effect, because X is never modified.
    tol : float, default=1e-4
        The largest duality gap, as a fraction of the objective. Unless there are hundreds of
        nonzero coefficients, the fit goes on to the exact optimum whatever this is.
    warm_start : bool, default=False
        Whether to start from the coefficients of the last fit.
    positive : bool, default=False
        Whether to constrain every coefficient to be at least zero. The intercept stays free.
    random_state : int, RandomState or None, default=None
        Has no effect, because the order of the sweeps is fixed.
    selection : {"cyclic", "random"}, default="cyclic"
        Has no effect, because either order leads to the same minimum.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients. For float32 X they are float32, unless that would change the fitted
        values, as it does when X has a large offset. They are then float64.
    sparse_coef_ : sparse matrix of shape (n_targets, n_features)
        The coefficients in CSR form.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept of each target. It is 0.0 without `fit_intercept`.
    dual_gap_ : float or ndarray of shape (n_targets,)
        The duality gap, which bounds the excess of the objective over its minimum.
    n_iter_ : int or list of int
        The number of working sets that each target took.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    ElasticNetCV : Chooses `alpha` and `l1_ratio` by cross-validation.

    Examples
    --------
    >>> from mlrs.linear_model import ElasticNet
    >>> ElasticNet(alpha=2).fit([[-1], [1]], [-2, 2]).coef_
    array([0.5])
    """

    _rules: ClassVar = {**_RULES, "l1_ratio": L1_RATIO}
    __metadata_request__fit: ClassVar = {"check_input": metadata_routing.UNUSED}
    path = staticmethod(enet_path)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self._store(locals())

    @fitting
    def fit(self, X: Table, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit the coefficients to samples and their targets.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The target values. Each target is fitted separately.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample in the mean squared error. None gives
            each a weight of 1.
        check_input : bool, default=True
            Has no effect, because the input is always checked.

        Returns
        -------
        self : object
            This estimator, fitted.

        Warns
        -----
        ConvergenceWarning
            If the duality gap does not come within `tol`.
        """
        X = _table.samples(self, X, reset=True)
        y = _input.targets(self, y, X.shape[0], dtype=np.float64, multi_output=True)
        weights = _input.sample_weights(sample_weight, len(y))
        start = None
        if self.warm_start and hasattr(self, "coef_"):
            start = np.atleast_2d(_input.contiguous(self.coef_, np.float64))
        params = self._core_params(self.l1_ratio)
        with self._progress() as run:
            fitted = _core.linear.fit_elastic_net(
                _input.to_core(X), y.reshape(len(y), -1), weights, self.alpha, start, params, run
            )
        self._adopt(fitted, X, y.ndim)
        return self

    @property
    def sparse_coef_(self) -> Any:
        """The coefficients in CSR form.

        Returns
        -------
        coef : sparse matrix of shape (n_targets, n_features)
            A row for each target.
        """
        return sparse.csr_matrix(np.atleast_2d(self.coef_))


class Lasso(ElasticNet):
    """Least squares with an L1 penalty, which sets the coefficients of some features to zero.

    For each target, it minimises half the mean squared error plus ``alpha * |w|_1``. The method is
    coordinate descent, with an exact solve for the nonzero coefficients once their signs settle,
    so correlated features need no more iterations than others.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty, at least 0. It acts on the coefficients in the units of X, so
        features are usually standardised first.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is not penalised.
    precompute : bool or array-like of shape (n_features, n_features), default=False
        Has no effect. The fit forms a Gram matrix from X itself wherever that is faster.
    copy_X : bool, default=True
        Has no effect, because X is never modified.
    max_iter : int, default=1000
        The maximum number of working sets for one penalty. Each is solved by many sweeps.
    tol : float, default=1e-4
        The largest duality gap, as a fraction of the objective. Unless there are hundreds of
        nonzero coefficients, the fit goes on to the exact optimum whatever this is.
    warm_start : bool, default=False
        Whether to start from the coefficients of the last fit.
    positive : bool, default=False
        Whether to constrain every coefficient to be at least zero. The intercept stays free.
    random_state : int, RandomState or None, default=None
        Has no effect, because the order of the sweeps is fixed.
    selection : {"cyclic", "random"}, default="cyclic"
        Has no effect, because either order leads to the same minimum.

    Attributes
    ----------
    l1_ratio : float
        It is always 1.
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients. For float32 X they are float32, unless that would change the fitted
        values, as it does when X has a large offset. They are then float64.
    sparse_coef_ : sparse matrix of shape (n_targets, n_features)
        The coefficients in CSR form.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept of each target. It is 0.0 without `fit_intercept`.
    dual_gap_ : float or ndarray of shape (n_targets,)
        The duality gap, which bounds the excess of the objective over its minimum.
    n_iter_ : int or list of int
        The number of working sets that each target took.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    LassoCV : Chooses `alpha` by cross-validation.

    Examples
    --------
    >>> from mlrs.linear_model import Lasso
    >>> Lasso(alpha=0.5).fit([[-1, 0.1], [1, -0.1]], [-2, 2]).coef_
    array([1.5, 0. ])
    """

    _rules: ClassVar = _RULES
    l1_ratio = 1.0

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self._store(locals())
