"""Regularisation paths of the lasso and the elastic net."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from mlrs import _core, _input, _table
from mlrs._checks import rules
from mlrs._input import Table
from mlrs._runtime import progress
from mlrs.linear_model import _descent

_RULES = {
    **_descent.SOLVER_RULES,
    **_descent.PATH_RULES,
    "l1_ratio": _descent.L1_RATIO,
    "return_n_iter": rules.BOOL,
}

#: What `**params` may hold, and the defaults.
_OPTIONS: dict[str, Any] = {
    "tol": 1e-4,
    "max_iter": 1000,
    "sample_weight": None,
    "selection": "cyclic",
    "random_state": None,
}


class _Path(BaseEstimator):
    """Stands for a path where the readers of X and y need an estimator."""


def enet_path(
    X: Table,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: int | None = None,
    alphas: Any = 100,
    precompute: Any = "auto",
    Xy: Any = None,
    copy_X: bool = True,
    coef_init: Any = None,
    verbose: int = False,
    return_n_iter: bool = False,
    positive: bool = False,
    check_input: bool = True,
    **params: Any,
) -> tuple[Any, ...]:
    """Fit the elastic net at each of a sequence of penalties.

    Each fit starts from the last, so the whole path costs little more than its smallest penalty.
    The objective is that of `ElasticNet`, with no intercept.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The samples. No intercept is fitted, so centre them first if one is needed.
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        The target values. Several targets get the multi-task penalty, on the norm of each
        feature's coefficients, so that they all use the same features.
    l1_ratio : float, default=0.5
        The fraction of the penalty that is L1, from 0 for ridge regression to 1 for the lasso.
    eps : float, default=1e-3
        The ratio of the smallest penalty of an automatic grid to the largest.
    n_alphas : int or None, default=None
        An older name for a number in `alphas`.
    alphas : int or array-like of float, default=100
        The penalties to try, or their number. A number gives a geometric grid, down from the
        smallest penalty at which every coefficient is zero.
    precompute : "auto", bool or array-like of shape (n_features, n_features), default="auto"
        Has no effect. The fit forms a Gram matrix from X itself wherever that is faster.
    Xy : array-like of shape (n_features,) or None, default=None
        Has no effect, because ``X.T @ y`` is computed along with the Gram matrix.
    copy_X : bool, default=True
        Has no effect, because X is never modified.
    coef_init : array-like of shape (n_features,) or (n_targets, n_features) or None, default=None
        The coefficients to start from. None means zeros.
    verbose : bool or int, default=False
        Whether to show a progress bar.
    return_n_iter : bool, default=False
        Whether to return `n_iters` too.
    positive : bool, default=False
        Whether to constrain every coefficient to be at least zero. It needs a single target.
    check_input : bool, default=True
        Has no effect, because the input is always checked.
    **params : dict
        `tol` and `max_iter` as for `ElasticNet`, and `sample_weight` as for its `fit`. `selection`
        and `random_state` are accepted, and have no effect.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
        The penalties, largest first.
    coefs : ndarray of shape (n_features, n_alphas) or (n_targets, n_features, n_alphas)
        The coefficients at each penalty, in float64. There are three axes if `y` has two.
    dual_gaps : ndarray of shape (n_alphas,)
        The duality gap at each penalty.
    n_iters : list of int
        The number of working sets that each took. It is returned only with `return_n_iter`.

    Examples
    --------
    >>> from mlrs.linear_model import enet_path
    >>> enet_path([[-1], [1]], [-2, 2], alphas=[4, 2])[1]
    array([[0. , 0.5]])
    """
    return _path("enet_path", **locals())


def lasso_path(
    X: Table,
    y: Any,
    *,
    eps: float = 1e-3,
    n_alphas: int | None = None,
    alphas: Any = 100,
    precompute: Any = "auto",
    Xy: Any = None,
    copy_X: bool = True,
    coef_init: Any = None,
    verbose: int = False,
    return_n_iter: bool = False,
    positive: bool = False,
    **params: Any,
) -> tuple[Any, ...]:
    """Fit the lasso at each of a sequence of penalties.

    Each fit starts from the last, so the whole path costs little more than its smallest penalty.
    The objective is that of `Lasso`, with no intercept.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The samples. No intercept is fitted, so centre them first if one is needed.
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        The target values. Several targets get the multi-task penalty, on the norm of each
        feature's coefficients, so that they all use the same features.
    eps : float, default=1e-3
        The ratio of the smallest penalty of an automatic grid to the largest.
    n_alphas : int or None, default=None
        An older name for a number in `alphas`.
    alphas : int or array-like of float, default=100
        The penalties to try, or their number. A number gives a geometric grid, down from the
        smallest penalty at which every coefficient is zero.
    precompute : "auto", bool or array-like of shape (n_features, n_features), default="auto"
        Has no effect. The fit forms a Gram matrix from X itself wherever that is faster.
    Xy : array-like of shape (n_features,) or None, default=None
        Has no effect, because ``X.T @ y`` is computed along with the Gram matrix.
    copy_X : bool, default=True
        Has no effect, because X is never modified.
    coef_init : array-like of shape (n_features,) or (n_targets, n_features) or None, default=None
        The coefficients to start from. None means zeros.
    verbose : bool or int, default=False
        Whether to show a progress bar.
    return_n_iter : bool, default=False
        Whether to return `n_iters` too.
    positive : bool, default=False
        Whether to constrain every coefficient to be at least zero. It needs a single target.
    **params : dict
        `tol` and `max_iter` as for `ElasticNet`, and `sample_weight` as for its `fit`. `selection`
        and `random_state` are accepted, and have no effect.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
        The penalties, largest first.
    coefs : ndarray of shape (n_features, n_alphas) or (n_targets, n_features, n_alphas)
        The coefficients at each penalty, in float64. There are three axes if `y` has two.
    dual_gaps : ndarray of shape (n_alphas,)
        The duality gap at each penalty.
    n_iters : list of int
        The number of working sets that each took. It is returned only with `return_n_iter`.

    Examples
    --------
    >>> from mlrs.linear_model import lasso_path
    >>> lasso_path([[-1], [1]], [-2, 2], alphas=[2, 0.5])[1]
    array([[0. , 1.5]])
    """
    return _path("lasso_path", l1_ratio=1.0, **locals())


def _path(name: str, X: Table, y: Any, params: dict[str, Any], **named: Any) -> tuple[Any, ...]:
    if unexpected := sorted(params.keys() - _OPTIONS):
        raise ValueError(f"Unexpected parameters in params: {unexpected}.")
    settings = _OPTIONS | params | named
    if settings["alphas"] is None or np.isscalar(settings["alphas"]):
        settings["alphas"] = _first_given(settings["n_alphas"], settings["alphas"], 100)
    for parameter, rule in _RULES.items():
        rule.check(parameter, settings[parameter], name)

    reader = _Path()
    X = _table.samples(reader, X, reset=True)
    y = _input.targets(reader, y, X.shape[0], dtype=np.float64, multi_output=True)
    columns = y.reshape(len(y), -1)
    n_targets = columns.shape[1]
    start = settings["coef_init"]
    with progress(name, settings["verbose"]) as run:
        path = _core.linear.elastic_net_path(
            _input.to_core(X),
            columns,
            _input.sample_weights(settings["sample_weight"], len(y)),
            _descent.path_alphas(settings["alphas"], settings["eps"]),
            None if start is None else _input.contiguous(start, np.float64).ravel(),
            {
                "l1_ratio": settings["l1_ratio"],
                "fit_intercept": False,
                "positive": settings["positive"],
                "tol": settings["tol"],
                "max_iter": settings["max_iter"],
            },
            run,
        )
    fitted = path["model"]
    _descent.warn_unless_converged(fitted)
    coefs = np.moveaxis(fitted["coef"].reshape(-1, n_targets, X.shape[1]), 0, -1)
    results = path["alphas"], coefs[0] if y.ndim == 1 else coefs, fitted["dual_gap"][::n_targets]
    return (*results, fitted["n_iter"][::n_targets]) if settings["return_n_iter"] else results


def _first_given(*values: Any) -> Any:
    return next(value for value in values if value is not None)
