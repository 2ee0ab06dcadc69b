"""The lasso and the elastic net, with their penalties chosen by cross-validation."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np

from mlrs import _core, _input, _table
from mlrs._checks import rules
from mlrs._estimator import fitting
from mlrs._estimator.state import Declaration, Field
from mlrs._input import Table
from mlrs.linear_model import _descent, _folds
from mlrs.linear_model._path import enet_path, lasso_path
from mlrs.linear_model._scoring import SPLITS

_RULES = {
    **_descent.SOLVER_RULES,
    **_descent.PATH_RULES,
    "fit_intercept": rules.BOOL,
    "cv": SPLITS,
    "n_jobs": rules.N_JOBS,
}


class _PenaltySearch(_descent.DescentRegressor):
    """What `LassoCV` and `ElasticNetCV` share, which is all but `l1_ratio`."""

    _saved: ClassVar[Declaration] = (Field("alpha"), Field("alphas"), Field("mse_path"))

    @fitting
    def fit(self, /, X: Table, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Measure the error of each penalty on each fold, and fit the best to all the samples.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,)
            The target values.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample, in the fits and in the test errors. None
            gives each a weight of 1.
        **params : dict
            Metadata for the splitter, such as `groups`. It needs metadata routing to be enabled.

        Returns
        -------
        self : object
            This estimator, fitted.

        Warns
        -----
        ConvergenceWarning
            If the duality gap of any of the fits does not come within `tol`.
        """
        routed = _folds.routed_params(self, sample_weight, params)
        X = _table.samples(self, X, reset=True)
        y = _input.targets(self, y, X.shape[0], dtype=np.float64)
        weights = _input.sample_weights(sample_weight, len(y))
        splits = _folds.folds(self.cv, X, y, **(routed.splitter.split if routed else {}))
        ratios = np.ravel(np.asarray(getattr(self, "l1_ratio", 1), dtype=np.float64)).tolist()
        alphas = _descent.path_alphas(self.alphas, self.eps)
        with self._progress() as run:
            found = _core.linear.cross_validate_elastic_net(
                _input.to_core(X),
                y,
                weights,
                [(train.view(np.uintp), test.view(np.uintp)) for train, test in splits],
                ratios,
                alphas,
                self._core_params(1.0),
                run,
            )

        has_many_grids = len(ratios) > 1 and alphas["given"] is None
        self.alphas_ = found["alphas"] if has_many_grids else found["alphas"][0]
        errors = found["errors"].reshape(len(ratios), len(splits), -1)
        self.mse_path_ = np.squeeze(errors.transpose(0, 2, 1)).copy()
        self.alpha_ = np.float64(found["alpha"])
        if "l1_ratio" in self._rules:
            self.l1_ratio_ = np.float64(found["l1_ratio"])
        self._adopt(found["model"], X, y.ndim)
        return self

    def get_metadata_routing(self) -> Any:
        """Describe where the metadata of `fit` goes.

        Returns
        -------
        routing : MetadataRouter
            It sends `sample_weight` to this estimator, and what `cv` requests to its `split`.
        """
        return _folds.splitter_router(self)


class LassoCV(_PenaltySearch):
    """The lasso, with the penalty that has the least cross-validated squared error.

    It fits a path of penalties on each fold, with the folds in parallel. On tall data, one pass
    over X serves all the folds and the final fit.

    Parameters
    ----------
    eps : float, default=1e-3
        The ratio of the smallest penalty of an automatic grid to the largest.
    alphas : int or array-like of float, default=100
        The penalties to try, or their number. A number gives a geometric grid, down from the
        smallest penalty at which every coefficient is zero.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is not penalised.
    precompute : "auto", bool or array-like of shape (n_features, n_features), default="auto"
        Has no effect. The fit forms a Gram matrix from X itself wherever that is faster.
    max_iter : int, default=1000
        The maximum number of working sets for one penalty. Each is solved by many sweeps.
    tol : float, default=1e-4
        The largest duality gap, as a fraction of the objective. Unless there are hundreds of
        nonzero coefficients, the fit goes on to the exact optimum whatever this is.
    copy_X : bool, default=True
        Has no effect, because X is never modified.
    cv : int, splitter, iterable or None, default=None
        The number of folds, a splitter, or pairs of training and test indices. None means 5 folds.
    verbose : bool or int, default=False
        Whether to show a progress bar.
    n_jobs : int or None, default=None
        The maximum number of threads for `fit`. None and -1 use every available core, and -2 all
        but one. In scikit-learn, None means one. The result does not depend on it.
    positive : bool, default=False
        Whether to constrain every coefficient to be at least zero. The intercept stays free.
    random_state : int, RandomState or None, default=None
        Has no effect, because the order of the sweeps is fixed.
    selection : {"cyclic", "random"}, default="cyclic"
        Has no effect, because either order leads to the same minimum.

    Attributes
    ----------
    alpha_ : float
        The penalty that was chosen. Of several with equal errors, it is the largest.
    alphas_ : ndarray of shape (n_alphas,)
        The penalties that were tried, largest first.
    mse_path_ : ndarray of shape (n_alphas, n_folds)
        The mean squared error of each on each test set. An axis of length 1 is dropped.
    coef_ : ndarray of shape (n_features,)
        The coefficients of the final fit, which is to all the samples.
    intercept_ : float
        Its intercept, which is 0.0 without `fit_intercept`.
    dual_gap_ : float
        Its duality gap, which bounds the excess of the objective over its minimum.
    n_iter_ : int
        The number of working sets that it took.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    Lasso : The same model at a given penalty.

    Examples
    --------
    >>> from mlrs.linear_model import LassoCV
    >>> X = [[0], [1], [2], [3], [4], [5]]
    >>> float(LassoCV(alphas=[1, 0.1], cv=3).fit(X, [0, 2, 4, 6, 8, 10]).alpha_)
    0.1
    """

    _rules: ClassVar = _RULES
    path = staticmethod(lasso_path)

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        copy_X: bool = True,
        cv: Any = None,
        verbose: int = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self._store(locals())


class ElasticNetCV(_PenaltySearch):
    """The elastic net, with the penalty that has the least cross-validated squared error.

    It fits a path of penalties for each L1 ratio on each fold, with the paths in parallel. On tall
    data, one pass over X serves them all and the final fit.

    Parameters
    ----------
    l1_ratio : float or array-like of float, default=0.5
        The fraction of the penalty that is L1, from 0 to 1, or several fractions to choose among.
        A fraction of 0 needs a list of `alphas`.
    eps : float, default=1e-3
        The ratio of the smallest penalty of an automatic grid to the largest.
    alphas : int or array-like of float, default=100
        The penalties to try, or their number. A number gives a geometric grid, down from the
        smallest penalty at which every coefficient is zero.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is not penalised.
    precompute : "auto", bool or array-like of shape (n_features, n_features), default="auto"
        Has no effect. The fit forms a Gram matrix from X itself wherever that is faster.
    max_iter : int, default=1000
        The maximum number of working sets for one penalty. Each is solved by many sweeps.
    tol : float, default=1e-4
        The largest duality gap, as a fraction of the objective. Unless there are hundreds of
        nonzero coefficients, the fit goes on to the exact optimum whatever this is.
    cv : int, splitter, iterable or None, default=None
        The number of folds, a splitter, or pairs of training and test indices. None means 5 folds.
    copy_X : bool, default=True
        Has no effect, because X is never modified.
    verbose : bool or int, default=0
        Whether to show a progress bar.
    n_jobs : int or None, default=None
        The maximum number of threads for `fit`. None and -1 use every available core, and -2 all
        but one. In scikit-learn, None means one. The result does not depend on it.
    positive : bool, default=False
        Whether to constrain every coefficient to be at least zero. The intercept stays free.
    random_state : int, RandomState or None, default=None
        Has no effect, because the order of the sweeps is fixed.
    selection : {"cyclic", "random"}, default="cyclic"
        Has no effect, because either order leads to the same minimum.

    Attributes
    ----------
    alpha_ : float
        The penalty that was chosen. Of several with equal errors, it is the largest.
    l1_ratio_ : float
        The L1 ratio that was chosen. Of several with equal errors, it is the first.
    alphas_ : ndarray of shape (n_alphas,) or (n_l1_ratios, n_alphas)
        The penalties that were tried, largest first. Each ratio has an automatic grid of its own.
    mse_path_ : ndarray of shape (n_l1_ratios, n_alphas, n_folds)
        The mean squared error of each on each test set. An axis of length 1 is dropped.
    coef_ : ndarray of shape (n_features,)
        The coefficients of the final fit, which is to all the samples.
    intercept_ : float
        Its intercept, which is 0.0 without `fit_intercept`.
    dual_gap_ : float
        Its duality gap, which bounds the excess of the objective over its minimum.
    n_iter_ : int
        The number of working sets that it took.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    ElasticNet : The same model at a given penalty.

    Examples
    --------
    >>> from mlrs.linear_model import ElasticNetCV
    >>> X = [[0], [1], [2], [3], [4], [5]]
    >>> model = ElasticNetCV(l1_ratio=[0.5, 1], cv=3).fit(X, [0, 2, 4, 6, 8, 10])
    >>> float(model.l1_ratio_)
    1.0
    """

    _rules: ClassVar = {**_RULES, "l1_ratio": _descent.L1_RATIO | rules.ARRAY}
    _saved: ClassVar[Declaration] = (Field("l1_ratio"),)
    path = staticmethod(enet_path)

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        cv: Any = None,
        copy_X: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self._store(locals())
